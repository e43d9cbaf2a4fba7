"""A writer's part of a grouped bucket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import _native
from ._errors import ArgumentError, ArgumentTypeError
from ._types import Array, DType, Shape
from .layout import GroupedLayout, grouped


@dataclass(frozen=True, slots=True, eq=False)
class Bucket:
    """One part's range of a bucket in the arena, to be filled before the commit.

    `flat` is the range, padding included. `params` has, for every parameter, the rows that lie in
    it, as a view of `flat`. All turn read-only at the commit or abort.
    """

    flat: Array
    params: dict[str, Array]
    layout: GroupedLayout


def join(
    writer: _native.Writer,
    name: str,
    params: Mapping[str, Shape],
    dtype: DType,
    prefix_dims: int,
    units: Sequence[int] | None,
    part: int | None,
    zero: bool,
) -> Bucket:
    if not isinstance(params, Mapping):
        raise ArgumentTypeError(f"params must map names to shapes, not be {type(params).__name__}")
    if units is None:
        units = (1,) * writer.world
    layout = grouped(params, prefix_dims, units)
    if part is None:
        if len(units) != writer.world:
            raise ArgumentError(
                f"units has {len(units)} entries, but the version has {writer.world} writers; "
                "say with part= which of them is this writer's"
            )
        part = writer.rank
    shares = layout.shares(part)
    names = tuple(params)
    flat = writer._bucket(name, names, layout.shapes, dtype, prefix_dims, units, part, zero)
    rows = {
        param: flat[share.local_first : share.local_first + share.size].reshape(share.shape)
        for param, share in zip(names, shares, strict=True)
    }
    for array in (flat, *rows.values()):
        writer._freeze_at_end(array)
    return Bucket(flat, rows, layout)
