"""Readers that hold plain, renamed and fused tensors."""

import weakref

import numpy as np
import pytest
import torch
from torch_support import bits, noise

import tarena
import tarena.torch as tt
from tarena import GetItem


def test_slices_of_several_sources_fill_a_fused_tensor(client):
    state = {name: noise((4, 3), seed) for seed, name in enumerate("qkv")}
    tt.put_state_dict(client, "set", state | {"fused": noise((3, 9))})
    qkv, third = torch.zeros(6, 3), torch.zeros(3, 3)
    for rows in (np.s_[:2], np.s_[2:]):
        into = {
            "qkv": [GetItem(name, rows, qkv[2 * i : 2 * i + 2]) for i, name in enumerate("qkv")],
            "renamed": GetItem("fused", np.s_[:, 3:6], third),
        }
        tt.get_state_dict(client, "set", into=into)
        assert bits(qkv) == bits(torch.cat([tensor[rows] for tensor in state.values()]))
    assert bits(third) == bits(noise((3, 9))[:, 3:6])


def test_bad_slices_are_listed_and_never_clipped(client):
    tt.put(client, "w", torch.ones(4))
    out = torch.zeros(2)
    regions = [np.s_[:2], np.s_[2:5], np.s_[3:1], np.s_[:3], np.s_[4::-2], np.s_[0, 0]]
    into = [*(GetItem("w", region, out) for region in regions), GetItem("x", ..., out)]
    with pytest.raises(tt.MismatchError) as caught:
        tt.get_state_dict(client, "w", into=into)
    assert list(caught.value.mismatched) == [f"{i} <- w" for i in range(1, 6)]
    assert caught.value.missing == ("x",)
    assert not out.any()


def test_the_iterator_holds_one_version_and_one_tensor(client):
    def publish(value):
        state = {"a": torch.full((2,), value), "m": {"ids": torch.tensor([int(value)]), "n": 1}}
        return tt.put_state_dict(client, "set", state, keep=1)

    version = publish(1.0)
    weights = tt.named_tensors(client, "set", dtype=torch.bfloat16)
    name, tensor = next(weights)
    assert (weights.version, name, bits(tensor)) == (version, "a", bits(torch.ones(2).bfloat16()))
    earlier = weakref.ref(tensor)
    del tensor
    assert earlier() is None
    newest = publish(2.0)
    assert [(name, bits(tensor)) for name, tensor in weights] == [
        ("m.ids", bits(torch.tensor([1])))
    ]
    assert client.versions("set") == [newest]

    assert list(dict(tt.named_tensors(client, "set", names=lambda name: "." in name))) == ["m.ids"]
    with pytest.raises(tarena.NotFoundError, match='"x", "y"'):
        tt.named_tensors(client, "set", names=["a", "x", "y"])
    with tt.named_tensors(client, "set") as weights:
        next(weights)
    with pytest.raises(tarena.ClosedError):
        next(weights)
