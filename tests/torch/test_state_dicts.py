"""State dicts in one process: nesting, plain values, ties, dtypes and strictness."""

import collections
import copy
import pickle
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch_support import Net, bits, frozen, noise

import tarena
import tarena.torch as tt
from tarena.torch._arrays import TORCH_DTYPES

VALUES = {
    "none": None,
    "bools": [True, False],
    "ints": [0, -1, 2**53 + 1, -(7**2000)],
    "floats": [1.0, -0.0, 0.1, 5e-324, float("nan"), float("inf"), float("-inf")],
    "complex": complex(1, float("inf")),
    "text": "é\0\ud800",
    "bytes": [b"\xff\0", bytearray(b"x")],
    "tuples": ((), (1, [2, (3,)])),
    "sets": [{1, "a"}, frozenset([(1, 2)])],
    "range": range(1, 9, 2),
    "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda", 1)],
    "numpy": [np.float64(0.1), np.float16(2), np.bool_(True), np.uint64(2**63)],
    "dicts": [{1: {"tuple": [1]}, (1, 2): None}, collections.Counter([3, 3])],
    "random": random.Random(1).getstate(),
    "empty": [{}, []],
}


def nested(seed):
    return {
        "model": collections.OrderedDict({"a.weight": noise((2, 3), seed)}),
        "layers": [noise((2,), seed + 1), (noise((), seed + 2), seed), {"deep": noise((1,), seed)}],
        "keys": {0: noise((3,), seed + 3), "0": noise((4,), seed), (1, "x"): seed, None: -seed},
        "a.b": noise((2,), seed + 4),
        "a": {"b": noise((2,), seed + 5)},
        "numpy": np.random.RandomState(seed).get_state(),
        "nothing": {},
    }


def test_importing_tarena_leaves_torch_alone():
    source = "import sys, tarena; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True)
    assert tarena.torch is tt


@pytest.mark.parametrize("dtype", TORCH_DTYPES.values(), ids=str)
def test_a_tensor_of_every_dtype(client, dtype):
    tensor = noise((3, 4), dtype=dtype)
    tt.put(client, "w", tensor.T)
    assert bits(tt.get(client, "w")) == bits(tensor.T)
    assert bits(tt.get(client, "w", np.s_[1:3, 2])) == bits(tensor.T[1:3, 2])


def test_a_nested_dict_is_built_and_filled(client):
    version = tt.put_state_dict(client, "set", nested(1), step=7)
    built = tt.get_state_dict(client, "set")
    assert frozen(built) == frozen(nested(1))
    assert list(built) == list(nested(1))
    assert type(built["model"]) is collections.OrderedDict
    assert (built.version, built.version.step) == (version, 7)

    into = nested(20)
    weight = into["model"]["a.weight"]
    assert tt.get_state_dict(client, "set", into=into) == version
    assert frozen(into) == frozen(nested(1))
    assert into["model"]["a.weight"] is weight


def test_plain_values_keep_their_types(client):
    tt.put_state_dict(client, "set", VALUES)
    assert frozen(tt.get_state_dict(client, "set")) == frozen(VALUES)
    into = dict.fromkeys(VALUES)
    tt.get_state_dict(client, "set", into=into)
    assert frozen(into) == frozen(VALUES)
    random.Random().setstate(into["random"])


def test_a_named_tuple_in_into_stays_one(client):
    pair = collections.namedtuple("pair", "tensor count")
    tt.put_state_dict(client, "set", {"p": pair(torch.ones(2), 5)})
    into = {"p": pair(torch.zeros(2), 0)}
    tt.get_state_dict(client, "set", into=into)
    assert (into["p"].tensor.tolist(), into["p"].count) == ([1, 1], 5)


def test_results_are_saved_without_tarena(client):
    tt.put_state_dict(client, "set", {"n": 1})
    built = tt.get_state_dict(client, "set")
    saved = pickle.dumps([built, built.version])
    assert b"tarena" not in saved
    assert pickle.loads(saved) == [{"n": 1}, built.version]


def test_versions_are_stored_as_plain_values(client):
    tt.put(client, "policy", torch.ones(2))
    version = tt.get_state_dict(client, "policy").version
    tt.put_state_dict(client, "set", {"policy": version, "torch": torch.__version__})
    expected = {"policy": int(version), "torch": str(torch.__version__)}
    assert frozen(tt.get_state_dict(client, "set")) == frozen(expected)


def holds_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, object()], r'"a.b": a builtins.object cannot be stored'),
        (random.Random(), r'"a.b": a random.Random cannot be stored'),
        (holds_itself(), "holds itself"),
        (torch.ones(2, device="meta"), '"a.b".*meta device'),
        (torch.ones(2).to_sparse(), '"a.b".*only dense'),
        (np.array(["text"]), "a.b.*dtype"),
    ],
)
def test_other_objects_are_refused_by_name(client, value, message):
    with pytest.raises(tarena.ArgumentError, match=message):
        tt.put_state_dict(client, "set", {"w": torch.ones(2), "a": {"b": value}}, step=1)
    assert not client.exists("set")
    assert tt.put_state_dict(client, "set", {"w": torch.ones(2)}, step=1)


def test_a_flat_dict_is_a_plain_set(client):
    state = Net(1).state_dict()
    tt.put_state_dict(client, "set", state)
    with client.read("set") as reader:
        assert (reader.names(), reader.blobs()) == (list(state), [])


def test_dotted_names_and_nesting_fit_each_other(client):
    with client.write("flat") as writer:
        writer.put("model.0.weight", np.ones(2, np.float32))
    into = {"model": [{"weight": torch.zeros(2)}]}
    tt.get_state_dict(client, "flat", into=into)
    tt.put_state_dict(client, "nested", into | {"at": {"step": 3}})
    flat = {"model.0.weight": torch.zeros(2), "at.step": 0}
    tt.get_state_dict(client, "nested", into=flat)
    assert frozen(flat) == frozen({"model.0.weight": torch.ones(2), "at.step": 3})


def test_tied_weights_are_stored_and_read_once(client):
    weight = noise((4, 4))
    state = {"wte": weight, "head": weight.detach(), "transposed": weight.T}
    tt.put_state_dict(client, "set", state)
    assert client.stats()["traffic"]["put_bytes"] == 2 * 64

    built = tt.get_state_dict(client, "set")
    assert frozen(built) == frozen(state)
    assert built["wte"] is built["head"]

    shared = torch.zeros(4, 4)
    into = {"wte": shared, "head": shared.detach(), "transposed": torch.zeros(4, 4)}
    for expected_bytes in (2 * 64, 3 * 64):
        before = client.stats()["traffic"]["get_bytes"]
        tt.get_state_dict(client, "set", into=into)
        assert client.stats()["traffic"]["get_bytes"] - before == expected_bytes
        assert frozen(into) == frozen(state)
        into["head"] = torch.zeros(4, 4)


def stored_dtypes(client):
    with client.read("set") as reader:
        return {name: reader.info(name).dtype.name for name in reader.names()}


def test_a_transfer_dtype_for_all(client):
    state = {
        "w": torch.randn(5),
        "double": torch.randn(5, dtype=torch.float64),
        "ids": torch.tensor([2**40 + 1]),
        "mask": torch.tensor([True]),
        "step": torch.tensor(257.0),
    }
    tt.put_state_dict(client, "set", state, dtype=torch.bfloat16)
    assert list(stored_dtypes(client).values()) == [
        *("bfloat16", "bfloat16", "int64", "bool", "float32")
    ]
    rounded = state | {key: state[key].bfloat16().to(state[key].dtype) for key in ("w", "double")}
    assert frozen(tt.get_state_dict(client, "set")) == frozen(rounded)
    into = {key: torch.zeros_like(value) for key, value in state.items()}
    into["w"] = into["w"].bfloat16()
    tt.get_state_dict(client, "set", into=into)
    assert frozen(into) == frozen(rounded | {"w": state["w"].bfloat16()})


def test_a_transfer_dtype_by_name(client):
    state = {"m": {"w": torch.ones(2), "norm": torch.ones(2), "n": torch.ones(2).int()}}
    state["more"] = torch.ones(2)
    tt.put_state_dict(client, "set", state, dtype={"m": "float16", "m.norm": None})
    assert list(stored_dtypes(client).values()) == ["float16", "float32", "int32", "float32"]
    with pytest.raises(tarena.ArgumentError, match="lacks: 'typo'"):
        tt.put_state_dict(client, "set", state, dtype={"typo": "float16"})
    with pytest.raises(tarena.ArgumentTypeError, match="floating-point"):
        tt.put_state_dict(client, "set", state, dtype=torch.int8)


def test_any_other_cast_has_to_be_asked_for(client):
    weight = torch.randn(4)
    tt.put(client, "w", weight)
    into = {"w": torch.zeros(4, dtype=torch.bfloat16)}
    with pytest.raises(tt.MismatchError, match="a cast has to be asked for"):
        tt.get_state_dict(client, "w", into=into)
    tt.get_state_dict(client, "w", into=into, cast=True)
    assert bits(into["w"]) == bits(weight.bfloat16())
    assert bits(tt.get(client, "w", dtype="float16")) == bits(weight.half())
    with pytest.raises(tt.MismatchError, match="destination int32"):
        tt.get_state_dict(client, "w", into={"w": torch.zeros(4).int()}, cast=True)


def test_one_error_lists_every_misfit_and_nothing_changes(client):
    stored = {key: torch.ones(2) for key in ("good", "extra", "shape", "dtype")}
    tt.put_state_dict(client, "set", stored | {"count": 1, "kind": 1, "more": {"x": 1}})
    into = {key: torch.zeros(2) for key in ("good", "absent", "kind")}
    into |= {"shape": torch.zeros(3), "dtype": torch.zeros(2).int(), "count": 0, "lost": {"y": 0}}
    before = copy.deepcopy(into)
    with pytest.raises(tt.MismatchError) as caught:
        tt.get_state_dict(client, "set", into=into)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.missing == ("absent", "lost.y")
    assert error.unexpected == ("extra", "more.x")
    assert list(error.mismatched) == ["kind", "shape", "dtype"]
    for name in (*error.missing, *error.unexpected, *error.mismatched):
        assert f'"{name}"' in str(error)
    assert "shape (2,), and the destination (3,)" in str(error)
    assert frozen(into) == frozen(before)


def test_non_strict_loading_says_what_it_skipped(client):
    tt.put_state_dict(client, "set", {"good": torch.ones(2), "extra": torch.ones(2)})
    into = {"good": torch.zeros(2), "absent": torch.zeros(2)}
    with pytest.raises(tt.MismatchError) as caught:
        tt.get_state_dict(client, "set", into=into, ignore_unexpected=True)
    assert (caught.value.missing, caught.value.unexpected) == (("absent",), ())
    for _ in range(2):
        version = tt.get_state_dict(client, "set", into=into, strict=False)
        assert (version.missing, version.unexpected) == (("absent",), ("extra",))
    assert (into["good"].tolist(), into["absent"].tolist()) == ([1, 1], [0, 0])
    with pytest.raises(tt.MismatchError, match='"good"'):
        tt.get_state_dict(client, "set", into={"good": torch.zeros(3)}, strict=False)


def test_a_follower_that_starts_after_0_waits_for_the_first_version(client):
    into = Net(2).state_dict()
    with pytest.raises(tarena.NotFoundError):
        tt.get_state_dict(client, "policy", into=into, after=None)
    trainer = threading.Timer(0.05, tt.put_state_dict, (client, "policy", Net(1).state_dict()))
    trainer.start()
    tt.get_state_dict(client, "policy", into=into, after=0)
    trainer.join()
    assert frozen(into) == frozen(Net(1).state_dict())


def test_picking_a_version(client):
    versions = [tt.put(client, "w", torch.tensor(step), step=step, keep=3) for step in (5, 6, 7)]
    assert tt.get(client, "w", step=5) == 5
    assert tt.get(client, "w", version=versions[1]) == 6
    assert tt.get_state_dict(client, "w", after=versions[0])["w"] == 7
    with pytest.raises(tarena.TimedOutError):
        tt.get_state_dict(client, "w", after=versions[2], timeout=0.01)
    with pytest.raises(tarena.NotFoundError):
        tt.get(client, "absent")
