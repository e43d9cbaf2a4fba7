"""Ragged shardings: each rank owns a range of rows, in proportion to its units."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
import torch.distributed as dist

from .._client import Reader, Writer
from .._errors import ArgumentError, ArgumentTypeError
from .._native import layout_shape
from .._types import DType, Shape
from ..layout import GroupedLayout, RaggedLayout, _position, grouped, ragged
from ._arrays import as_tensor, dtype_name, torch_dtype
from ._launch import is_distributed, rank_and_world
from ._results import blaming
from ._rows import Rows, check_tensor, describe, fill

Params: TypeAlias = Mapping[str, torch.Tensor | Shape]


@dataclass(frozen=True, slots=True, eq=False)
class LocalBucket:
    """One rank's range of a bucket. `params` has its rows of each parameter, as views of `flat`."""

    flat: torch.Tensor
    params: dict[str, torch.Tensor]
    layout: GroupedLayout


def _shapes(params: Params) -> dict[str, Shape]:
    if not isinstance(params, Mapping):
        raise ArgumentTypeError(
            f"params must map names to tensors or shapes, not be {type(params).__name__}"
        )
    return {
        name: value.shape if isinstance(value, torch.Tensor) else value
        for name, value in params.items()
    }


def _common_dtype(dtypes: Iterable[torch.dtype], remedy: str) -> torch.dtype:
    found = set(dtypes)
    if len(found) != 1:
        names = ", ".join(sorted(map(dtype_name, found))) or "none"
        raise ArgumentError(f"a bucket has one dtype, but its parameters have {names}; {remedy}")
    return found.pop()


@dataclass(frozen=True)
class _Ragged:
    prefix_dims: int
    units: Sequence[int]

    def __post_init__(self) -> None:
        # No rows at all divide by any units, so this refuses only what no tensor would fit.
        ragged((0,) * 8, self.prefix_dims, self.units)
        object.__setattr__(self, "prefix_dims", operator.index(self.prefix_dims))
        object.__setattr__(self, "units", tuple(map(operator.index, self.units)))

    def _rank(self, rank: int | None, own: int, world: int, whose: str) -> int:
        if rank is None and world != len(self.units):
            raise ArgumentError(
                f"units has {len(self.units)} entries, but {whose}; say with rank= which is meant"
            )
        return _position(own if rank is None else rank, "rank", 0, len(self.units))

    def _rank_of(self, writer: Writer, rank: int | None) -> int:
        return self._rank(rank, writer.rank, writer.world, f"{writer.world} ranks write")

    def _rank_in(self, group: "dist.ProcessGroup | None", rank: int | None) -> int:
        own, world = rank_and_world(None, None, group) if rank is None else (rank, 0)
        whose = f"the group has {world} ranks" if is_distributed() else "there is no process group"
        return self._rank(rank, own, world, whose)


class RaggedShard(_Ragged):
    """Shares out the rows of one tensor: its first `prefix_dims` dimensions, flattened.

    Rank r has `units[r]` of every `sum(units)` rows, perhaps none, as a tensor of the shape
    (rows, *shape[prefix_dims:]). `rank` defaults to the writer's, or to that in `group`.
    """

    def layout(self, shape: Shape) -> RaggedLayout:
        """Every rank's range and local shape."""
        return ragged(shape, self.prefix_dims, self.units)

    def _rows(self, shape: tuple[int, ...], rank: int, local: torch.Tensor, what: str) -> Rows:
        local_shapes = self.layout(shape).local_shapes
        check_tensor(local, what, local_shapes[rank])
        first = sum(earlier[0] for earlier in local_shapes[:rank])
        return Rows(local, shape, self.prefix_dims, first)

    def split(
        self,
        tensor: torch.Tensor,
        *,
        rank: int | None = None,
        group: "dist.ProcessGroup | None" = None,
    ) -> torch.Tensor:
        """A copy of the rank's rows of a whole tensor."""
        check_tensor(tensor, "the tensor")
        rank, shape = self._rank_in(group, rank), tuple(tensor.shape)
        local = tensor.new_empty(self.layout(shape).local_shapes[rank])
        self._rows(shape, rank, local, "the result").copy_from(tensor)
        return local

    def put(
        self,
        writer: Writer,
        name: str,
        local: torch.Tensor,
        shape: Shape,
        *,
        dtype: DType | None = None,
        rank: int | None = None,
    ) -> None:
        """Copies in the rank's rows of the tensor `name`, whose whole shape is `shape`."""
        with blaming(name):
            shape = layout_shape(shape)
            rows = self._rows(shape, self._rank_of(writer, rank), local, "the local tensor")
            stored = local.dtype if dtype is None else torch_dtype(dtype)
            if stored != local.dtype and not (
                stored.is_floating_point and local.is_floating_point()
            ):
                raise ArgumentTypeError(
                    f"{dtype_name(local.dtype)} cannot be cast to {dtype_name(stored)}: "
                    "casts are among floating-point dtypes"
                )
        rows.put(writer, name, stored)

    def get(
        self,
        reader: Reader,
        name: str,
        *,
        out: torch.Tensor | None = None,
        cast: bool = False,
        rank: int | None = None,
        group: "dist.ProcessGroup | None" = None,
    ) -> torch.Tensor:
        """The rank's rows of a tensor that was written in any sharding, in `out` if given."""
        info = reader.info(name)
        with blaming(name):
            rank = self._rank_in(group, rank)
            if out is None:
                shape = self.layout(info.shape).local_shapes[rank]
                out = torch.empty(shape, dtype=torch_dtype(info.dtype), device="cpu")
            rows = self._rows(info.shape, rank, out, "out")
        fill(reader, {name: info}, {name: rows}, cast)
        return out


class GroupedRaggedShard(_Ragged):
    """Shares out one flat buffer in which parameters of one dtype lie one after the other.

    `params` maps their names, in order, to whole shapes or to tensors that have them. `rank`
    defaults to the writer's, or to that in `group`.
    """

    def layout(self, params: Params) -> GroupedLayout:
        """Where every parameter and every rank's range lies."""
        return grouped(_shapes(params), self.prefix_dims, self.units)

    def _rows(
        self, params: Params, layout: GroupedLayout, rank: int, flat: torch.Tensor
    ) -> dict[str, Rows]:
        check_tensor(flat, "out", (layout.rank_sizes[rank],))
        found = {}
        for name, shape, share in zip(params, layout.shapes, layout.shares(rank), strict=True):
            local = flat.detach().narrow(0, share.local_first, share.size).view(share.shape)
            first = share.first // max(math.prod(share.shape[1:]), 1)
            found[name] = Rows(local, shape, self.prefix_dims, first)
        return found

    def bucket(
        self,
        writer: Writer,
        name: str,
        params: Params,
        dtype: DType | None = None,
        *,
        zero: bool = True,
        rank: int | None = None,
    ) -> LocalBucket:
        """Joins the bucket `name`, and gives the rank's range as tensors in the arena (view in).

        They turn read-only at the commit, which PyTorch cannot know: a later write ends the process
        with SIGSEGV. With zero=False they start with arbitrary bytes.
        """
        shapes, rank = _shapes(params), self._rank_of(writer, rank)
        if dtype is None:
            tensors = (value for value in params.values() if isinstance(value, torch.Tensor))
            dtype = _common_dtype((tensor.dtype for tensor in tensors), "give dtype")
        joined = writer.bucket(
            name,
            shapes,
            dtype,
            prefix_dims=self.prefix_dims,
            units=self.units,
            part=rank,
            zero=zero,
        )
        flat = as_tensor(joined.flat)
        rows = self._rows(params, joined.layout, rank, flat)
        return _local_bucket(flat, rows, joined.layout)

    @staticmethod
    def unshard(reader: Reader, names: Iterable[str] | None = None) -> dict[str, torch.Tensor]:
        """Whole parameters, by default all tensors of the version, with no copy (view out).

        They are read-only, which PyTorch cannot know: a write ends the process with SIGSEGV. They
        outlive the reader and the version, and keep their whole bucket in the arena.
        """
        if isinstance(names, str):
            raise ArgumentTypeError(f'names is a list, such as ["{names}"]')
        chosen = reader.names() if names is None else names
        return {name: as_tensor(reader.view(name)) for name in chosen}

    def split(
        self,
        params: Mapping[str, torch.Tensor],
        *,
        out: torch.Tensor | None = None,
        rank: int | None = None,
        group: "dist.ProcessGroup | None" = None,
    ) -> LocalBucket:
        """Copies the rank's rows of whole tensors to a flat buffer, which `out` may be."""
        layout, rank = self.layout(params), self._rank_in(group, rank)
        for name, tensor in params.items():
            check_tensor(tensor, f'"{name}"')
        if out is None:
            out = next(iter(params.values())).new_zeros(layout.rank_sizes[rank])
        rows = self._rows(params, layout, rank, out)
        _common_dtype((tensor.dtype for tensor in (out, *params.values())), "cast them first")
        for name, tensor in params.items():
            rows[name].copy_from(tensor)
        return _local_bucket(out, rows, layout)

    def get(
        self,
        reader: Reader,
        params: Params,
        *,
        out: torch.Tensor | None = None,
        cast: bool = False,
        rank: int | None = None,
        group: "dist.ProcessGroup | None" = None,
    ) -> LocalBucket:
        """Fills the rank's flat buffer from tensors that were written in any sharding.

        The padding of `out` is left alone, and that of a new buffer is zero.
        """
        layout, rank = self.layout(params), self._rank_in(group, rank)
        infos = describe(reader, params)
        if out is None:
            # With nothing found any dtype will do, since all names are about to be reported.
            dtypes = [torch_dtype(info.dtype) for info in infos.values()] or [torch.uint8]
            dtype = _common_dtype(dtypes, "give out= and cast=True")
            out = torch.zeros(layout.rank_sizes[rank], dtype=dtype, device="cpu")
        rows = self._rows(params, layout, rank, out)
        fill(reader, infos, rows, cast)
        return _local_bucket(out, rows, layout)


def _local_bucket(flat: torch.Tensor, rows: dict[str, Rows], layout: GroupedLayout) -> LocalBucket:
    return LocalBucket(flat, {name: each.local for name, each in rows.items()}, layout)
