"""What ranks agree on, what each has for itself, and what happens when one fails."""

import random

import pytest
import torch
import torch.distributed as dist
from gloo_pool import mesh_of
from torch.distributed.tensor import Shard
from torch_support import bits, frozen, noise, scatter

import tarena
import tarena.torch as tt

pytestmark = pytest.mark.native_only


def count_calls(socket, name):
    with tarena.connect(socket) as client:
        if dist.get_rank() == 0:
            tt.put(client, name, torch.ones(2), world=1)
        dist.barrier()
        labels = []
        for _ in range(2):
            version = tt.put(client, name, torch.ones(2))
            with client.read(name, version=version) as reader:
                labels.append((reader.run, reader.step))
        return labels


def restart(socket, name):
    """What a worker that torchrun restarted has: the old store, a new count, and no memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHELASTIC_RESTART_COUNT", "1")
        patch.setattr("tarena.torch._launch._tokens", {})
        return count_calls(socket, name)


def test_each_launch_has_a_run_and_counts_its_calls(pool, make_pool, server):
    other = make_pool(2)
    launches = [
        pool.run(count_calls, server.socket, "counted"),
        other.run(count_calls, server.socket, "counted"),
        other.run(restart, server.socket, "counted"),
    ]
    runs = [ranks[0][0][0] for ranks in launches]
    assert len(set(runs) - {None}) == 3
    for run, ranks in zip(runs, launches, strict=True):
        assert ranks == [[(run, 0), (run, 1)]] * len(ranks)


def around_a_group(socket):
    with tarena.connect(socket) as client, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tarena.torch._launch._tokens", {})
        name = f"around{dist.get_rank()}"
        for value, in_group in enumerate((False, True, False)):
            patch.setattr(dist, "is_initialized", lambda answer=in_group: answer)
            tt.put(client, name, torch.tensor(value), world=1)
            assert tt.get(client, name) == value


def test_a_process_writes_before_during_and_after_its_group(pool, server):
    pool.run(around_a_group, server.socket)


def test_a_time_out_names_the_rank_that_never_committed(client):
    seat = {"step": 1, "world": 3, "run": "r"}
    assert tt.put(client, "w", torch.ones(2), rank=0, wait=False, **seat) is None
    with pytest.raises(tarena.TimedOutError, match=r"rank 1 .*world=1"):
        tt.put(client, "w", torch.ones(2), rank=2, timeout=0.01, **seat)
    assert tt.put(client, "w", torch.ones(2), rank=1, **seat) == client.versions("w")[0]


def test_a_refused_put_fails_its_step_and_is_counted(client):
    seat = {"world": 2, "run": "r", "wait": False}
    tt.put(client, "refused", torch.tensor(1), rank=0, **seat)
    with pytest.raises(tarena.ArgumentTypeError, match="takes a tensor, not NoneType"):
        tt.put(client, "refused", None, rank=1, **seat)
    assert tt.put(client, "refused", torch.tensor(2), rank=1, **seat) is None
    assert tt.put(client, "refused", torch.tensor(2), rank=0, **seat)
    assert tt.get(client, "refused", step=1) == 2


def one_bad_writer(socket):
    rank = dist.get_rank()
    with tarena.connect(socket) as client:
        with pytest.raises(tarena.Error, match=r"builtins\.object cannot be stored"):
            tt.put_state_dict(client, "set", {"x": object() if rank == 1 else 0})
        with pytest.raises(tarena.VersionFailedError, match=r"torch\.value/lr.*per_rank"):
            tt.put_state_dict(client, "set", {"lr": rank // 3})
        tt.put_state_dict(client, "set", {"lr": 1})


def test_writers_fail_together_and_can_go_on(pool, server):
    pool.run(one_bad_writer, server.socket)


def own_state(rank):
    generator = torch.Generator().manual_seed(rank)
    return {"w": torch.ones(2), "rng": [generator.get_state(), random.Random(rank).getstate()]}


def with_own_values(socket):
    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "set", own_state(dist.get_rank()), per_rank=["rng"])
        into = own_state(99)
        tt.get_state_dict(client, "set", into=into)
        assert frozen(into) == frozen(own_state(dist.get_rank()))
        assert frozen(tt.get_state_dict(client, "set")) == frozen(into)


def test_per_rank_values(pool, server, client):
    pool.run(with_own_values, server.socket)
    into = own_state(99)
    with pytest.raises(tt.MismatchError, match=r'"rng.0" \(per rank, from a world of 4\)'):
        tt.get_state_dict(client, "set", into=into)
    assert tt.get_state_dict(client, "set", into=into, strict=False).missing == ("rng.0", "rng.1")
    assert frozen(into) == frozen(own_state(99))
    assert tt.get_state_dict(client, "set", into={"w": torch.zeros(2)}).unexpected == ()
    built = tt.get_state_dict(client, "set")
    assert (list(built), built.version.unexpected) == (["w"], ("rng",))
    assert frozen(tt.get_state_dict(client, "set", rank=2, world=4)) == frozen(own_state(2))


@pytest.mark.parametrize("place", [dict, lambda: None], ids=["empty dict", "plain value"])
def test_a_place_for_everything_misses_the_values_of_another_world(client, place):
    for rank in range(2):
        seat = {"rank": rank, "world": 2, "step": 1, "wait": False}
        state = {"loader": {"epoch": 3, "rng": {"seed": rank}}}
        tt.put_state_dict(client, "set", state, per_rank=["loader.rng"], **seat)
    into = {"loader": place()}
    with pytest.raises(tt.MismatchError, match=r'"loader.rng" \(per rank, from a world of 2\)'):
        tt.get_state_dict(client, "set", into=into)
    assert tt.get_state_dict(client, "set", into=into, strict=False).missing == ("loader.rng",)
    assert into == {"loader": {"epoch": 3}}
    assert tt.get_state_dict(client, "set").version.unexpected == ("loader.rng",)
    with pytest.raises(tt.MismatchError, match=r"loader\.rng"):
        tt.get_state_dict(client, "set", into={})


def tied_with_empty_shards(socket):
    state = {}
    for name, mesh in (("few", mesh_of(4)), ("outside", mesh_of(2))):
        weight = scatter(noise((2, 4)), mesh, [Shard(0)])
        state |= {f"{name}.a": weight, f"{name}.b": weight.detach()}
    with tarena.connect(socket) as client:
        tt.put_state_dict(
            client, "set", dict(reversed(state.items())) if dist.get_rank() else state
        )


def test_ties_hold_on_ranks_without_elements(pool, server, client):
    pool.run(tied_with_empty_shards, server.socket)
    assert client.stats()["traffic"]["put_bytes"] == 2 * 32
    built = tt.get_state_dict(client, "set")
    assert [bits(tensor) for tensor in built.values()] == [bits(noise((2, 4)))] * 4
    assert built["few.a"] is built["few.b"]


def stage(rank, seed):
    model = {f"layer{rank}": noise((3,), seed + rank)}
    if rank in (0, 3):
        model["embedding" if rank == 0 else "head"] = noise((3,), seed)
    return {"model": model, "step": seed, "notes": {rank: seed}}


def as_stages(socket):
    rank = dist.get_rank()
    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "set", stage(rank, 1))
        into = stage(rank, 50)
        with pytest.raises(tt.MismatchError, match=f"layer{3 - rank}"):
            tt.get_state_dict(client, "set", into=into)
        tt.get_state_dict(client, "set", into=into, ignore_unexpected=True)
        assert frozen(into) == frozen(stage(rank, 1))


def test_pipeline_stages_hold_different_names(pool, server, client):
    pool.run(as_stages, server.socket)
    model = {key: value for rank in range(4) for key, value in stage(rank, 1)["model"].items()}
    whole = {"model": model, "step": 1, "notes": dict.fromkeys(range(4), 1)}
    assert frozen(tt.get_state_dict(client, "set")) == frozen(whole)


def test_ranks_that_disagree_on_a_tie_are_refused(client):
    weight, seat = noise((3,)), {"world": 2, "step": 1, "wait": False}
    tt.put_state_dict(client, "set", {"a": weight, "b": weight}, rank=0, **seat)
    with pytest.raises(tarena.VersionFailedError, match='"b" is an alias of "a", but rank 1'):
        tt.put_state_dict(client, "set", {"b": weight}, rank=1, **seat)


def one_bad_reader(socket):
    rank, group = dist.get_rank(), dist.group.WORLD
    with tarena.connect(socket) as client:
        out = torch.zeros(3 if rank == 2 else 2)
        with pytest.raises(tt.MismatchError, match=r"destination \(3,\)") as caught:
            tt.get(client, "w", out=out, group=group)
        assert not out.any()
        assert ("rank 2 of the group failed" in str(caught.value)) == (rank != 2)
        with pytest.raises(tarena.TimedOutError):
            tt.get(client, "w", after=9 if rank == 1 else 0, timeout=0.01, group=group)
        assert tt.get(client, "w", group=group).tolist() == [1, 1]


def test_a_group_of_readers_fails_together(pool, server, client):
    tt.put(client, "w", torch.ones(2))
    pool.run(one_bad_reader, server.socket)


def two_groups_write_one_set(socket):
    rank = dist.get_rank()
    group = [dist.new_group([0, 1]), dist.new_group([2, 3])][rank // 2]
    with tarena.connect(socket) as client:
        # Rank 0 of one group, and then rank 1 of the other.
        for writer in (0, 3):
            if rank == writer:
                assert tt.put(client, "w", torch.ones(2), group=group, wait=False) is None
            dist.barrier()


def test_two_groups_do_not_complete_each_others_version(pool, server, client):
    pool.run(two_groups_write_one_set, server.socket)
    assert not client.exists("w")
    client.delete("w")
