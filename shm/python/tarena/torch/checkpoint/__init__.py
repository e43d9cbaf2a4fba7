"""The arena as storage for torch.distributed.checkpoint. See docs/checkpoints.md."""

from ._planner import LoadPlanner
from ._reader import StorageReader
from ._writer import StorageWriter

__all__ = ["LoadPlanner", "StorageReader", "StorageWriter"]

# Tracebacks and pickles name the public path, so that the private modules can move.
for _name in __all__:
    globals()[_name].__module__ = __name__
