"""Consecutive rows of a tensor, and the copies to and from them."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor

from .._client import Reader, Writer
from .._errors import ArgumentError, ArgumentTypeError, NotFoundError
from .._types import PutItem, TensorInfo
from ..layout import range_boxes
from ._arrays import as_tensor, dtype_name, torch_dtype
from ._results import MismatchError
from ._staging import check_memory, is_direct


class Rows(NamedTuple):
    """Consecutive rows of a tensor of `shape`, from the row `first` on."""

    local: torch.Tensor
    shape: tuple[int, ...]
    prefix_dims: int
    first: int

    def boxes(self) -> Iterator[tuple[tuple[int, ...], torch.Tensor]]:
        """The offset of each box in the whole tensor, and its elements as a view of `local`."""
        prefix, row = self.shape[: self.prefix_dims], self.shape[self.prefix_dims :]
        for box in range_boxes(prefix, self.first, len(self.local)):
            rows = self.local.detach().narrow(0, box.local_first, math.prod(box.shape))
            yield box.offset + (0,) * len(row), rows.view(box.shape + row)

    def regions(self) -> Iterator[tuple[tuple[slice, ...], torch.Tensor]]:
        for offset, part in self.boxes():
            yield tuple(map(slice, offset, map(operator.add, offset, part.shape))), part

    def copy_from(self, whole: torch.Tensor) -> None:
        for region, part in self.regions():
            _copy(part, whole[region])

    def put(self, writer: Writer, name: str, dtype: torch.dtype) -> None:
        shape = self.shape
        if self.local.numel() == 0:
            # An empty box still declares the tensor, of which no rank may have elements.
            writer.reserve(name, (0,) * len(shape), dtype, shape=shape)
        elif is_direct(self.local, dtype):
            writer.put_many(PutItem(name, part, shape, at, dtype) for at, part in self.boxes())
        else:
            for at, part in self.boxes():
                box = writer.reserve(name, part.shape, dtype, shape=shape, offset=at, zero=False)
                _copy(as_tensor(box), part)


def _copy(destination: torch.Tensor, source: torch.Tensor) -> None:
    with torch.inference_mode(destination.is_inference()), torch.no_grad():
        destination.copy_(source)


def check_tensor(tensor: Any, what: str, shape: tuple[int, ...] | None = None) -> None:
    if not isinstance(tensor, torch.Tensor) or isinstance(tensor, DTensor):
        raise ArgumentTypeError(f"{what} must be a plain tensor, not {type(tensor).__name__}")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
        raise ArgumentTypeError(f"{what} must be dense, and not on the meta device")
    torch_dtype(tensor.dtype)
    if shape is not None and tensor.shape != shape:
        raise ArgumentError(f"{what} has shape {tuple(tensor.shape)}, but this rank's is {shape}")
    if tensor.numel() > 0:
        check_memory(tensor)


def _misfit(info: TensorInfo, shape: tuple[int, ...], dtype: torch.dtype, cast: bool) -> str | None:
    if info.shape != shape:
        return f"the source has shape {info.shape}, and the parameter {shape}"
    stored = torch_dtype(info.dtype)
    castable = stored.is_floating_point and dtype.is_floating_point
    if stored == dtype or (cast and castable):
        return None
    hint = "; a cast has to be asked for" if castable else ""
    return f"the source is {dtype_name(stored)}, and the destination {dtype_name(dtype)}{hint}"


def describe(reader: Reader, names: Iterable[str]) -> dict[str, TensorInfo]:
    """Leaves out what the version lacks."""
    infos = {}
    for name in names:
        try:
            infos[name] = reader.info(name)
        except NotFoundError:
            continue
    return infos


def fill(
    reader: Reader, infos: Mapping[str, TensorInfo], wanted: Mapping[str, Rows], cast: bool
) -> None:
    """Every rank checks every tensor, whether or not it has rows of it, so all raise alike."""
    missing = [name for name in wanted if name not in infos]
    mismatched = {
        name: how
        for name, info in infos.items()
        if (how := _misfit(info, wanted[name].shape, wanted[name].local.dtype, cast))
    }
    if missing or mismatched:
        lines = [f"version {reader.version} does not fit; nothing was changed"]
        lines += [f'  "{name}" is missing from it' for name in missing]
        lines += [f'  "{name}": {how}' for name, how in mismatched.items()]
        raise MismatchError("\n".join(lines), missing, mismatched=mismatched)
    direct: list[tuple[Any, ...]] = []
    staged: list[tuple[Any, ...]] = []
    for name, rows in wanted.items():
        items = direct if is_direct(rows.local, torch_dtype(infos[name].dtype)) else staged
        items += [(name, region, part, part.dtype) for region, part in rows.regions()]
    reader.get_many(direct)
    for name, region, part, _ in staged:
        _copy(part, as_tensor(reader.get(name, region)))
