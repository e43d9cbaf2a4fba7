"""What a version holds, as a state dict: its catalog joined with the writers' structures."""

import threading
from collections import OrderedDict, deque
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import torch

from .._client import Reader
from .._errors import ArgumentError
from ._arrays import torch_dtype
from ._structure import CONTAINERS, STRUCTURE_PREFIX, TENSORS, Entry, from_blob
from ._tree import Path, dotted
from ._values import MAPPINGS

_SETS_REMEMBERED = 16
_PLANS_REMEMBERED = 4


class Stored(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    original_dtype: torch.dtype  # before the transfer
    origin: str  # the same for tied tensors


def _unpack(catalog: tuple[bytes, bytes]) -> dict[str, Stored]:
    texts = catalog[0].decode().split("\0")
    words = iter(memoryview(catalog[1]).cast("q"))
    tensors = {}
    for name, dtype_name in zip(texts[:-1:2], texts[1::2], strict=True):
        dtype = torch_dtype(dtype_name)
        tensors[name] = Stored(name, tuple(islice(words, next(words))), dtype, dtype, name)
    return tensors


class Contents:
    """As one rank of one world sees it. Versions with the same names and shapes share one."""

    def __init__(
        self, reader: Reader, catalog: tuple[bytes, bytes], blobs: list[str], seat: tuple[int, int]
    ) -> None:
        self.tensors = _unpack(catalog)
        self.entries: dict[Path, Entry] = {(): Entry((), "dict")}
        self.own: set[Path] = set()  # this rank's per-rank entries
        self.foreign: dict[Path, int] = {}  # per-rank entries of another world, and its size
        self.plans: deque[tuple[Any, Any]] = deque(maxlen=_PLANS_REMEMBERED)
        structures = [from_blob(name, reader.blob(name)) for name in blobs]
        described = set()
        for entries, owner in sorted(structures, key=lambda each: each.seat is not None):
            described |= {entry.name for entry in entries if entry.kind in TENSORS}
            if owner is None or owner == seat:
                for entry in entries:
                    self._add(entry)
            if owner == seat:
                self.own |= {entry.path for entry in entries}
            elif owner is not None and owner[1] != seat[1]:
                self.foreign |= {entry.path: owner[1] for entry in entries}
        for name in self.tensors:
            if name not in described:
                self._add(Entry((name,), "tensor", name))
        self._by_name = self._index_leaves()

    def _add(self, entry: Entry) -> None:
        path = entry.path
        known = self.entries.get(path)
        if not path:
            self.entries[path] = entry
            return
        if known is not None and known[:4] != entry[:4]:
            if known.kind in MAPPINGS and entry.kind in MAPPINGS:
                return
            raise ArgumentError(
                f'the writers disagree on "{dotted(path)}": one has a {known.kind} '
                f"({known.dtype or known.name}), another a {entry.kind} "
                f"({entry.dtype or entry.name})"
            )
        parent = self.entries.get(path[:-1])
        if parent is None or not (
            parent.kind in MAPPINGS or (parent.kind in CONTAINERS and type(path[-1]) is int)
        ):
            raise ArgumentError(f'the structure has no place for "{dotted(path)}"')
        if known is None or entry.tied is not None:
            self.entries[path] = entry
        if entry.kind in TENSORS:
            self._describe_tensor(entry)

    def _describe_tensor(self, entry: Entry) -> None:
        stored = self.tensors.get(str(entry.name))
        if stored is None:
            raise ArgumentError(f'the structure names a tensor "{entry.name}" that nobody put')
        if entry.dtype is not None:
            stored = stored._replace(original_dtype=torch_dtype(entry.dtype))
            if not (stored.dtype.is_floating_point and stored.original_dtype.is_floating_point):
                raise ArgumentError(f'"{entry.name}" cannot have been {entry.dtype}')
        if entry.tied is not None:
            stored = stored._replace(origin=entry.tied)
        self.tensors[stored.name] = stored

    def _index_leaves(self) -> dict[str, Entry]:
        claims: dict[tuple[bool, str | None], Path] = {}
        by_name = {}
        for path, entry in self.entries.items():
            if entry.kind in CONTAINERS:
                continue
            if (other := claims.setdefault((entry.kind in TENSORS, entry.name), path)) != path:
                raise ArgumentError(
                    f'different ranks put {list(other)} and {list(path)}, both named "{entry.name}"'
                )
            by_name[dotted(path) if path in self.own else str(entry.name)] = entry
        return by_name

    def find(self, path: Path) -> Entry | None:
        """By its path, or else by its dotted name, so that flat and nested dicts both fit."""
        return self.entries.get(path) or self._by_name.get(dotted(path))

    @cached_property
    def children(self) -> dict[Path, list[Entry]]:
        children: dict[Path, list[Entry]] = {}
        for path, entry in islice(self.entries.items(), 1, None):
            children.setdefault(path[:-1], []).append(entry)
        return children

    def shared_leaves(self) -> list[Entry]:
        return [
            entry
            for path, entry in self.entries.items()
            if entry.kind not in CONTAINERS and path not in self.own
        ]


_lock = threading.Lock()
_remembered: OrderedDict[str, tuple[Any, Contents]] = OrderedDict()


def contents_of(reader: Reader, name: str, seat: tuple[int, int]) -> Contents:
    """Parses nothing if the set's names, shapes, dtypes and structure are as they last were."""
    catalog = reader._catalog()
    blobs = [blob for blob in reader.blobs() if blob.startswith(STRUCTURE_PREFIX)]
    key = (catalog, sorted(blobs), seat)
    known = _remembered.get(name)
    if known is None or known[0] != key:
        known = key, Contents(reader, catalog, blobs, seat)
    with _lock:
        _remembered[name] = known
        _remembered.move_to_end(name)
        if len(_remembered) > _SETS_REMEMBERED:
            _remembered.popitem(last=False)
    return known[1]
