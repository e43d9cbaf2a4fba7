import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, final, overload

import numpy as np
from typing_extensions import Buffer

from ._types import Array, DType, GetItems, PutItems, Region, Shape, Tensor

_Out = TypeVar("_Out")
_Client = TypeVar("_Client", bound=Client)
_Reader = TypeVar("_Reader", bound=Reader)
_Writer = TypeVar("_Writer", bound=Writer)
_Ints: TypeAlias = tuple[int, ...]

release: str

def connect(
    kind: type[_Client], socket: str | os.PathLike[str] | None, daemon_timeout: float | None, /
) -> _Client: ...
def prepare_exit() -> None: ...
def layout_shape(shape: Shape, /) -> _Ints: ...
def layout_mesh(
    shape: Shape, placements: Sequence[tuple[int, int, int, int]], /
) -> tuple[_Ints, tuple[tuple[_Ints, _Ints, _Ints], ...]]: ...
def layout_ragged(shape: Shape, prefix_dims: int, units: Sequence[int], /) -> _Ints: ...
def layout_grouped(
    names: tuple[str, ...] | None,
    shapes: Sequence[Shape],
    prefix_dims: int,
    units: Sequence[int],
    /,
) -> tuple[tuple[_Ints, ...], _Ints, _Ints]: ...
def layout_share(
    shape: Shape, prefix_dims: int, param_offset: int, start: int, end: int, /
) -> tuple[int, int, int, _Ints]: ...
def layout_range(
    shape: Shape, first: int, count: int, /
) -> tuple[tuple[_Ints, _Ints, int], ...]: ...

@final
class Request:
    def run(self) -> Any: ...
    def cancel(self) -> None: ...
    def discard(self) -> None: ...

class _Source:
    @overload
    def get(
        self, name: str, region: Region = ..., *, out: None = None, dtype: DType | None = None
    ) -> Array: ...
    @overload
    def get(
        self, name: str, region: Region = ..., *, out: _Out, dtype: DType | None = None
    ) -> _Out: ...
    def view(self, name: str, region: Region = ...) -> Array: ...
    def _prepare_get(
        self, name: str, region: Region, *, out: Tensor | None, dtype: DType | None
    ) -> Request: ...

class Client(_Source):
    def put(
        self,
        name: str,
        data: Tensor,
        *,
        shape: Shape | None = None,
        offset: Shape | None = None,
        dtype: DType | None = None,
        step: int | None = None,
        rank: int = 0,
        world: int = 1,
        run: str | None = None,
        keep: int | None = None,
        expiry: float | None = None,
    ) -> int | None: ...
    @overload
    def get_many(  # type: ignore[overload-overlap]
        self, name: str, items: Mapping[str, Tensor | None], *, dtype: DType | None = None
    ) -> dict[str, Any]: ...
    @overload
    def get_many(self, name: str, items: GetItems, *, dtype: DType | None = None) -> list[Any]: ...
    def empty(self, shape: Shape, dtype: DType) -> Array: ...
    def exists(self, name: str) -> bool: ...
    def keys(self, prefix: str = "") -> list[str]: ...
    def versions(self, name: str) -> list[int]: ...
    def delete(self, name: str, version: int | None = None) -> None: ...
    def _prepare_put(self, name: str, data: Tensor, **options: object) -> Request: ...
    def _write(
        self,
        kind: type[_Writer],
        name: str,
        step: int | None,
        rank: int,
        world: int,
        run: str | None,
        keep: int | None,
        expiry: float | None,
        /,
    ) -> _Writer: ...
    def _read(
        self,
        kind: type[_Reader],
        name: str,
        version: int | None,
        step: int | None,
        after: int | None,
        timeout: float | None,
        /,
    ) -> _Reader: ...
    def _stats(self) -> str: ...
    def _close(self) -> None: ...

class Writer:
    @property
    def _finished(self) -> bool: ...
    @property
    def rank(self) -> int: ...
    @property
    def world(self) -> int: ...
    def put(
        self,
        name: str,
        data: Tensor,
        *,
        shape: Shape | None = None,
        offset: Shape | None = None,
        dtype: DType | None = None,
    ) -> None: ...
    def put_many(self, items: PutItems, *, dtype: DType | None = None) -> None: ...
    def reserve(
        self,
        name: str,
        local_shape: Shape,
        dtype: DType,
        *,
        shape: Shape | None = None,
        offset: Shape | None = None,
        zero: bool = True,
    ) -> Array: ...
    def alias(self, name: str, target: str) -> None: ...
    def _bucket(
        self,
        name: str,
        names: tuple[str, ...],
        shapes: Sequence[Shape],
        dtype: DType,
        prefix_dims: int,
        units: Sequence[int],
        part: int,
        zero: bool,
        /,
    ) -> Array: ...
    def _freeze_at_end(self, array: Array, /) -> None: ...
    def put_blob(self, name: str, data: Buffer) -> None: ...
    def commit(self) -> int | None: ...
    def abort(self, reason: str | None = None) -> None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def close(self) -> None: ...

class Reader(_Source):
    @property
    def version(self) -> int: ...
    @property
    def step(self) -> int | None: ...
    @property
    def run(self) -> str | None: ...
    def names(self) -> list[str]: ...
    def blobs(self) -> list[str]: ...
    def blob(self, name: str) -> bytes: ...
    @overload
    def get_many(  # type: ignore[overload-overlap]
        self, items: Mapping[str, Tensor | None], *, dtype: DType | None = None
    ) -> dict[str, Any]: ...
    @overload
    def get_many(self, items: GetItems, *, dtype: DType | None = None) -> list[Any]: ...
    def close(self) -> None: ...
    def _info(self, name: str, /) -> tuple[np.dtype[Any], tuple[int, ...], int, int]: ...
    def _shards(self, name: str, /) -> list[tuple[tuple[int, ...], tuple[int, ...], int, int]]: ...
