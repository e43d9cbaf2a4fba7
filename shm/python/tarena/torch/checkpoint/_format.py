"""How a checkpoint lies in a version, and how it is read back without running code from it."""

import io
import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.checkpoint.metadata import (
    STORAGE_TYPES,
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    StorageMeta,
    TensorProperties,
    TensorStorageMetadata,
)

from ..._client import Reader
from ..._errors import ArgumentError, ArgumentTypeError
from .._arrays import torch_dtype
from .._results import MismatchError

FORMAT = 1
MANIFEST_BLOB = "dcp.metadata"
VALUE_PREFIX = "dcp.value."


@dataclass
class ArenaMetadata(Metadata):
    """Also tells a planner whether the reader casts."""

    cast: bool = False


def refuse_mismatches(
    *, mismatched: Mapping[str, str], missing: Sequence[str] = (), unexpected: Sequence[str] = ()
) -> None:
    """Raises one error that lists every name, if there is any."""
    lines = [f'"{name}" is missing from the checkpoint' for name in missing]
    lines += [f'"{name}" {problem}' for name, problem in mismatched.items()]
    lines += [f'"{name}" is unexpected: no rank asks for it' for name in unexpected]
    if unexpected:
        lines.append(
            "(a fresh optimizer has no state to load into until get_state_dict() of "
            "torch.distributed.checkpoint.state_dict makes it; to load only a part, "
            "pass ignore_unexpected=True)"
        )
    if lines:
        message = "\n  ".join(["the state dict does not fit the checkpoint:", *lines])
        raise MismatchError(message, missing, unexpected, mismatched)


def dtype_mismatch(stored: torch.dtype, wanted: torch.dtype) -> str:
    return f"is stored as {stored}, not {wanted} (StorageReader(cast=True) converts it)"


def labels(name: str, version: int, step: int | None) -> dict[str, Any]:
    """What Metadata.storage_data holds after a save or a read."""
    return {"name": name, "version": version, "step": step}


def encode_manifest(metadata: Metadata) -> bytes:
    try:
        return json.dumps({"format": FORMAT, "planner_data": metadata.planner_data}).encode()
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"the planner's planner_data must fit JSON: {error}") from None


def _decode_planner_data(manifest: bytes) -> Any:
    try:
        fields = json.loads(manifest)
        number = fields["format"]
        data = fields["planner_data"] if number == FORMAT else None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ArgumentError(f'the blob "{MANIFEST_BLOB}" is damaged: {error!r}') from None
    if number != FORMAT:
        raise ArgumentError(
            f"the checkpoint has format {number!r}, and this release reads format {FORMAT}; "
            "upgrade tarena"
        )
    if isinstance(data, dict) and all(isinstance(path, list) for path in data.values()):
        return {name: tuple(path) for name, path in data.items()}
    return data


def _describe_tensor(reader: Reader, name: str) -> TensorStorageMetadata:
    info = reader.info(name)
    size = torch.Size(info.shape)
    # One chunk for the whole: the daemon cuts the slices, so a plan fits any stored sharding.
    whole = ChunkStorageMetadata(offsets=torch.Size([0] * len(size)), sizes=size)
    return TensorStorageMetadata(TensorProperties(torch_dtype(info.dtype)), size, [whole])


def read_metadata(reader: Reader, set_name: str, *, cast: bool) -> ArenaMetadata:
    """Describes any version, whether DCP saved it or not."""
    entries: dict[str, STORAGE_TYPES] = {
        name: _describe_tensor(reader, name) for name in reader.names()
    }
    blobs = reader.blobs()
    if MANIFEST_BLOB in blobs:
        planner_data = _decode_planner_data(reader.blob(MANIFEST_BLOB))
        for blob in blobs:
            if blob.startswith(VALUE_PREFIX):
                entries[blob.removeprefix(VALUE_PREFIX)] = BytesStorageMetadata()
    else:
        planner_data = {name: (name,) for name in entries}
    return ArenaMetadata(
        entries,
        planner_data=planner_data,
        storage_data=labels(set_name, reader.version, reader.step),
        storage_meta=StorageMeta(checkpoint_id=set_name),
        cast=cast,
    )


def unsafe_globals(value: bytes) -> list[str]:
    """The classes and functions in a torch.save() stream that a load would refuse."""
    try:
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(value)))
    except (ValueError, RuntimeError, EOFError, pickle.UnpicklingError):
        return []


def read_values(reader: Reader, names: Sequence[str]) -> dict[str, bytes]:
    """Gives each value as a stream that is safe for a planner's unrestricted torch.load().

    The stored bytes only meet the restricted unpickler. What it built is saved anew, so a stream
    that two unpicklers would read differently gains nothing.
    """
    values, problems = {}, []
    for name in names:
        stored = reader.blob(VALUE_PREFIX + name)
        fresh = io.BytesIO()
        try:
            torch.save(torch.load(io.BytesIO(stored), weights_only=True), fresh)
        except Exception as error:  # a damaged stream can raise nearly anything
            if needs := unsafe_globals(stored):
                problems.append(
                    f'"{name}" needs {", ".join(needs)}, which could run code; if you trust it, '
                    "allow it with torch.serialization.add_safe_globals()"
                )
            else:
                problems.append(
                    f'"{name}" is not a value that torch.load(weights_only=True) reads '
                    f"({type(error).__name__})"
                )
        values[name] = fresh.getvalue()
    if problems:
        heading = f"version {reader.version} holds values that are not safe to load:"
        raise ArgumentError("\n  ".join([heading, *problems]))
    return values
