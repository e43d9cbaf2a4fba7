"""Safetensors files for the tests: good ones from the real package, bad ones by hand."""

import json
import struct
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

INDEX = "model.safetensors.index.json"


def noise(shape, dtype="float32", seed=0):
    """Every bit pattern, NaNs included."""
    size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = np.frombuffer(np.random.default_rng(seed).bytes(size_bytes), np.uint8)
    return (data & 1 if np.dtype(dtype) == bool else data).view(dtype).reshape(shape).copy()


def encode(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def read_header(path):
    """The header, and where the data starts."""
    with open(path, "rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        return json.loads(file.read(length)), 8 + length


def save_sharded(folder, parts=3):
    """Two tensors a part. Gives the tensors."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    tensors, weight_map = {}, {}
    for part in range(1, parts + 1):
        name = f"model-{part:05}-of-{parts:05}.safetensors"
        own = {
            f"h.{part}.{kind}": noise((part, 5 + len(kind)), seed=part) for kind in ("w", "bias")
        }
        save_file(own, folder / name, metadata={"format": "pt"})
        tensors |= own
        weight_map |= dict.fromkeys(own, name)
    index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
    (folder / INDEX).write_text(json.dumps(index, indent=2))
    return tensors


def load_sharded(index_path):
    index_path = Path(index_path)
    weight_map = json.loads(index_path.read_text())["weight_map"]
    tensors = {}
    for file in set(weight_map.values()):
        part = load_file(index_path.parent / file)
        assert set(part) == {name for name in weight_map if weight_map[name] == file}
        tensors |= part
    return tensors


def publish(client, name, tensors, **options):
    with client.write(name, **options) as writer:
        for tensor, array in tensors.items():
            writer.put(tensor, array)
    return writer.wait()


def stored(client, name):
    with client.read(name) as reader:
        return {tensor: reader.get(tensor) for tensor in reader.names()}


def assert_same(actual, expected):
    assert set(actual) == set(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        same_bytes = actual[name].tobytes() == array.tobytes()
        assert same_bytes, name


def snapshot(folder="."):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
