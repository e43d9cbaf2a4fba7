"""Which elements of a tensor each rank holds under a sharding.

Nothing here needs a daemon or PyTorch. Sizes and offsets count elements.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from . import _native
from ._errors import ArgumentError, ArgumentTypeError
from ._types import Shape

__all__ = [
    "GroupedLayout",
    "MeshBox",
    "MeshLayout",
    "RaggedLayout",
    "RangeBox",
    "Replicate",
    "Shard",
    "Share",
    "grouped",
    "mesh",
    "ragged",
    "range_boxes",
]

_REPLICATE = -1  # TARENA_REPLICATE


@dataclass(frozen=True, slots=True)
class Replicate:
    """Every rank along this mesh dimension holds the same elements."""


@dataclass(frozen=True, slots=True)
class Shard:
    """Cuts what the earlier mesh dimensions left of dimension `dim`, as torch.chunk does.

    With a split factor, as in PyTorch's _StridedShard, that is first cut into so many chunks, and
    a rank gets its part of each.
    """

    dim: int
    split_factor: int = 1


class MeshBox(NamedTuple):
    """A box of the whole tensor, and where it is in the rank's local tensor."""

    offset: tuple[int, ...]
    shape: tuple[int, ...]
    local_offset: tuple[int, ...]


class MeshLayout(NamedTuple):
    """A rank's local tensor. It has no box if it is empty, and several only with a split factor."""

    shape: tuple[int, ...]
    boxes: tuple[MeshBox, ...]


class RangeBox(NamedTuple):
    """A box of the whole tensor whose elements are those of a range from `local_first` on."""

    offset: tuple[int, ...]
    shape: tuple[int, ...]
    local_first: int


class Share(NamedTuple):
    """What one rank has of one parameter of a bucket: whole rows, perhaps none.

    They are `size` elements, from `first` on in the parameter and from `local_first` on in the
    rank's range. `shape` is the rows, and then the dimensions after the prefix.
    """

    first: int
    size: int
    local_first: int
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class RaggedLayout:
    """For each rank, its (start, end) in the flattened tensor, and the shape of those rows."""

    ranges: tuple[tuple[int, int], ...]
    local_shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class GroupedLayout:
    """Where the parameters and the ranks' ranges lie in a bucket of `total` elements."""

    shapes: tuple[tuple[int, ...], ...]
    prefix_dims: int
    total: int
    param_offsets: tuple[int, ...]
    rank_offsets: tuple[int, ...]
    rank_sizes: tuple[int, ...]

    def shares(self, rank: int) -> list[Share]:
        """What that rank has of each parameter."""
        rank = _position(rank, "the rank", 0, len(self.rank_sizes))
        start = self.rank_offsets[rank]
        end = start + self.rank_sizes[rank]
        return [
            Share(*_native.layout_share(shape, self.prefix_dims, offset, start, end))
            for shape, offset in zip(self.shapes, self.param_offsets, strict=True)
        ]

    @cached_property
    def local_shapes(self) -> tuple[tuple[tuple[int, ...], ...], ...]:
        """The shape of every share, by rank and then by parameter."""
        ranks = range(len(self.rank_sizes))
        return tuple(tuple(share.shape for share in self.shares(rank)) for rank in ranks)


def _position(value: int, what: str, start: int, end: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{what} must be an integer, not {type(value).__name__}") from None
    if not start <= number < end:
        raise ArgumentError(f"{what} is {number}, but must be at least {start} and below {end}")
    return number


def _dim_and_split(placement: Replicate | Shard, ndim: int) -> tuple[int, int]:
    if isinstance(placement, Replicate):
        return _REPLICATE, 1
    if not isinstance(placement, Shard):
        kind = type(placement)
        raise ArgumentTypeError(
            "a placement must be a Replicate or a Shard of tarena.layout, "
            f"not {kind.__module__}.{kind.__qualname__}"
        )
    dim = _position(placement.dim, f"the sharded dimension of a {ndim}-D tensor", -ndim, ndim)
    return dim % ndim, placement.split_factor


def mesh(
    shape: Shape,
    mesh: Sequence[int],
    placements: Sequence[Replicate | Shard],
    coordinate: Sequence[int],
) -> MeshLayout:
    """What the rank at `coordinate` of a device mesh holds, as in PyTorch's DTensor."""
    shape = _native.layout_shape(shape)
    try:
        counts = len(mesh), len(placements), len(coordinate)
    except TypeError:
        raise ArgumentTypeError("mesh, placements and coordinate must be sequences") from None
    if len(set(counts)) > 1:
        raise ArgumentError(
            "mesh, placements and coordinate need one entry for each mesh dimension, "
            f"but have {counts[0]}, {counts[1]} and {counts[2]}"
        )
    dimensions = [
        (ranks, position, *_dim_and_split(placement, len(shape)))
        for ranks, position, placement in zip(mesh, coordinate, placements, strict=True)
    ]
    local_shape, boxes = _native.layout_mesh(shape, dimensions)
    return MeshLayout(local_shape, tuple(MeshBox(*box) for box in boxes))


def ragged(shape: Shape, prefix_dims: int, units: Sequence[int]) -> RaggedLayout:
    """Shares out the rows of a tensor in proportion to `units`, whose sum must divide them.

    The rows are its first `prefix_dims` dimensions, flattened.
    """
    shape = _native.layout_shape(shape)
    bounds = _native.layout_ragged(shape, prefix_dims, units)
    row_bounds = _native.layout_ragged(shape[:prefix_dims], prefix_dims, units)
    local_shapes = ((end - start, *shape[prefix_dims:]) for start, end in pairwise(row_bounds))
    return RaggedLayout(tuple(pairwise(bounds)), tuple(local_shapes))


def grouped(
    shapes: Sequence[Shape] | Mapping[str, Shape], prefix_dims: int, units: Sequence[int]
) -> GroupedLayout:
    """Lays parameters out one after the other, and shares that buffer out by `units`.

    Padding keeps every row in one rank's range. A rank that would hold only padding is an error.
    With a mapping of names to shapes, errors name the parameter.
    """
    names = None
    if isinstance(shapes, Mapping):
        names, shapes = tuple(shapes), tuple(shapes.values())
    checked, offsets, bounds = _native.layout_grouped(names, shapes, prefix_dims, units)
    sizes = tuple(end - start for start, end in pairwise(bounds))
    return GroupedLayout(
        checked, operator.index(prefix_dims), bounds[-1], offsets, bounds[:-1], sizes
    )


def range_boxes(shape: Shape, first: int, count: int) -> list[RangeBox]:
    """Cuts `count` elements of a flattened tensor, from `first` on, into at most 15 boxes."""
    return [RangeBox(*box) for box in _native.layout_range(shape, first, count)]
