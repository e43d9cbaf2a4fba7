"""What can be a source or a destination: NumPy, buffers, Python's own values and DLPack."""

import array
import ctypes
import sys

import ml_dtypes
import numpy as np
import pytest
from python_support import assert_same

import tarena

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


def packed_field():
    """float32 elements that lie 5 bytes apart."""
    return np.zeros(GRID.shape, [("tag", "u1"), ("value", "f4")])["value"]


def misaligned(shape, dtype):
    return np.ndarray(shape, dtype, bytearray(int(np.prod(shape)) * 8 + 1), offset=1)


def test_numpy_sources_of_any_layout(client):
    odd, unaligned = packed_field(), misaligned(GRID.shape, "f4")
    odd[...] = unaligned[...] = GRID
    for source in [GRID.T, GRID[::-1, ::2], np.broadcast_to(GRID[0], (3, 6)), odd, unaligned]:
        client.put("w", source)
        assert_same(client.get("w"), source)
    client.put("w", np.arange(3, dtype=np.longlong))
    assert client.get("w").tolist() == [0, 1, 2]


def test_sources_in_the_other_byte_order_keep_their_values(client):
    for dtype in [np.int16, np.float32, np.complex64, ml_dtypes.bfloat16]:
        native = GRID.astype(dtype)
        swapped = native.byteswap().view(native.dtype.newbyteorder())
        client.put("w", swapped.T)
        assert_same(client.get("w"), native.T)


def test_a_misaligned_destination(client):
    source = np.arange(100_000, dtype=np.float32)
    client.put("w", source)
    for dtype in ["float32", "float16"]:
        out = client.get("w", np.s_[:60_000], out=misaligned((60_000,), dtype), dtype=dtype)
        assert_same(out, source[:60_000].astype(dtype))


def test_scalars_and_lists(client):
    for source in [3, 2.5, True, 1j, np.float16(2), np.float64(2), [[1, 2], [3, 4]], (1.5,), []]:
        client.put("w", source)
        assert_same(client.get("w"), source)
    client.put("w", [1, 2.5], dtype="bfloat16")
    assert_same(client.get("w"), np.array([1, 2.5], ml_dtypes.bfloat16))


def test_buffers(client):
    for source, expected in [
        (b"abc", np.array([97, 98, 99], "u1")),
        (array.array("d", [1, 2]), np.array([1.0, 2.0])),
        (memoryview(array.array("i", range(6)))[::-2], np.array([5, 3, 1], "i4")),
        ((ctypes.c_int16 * 2 * 2)((1, 2), (3, 4)), np.array([[1, 2], [3, 4]], "i2")),
        ((ctypes.c_int32.__ctype_be__ * 2)(1, 2), np.array([1, 2], "i4")),
    ]:
        client.put("w", source)
        assert_same(client.get("w"), expected)
    out = array.array("i", [0, 0])
    assert client.get("w", out=out) is out
    out.append(3)  # would fail if the buffer were still exported
    assert out.tolist() == [1, 2, 3]


def test_unusable_sources(client):
    for source, message in [
        (np.array([None]), "object is not supported"),
        (np.zeros(2, "i4,f4"), "not supported"),
        (np.zeros(2, "V2"), "not supported"),
        (np.zeros(2, "M8[s]"), "not supported"),
        (np.zeros(2, np.longdouble), "not supported"),
        (np.zeros(2, ml_dtypes.int4), "not supported"),
        (np.zeros((1,) * 9), "9 dimensions"),
        (np.ma.masked_less(GRID, 3), "mask"),
        (10**30, "not supported"),
        ("text", "not str"),
        (None, "not NoneType"),
        ([[1], [2, 3]], "cannot be made into an array"),
    ]:
        with pytest.raises(tarena.ArgumentError, match=message):
            client.put("w", source)
    assert not client.exists("w")


def test_unusable_destinations(client):
    client.put("w", GRID)
    frozen = np.zeros_like(GRID)
    frozen.flags.writeable = False
    for out, message in [
        (frozen, "read-only"),
        (memoryview(bytes(96)).cast("f", (4, 6)), "read-only"),
        (client.view("w"), "read-only"),
        (np.zeros(GRID.shape, ">f4"), "byte order"),
        (packed_field(), "multiples"),
        (np.lib.stride_tricks.as_strided(np.zeros(6, "f4"), (4, 6), (0, 4)), "share memory"),
        (GRID.tolist(), "not list"),
        (np.float32(0), "not numpy.float32"),
    ]:
        with pytest.raises(tarena.ArgumentError, match=message):
            client.get("w", out=out)


def test_calls_keep_no_references(client):
    name, source, out = "".join(["w", "1"]), GRID.copy(), np.empty_like(GRID)
    watched = [name, source, out, client, GRID.dtype]

    def exercise():
        client.put(name, source, shape=(4, 6))
        client.get(name, out=Modern(out))
        client.get_many(name, [name, (name, ..., out, GRID.dtype)])
        client.view(name)
        with client.read(name) as reader:
            reader.info(name)
        with pytest.raises(tarena.Error):
            client.get_many(name, [(name, ..., out), (name, 99)])

    exercise()
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(20):
        exercise()
    assert [sys.getrefcount(item) for item in watched] == before


class Modern:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Legacy(Modern):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [Modern, Legacy])
def test_dlpack_producers(client, wrap):
    client.put("w", wrap(GRID[::-1, 1::2]))
    out = np.zeros((3, 4), np.float32)
    client.get("w", out=wrap(out.T))
    assert_same(out.T, GRID[::-1, 1::2])


class Handmade(ctypes.Structure):
    """A versioned DLPack tensor of three int32, whose fields a test can spoil."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("major", "minor")),
        *((name, ctypes.c_uint64) for name in ("context", "deleter", "flags", "data")),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, ctypes.c_uint64) for name in ("shape", "strides", "byte_offset")),
    )
    NAME = b"dltensor_versioned"

    def __init__(self, **fields):
        self.memory, self.lengths = np.arange(4, dtype=np.int32), np.array([3])
        super().__init__(major=1, device_type=1, ndim=1, bits=32, lanes=1, byte_offset=4)
        self.data, self.shape = self.memory.ctypes.data, self.lengths.ctypes.data
        for name, value in fields.items():
            setattr(self, name, value)

    def __dlpack__(self, **options):
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
        return signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.byref(self), self.NAME, None)


def test_dlpack_fields_are_honoured(client):
    client.put("w", Handmade(flags=1))
    assert client.get("w").tolist() == [1, 2, 3]
    for fields, message in [
        ({"flags": 1}, "read-only"),
        ({"flags": 2}, "copy"),
        ({"device_type": 2}, "GPU"),
        ({"data": 0}, "null data pointer"),
        ({"major": 2}, "DLPack 2.0"),
        ({"lanes": 4}, "4 lanes"),
        ({"bits": 4}, "4 bits"),
        ({"ndim": 9}, "9 dimensions"),
    ]:
        with pytest.raises(tarena.ArgumentError, match=message):
            client.get("w", out=Handmade(**fields))
