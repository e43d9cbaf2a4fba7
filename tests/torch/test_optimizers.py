"""Optimizer state, into optimizers that have none yet."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from gloo_pool import mesh_of
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard
from torch_support import Net, frozen, scatter, train

import tarena
import tarena.torch as tt


def states(objects):
    return frozen({key: value.state_dict() for key, value in objects.items()})


def job(seed, kind=torch.optim.AdamW, mesh=None, **options):
    model = Net(seed) if mesh is None else fully_shard(Net(seed), mesh=mesh)
    return {"model": model, "optim": kind(model.parameters(), lr=seed / 100, **options)}


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.Adafactor, torch.optim.NAdam])
def test_objects_resume_exactly(client, kind):
    first, second = job(1, kind), job(2, kind)
    for each in (first, second):
        each["schedule"] = torch.optim.lr_scheduler.StepLR(each["optim"], 1)
    for _ in range(2):  # into a fresh optimizer, and then into one with state
        train(first["model"], first["optim"])
        first["schedule"].step()
        tt.put_state_dict(client, "set", first)
        tt.get_state_dict(client, "set", into=second)
        for each in (first, second):
            train(each["model"], each["optim"])
        assert states(second) == states(first)


def test_an_optimizer_of_another_model_is_refused(client):
    first = job(1)
    train(*first.values())
    tt.put_state_dict(client, "set", first["optim"])
    wider = torch.optim.AdamW(Net(1, hidden=9).parameters())
    with pytest.raises(tt.MismatchError, match=r"state.0.exp_avg.*\(7, 5\).*\(9, 5\)"):
        tt.get_state_dict(client, "set", into=wider)
    assert not wider.state
    with pytest.raises(tt.MismatchError, match=r"have \[6\] parameters.*\[2\]"):
        tt.get_state_dict(client, "set", into=torch.optim.AdamW(Net(1).up.parameters()))
    with pytest.raises(tt.MismatchError, match=r'missing.*"elsewhere.state"'):
        tt.get_state_dict(client, "set", into={"elsewhere": wider})


def beside_files(socket, folder):
    source = job(1, mesh=mesh_of(4))
    train(*source.values(), steps=2)
    named = dict(zip(source, get_state_dict(*source.values()), strict=True))
    dcp.save(named, checkpoint_id=folder)
    from_files, as_objects, as_dicts = (job(seed, mesh=mesh_of(2, 2)) for seed in (2, 3, 4))
    loaded = dict(zip(source, get_state_dict(*from_files.values()), strict=True))
    dcp.load(loaded, checkpoint_id=folder)
    set_state_dict(
        *from_files.values(), model_state_dict=loaded["model"], optim_state_dict=loaded["optim"]
    )

    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "named", named)
        tt.get_state_dict(client, "named", into=as_objects)
        tt.put_state_dict(client, "numbered", source)
        dicts = {key: value.state_dict() for key, value in as_dicts.items()}
        assert dicts["optim"]["state"] == {}
        tt.get_state_dict(client, "numbered", into=dicts)
        as_dicts["optim"].load_state_dict(dicts["optim"])
    assert len(as_objects["optim"].state) == 6
    for _ in range(2):
        assert states(as_objects) == states(as_dicts) == states(from_files)
        for each in (from_files, as_objects, as_dicts):
            train(*each.values())
    dist.barrier()


@pytest.mark.native_only
def test_adamw_loads_as_it_does_from_files(pool, server, tmp_path):
    pool.run(beside_files, server.socket, tmp_path)


def with_an_ambiguous_shape(socket):
    model = {f"w{dim}": scatter(torch.ones(4, 4), mesh_of(4), [Shard(dim)]) for dim in (0, 1)}
    optim = {"state": {0: {"exp_avg": model["w0"] * 2}}, "param_groups": []}
    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "set", {"model": model, "optim": optim})
        with pytest.raises(tt.MismatchError, match="put the optimizer itself"):
            tt.get_state_dict(client, "set", into={"model": model, "optim": optim | {"state": {}}})


@pytest.mark.native_only
def test_a_sharding_is_not_guessed(pool, server):
    pool.run(with_an_ambiguous_shape, server.socket)
