"""The blobs that say how a version's tensors and values nest. docs/pytorch.md has the format."""

import hashlib
import json
from typing import Any, NamedTuple

from .._errors import ArgumentError
from ._arrays import TORCH_DTYPES
from ._tree import Path
from ._values import MAPPINGS, MAX_DEPTH, decode, distrusting, encode, to_json

FORMAT = 1
STRUCTURE_PREFIX = "torch.structure/"
VALUE_PREFIX = "torch.value/"
CONTAINERS = (*MAPPINGS, "list", "tuple")
TENSORS = ("tensor", "array")


class Entry(NamedTuple):
    path: Path
    kind: str  # one of CONTAINERS or TENSORS, or "value"
    name: str | None = None  # of the tensor, or of the value's blob without its prefix
    dtype: str | None = None  # before the transfer, if that changed it
    tied: str | None = None  # the tensor of which this one is an alias


class Structure(NamedTuple):
    """Parents come before their children. With a `seat`, these are one rank's own values."""

    entries: list[Entry]
    seat: tuple[int, int] | None = None  # rank and world


def _blob_name(data: bytes) -> str:
    # Ranks with the same structure share a blob, and readers know an unchanged one by its name.
    return STRUCTURE_PREFIX + hashlib.sha256(data).hexdigest()[:32]


def to_blob(structure: Structure) -> tuple[str, bytes]:
    document: dict[str, Any] = {"format": FORMAT}
    if structure.seat is not None:
        document["rank"], document["world"] = structure.seat
    document["entries"] = [
        {field: value for field, value in entry._asdict().items() if value is not None}
        | {"path": encode(list(entry.path))}
        for entry in structure.entries
    ]
    data = to_json(document)
    return _blob_name(data), data


def _parse_entry(fields: dict[str, Any]) -> Entry:
    path, kind = fields["path"], fields["kind"]
    if type(path) is not list or len(path) > MAX_DEPTH + 1:
        raise ValueError(f"a path is a list of at most {MAX_DEPTH + 1} keys")
    entry = Entry(tuple(decode(path)), kind, *map(fields.get, ("name", "dtype", "tied")))
    hash(entry)
    if kind not in (*CONTAINERS, *TENSORS, "value"):
        raise ValueError(f"the kind {kind!r} is unknown")
    if kind not in CONTAINERS and (type(entry.name) is not str or not path):
        raise ValueError(f"a {kind} needs a name and a path")
    if entry.dtype is not None and entry.dtype not in TORCH_DTYPES:
        raise ValueError(f"the dtype {entry.dtype!r} is unknown")
    return entry


def from_blob(name: str, data: bytes) -> Structure:
    with distrusting(name):
        if name != _blob_name(data):
            raise ValueError("its name is not the digest of its bytes")
        document = json.loads(data)
        if document["format"] == FORMAT:
            seat = (int(document["rank"]), int(document["world"])) if "rank" in document else None
            return Structure(list(map(_parse_entry, document["entries"])), seat)
    raise ArgumentError(
        f'the blob "{name}" has format {document["format"]!r}, and this release reads only '
        f"{FORMAT}; upgrade tarena"
    )
