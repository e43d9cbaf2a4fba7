"""Ranks that read as one: the same version, and the same outcome."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

import torch
import torch.distributed as dist

from .. import _errors
from .._client import Client, Reader
from .._errors import ArgumentError, Error
from ._results import MismatchError

_ERRORS: dict[str, type[Error]] = {
    kind.__name__: kind
    for kind in (MismatchError, *vars(_errors).values())
    if isinstance(kind, type) and issubclass(kind, Error)
}


def _device(group: "dist.ProcessGroup") -> torch.device:
    kinds = [device.type for device in group._device_types]
    return torch.device("cpu" if "cpu" in kinds or not kinds else kinds[0])


class Together:
    """A block that fails on every rank of the group if it fails on one. Leaving it is a collective.

    Afterwards `number` is the largest that any rank set. Without a group it does nothing.
    """

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self._group = group
        self.number = 0

    def __enter__(self) -> "Together":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        group = self._group
        if group is None or not isinstance(error, Exception | None):
            return
        # The lowest rank that failed wins the maximum, and tells its story.
        vote = 0 if error is None else group.size() - group.rank()
        votes = torch.tensor([self.number, vote], dtype=torch.int64, device=_device(group))
        dist.all_reduce(votes, dist.ReduceOp.MAX, group)
        self.number, vote = votes.tolist()
        if vote == 0:
            return
        teller = group.size() - vote
        story = _broadcast(f"{type(error).__name__}: {error}", teller, group)
        if error is None:
            kind_name, _, message = story.partition(": ")
            raise _ERRORS.get(kind_name, Error)(
                f"rank {teller} of the group failed: {message if kind_name in _ERRORS else story}"
            )


def _broadcast(text: str, source: int, group: "dist.ProcessGroup") -> str:
    device = _device(group)
    data = torch.frombuffer(bytearray(text.encode(errors="replace")), dtype=torch.uint8)
    size = torch.tensor([len(data)], device=device)
    dist.broadcast(size, dist.get_global_rank(group, source), group)
    if group.rank() != source:
        data = torch.empty(int(size), dtype=torch.uint8)
    data = data.to(device)
    dist.broadcast(data, dist.get_global_rank(group, source), group)
    return data.cpu().numpy().tobytes().decode()


@contextmanager
def holding(
    client: Client,
    name: str,
    group: "dist.ProcessGroup | None",
    *,
    version: int | None,
    step: int | None,
    after: int | None,
    timeout: float | None,
) -> Iterator[Reader]:
    """Gives a reader of the version that all ranks read. If the block fails on one, it does on all.

    The reader is the caller's to close, unless that happens.
    """
    if group is not None and not isinstance(group, dist.ProcessGroup):
        raise ArgumentError("group is not a process group of which this rank is a member")
    reader = None
    try:
        # Each rank waits by itself, since a collective would time out on a long wait.
        with Together(group) as newest:
            reader = client.read(name, version=version, step=step, after=after, timeout=timeout)
            newest.number = reader.version
        # Some rank holds the newest of those versions, so no writer can push it out meanwhile.
        with Together(group):
            if reader.version != newest.number:
                reader.close()
                if version is not None:
                    raise ArgumentError(f"the ranks ask for versions {version} and {newest.number}")
                reader = client.read(name, version=newest.number, step=step)
            yield reader
    except BaseException:
        if reader is not None:
            reader.close()
        raise
