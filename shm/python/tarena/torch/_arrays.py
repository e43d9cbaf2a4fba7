"""PyTorch tensors and NumPy arrays over the same memory, for every dtype that tarena stores."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

from .._errors import ArgumentTypeError
from .._types import Array, DType

_NUMPY_NAMES = [
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    "complex64",
    "complex128",
]
_ML_NAMES = [
    "bfloat16",
    *(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]

NUMPY_DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in _NUMPY_NAMES} | {
    name: np.dtype(getattr(ml_dtypes, name)) for name in _ML_NAMES
}
TORCH_DTYPES: dict[str, torch.dtype] = {
    name: getattr(torch, name) for name in NUMPY_DTYPES if hasattr(torch, name)
}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def torch_dtype(dtype: DType) -> torch.dtype:
    """Takes a name, a NumPy dtype or a PyTorch dtype."""
    try:
        if isinstance(dtype, torch.dtype):
            return TORCH_DTYPES[dtype_name(dtype)]
        return TORCH_DTYPES[dtype if isinstance(dtype, str) else np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise ArgumentTypeError(
            f"the dtype {dtype} is not supported; these are: {', '.join(TORCH_DTYPES)}"
        ) from None


class _Unprotected:
    """Offers an array's memory as writeable integers, and keeps the array alive."""

    def __init__(self, array: Array) -> None:
        self.array = array
        typestr = f"=u{array.itemsize}" if array.dtype.name in _ML_NAMES else array.dtype.str
        self.__array_interface__ = {
            "version": 3,
            "data": (array.ctypes.data, False),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": typestr,
        }


def as_tensor(array: Array) -> torch.Tensor:
    """The array's memory as a tensor, which keeps it pinned.

    PyTorch has no read-only tensors: a write to the tensor of a view raises SIGSEGV.
    """
    dtype = torch_dtype(array.dtype)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype)
    return torch.from_numpy(np.asarray(_Unprotected(array))).view(dtype)


def as_array(tensor: torch.Tensor) -> Array:
    """A CPU tensor's memory as an array."""
    name = dtype_name(torch_dtype(tensor.dtype))
    if name not in _ML_NAMES:
        return tensor.detach().numpy()
    integers = tensor.detach().view(torch.int16 if name == "bfloat16" else torch.int8)
    return integers.numpy().view(NUMPY_DTYPES[name])
