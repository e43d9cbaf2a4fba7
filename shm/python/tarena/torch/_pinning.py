"""The arena as pinned host memory, which a GPU copies to and from without a bounce buffer."""

import atexit
import os
import threading
from typing import Any

import torch

from .. import _native
from .._client import Client, Reader
from .._errors import ArgumentError, Error
from .._types import Array, Region, Shape

# The flags of cudaHostRegister.
_PORTABLE = 0x1
_READ_ONLY = 0x8

_pins: dict[int, "PinnedArena"] = {}  # by the id of a client, which its pin keeps alive


def _runtime() -> Any:
    if not torch.cuda.is_available():
        raise ArgumentError("the arena cannot be pinned: PyTorch has no GPU here")
    return torch.cuda.cudart()  # type: ignore[no-untyped-call]


class PinnedArena:
    """A client's mappings of the arena, registered with CUDA. pin_arena() makes one."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._cuda = _runtime()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        # Any buffer keeps all of a client's mappings, even once it is closed or has attached anew.
        self._anchors: dict[int, Array] = {}
        self._closed = False

    def _register(self, array: Array, anchor: Array) -> None:
        address, size_bytes = _native.mapping(array)
        with self._lock:
            if address in self._anchors or self._closed:
                return
            flags = _PORTABLE | (0 if array.flags.writeable else _READ_ONLY)
            if status := int(self._cuda.cudaHostRegister(address, size_bytes, flags)):
                raise Error(
                    f"CUDA error {status} while pinning the arena's {size_bytes >> 20} MiB"
                    f"{' read-only' if flags & _READ_ONLY else ''}; copies work without pin_arena()"
                )
            self._anchors[address] = anchor

    def _cover_buffers(self) -> None:
        anchor = self._client.empty(0, "uint8")
        self._register(anchor, anchor)

    def _empty(self, shape: Shape, dtype: torch.dtype) -> Array:
        buffer = self._client.empty(shape, dtype)
        if _native.mapping(buffer)[0] not in self._anchors:
            self._cover_buffers()
        return buffer

    def _view(self, reader: Reader, name: str, region: Region) -> Array:
        view = reader.view(name, region)
        if _native.mapping(view)[0] not in self._anchors:
            anchor = self._client.empty(0, "uint8")
            # That the reader still works shows that the anchor is of the same attachment.
            self._register(reader.view(name, region), anchor)
        return view

    def close(self) -> None:
        """Unregisters the mappings. No copy may be in progress."""
        with self._lock:
            self._closed = True
            if _pins.get(id(self._client)) is self:
                del _pins[id(self._client)]
            while self._anchors:
                address = next(iter(self._anchors))
                if self._pid == os.getpid():
                    self._cuda.cudaHostUnregister(address)
                del self._anchors[address]

    def __enter__(self) -> "PinnedArena":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def pin_of(client: Client) -> PinnedArena | None:
    pin = _pins.get(id(client))
    return pin if pin is not None and pin._pid == os.getpid() else None


def pin_arena(client: Client) -> PinnedArena:
    """Registers the arena as pinned host memory, for this client's copies of GPU tensors.

    That lasts until close(), the end of a `with` block, or the end of the process.
    """
    pin = pin_of(client)
    if pin is None:
        pin = PinnedArena(client)
        pin._cover_buffers()
        _pins[id(client)] = pin
    return pin


@atexit.register
def _unpin_all() -> None:
    for pin in list(_pins.values()):
        pin.close()
