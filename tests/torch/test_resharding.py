"""DTensors, written and read by real gloo ranks in different shardings."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from gloo_pool import mesh_of
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import ShardOrderEntry
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard
from torch_support import Net, bits, frozen, noise, scatter

import tarena
import tarena.torch as tt

pytestmark = pytest.mark.native_only

SHAPES = [(8, 16), (7, 5), (1, 3), (8, 4, 8), (5, 3, 6), (9,), (0, 4), ()]


def shardings(ndim):
    plain = [Replicate(), *map(Shard, range(ndim))]
    strided = [_StridedShard(dim, split_factor=2) for dim in range(ndim)]
    for mesh in ((2,), (4,)):
        yield from ((mesh, [placement]) for placement in plain + strided)
    yield from (((2, 2), list(pair)) for pair in itertools.product(plain, plain))
    yield from (((2, 2), list(pair)) for pair in itertools.product(strided, plain))


def every_pairing(socket, shape):
    ways = [(mesh_of(*mesh), placements) for mesh, placements in shardings(len(shape))]
    wholes = [noise(shape, seed) for seed in range(len(ways))]
    pairings = 0
    with tarena.connect(socket) as client:
        sources = {f"w{i}": scatter(wholes[i], *way) for i, way in enumerate(ways)}
        tt.put_state_dict(client, "set", sources)
        for way in ways:
            expected = {f"w{i}": scatter(whole, *way) for i, whole in enumerate(wholes)}
            into = {name: scatter(torch.zeros(shape), *way) for name in expected}
            tt.get_state_dict(client, "set", into=into)
            assert frozen(into) == frozen(expected), way
            pairings += len(into)
        built = tt.get_state_dict(client, "set")
        assert [bits(built[name]) for name in sources] == list(map(bits, wholes))
    return pairings


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_pairing_is_bit_exact(pool, server, shape):
    count = len(list(shardings(len(shape))))
    assert pool.run(every_pairing, server.socket, shape) == [count**2] * 4


def rows_to_columns(socket):
    whole = noise((10, 6), dtype=torch.bfloat16)
    with tarena.connect(socket) as client:
        source = torch.nn.Parameter(scatter(whole, mesh_of(2, 2), [Shard(-2), Replicate()]))
        version = tt.put(client, "w", source)
        out = torch.nn.Parameter(scatter(torch.zeros_like(whole), mesh_of(4), [Shard(-1)]))
        address = out.to_local().data_ptr()
        assert tt.get(client, "w", out=out) is out
        assert out.to_local().data_ptr() == address
        assert frozen(out) == frozen(scatter(whole, mesh_of(4), [Shard(1)]))
    return version


def test_each_byte_moves_once_and_in_place(pool, server, client):
    assert pool.run(rows_to_columns, server.socket) == client.versions("w") * 4
    traffic = client.stats()["traffic"]
    assert (traffic["put_bytes"], traffic["get_bytes"], traffic["view_bytes"]) == (120, 120, 0)


def regions_into_dtensors(socket):
    whole = noise((3, 12, 8))
    with tarena.connect(socket) as client:
        tt.put(client, "w", scatter(whole, mesh_of(4), [Shard(1)]))
        for region in (np.s_[1, 4:11], np.s_[:, ::-2, -1], np.s_[..., 1::3]):
            wanted = torch.from_numpy(whole.numpy()[region].copy())
            way = mesh_of(2, 2), [_StridedShard(0, split_factor=2), Shard(1)]
            out = tt.get(client, "w", region, out=scatter(torch.zeros_like(wanted), *way))
            assert frozen(out) == frozen(scatter(wanted, *way))


def test_a_dtensor_takes_its_part_of_a_region(pool, server):
    pool.run(regions_into_dtensors, server.socket)


def fsdp_with_tp(seed, hidden):
    model, mesh = Net(seed, hidden), mesh_of(2, 2)
    parallelize_module(model, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    fully_shard(model.up, mesh=mesh["dp"])
    fully_shard(model.down, mesh=mesh["dp"])
    return fully_shard(model, mesh=mesh["dp"])


def through_fsdp_and_tp(socket, hidden):
    model = fsdp_with_tp(1, hidden)
    assert type(model.up.weight.placements[0]) is _StridedShard
    expected = frozen(Net(1, hidden).state_dict())
    assert frozen({k: v.full_tensor() for k, v in model.state_dict().items()}) == expected
    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "set", dict(model.named_parameters()))
        assert frozen(tt.get_state_dict(client, "set")) == expected
        other = fsdp_with_tp(2, hidden)
        tt.get_state_dict(client, "set", into=other)
        assert frozen(other.state_dict()) == frozen(model.state_dict())


@pytest.mark.parametrize("hidden", [8, 7, 10, 5, 3, 2])
def test_fsdp_with_tensor_parallelism(pool, server, hidden):
    pool.run(through_fsdp_and_tp, server.socket, hidden)


def with_pending_collectives(socket):
    def gathering(whole):
        rows = scatter(whole, mesh_of(4), [Shard(0)])
        gathered = rows.redistribute(placements=[Replicate()], async_op=True)
        assert isinstance(gathered._local_tensor, AsyncCollectiveTensor)
        return gathered

    whole = noise((8, 3))
    with tarena.connect(socket) as client:
        tt.put(client, "w", gathering(whole))
        assert bits(tt.get(client, "w")) == bits(whole)
        out = tt.get(client, "w", out=gathering(torch.zeros(8, 3)))
        assert bits(out.to_local()) == bits(whole)


def test_a_local_tensor_that_awaits_a_collective(pool, server):
    pool.run(with_pending_collectives, server.socket)


class Interleaved(Shard):
    pass


def refusals(socket):
    mesh = mesh_of(4)
    uneven = DTensor.from_local(torch.ones(2, 3), mesh, [Shard(0)], shape=(20, 3), stride=(3, 1))
    reordered = scatter(torch.ones(20, 3), mesh_of(2, 2), [Shard(0), Shard(0)])
    reordered._spec = replace(reordered._spec, shard_order=(ShardOrderEntry(0, (1, 0)),))
    bad = {
        r'"w".*shard order .*mesh_dims=\(1, 0\)': reordered,
        r'"w".*Partial\(sum\) is refused': DTensor.from_local(torch.ones(20, 3), mesh, [Partial()]),
        '"w".*Interleaved is not': DTensor.from_local(torch.ones(5, 3), mesh, [Interleaved(0)]),
        r"has shape \(2, 3\).*give this rank \(5, 3\)": uneven,
    }
    with tarena.connect(socket) as client:
        tt.put(client, "w", torch.zeros(20, 3))
        for message, tensor in bad.items():
            with pytest.raises(tarena.ArgumentError, match=message):
                tt.put_state_dict(client, f"bad{dist.get_rank()}", {"w": tensor}, world=1)
            with pytest.raises(tarena.ArgumentError, match=message):
                tt.get(client, "w", out=tensor)
            assert tensor._local_tensor.eq(1).all()


def test_what_cannot_be_placed_is_refused_by_name(pool, server, client):
    pool.run(refusals, server.socket)
    assert client.keys() == ["w"]
