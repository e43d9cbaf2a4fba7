"""Which boxes of a tensor this rank holds, and in which local tensor."""

from functools import lru_cache
from typing import Any

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from .. import layout
from .._errors import ArgumentError, ArgumentTypeError
from ..layout import MeshBox, MeshLayout
from ._arrays import torch_dtype


def _translate(placement: Any, ndim: int) -> layout.Replicate | layout.Shard:
    # Exact types, since a subclass may place its elements in any way.
    if type(placement) is Replicate:
        return layout.Replicate()
    if type(placement) in (Shard, _StridedShard):
        dim = placement.dim + ndim if placement.dim < 0 else placement.dim
        return layout.Shard(dim, int(getattr(placement, "split_factor", 1)))
    if placement.is_partial():
        raise ArgumentError(
            f"the placement {placement!r} is refused: a Partial tensor holds terms of a pending "
            "reduction, not values; redistribute() it to Replicate or Shard first"
        )
    raise ArgumentError(
        f"the placement {type(placement).__name__} is not supported; "
        "Replicate, Shard and _StridedShard are"
    )


_place = lru_cache(maxsize=4096)(layout.mesh)


def local_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that has this rank's elements, once any collective on them has ended."""
    # Not to_local(), which goes through autograd and takes microseconds.
    local = tensor._local_tensor if isinstance(tensor, DTensor) else tensor
    return local.wait() if isinstance(local, AsyncCollectiveTensor) else local


def _check_local(local: torch.Tensor) -> None:
    torch_dtype(local.dtype)
    if local.layout is not torch.strided or local.is_nested:
        raise ArgumentTypeError(
            f"only dense tensors are supported, not {'nested' if local.is_nested else local.layout}"
        )
    if local.is_meta and local.numel() > 0:
        raise ArgumentError("the tensor is on the meta device, and has no memory; use to_empty()")


def _layout_of(tensor: DTensor) -> MeshLayout | None:
    """None on a rank outside the mesh."""
    spec = tensor._spec
    shape = tuple(spec.shape)
    placements = tuple(_translate(placement, len(shape)) for placement in spec.placements)
    for entry in getattr(spec, "shard_order", None) or ():
        if list(entry.mesh_dims) != sorted(entry.mesh_dims):
            raise ArgumentError(f"the shard order {entry} is not supported; use _StridedShard")
    coordinate = spec.mesh.get_coordinate()
    if coordinate is None:
        return None
    return _place(shape, tuple(spec.mesh.shape), placements, tuple(coordinate))


def boxes_of(tensor: torch.Tensor, local: torch.Tensor) -> list[MeshBox]:
    """None of them is empty. A plain tensor is one box."""
    _check_local(local)
    if not isinstance(tensor, DTensor):
        origin = (0,) * local.ndim
        return [MeshBox(origin, tuple(local.shape), origin)] if local.numel() > 0 else []
    placed = _layout_of(tensor)
    if placed is None:
        return []
    if tuple(placed.shape) != local.shape and (placed.boxes or local.numel() > 0):
        raise ArgumentError(
            f"the local tensor has shape {tuple(local.shape)}, but {tensor.placements} of "
            f"{tuple(tensor.shape)} on a mesh of {tuple(tensor.device_mesh.shape)} give this rank "
            f"{tuple(placed.shape)}; for uneven shards, give DTensor.from_local() shape and stride"
        )
    return list(placed.boxes)


def part_of(local: torch.Tensor, box: MeshBox) -> torch.Tensor:
    """The elements of the local tensor that are the box."""
    if tuple(box.shape) == local.shape:
        return local
    spans = zip(box.local_offset, box.shape, strict=True)
    return local.detach()[tuple(slice(start, start + length) for start, length in spans)]


def memory_key(local: torch.Tensor) -> tuple[Any, ...]:
    """Equal for tensors that are the same elements of the same storage."""
    return (
        local.untyped_storage()._cdata,
        local.storage_offset(),
        local.shape,
        local.stride(),
        local.dtype,
        local.is_conj(),
        local.is_neg(),
    )
