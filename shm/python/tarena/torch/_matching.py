"""Pairs destinations with what a version holds, and gathers every way in which they differ."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .._client import Reader
from .._errors import OutOfRangeError
from .._types import Region
from ._arrays import as_array, dtype_name
from ._contents import Contents, Stored
from ._copies import Copies
from ._regions import select, shape_of
from ._results import MismatchError, blaming
from ._structure import CONTAINERS, TENSORS, VALUE_PREFIX, Entry
from ._tree import Path, dotted
from ._values import MAPPINGS, from_blob

# Gives the destination for a tensor that is being built, or None for a whole new one.
Allocate: TypeAlias = Callable[[Path, Stored], torch.Tensor | None]


def read_value(reader: Reader, entry: Entry) -> Any:
    blob = f"{VALUE_PREFIX}{entry.name}"
    return from_blob(blob, reader.blob(blob))


class Matching:
    """No destination changes here. `copies` then fills `tensors`."""

    def __init__(self, reader: Reader, contents: Contents, tensors: list[torch.Tensor]) -> None:
        self.reader = reader
        self.contents = contents
        self.tensors = tensors
        self.copies = Copies()
        self.missing: dict[str, str] = {}  # names, and remarks on them
        self.mismatched: dict[str, str] = {}
        self._used: set[tuple[bool, str | None]] = set()
        self._tied = {each.origin for each in contents.tensors.values() if each.origin != each.name}
        self._first_places: dict[Any, int] = {}
        self._built: dict[Any, torch.Tensor] = {}

    def use(self, entry: Entry) -> None:
        self._used.add((entry.kind in TENSORS, entry.name))

    def miss(self, path: Path) -> None:
        world = self.contents.foreign.get(path)
        self.missing[dotted(path)] = f" (per rank, from a world of {world})" if world else ""

    def miss_foreign(self, path: Path) -> None:
        """For a place that takes all below it: per-rank values of another world will not come."""
        foreign = self.contents.foreign
        for each in foreign:
            if each[: len(path)] == path and each[:-1] not in foreign:
                self.miss(each)

    def differ(self, label: str, how: str) -> None:
        self.mismatched[label] = how

    def fill(
        self, place: int, label: str, stored: Stored, region: Region = ..., *, cast: bool = False
    ) -> None:
        """Has a region of a stored tensor copied to tensors[place]."""
        self._used.add((True, stored.name))
        tensor = self.tensors[place]
        with blaming(label):
            try:
                selection = select(region, stored.shape)
            except OutOfRangeError as error:
                self.differ(label, f"stored as {stored.shape}, and {error}")
                return
            if problem := _misfit(tensor, stored, shape_of(selection), cast):
                self.differ(label, problem)
                return
            twin = place
            if stored.origin in self._tied:
                placing = getattr(tensor, "_spec", None)
                twin = self._first_places.setdefault((stored.origin, selection, placing), place)
            self.copies.add(place, tensor, stored, selection, twin if twin != place else None)

    def build(self, entry: Entry, allocate: Allocate | None = None) -> Any:
        """What is stored at and below an entry. Its tensors are filled later, by the copies."""
        self.use(entry)
        if entry.kind == "value":
            return read_value(self.reader, entry)
        if entry.kind in TENSORS:
            tensor = self._build_tensor(entry, allocate)
            return as_array(tensor) if entry.kind == "array" else tensor
        children = self.contents.children.get(entry.path, [])
        items = {child.path[-1]: self.build(child, allocate) for child in children}
        if entry.kind in MAPPINGS:
            return MAPPINGS[entry.kind](items)
        # Per-rank values of another world leave None, so that the rest keep their positions.
        gaps = [path[-1] for path in self.contents.foreign if path[:-1] == entry.path]
        positions = sorted({key for key in (*items, *gaps) if type(key) is int})
        values = [items.get(position) for position in positions]
        return values if entry.kind == "list" else tuple(values)

    def _build_tensor(self, entry: Entry, allocate: Allocate | None) -> torch.Tensor:
        stored = self.contents.tensors[str(entry.name)]
        tensor = allocate(entry.path, stored) if allocate and entry.kind == "tensor" else None
        if tensor is None:
            tie = (stored.origin, stored.shape, stored.original_dtype)
            if tie in self._built:
                return self._built[tie]
            tensor = torch.empty(stored.shape, dtype=stored.original_dtype, device="cpu")
            self._built[tie] = tensor
        self.tensors.append(tensor)
        self.fill(len(self.tensors) - 1, dotted(entry.path), stored)
        return tensor

    def unexpected(self) -> list[str]:
        return [
            str(entry.name)
            for entry in self.contents.shared_leaves()
            if (entry.kind in TENSORS, entry.name) not in self._used
        ]

    def check(self, name: str, *, allow_missing: bool, allow_unexpected: bool) -> None:
        missing = {} if allow_missing else self.missing
        unexpected = [] if allow_unexpected else self.unexpected()
        sections = {
            "missing from the version": [f'"{key}"{remark}' for key, remark in missing.items()],
            "unexpected in the version": [f'"{key}"' for key in unexpected],
            "mismatched": [f'"{key}" ({how})' for key, how in self.mismatched.items()],
        }
        lines = [
            f"  {len(listed)} {title}: {', '.join(listed)}"
            for title, listed in sections.items()
            if listed
        ]
        if lines:
            head = f'version {self.reader.version} of "{name}" does not fit; nothing was changed'
            raise MismatchError(
                "\n".join([head, *lines]), list(missing), unexpected, self.mismatched
            )


def describe(entry: Entry) -> str:
    return (
        "a plain value"
        if entry.kind == "value"
        else (f"a {entry.kind}" if entry.kind in CONTAINERS else "a tensor")
    )


def _misfit(tensor: torch.Tensor, stored: Stored, shape: tuple[int, ...], cast: bool) -> str | None:
    if tensor.shape != shape:
        return f"the source has shape {shape}, and the destination {tuple(tensor.shape)}"
    if tensor.dtype in (stored.dtype, stored.original_dtype):
        return None
    castable = tensor.dtype.is_floating_point and stored.dtype.is_floating_point
    if cast and castable:
        return None
    return (
        f"the source is {dtype_name(stored.original_dtype)}, and the destination "
        f"{dtype_name(tensor.dtype)}{'; a cast has to be asked for' if castable else ''}"
    )
