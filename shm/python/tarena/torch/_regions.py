"""Regions as ranges of indices, so that they can be cut by boxes."""

import operator
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from .._types import Region

# An entry for every dimension. An integer drops its dimension.
Selection: TypeAlias = tuple[int | range, ...]


def _integer(index: Any) -> int:
    is_array = getattr(index, "ndim", 0) > 0
    if is_array or isinstance(index, bool) or not hasattr(index, "__index__"):
        raise ArgumentTypeError(
            f"a region takes integers, slices and ..., not {type(index).__name__}"
        )
    return operator.index(index)


def _select_one(index: Any, size: int) -> int | range:
    if not isinstance(index, slice):
        if not -size <= _integer(index) < size:
            raise OutOfRangeError(f"the index {index} is outside a dimension of {size}")
        return _integer(index) % size
    step = 1 if index.step is None else _integer(index.step)
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0")
    bounds = [_integer(bound) for bound in (index.start, index.stop) if bound is not None]
    span = range(*index.indices(size))
    clipped = any(abs(bound) > size for bound in bounds) or (step < 0 and index.start == size)
    if clipped or (span.stop - span.start) * step < 0:
        raise OutOfRangeError(f"{index} does not fit a dimension of {size}")
    return span


def select(region: Region, shape: Sequence[int]) -> Selection:
    """By the rules of Reader.get(): nothing is clipped."""
    indices: list[Any] = list(region) if isinstance(region, tuple) else [region]
    gaps = [at for at, index in enumerate(indices) if index is ...]
    if len(gaps) > 1:
        raise ArgumentError("a region has at most one ...")
    named = len(indices) - len(gaps)
    if named > len(shape):
        raise OutOfRangeError(f"{named} indices, but the tensor has {len(shape)} dimensions")
    gap = gaps[0] if gaps else len(indices)
    indices[gap : gap + 1] = [slice(None)] * (len(shape) - named)
    return tuple(map(_select_one, indices, shape))


def shape_of(selection: Selection) -> tuple[int, ...]:
    return tuple(len(span) for span in selection if isinstance(span, range))


def narrow(selection: Selection, offset: Sequence[int], shape: Sequence[int]) -> Selection:
    """The indices behind a box of the selection's result."""
    box = (slice(start, start + length) for start, length in zip(offset, shape, strict=True))
    return tuple(span[next(box)] if isinstance(span, range) else span for span in selection)


def _positions(span: range, low: int, high: int) -> slice:
    """Where in `span` the indices from `low` to before `high` are."""
    if span.step > 0:
        return slice(bisect_left(span, low), bisect_left(span, high))
    rising = _positions(span[::-1], low, high)
    return slice(len(span) - rising.stop, len(span) - rising.start)


def overlap(
    selection: Selection, offset: Sequence[int], shape: Sequence[int]
) -> tuple[Selection, tuple[slice, ...]] | None:
    """What a box of the tensor has of the selection, and where that is in the result."""
    inside: list[int | range] = []
    places = []
    for span, low, length in zip(selection, offset, shape, strict=True):
        indices = span if isinstance(span, range) else range(span, span + 1)
        place = _positions(indices, low, low + length)
        if not indices[place]:
            return None
        if isinstance(span, range):
            places.append(place)
        inside.append(span[place] if isinstance(span, range) else span)
    return tuple(inside), tuple(places)


def _as_slice(span: range) -> slice:
    stop = span[-1] + (1 if span.step > 0 else -1)
    return slice(span.start, stop if stop >= 0 else None, span.step if span.step != 1 else None)


def as_region(selection: Selection, shape: Sequence[int]) -> Region:
    """The shortest region for a selection that is not empty."""
    count = len(selection)
    while count > 0 and selection[count - 1] == range(shape[count - 1]):
        count -= 1
    region = [_as_slice(span) if isinstance(span, range) else span for span in selection[:count]]
    return tuple(region) if region else ...
