"""Plain values as JSON. Decoding makes only the types listed here, and runs nothing."""

import base64
import json
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.torch_version import TorchVersion

from .._errors import ArgumentError, ArgumentTypeError
from ._arrays import NUMPY_DTYPES, dtype_name
from ._results import Version

MAX_DEPTH = 64
_LARGEST_EXACT_INT = 2**53  # other readers of JSON keep numbers as doubles
_ALL_TORCH_DTYPES = {
    dtype_name(value): value for value in vars(torch).values() if type(value) is torch.dtype
}
MAPPINGS: dict[str, type[dict[Any, Any]]] = {
    "dict": dict,
    "ordered_dict": OrderedDict,
    "counter": Counter,
}


def container_kind(container: object) -> str:
    if isinstance(container, list | tuple):
        return "list" if isinstance(container, list) else "tuple"
    return next((kind for kind, made in MAPPINGS.items() if type(container) is made), "dict")


def _base64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


def encode(value: Any, depth: int = 0) -> Any:
    """Equal values give equal JSON, but for the order of a dict."""
    kind = type(value)
    if depth > MAX_DEPTH:
        raise ArgumentError(f"the value is nested over {MAX_DEPTH} deep, or holds itself")
    if value is None or kind in (bool, str):
        return value
    if kind in (Version, TorchVersion):
        return encode(int(value) if kind is Version else str(value))
    if kind is int:
        return value if abs(value) <= _LARGEST_EXACT_INT else {"int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is complex:
        return {"complex": [encode(value.real), encode(value.imag)]}
    if kind in (bytes, bytearray):
        return {kind.__name__: _base64(value)}
    if kind is range:
        return {"range": encode([value.start, value.stop, value.step])}
    if kind is torch.dtype:
        return {"torch.dtype": dtype_name(value)}
    if kind is torch.device:
        return {"torch.device": str(value)}
    if isinstance(value, np.generic) and value.dtype.name in NUMPY_DTYPES:
        return {"numpy": [value.dtype.name, _base64(np.asarray(value).tobytes())]}
    if isinstance(value, dict):
        return {container_kind(value): [encode(list(pair), depth + 1) for pair in value.items()]}
    if not isinstance(value, list | tuple | set | frozenset):
        raise ArgumentTypeError(
            f"a {kind.__module__}.{kind.__qualname__} cannot be stored, since nothing is pickled; "
            "turn it into tensors and plain values, or give it state_dict() and load_state_dict()"
        )
    items = [encode(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return {"set" if isinstance(value, set) else "frozenset": sorted(items, key=json.dumps)}
    if isinstance(value, tuple):
        return {"torch.Size" if kind is torch.Size else "tuple": items}
    return items


def _numpy_scalar(fields: list[str]) -> Any:
    dtype, data = fields
    (scalar,) = np.frombuffer(base64.b64decode(data, validate=True), NUMPY_DTYPES[dtype])
    return scalar


_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "bytearray": lambda text: bytearray(base64.b64decode(text, validate=True)),
    "torch.dtype": _ALL_TORCH_DTYPES.__getitem__,
    "torch.device": torch.device,
}
_FROM_ITEMS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "torch.Size": torch.Size,
    "complex": lambda parts: complex(*parts),
    "range": lambda bounds: range(*bounds),
    "numpy": _numpy_scalar,
    "dict": dict,
    "ordered_dict": OrderedDict,
    "counter": lambda pairs: Counter(dict(pairs)),
}


def decode(data: Any) -> Any:
    """Call it under distrusting()."""
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    ((tag, body),) = data.items()
    if type(body) is str:
        return _FROM_TEXT[tag](body)
    if type(body) is not list or (tag in MAPPINGS and any(type(pair) is not list for pair in body)):
        raise ValueError(f"a {tag} has the wrong form")
    return _FROM_ITEMS[tag](decode(body))


def to_json(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":"), allow_nan=False).encode()


@contextmanager
def distrusting(blob: str) -> Iterator[None]:
    """Turns whatever malformed JSON causes into one error."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise ArgumentError(f'the blob "{blob}" cannot be used: {type(e).__name__}: {e}') from e


def from_blob(name: str, data: bytes) -> Any:
    with distrusting(name):
        return decode(json.loads(data))
