"""PyTorch's own copies to and from arena memory: for GPU tensors, subclasses and rare casts."""

from collections.abc import Sequence

import torch

from .._client import Client, Reader, Writer
from .._errors import ArgumentError
from ._arrays import as_tensor
from ._pinning import pin_of
from ._regions import Selection, as_region, overlap

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_FUSED_CASTS = (torch.float32, torch.bfloat16, torch.float16)


def is_direct(local: torch.Tensor, stored_dtype: torch.dtype) -> bool:
    """Whether the library can make the copy itself."""
    castable = local.dtype in _FUSED_CASTS and stored_dtype in _FUSED_CASTS
    return (
        type(local) in _PLAIN_TYPES and local.is_cpu and (castable or local.dtype == stored_dtype)
    )


def check_memory(local: torch.Tensor) -> None:
    """PyTorch's copy would not notice a storage that was freed, as FSDP frees them."""
    if type(local) in _PLAIN_TYPES and local.untyped_storage().nbytes() == 0:
        raise ArgumentError("the tensor has no memory of its own: its storage was freed")


def put_staged(
    client: Client,
    writer: Writer,
    name: str,
    part: torch.Tensor,
    shape: Sequence[int],
    offset: Sequence[int],
    dtype: torch.dtype,
) -> None:
    # Each writer's reservations have a mapping of their own, too brief to be worth registering.
    pin = pin_of(client)
    if pin is None:
        array = writer.reserve(name, part.shape, dtype, shape=shape, offset=offset, zero=False)
    else:
        array = pin._empty(part.shape, dtype)
    with torch.no_grad():
        as_tensor(array).copy_(part)
    if pin is not None:
        writer.put(name, array, shape=shape, offset=offset)


def get_staged(
    client: Client,
    reader: Reader,
    name: str,
    shape: Sequence[int],
    selection: Selection,
    part: torch.Tensor,
) -> None:
    """Copies from a view of each stored shard, so it needs no buffer in the arena."""
    pin = pin_of(client)
    for shard in reader.shards(name):
        found = overlap(selection, shard.offset, shard.shape)
        if found is None:
            continue
        region = as_region(found[0], shape)
        view = reader.view(name, region) if pin is None else pin._view(reader, name, region)
        if min(view.strides, default=0) < 0:
            view = view.copy()  # PyTorch has no negative strides
        # The copy blocks, so the view outlives it.
        with torch.inference_mode(part.is_inference()), torch.no_grad():
            part[found[1]].copy_(as_tensor(view))
