"""The copies that fill a list of destinations.

They name a destination by its place in the list, and keep neither tensors nor addresses. So they
can be run again on any list with the same signature.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor

from .. import _native
from .._client import Client, Reader
from .._types import Region
from ..layout import MeshBox
from ._boxes import boxes_of, local_of, memory_key, part_of
from ._contents import Stored
from ._regions import Selection, as_region, narrow
from ._results import blaming
from ._staging import check_memory, get_staged, is_direct

_describe = attrgetter("shape", "dtype", "device", "layout")


def inspect(tensors: list[torch.Tensor]) -> tuple[list[torch.Tensor], list[Any]]:
    """The local tensors, and a signature of everything else that the copies depend on."""
    locals_: list[torch.Tensor] = []
    placings: list[Any] = []
    # One pass, since most of the time goes to cache misses.
    for tensor in tensors:
        if isinstance(tensor, DTensor):
            # A spec can be changed in place, but its fields cannot.
            spec = tensor._spec
            order = getattr(spec, "shard_order", None)
            placings += len(locals_), spec.placements, spec.tensor_meta, spec.mesh, order
            tensor = tensor._local_tensor
        locals_.append(tensor)
    types = list(map(type, locals_))
    if AsyncCollectiveTensor in set(types):
        locals_ = list(map(local_of, locals_))
        types = list(map(type, locals_))
    layouts = _native.describe_tensors(locals_) or list(map(_describe, locals_))
    return locals_, [types, placings, layouts]


class _Part(NamedTuple):
    """A box that needs more than handing the local tensor to the library."""

    place: int
    box: MeshBox
    stored: Stored
    selection: Selection
    direct: bool
    twin: int | None  # an earlier destination of the same elements, which may be tied to this one


class Copies:
    def __init__(self) -> None:
        self._places: list[int] = []
        self._names: list[str] = []
        self._regions: list[Region] = []
        self._casts: list[torch.dtype | None] = []
        self._parts: list[_Part] = []

    def add(
        self,
        place: int,
        tensor: torch.Tensor,
        stored: Stored,
        selection: Selection,
        twin: int | None = None,
    ) -> None:
        """`tensor` has the selection's shape, as a whole."""
        local = local_of(tensor)
        boxes = boxes_of(tensor, local)
        direct = is_direct(local, stored.dtype)
        for box in boxes:
            wanted = narrow(selection, box.offset, box.shape)
            if direct and len(boxes) == 1 and twin is None:
                self._places.append(place)
                self._names.append(stored.name)
                self._regions.append(as_region(wanted, stored.shape))
                self._casts.append(local.dtype if local.dtype != stored.dtype else None)
            else:
                self._parts.append(_Part(place, box, stored, wanted, direct, twin))

    def run(self, client: Client, reader: Reader, locals_: list[torch.Tensor]) -> None:
        outs = map(locals_.__getitem__, self._places)
        items = list(zip(self._names, self._regions, outs, self._casts, strict=True))
        staged = []
        for place, box, stored, selection, direct, twin in self._parts:
            local = locals_[place]
            if twin is not None and memory_key(local) == memory_key(locals_[twin]):
                continue
            with blaming(stored.name):
                check_memory(local)
            part = part_of(local, box)
            if direct:
                items.append((stored.name, as_region(selection, stored.shape), part, part.dtype))
            else:
                staged.append((stored.name, stored.shape, selection, part))
        reader.get_many(items)
        for arguments in staged:
            get_staged(client, reader, *arguments)
