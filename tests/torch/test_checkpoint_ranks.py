"""torch.distributed.checkpoint against the arena, from real processes on gloo."""

import os
import signal
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from gloo_pool import mesh_of
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.utils._pytree import tree_map_only

import tarena
from tarena.torch.checkpoint import LoadPlanner, StorageReader, StorageWriter

pytestmark = pytest.mark.native_only


def rows(value):
    mesh = mesh_of(dist.get_world_size())
    return {"w": distribute_tensor(torch.full((8, 2), value), mesh, [Shard(0)])}


def failure(action, *arguments, **options):
    """The text of every rank's exception."""
    with pytest.raises(dcp.CheckpointException) as caught:
        action(*arguments, **options)
    return {rank: str(error) for rank, (error, _) in caught.value.failures.items()}


def model_and_optimizer(seed, mesh):
    torch.manual_seed(seed)
    # The last layer has fewer rows than there are ranks.
    model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 2))
    fully_shard(model, mesh=mesh)
    return model, torch.optim.AdamW(model.parameters(), lr=0.01 * seed)


def training_state(model, optimizer):
    return dict(zip(("model", "optim"), get_state_dict(model, optimizer), strict=True))


def whole(state):
    """As lists and plain values, which compare exactly."""
    state = tree_map_only(DTensor, DTensor.full_tensor, state)
    return tree_map_only(torch.Tensor, torch.Tensor.tolist, state)


def train_and_save(socket, folder):
    model, optimizer = model_and_optimizer(1, mesh_of(4))
    for _ in range(2):
        model(torch.rand(3, 5)).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    state = training_state(model, optimizer)
    with tarena.connect(socket) as client:
        dcp.save(state, storage_writer=StorageWriter(client, "ckpt"))
    dcp.save(state, checkpoint_id=folder)
    return whole(state)


def load_both_ways(socket, folder, world):
    mesh = mesh_of(world)
    if mesh.get_coordinate() is None:
        return None
    results = []
    with tarena.connect(socket) as client:
        arena = {"storage_reader": StorageReader(client, "ckpt"), "planner": LoadPlanner()}
        for source in (arena, {"checkpoint_id": folder}):
            model, optimizer = model_and_optimizer(2, mesh)
            state = training_state(model, optimizer)
            dcp.load(state, process_group=mesh.get_group(), **source)
            set_state_dict(
                model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optim"]
            )
            results.append(whole(training_state(model, optimizer)))
    return results


def test_adamw_state_loads_as_it_does_from_files_on_any_world(server, client, pool, tmp_path):
    saved = pool.run(train_and_save, server.socket, tmp_path)[0]
    assert saved["optim"]["state"]["0.weight"]["step"] == 2
    assert client.versions("ckpt") == [1]
    for world in (4, 3, 2):
        results = pool.run(load_both_ways, server.socket, tmp_path, world)
        for from_arena, from_files in results[:world]:
            assert from_arena == from_files == saved


def reshard(socket):
    layouts = [
        (mesh_of(4), [Shard(0)]),
        (mesh_of(4), [Shard(1)]),
        (mesh_of(2, 2), [Shard(1), Shard(0)]),
        (mesh_of(2, 2), [Replicate(), Shard(1)]),
    ]
    with tarena.connect(socket) as client:
        for number, source in enumerate(layouts):
            full = torch.arange(21).reshape(7, 3) + number
            state = {"w": distribute_tensor(full, *source), "none": torch.ones(0, 3)}
            dcp.save(state, storage_writer=StorageWriter(client, "ckpt"))
            for destination in layouts:
                state["w"] = distribute_tensor(torch.zeros_like(full), *destination)
                dcp.load(state, storage_reader=StorageReader(client, "ckpt"))
                assert torch.equal(state["w"].full_tensor(), full)


def test_uneven_shards_reshard_exactly(server, client, pool):
    pool.run(reshard, server.socket)
    with client.read("ckpt") as reader:
        assert reader.step == 3
        assert sum(shard.size_bytes for shard in reader.shards("w")) == 21 * 8


def save_and_load_stages(socket):
    rank = dist.get_rank()
    with tarena.connect(socket) as client:
        state = {f"stage{rank}": torch.full((2,), rank), f"seed{rank}": 10 + rank}
        dcp.save(state, storage_writer=StorageWriter(client, "ckpt"))
        reader = StorageReader(client, "ckpt")
        other = 3 - rank
        into = {f"stage{other}": torch.full((2,), -1), f"seed{other}": None}
        wrong = into | {f"typo{rank}": 0} if rank % 2 else into
        errors = failure(dcp.load, wrong, storage_reader=reader, planner=LoadPlanner())
        assert whole(wrong)[f"stage{other}"] == [-1, -1]
        dcp.load(into, storage_reader=reader, planner=LoadPlanner())
        assert whole(into) == {f"stage{other}": [other, other], f"seed{other}": 10 + other}
    return errors


def test_ranks_hold_different_names_and_share_one_error(server, pool):
    for errors in pool.run(save_and_load_stages, server.socket):
        assert errors[0].splitlines()[1:] == [
            '  "typo1" is missing from the checkpoint',
            '  "typo3" is missing from the checkpoint',
        ]


def save_in_background(socket, kind):
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    results = []
    with tarena.connect(socket) as client:
        writer = StorageWriter(client, "ckpt")
        for value in (1.0, 2.0):
            state = rows(value)
            done = dcp.async_save(state, storage_writer=writer, async_checkpointer_type=kind)
            state["w"].to_local().zero_()
            results.append(done.result().storage_data)
            dcp.load(state, storage_reader=StorageReader(client, "ckpt"))
            assert (state["w"].to_local() == value).all()
    return results


@pytest.mark.parametrize("kind", list(AsyncCheckpointerType))
def test_async_save(server, make_pool, kind):
    for results in make_pool(2).run(save_in_background, server.socket, kind):
        assert [(labels["version"], labels["step"]) for labels in results] == [(1, 0), (2, 1)]


def save_with_cached_plans(socket, folder):
    class Caching(dcp.DefaultSavePlanner):
        """DCP keeps the cache under the class's name."""

    with tarena.connect(socket) as client:
        planner = Caching(enable_plan_caching=True)
        dcp.save(rows(0.0), checkpoint_id=folder, planner=planner)
        for step in (None, None, 7):
            writer = StorageWriter(client, "ckpt", step=step, keep=3)
            dcp.save(rows(float(step or 1)), storage_writer=writer, planner=planner)


def test_a_planner_may_cache_its_plans(server, client, pool, tmp_path):
    pool.run(save_with_cached_plans, server.socket, tmp_path)
    for version, (step, value) in enumerate([(0, 1), (1, 1), (7, 7)], 1):
        with client.read("ckpt", version=version) as reader:
            assert reader.step == step
            assert (reader.get("w") == value).all()


def fail_then_retry(socket, culprit, stage):
    def explode(*_):
        raise OSError("out of order")

    with tarena.connect(socket) as client:
        planner = dcp.DefaultSavePlanner()
        if dist.get_rank() == culprit:
            setattr(planner, stage, explode)
        first = StorageWriter(client, "ckpt", step=1)
        errors = failure(dcp.save, rows(1.0), storage_writer=first, planner=planner)
        assert errors[culprit] == "out of order"
        assert not client.exists("ckpt")
        dist.barrier()
        dcp.save(rows(2.0), storage_writer=StorageWriter(client, "ckpt", step=1))


@pytest.mark.parametrize("culprit", [0, 2])
@pytest.mark.parametrize("stage", ["create_local_plan", "finish_plan", "resolve_data"])
def test_a_failing_rank_fails_the_save_and_a_retry_works(server, client, pool, culprit, stage):
    pool.run(fail_then_retry, server.socket, culprit, stage)
    assert client.versions("ckpt") == [1]
    assert (client.get("ckpt") == 2).all()
    assert client.stats()["catalog"]["pending"] == 0


def save_with_own_step(socket):
    with tarena.connect(socket) as client:
        writer = StorageWriter(client, "ckpt", step=5 + (dist.get_rank() == 3))
        return failure(dcp.save, rows(1.0), storage_writer=writer)


def test_ranks_that_disagree_on_the_step_are_told(server, client, pool):
    for errors in pool.run(save_with_own_step, server.socket):
        assert "has the step 6, and the coordinator's has 5" in errors[3]
    assert client.stats()["catalog"]["pending"] == client.stats()["catalog"]["versions"] == 0


def die_while_saving(socket):
    planner = dcp.DefaultSavePlanner()
    if dist.get_rank() == 1:
        planner.resolve_data = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    with tarena.connect(socket) as client:
        writer = StorageWriter(client, "ckpt")
        with pytest.raises(RuntimeError):  # gloo's
            dcp.save(rows(2.0), storage_writer=writer, planner=planner)
        return client.versions("ckpt")


def test_a_killed_rank_leaves_the_last_checkpoint(server, client, make_pool):
    client.put("ckpt", torch.ones(2))
    pair = make_pool(2)
    pair.start(die_while_saving, server.socket)
    _, survivor = pair.workers[0]
    assert survivor.poll(180)
    assert survivor.recv() == (True, [1])
    pair.close(patience_s=0)
    assert client.get("ckpt").tolist() == [1, 1]


def publish(client, value):
    """A negative value gives one tensor another shape."""
    with client.write("ckpt", keep=1) as writer:
        writer.put("w", torch.full((8, 2), float(value)))
        writer.put("other", torch.zeros(2 if value < 0 else 1))


def load_as_versions_appear(socket, values):
    """Each rank finds another version, and yet more appear before any copy starts."""

    class Overtaken(StorageReader):
        def read_metadata(self):
            for rank, value in enumerate(values):
                if rank == dist.get_rank():
                    publish(client, value)
                    metadata = super().read_metadata()
                dist.barrier()
            publish(client, 99)
            return metadata

    with tarena.connect(socket) as client:
        state, reader = rows(0.0), Overtaken(client, "ckpt")
        try:
            dcp.load(state, storage_reader=reader)
        except dcp.CheckpointException as error:
            return str(error.failures[0][0]), state["w"].to_local().unique().tolist()
        return reader.version, state["w"].to_local().unique().tolist()


def test_all_ranks_read_one_version(server, pool):
    assert pool.run(load_as_versions_appear, server.socket, [1, 2, 3, 4]) == [(4, [4])] * 4


def test_versions_of_different_shapes_are_not_mixed(server, pool):
    for message, values in pool.run(load_as_versions_appear, server.socket, [1, 2, 3, -1]):
        assert "differ in names, shapes or dtypes" in message
        assert values == [0]


def load_repeatedly(socket):
    seen = []
    with tarena.connect(socket) as client:
        state, reader = rows(0.0), StorageReader(client, "ckpt")
        for _ in range(20):
            dcp.load(state, storage_reader=reader)
            assert state["w"].to_local().unique().tolist() == [reader.version]
            seen.append(reader.version)
    return seen


def test_loads_agree_under_a_writer_that_never_pauses(server, client, pool):
    stop = threading.Event()

    def keep_publishing():
        version = 1
        while not stop.is_set():
            version += 1
            publish(client, version)

    publish(client, 1)
    publisher = threading.Thread(target=keep_publishing)
    publisher.start()
    try:
        seen = pool.run(load_repeatedly, server.socket)
    finally:
        stop.set()
        publisher.join()
    assert seen == [seen[0]] * 4
    assert len(set(seen[0])) > 1
