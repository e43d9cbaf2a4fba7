"""The copies behind a plan's items."""

import io
import warnings

import torch
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.distributed.checkpoint.planner import LoadPlanner, ReadItem, SavePlanner, WriteItem
from torch.distributed.checkpoint.storage import WriteResult

from ..._client import Client, Reader, Writer
from ..._errors import ArgumentError
from ..._types import GetItem, PutItem
from .._regions import as_region
from .._results import blaming
from .._staging import check_memory, get_staged, is_direct, put_staged
from . import _format

# A planner may make a temporary for each tensor, so a batch of puts keeps only this much alive.
_BATCH_BYTES = 256 << 20


def _write_value(writer: Writer, name: str, value: bytes) -> None:
    if needs := _format.unsafe_globals(value):
        warnings.warn(
            f'"{name}" needs {", ".join(needs)}: a load refuses it, unless that process allows it '
            "with torch.serialization.add_safe_globals()",
            stacklevel=2,
        )
    writer.put_blob(_format.VALUE_PREFIX + name, value)


def _write_tensor(
    client: Client, writer: Writer, item: WriteItem, data: torch.Tensor
) -> list[PutItem]:
    """Gives what is left for the batch to put."""
    assert item.tensor_data is not None, "only a byte item has no tensor_data"
    name = item.index.fqn
    shape, offset = tuple(item.tensor_data.size), tuple(item.tensor_data.chunk.offsets)
    if 0 in shape:
        return [PutItem(name, torch.empty(shape, dtype=data.dtype, device="cpu"))]
    if data.numel() == 0:
        return []
    if is_direct(data, data.dtype):
        return [PutItem(name, data, shape, offset)]
    with blaming(name):
        check_memory(data)
    put_staged(client, writer, name, data, shape, offset, data.dtype)
    return []


def write_items(
    client: Client, writer: Writer, items: list[WriteItem], planner: SavePlanner
) -> list[WriteResult]:
    results = []
    batch: list[PutItem] = []
    batch_bytes = 0
    for item in items:
        data = planner.resolve_data(item)
        if isinstance(data, io.BytesIO):
            size_bytes = data.getbuffer().nbytes
            _write_value(writer, item.index.fqn, data.getvalue())
        else:
            size_bytes = data.numel() * data.element_size()
            batch += _write_tensor(client, writer, item, data)
        results.append(WriteResult(item.index, size_bytes, None))
        batch_bytes += size_bytes
        if batch_bytes >= _BATCH_BYTES:
            writer.put_many(batch)
            batch, batch_bytes = [], 0
    writer.put_many(batch)
    return results


def _stored_tensor(metadata: Metadata, name: str) -> TensorStorageMetadata:
    entry = metadata.state_dict_metadata.get(name)
    if not isinstance(entry, TensorStorageMetadata):
        raise ArgumentError(f'the plan asks for a tensor "{name}", and the checkpoint has none')
    return entry


def read_tensors(
    client: Client,
    reader: Reader,
    metadata: _format.ArenaMetadata,
    items: list[ReadItem],
    planner: LoadPlanner,
) -> None:
    """Checks every destination, and then fills them in one batch."""
    targets = [planner.resolve_tensor(item) for item in items]
    direct, staged, mismatched = [], [], {}
    for item, target in zip(items, targets, strict=True):
        name = item.storage_index.fqn
        stored = _stored_tensor(metadata, name)
        bounds = zip(item.storage_offsets, item.lengths, strict=True)
        selection = tuple(range(start, start + length) for start, length in bounds)
        if target.dtype != stored.properties.dtype and not metadata.cast:
            mismatched[name] = _format.dtype_mismatch(stored.properties.dtype, target.dtype)
        elif target.numel() == 0:
            continue
        elif is_direct(target, stored.properties.dtype):
            direct.append(GetItem(name, as_region(selection, stored.size), target, target.dtype))
        else:
            with blaming(name):
                check_memory(target)
            staged.append((name, stored.size, selection, target))
    _format.refuse_mismatches(mismatched=mismatched)
    reader.get_many(direct)
    for arguments in staged:
        get_staged(client, reader, *arguments)
    for item, target in zip(items, targets, strict=True):
        planner.commit_tensor(item, target)
