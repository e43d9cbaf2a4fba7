"""The documented format is read, and anything else in its place is a clear error."""

import hashlib
import json
import pickle

import numpy as np
import pytest

import tarena
import tarena.torch as tt

ROOT = {"path": [], "kind": "dict"}
VALUE = {"path": ["v"], "kind": "value", "name": "v"}


def publish(client, entries, value=b"1", format=1):
    data = json.dumps({"format": format, "entries": entries}).encode()
    with client.write("set") as writer:
        writer.put("w", np.ones(1, np.int8))
        writer.put_blob("torch.structure/" + hashlib.sha256(data).hexdigest()[:32], data)
        writer.put_blob("torch.value/v", value)


def test_the_format(client):
    tensor = {"path": ["list", 0], "kind": "tensor", "name": "w"}
    entries = [ROOT, VALUE, {"path": ["list"], "kind": "list"}, tensor]
    publish(client, entries, b'{"tuple": [{"float": "inf"}, {"bytes": "YQ=="}]}')
    built = tt.get_state_dict(client, "set")
    assert (built["v"], built["list"][0].tolist()) == ((float("inf"), b"a"), [1])
    publish(client, entries, format=2)
    with pytest.raises(tarena.ArgumentError, match="has format 2"):
        tt.get_state_dict(client, "set")


@pytest.mark.parametrize(
    "value",
    [pickle.dumps(1), b"", b"[" * 100_000, b'{"object": "x"}', b'{"set": [[]]}', b'{"dict": [1]}'],
    ids=lambda value: repr(value[:16]),
)
def test_a_malformed_value(client, value):
    publish(client, [ROOT, VALUE], value)
    with pytest.raises(tarena.ArgumentError, match=r'"torch\.value/v" cannot be used'):
        tt.get_state_dict(client, "set")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (None, "cannot be used"),
        ({"path": [[]], "kind": "dict"}, "unhashable"),
        ({"path": ["x"], "kind": "module"}, "unknown"),
        ({"path": ["x", "y"], "kind": "dict"}, "no place"),
        ({"path": ["x"], "kind": "tensor", "name": "x"}, "nobody put"),
        ({"path": ["x"], "kind": "tensor", "name": "w", "dtype": "float32"}, "cannot have been"),
        ({"path": ["v"], "kind": "list"}, "disagree"),
        (VALUE | {"path": ["x"]}, "both named"),
    ],
)
def test_a_malformed_structure(client, entry, message):
    publish(client, [ROOT, VALUE, entry])
    with pytest.raises(tarena.ArgumentError, match=message):
        tt.get_state_dict(client, "set")
