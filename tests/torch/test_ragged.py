"""RaggedShard and GroupedRaggedShard, in one process and on real ranks."""

import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from gloo_pool import HANG_GUARD_S, mesh_of
from torch.distributed.tensor import Shard, distribute_tensor

import tarena
import tarena.torch
from tarena.torch import GroupedRaggedShard, MismatchError, RaggedShard

DTYPES = [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int64]
SHAPES = {"embedding": (20, 6), "bias": (7,), "experts": (4, 3, 4), "none": (0, 2), "out": (9, 3)}


def random_bits(shape, dtype=torch.int32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    count = math.prod(shape)
    bits = torch.randint(256, ((count + 1) * dtype.itemsize,), generator=generator)
    return bits.to(torch.uint8).view(dtype)[:count].reshape(shape)


def model(dtype=torch.int32, seed=0):
    return {name: random_bits(SHAPES[name], dtype, seed + i) for i, name in enumerate(SHAPES)}


def bits(tensor):
    return (
        tensor.dtype,
        tensor.shape,
        tensor.detach().flatten().contiguous().view(torch.uint8).tolist(),
    )


def assert_same(found, expected):
    assert {name: bits(found[name]) for name in found} == {
        name: bits(expected[name]) for name in expected
    }


def vectors(name):
    lines = (Path(__file__).parents[1] / "vectors" / f"{name}.jsonl").read_text().splitlines()
    return [vector for vector in map(json.loads, lines) if "error" not in vector]


def test_every_ragged_vector_is_split_put_and_read(client):
    for vector in vectors("ragged"):
        whole = random_bits(vector["shape"])
        sharding = RaggedShard(vector["prefix_dims"], vector["units"])
        expected = [
            whole.flatten()[start:end].reshape(shape)
            for (start, end), shape in zip(vector["ranges"], vector["local_shapes"], strict=True)
        ]
        for rank, local in enumerate(expected):
            assert bits(sharding.split(whole, rank=rank)) == bits(local)
            with client.write("w", step=0, rank=rank, world=len(expected)) as writer:
                sharding.put(writer, "w", local, whole.shape)
        assert client.get("w").tolist() == whole.tolist()
        with client.read("w") as reader:
            for rank, local in enumerate(expected):
                assert bits(sharding.get(reader, "w", rank=rank)) == bits(local)


def test_every_grouped_vector_is_split_and_read(client):
    for vector in vectors("grouped_ragged"):
        params = {str(i): random_bits(shape, seed=i) for i, shape in enumerate(vector["shapes"])}
        buffer = torch.zeros(vector["total"], dtype=torch.int32)
        for param, offset in zip(params.values(), vector["param_offsets"], strict=True):
            buffer[offset : offset + param.numel()] = param.flatten()
        with client.write("set") as writer:
            writer.put_many(params)
        sharding = GroupedRaggedShard(vector["prefix_dims"], vector["units"])
        with client.read("set") as reader:
            for rank, flat in enumerate(buffer.split(vector["rank_sizes"])):
                for local in (
                    sharding.split(params, rank=rank),
                    sharding.get(reader, params, rank=rank),
                ):
                    assert torch.equal(local.flat, flat)
                    shapes = [list(rows.shape) for rows in local.params.values()]
                    assert shapes == vector["local_shapes"][rank]


def ragged_to_columns_and_back(socket, dtype):
    whole = random_bits((3, 4, 10), dtype)
    ours, other = RaggedShard(2, (5, 0, 6, 1)), RaggedShard(1, (0, 1, 0, 2))
    with tarena.connect(socket) as client:
        with client.write("w", step=0, rank=dist.get_rank(), world=4) as writer:
            ours.put(writer, "w", ours.split(whole), whole.shape)
        with client.read("w", version=writer.wait(HANG_GUARD_S)) as reader:
            first, last = [(0, 0), (0, 1), (1, 1), (1, 3)][dist.get_rank()]
            assert bits(other.get(reader, "w")) == bits(whole[first:last])

        columns = distribute_tensor(whole, mesh_of(4), [Shard(2)], src_data_rank=None)
        tarena.torch.put(client, "columns", columns, step=0)
        with client.read("columns", timeout=HANG_GUARD_S) as reader:
            out = torch.empty_like(ours.split(whole))
            assert ours.get(reader, "columns", out=out) is out
    return bits(out)


@pytest.mark.native_only
@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
def test_ranks_reshard_to_and_from_ragged_shards(server, pool, dtype):
    expected = random_bits((3, 4, 10), dtype).flatten(0, 1).split([5, 0, 6, 1])
    assert pool.run(ragged_to_columns_and_back, server.socket, dtype) == list(map(bits, expected))


def publish_and_unshard(socket, dtype):
    sharding = GroupedRaggedShard(1, (2, 1, 0, 3))
    with tarena.connect(socket) as client:
        for step in range(3):
            whole = model(dtype, seed=step)
            with client.write("model", step=step, rank=dist.get_rank(), world=4) as writer:
                local = sharding.bucket(writer, "all", SHAPES, dtype, zero=False)
                for name, rows in sharding.split(whole).params.items():
                    local.params[name].copy_(rows)
            with client.read("model", version=writer.wait(HANG_GUARD_S)) as reader:
                full = sharding.unshard(reader, SHAPES)
            assert_same(full, whole)


def read_as_dtensors(socket, dtype):
    def place(tensor):
        placements = [Shard(tensor.ndim - 1), Shard(0)]
        return distribute_tensor(tensor, mesh_of(2, 2), placements, src_data_rank=None)

    into = {name: place(tensor) for name, tensor in model(dtype, seed=99).items()}
    with tarena.connect(socket) as client:
        tarena.torch.get_state_dict(client, "model", into=into)
    assert_same(
        {name: tensor.to_local() for name, tensor in into.items()},
        {name: place(tensor).to_local() for name, tensor in model(dtype, seed=2).items()},
    )


@pytest.mark.native_only
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ranks_unshard_a_bucket_without_a_copy(server, client, pool, dtype):
    pool.run(publish_and_unshard, server.socket, dtype)
    traffic = client.stats()["traffic"]
    assert traffic["put_bytes"] == traffic["get_bytes"] == traffic["daemon_copied_bytes"] == 0
    pool.run(read_as_dtensors, server.socket, dtype)


def resume_into_a_bucket(socket):
    """Each pair of ranks on the mesh's second dimension has its own copy of the model."""
    mesh, sharding = mesh_of(2, 2), GroupedRaggedShard(1, (1, 2))
    whole = model()
    sharded = {
        name: distribute_tensor(tensor, mesh_of(4), [Shard(0)], src_data_rank=None)
        for name, tensor in whole.items()
    }
    replica, rank = mesh.get_coordinate()
    with tarena.connect(socket) as client:
        tarena.torch.put_state_dict(client, "saved", sharded, step=0)
        with (
            client.read("saved", timeout=HANG_GUARD_S) as reader,
            client.write(f"replica {replica}", step=0, rank=rank, world=2) as writer,
        ):
            local = sharding.bucket(writer, "all", sharded)
            sharding.get(reader, SHAPES, out=local.flat, group=mesh.get_group("tp"))
            with pytest.raises(tarena.ArgumentError, match="2 entries, but the group has 4 ranks"):
                sharding.get(reader, SHAPES)
        with client.read(f"replica {replica}", version=writer.wait(HANG_GUARD_S)) as reader:
            assert_same(sharding.unshard(reader), whole)


@pytest.mark.native_only
def test_a_state_dict_of_dtensors_fills_a_bucket(server, pool):
    pool.run(resume_into_a_bucket, server.socket)


def test_views_alias_the_arena_and_outlive_their_version(client):
    sharding = GroupedRaggedShard(1, [1])
    with client.write("model") as writer:
        local = sharding.bucket(writer, "all", model())
        sharding.split(model(), out=local.flat)
        assert_same(local.params, model())
    with client.read("model") as reader:
        full = sharding.unshard(reader)
        assert full["out"].data_ptr() == reader.view("out").ctypes.data
    del local
    client.delete("model")
    client.empty(client.stats()["arena"]["largest_free_bytes"], "uint8")[:] = 0xEE
    assert_same(full, model())
    del full
    assert client.stats()["arena"]["used_bytes"] == 0


def test_a_view_can_be_the_weight_of_a_backward_pass(client):
    sharding = GroupedRaggedShard(1, [1])
    with client.write("model") as writer:
        sharding.bucket(writer, "all", {"weight": (2, 3)}, "float32").flat.fill_(2)
    with client.read("model") as reader:
        weight = torch.nn.Parameter(sharding.unshard(reader)["weight"])
    weight.square().sum().backward()
    assert weight.grad.tolist() == [[4] * 3] * 2


@pytest.mark.native_only
def test_a_write_to_a_view_is_fatal_and_changes_nothing(server, client):
    client.put("w", [1, 2])
    script = (
        "import resource, sys, tarena, tarena.torch\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "reader = tarena.connect(sys.argv[1]).read('w')\n"
        "tarena.torch.GroupedRaggedShard.unshard(reader)['w'].zero_()"
    )
    done = subprocess.run([sys.executable, "-c", script, server.socket], timeout=HANG_GUARD_S)
    assert (done.returncode, client.get("w").tolist()) == (-11, [1, 2])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float64], ids=str)
def test_casts_and_strided_parameters(client, dtype):
    whole = torch.linspace(-3, 3, 60).reshape(3, 4, 5)
    sharding = RaggedShard(2, (1, 10, 1))
    with client.write("w") as writer:
        for rank in range(3):
            local = torch.nn.Parameter(sharding.split(whole, rank=rank).t().contiguous().t())
            sharding.put(writer, "w", local, whole.shape, dtype=dtype, rank=rank)
    expected = whole.to(dtype).flatten(0, 1)[1:11]
    with client.read("w") as reader:
        assert bits(sharding.get(reader, "w", rank=1)) == bits(expected)
        out = torch.nn.Parameter(torch.zeros(5, 10).t())
        with pytest.raises(MismatchError, match="a cast has to be asked for"):
            sharding.get(reader, "w", out=out, rank=1)
        assert not out.any()
        sharding.get(reader, "w", out=out, cast=True, rank=1)
    assert bits(out) == bits(expected.float())


@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_an_empty_tensor_is_still_published(client, shape):
    sharding = RaggedShard(1, (1, 3))
    for rank in range(2):
        with client.write("w", step=0, rank=rank, world=2) as writer:
            sharding.put(writer, "w", sharding.split(torch.ones(shape), rank=rank), shape)
    with client.read("w") as reader:
        assert reader.info("w").shape == shape
        assert sharding.get(reader, "w", rank=1).shape == (shape[0] * 3 // 4, shape[1])


@pytest.mark.parametrize("rank", range(3))
def test_all_misfits_are_listed_on_every_rank_before_any_byte_changes(client, rank):
    stored = model() | {"embedding": random_bits((21, 6)), "out": random_bits((9, 3), torch.int8)}
    del stored["bias"]
    with client.write("model") as writer:
        writer.put_many(stored)
    sharding = GroupedRaggedShard(1, (1, 0, 1))
    out = torch.full([sharding.layout(SHAPES).rank_sizes[rank]], 7, dtype=torch.int32)
    with client.read("model") as reader, pytest.raises(MismatchError) as caught:
        sharding.get(reader, SHAPES, out=out, cast=True, rank=rank)
    assert (caught.value.missing, list(caught.value.mismatched)) == (
        ("bias",),
        ["embedding", "out"],
    )
    assert all(words in str(caught.value) for words in ('"bias"', "(21, 6)", "int8"))
    assert (out == 7).all()


def test_shardings_are_values():
    sharding = RaggedShard(1, [1, 2])
    assert {sharding, pickle.loads(pickle.dumps(sharding))} == {RaggedShard(1, (1, 2))}
    assert sharding != GroupedRaggedShard(1, (1, 2))
    assert repr(sharding) == "RaggedShard(prefix_dims=1, units=(1, 2))"


def test_bad_input_is_named(client):
    ragged, grouped = RaggedShard(1, (1, 2)), GroupedRaggedShard(1, (1, 2))
    whole, local = torch.ones(6, 2), torch.ones(2, 2)
    mixed = {"w": whole, "half": whole.half()}
    freed = torch.ones(2, 2)
    freed.untyped_storage().resize_(0)
    with client.write("set") as writer:
        writer.put_many(mixed)
    with client.read("set") as reader, client.write("other") as writer:
        for call, words in [
            (lambda: RaggedShard(0, [1]), "prefix_dims must be at least 1"),
            (lambda: RaggedShard(1, [0, 0]), "no rank has any units"),
            (lambda: GroupedRaggedShard(1, [0.5]), "must be an integer"),
            (lambda: ragged.split(whole), "there is no process group; say with rank="),
            (lambda: ragged.split(whole, rank=2), "rank is 2"),
            (lambda: ragged.split(whole, rank=-1), "rank is -1"),
            (lambda: ragged.split(whole[:5], rank=0), "rows not divisible"),
            (lambda: ragged.split(whole.numpy(), rank=0), "plain tensor, not ndarray"),
            (lambda: ragged.put(writer, "w", local, (6, 2)), "2 entries, but 1 ranks write"),
            (lambda: ragged.put(writer, "w", local, (6, 2), rank=1), r"this rank's is \(4, 2\)"),
            (lambda: ragged.put(writer, "w", local, (6, 2), rank=0, dtype="int8"), "be cast"),
            (lambda: ragged.put(writer, "w", freed, (6, 2), rank=0), "storage was freed"),
            (lambda: ragged.get(reader, "w", out=local, rank=1), r'"w": out has shape \(2, 2\)'),
            (lambda: ragged.get(reader, "w", out=local.to("meta"), rank=0), "meta device"),
            (lambda: grouped.layout([whole]), "must map names"),
            (lambda: grouped.bucket(writer, "b", mixed, rank=0), "float16, float32; give dtype"),
            (lambda: grouped.bucket(writer, "b", SHAPES, rank=0), "none; give dtype"),
            (lambda: grouped.bucket(writer, "b", {"w": (1, 2)}, "int8", rank=0), "only padding"),
            (lambda: grouped.split(mixed, rank=0), "one dtype"),
            (lambda: grouped.split({"w": (6, 2)}, rank=0), "plain tensor, not tuple"),
            (lambda: grouped.get(reader, mixed, rank=0), "give out= and cast=True"),
            (lambda: grouped.get(reader, {"x": 3}, rank=0), '"x" is missing'),
            (lambda: grouped.get(reader, mixed, out=local, rank=0), r"this rank's is \(8,\)"),
            (lambda: grouped.unshard(reader, "w"), "names is a list"),
        ]:
            with pytest.raises(tarena.ArgumentError, match=words):
                call()
