"""What several test files need."""

import contextlib
import os
import signal
import time
from pathlib import Path

import numpy as np

HANG_GUARD_S = 60

DTYPES = [
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]
CASTABLE = ["float32", "bfloat16", "float16"]


def random_array(rng, shape, dtype):
    """Arbitrary bit patterns."""
    dtype = np.dtype(dtype)
    size_bytes = int(np.prod(shape)) * dtype.itemsize
    bits = rng.integers(0, 2 if dtype.kind == "b" else 256, size_bytes, np.uint8)
    return np.frombuffer(bytearray(bits), dtype).reshape(shape)


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        raise AssertionError(f"the bytes differ:\n{actual}\n{expected}")


def wait_until(condition):
    deadline = time.monotonic() + HANG_GUARD_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def process_state(pid):
    """The letter that ps shows, or "X" once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


@contextlib.contextmanager
def stopped(server):
    """Keeps every request in flight for the length of the block."""
    os.kill(server.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: process_state(server.pid) == "T")
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)
