"""The path of GPU tensors, with a tensor that hides its memory and a mock of the CUDA runtime."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only
from torch_support import bits, noise

import tarena
import tarena.torch as tt

copied_addresses = []


class Remote(torch.Tensor):
    """Like a GPU's tensor, it can be reached only through PyTorch's operators."""

    @staticmethod
    def __new__(cls, inner):
        tensor = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        inner = tree_map_only(cls, lambda tensor: tensor.inner, arguments)
        result = operator(*inner, **(keywords or {}))
        if operator is not torch.ops.aten.copy_.default:
            return tree_map_only(torch.Tensor, cls, result)
        copied_addresses.extend(each.data_ptr() for each in arguments[:2] if type(each) is not cls)
        return arguments[0]


def is_mapped(address):
    return f"\n{address:x}-" in "\n" + Path("/proc/self/maps").read_text()


class Runtime:
    def __init__(self):
        self.registered = {}
        self.status = 0

    def cudaHostRegister(self, address, size_bytes, flags):
        assert is_mapped(address)
        assert address not in self.registered
        if self.status == 0:
            self.registered[address] = (size_bytes, flags)
        return self.status

    def cudaHostUnregister(self, address):
        assert is_mapped(address)
        del self.registered[address]


@pytest.fixture
def cuda(monkeypatch):
    runtime = Runtime()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "cudart", lambda: runtime)
    copied_addresses.clear()
    return runtime


def test_staged_copies_cross_shards(client):
    whole = noise((6, 5), dtype=torch.bfloat16)
    with client.write("w") as writer:
        for row in (0, 2, 4):
            writer.put("w", whole[row : row + 2], shape=(6, 5), offset=(row, 0))
    indices = np.arange(30).reshape(6, 5)
    for region in (..., np.s_[1:5, 2:], np.s_[::-3, 1], np.s_[3], np.s_[5, 4], np.s_[1::2, ::-1]):
        wanted = whole.flatten()[torch.tensor(np.array(indices[region]))]
        out = tt.get(client, "w", region, out=Remote(torch.zeros_like(wanted)))
        assert bits(out.inner) == bits(wanted)
    assert client.stats()["traffic"]["get_bytes"] == 0


def test_staged_replicas_are_cast_and_kept_once(client):
    weight = torch.randn(64, 64)
    for rank in (0, 1):
        seat = {"rank": rank, "world": 2, "step": 1, "wait": False}
        tt.put_state_dict(client, "set", {"w": Remote(weight)}, dtype="bfloat16", **seat)
    assert bits(tt.get(client, "set")) == bits(weight.bfloat16().float())
    with client.read("set") as reader:
        assert reader.info("w").shards == 1


def test_copies_use_the_pinned_mappings(server, cuda):
    client = tarena.connect(server.socket)
    arena_bytes = client.stats()["arena"]["size_bytes"]
    with tt.pin_arena(client) as pin:
        assert tt.pin_arena(client) is pin
        for seed in range(2):
            tt.put(client, "w", Remote(noise((4, 4), seed)))
            out = tt.get(client, "w", out=Remote(torch.zeros(4, 4)))
            assert bits(out.inner) == bits(noise((4, 4), seed))
        assert list(cuda.registered.values()) == [(arena_bytes, 0x1), (arena_bytes, 0x9)]
        assert len(copied_addresses) == 4
        for address in copied_addresses:
            assert any(0 <= address - start < arena_bytes for start in cuda.registered)
        client.close()  # the mock fails if the mappings go before they are unregistered
    assert cuda.registered == {}


def test_a_failure_to_pin_is_an_error(client, cuda, monkeypatch):
    cuda.status = 2
    with pytest.raises(tarena.Error, match="CUDA error 2"):
        tt.pin_arena(client)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(tarena.ArgumentError, match="no GPU"):
        tt.pin_arena(client)
