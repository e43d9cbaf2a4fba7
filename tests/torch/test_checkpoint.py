"""torch.distributed.checkpoint against the arena, in one process."""

import io
import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
from torch.distributed.checkpoint.state_dict_loader import _load_state_dict_from_keys

import tarena
from tarena.torch.checkpoint import LoadPlanner, StorageReader, StorageWriter

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def save(client, state, planner=None, **options):
    writer = StorageWriter(client, "ckpt", **options)
    return dcp.save(state, storage_writer=writer, planner=planner).storage_data


def load(client, state, planner=None, **options):
    dcp.load(state, storage_reader=StorageReader(client, "ckpt", **options), planner=planner)
    return state


def failure(action, *arguments, **options):
    with pytest.raises(dcp.CheckpointException) as caught:
        action(*arguments, **options)
    return caught.value.failures[0][0]


def cli(server, *arguments):
    program = Path(tarena.__file__).with_name("tarena")
    return subprocess.run(
        [program, "--socket", server.socket, *arguments], check=True, capture_output=True
    ).stdout


def holds(server):
    versions = json.loads(cli(server, "--json", "show", "ckpt"))["versions"]
    return sum(version["holds"] for version in versions)


def test_nested_state_comes_back_with_its_structure(client):
    state = {
        "model": {"w": torch.rand(3, 4).t(), "empty": torch.ones(0, 2), "n": torch.tensor(7)},
        "list": [torch.rand(2).bfloat16(), {"flags": torch.tensor([True, False])}],
        "groups": [{"lr": 0.1, "betas": (0.9, 0.99), "fused": None, "params": ["a", "b"]}],
        "bytes": b"\x00\xff",
    }
    assert save(client, state, step=5) == {"name": "ckpt", "version": 1, "step": 5}
    loaded = _load_state_dict_from_keys(storage_reader=StorageReader(client, "ckpt"))
    for plain in ("groups", "bytes"):
        assert loaded.pop(plain) == state.pop(plain)
    torch.testing.assert_close(loaded, state, rtol=0, atol=0)


def test_a_load_copies_once_and_in_place(client):
    state = {f"w{number}": torch.rand(8, 16) for number in range(50)}
    save(client, state)
    into = {name: torch.nn.Parameter(torch.zeros(16, 8).t()) for name in state}
    addresses = [tensor.data_ptr() for tensor in into.values()]
    before = client.stats()["traffic"]["get_bytes"]
    load(client, into)
    moved = client.stats()["traffic"]["get_bytes"] - before
    assert moved == 50 * 8 * 16 * 4
    assert [tensor.data_ptr() for tensor in into.values()] == addresses
    torch.testing.assert_close(into, state, rtol=0, atol=0)


def test_a_load_is_one_batch(client, monkeypatch):
    save(client, {f"w{number}": torch.ones(2) for number in range(9)})
    batches = []
    get_many = tarena.Reader.get_many
    monkeypatch.setattr(
        tarena.Reader,
        "get_many",
        lambda reader, items: batches.append(len(items)) or get_many(reader, items),
    )
    load(client, {f"w{number}": torch.zeros(2) for number in range(9)})
    assert batches == [9]


def test_a_checkpoint_is_an_ordinary_set(server, client, tmp_path):
    weight = torch.rand(4, 6)
    save(client, {"model": {"weight": weight}, "epoch": 3})
    with client.read("ckpt") as reader:
        assert reader.names() == ["model.weight"]
        assert np.array_equal(reader.get("model.weight", np.s_[1:3]), weight[1:3])
        assert json.loads(reader.blob("dcp.metadata")) == {
            "format": 1,
            "planner_data": {"model.weight": ["model", "weight"], "epoch": ["epoch"]},
        }
    cli(server, "export", "ckpt", tmp_path / "out.safetensors")
    assert torch.equal(load_file(tmp_path / "out.safetensors")["model.weight"], weight)


def test_an_imported_set_loads(server, client, tmp_path):
    weight = torch.rand(4, 6).bfloat16()
    save_file({"layer.weight": weight}, tmp_path / "in.safetensors")
    cli(server, "import", tmp_path / "in.safetensors", "ckpt")
    into = load(client, {"layer": {"weight": torch.zeros_like(weight)}}, LoadPlanner())
    assert torch.equal(into["layer"]["weight"], weight)


def test_a_set_from_put_state_dict_loads(client):
    tied = torch.rand(4, 6)
    tarena.torch.put_state_dict(client, "ckpt", {"in.weight": tied, "out.weight": tied})
    into = {"in.weight": torch.zeros(4, 6), "out.weight": torch.zeros(4, 6)}
    assert all(torch.equal(tensor, tied) for tensor in load(client, into, LoadPlanner()).values())


def test_writers_and_readers_can_be_reused(server, client):
    writer, reader = StorageWriter(client, "ckpt", keep=3), StorageReader(client, "ckpt")
    into = {"w": torch.zeros(2)}
    assert (reader.version, reader.step) == (None, None)
    for step in (10, 20, 30):
        writer.step = step
        saved = dcp.save({"w": torch.full((2,), float(step))}, storage_writer=writer)
        dcp.load(into, storage_reader=reader)
        assert (reader.version, reader.step) == (saved.storage_data["version"], step)
        assert into["w"].tolist() == [step, step]
    assert holds(server) == 0
    assert load(client, into, step=10)["w"][0] == 10
    assert load(client, into, version=2)["w"][0] == 20


def test_checkpoint_id_names_the_set(client):
    dcp.save({"n": 1}, checkpoint_id="other", storage_writer=StorageWriter(client, "ckpt"))
    into = {"n": 0}
    dcp.load(into, checkpoint_id="other", storage_reader=StorageReader(client, "ckpt"))
    assert (client.keys(), into) == (["other"], {"n": 1})


def test_async_saves_keep_the_state_as_it_was(client):
    writer = StorageWriter(client, "ckpt", keep=4)
    state = {"w": torch.zeros(1000)}
    futures = []
    for _ in range(4):
        futures.append(dcp.async_save(state, storage_writer=writer))
        state["w"] += 1
    for value, future in enumerate(futures):
        version = future.result().storage_data["version"]
        assert (load(client, state, version=version)["w"] == value).all()


def test_a_pickled_writer_attaches_by_itself(client):
    writer = pickle.loads(pickle.dumps(StorageWriter(client, "ckpt", step=4)))
    assert dcp.save({"n": 1}, storage_writer=writer).storage_data["step"] == 4
    assert load(client, {"n": 0}) == {"n": 1}


def test_a_failed_save_leaves_the_last_checkpoint(client):
    save(client, {"w": torch.ones(4)})
    error = failure(save, client, {"w": torch.zeros(4), "huge": torch.empty(20 << 20)})
    assert isinstance(error, tarena.ArenaFullError)
    assert client.stats()["catalog"]["pending"] == 0
    assert load(client, {"w": torch.zeros(4)})["w"].tolist() == [1, 1, 1, 1]


def test_saving_without_collectives_is_refused(client):
    writer = StorageWriter(client, "ckpt")
    with pytest.raises(tarena.ArgumentError, match="use_collectives=False"):
        dcp.save({"n": 1}, storage_writer=writer, use_collectives=False)
    assert not client.exists("ckpt")


def test_a_missing_checkpoint_is_named(client):
    assert 'there is no set "ckpt"' in str(failure(load, client, {"n": 0}))


def test_every_mismatch_is_listed_before_anything_changes(client):
    names = ["good", "shape", "dtype", "tensor", "extra"]
    save(client, {name: torch.ones(2) for name in names} | {"value": 1, "epoch": 5})
    into = {name: torch.zeros(2) for name in ("good", "absent", "gone", "value")}
    into |= {"shape": torch.zeros(3), "dtype": torch.zeros(2).half(), "tensor": 0, "epoch": 0}
    error = failure(load, client, into, LoadPlanner())
    assert isinstance(error, tarena.torch.MismatchError)
    assert {line.strip() for line in str(error).splitlines()[1:-1]} == {
        '"absent" is missing from the checkpoint',
        '"gone" is missing from the checkpoint',
        '"value" is stored as a plain value, not a tensor',
        '"shape" is stored with shape (2,), not (3,)',
        '"dtype" is stored as torch.float32, not torch.float16 '
        "(StorageReader(cast=True) converts it)",
        '"tensor" is stored as a tensor, not int',
        '"extra" is unexpected: no rank asks for it',
    }
    assert not any(torch.as_tensor(value).any() for value in into.values())


def test_a_part_loads_when_allowed(client):
    save(client, {"a": torch.ones(1), "b": torch.ones(1)})
    into = {"a": torch.zeros(1), "c": torch.zeros(1)}
    assert failure(load, client, into, LoadPlanner(ignore_unexpected=True)).missing == ("c",)
    assert load(client, into, LoadPlanner(strict=False)) == {"a": 1, "c": 0}
    assert load(client, {"b": torch.zeros(1)}, LoadPlanner(ignore_unexpected=True)) == {"b": 1}


def test_a_fresh_optimizer_is_not_silently_left_empty(client):
    model = torch.nn.Linear(2, 2)
    trained, fresh = (torch.optim.AdamW(model.parameters()) for _ in range(2))
    model(torch.ones(2)).sum().backward()
    trained.step()
    model.zero_grad()
    save(client, {"optim": get_optimizer_state_dict(model, trained)})
    error = failure(load, client, {"optim": fresh.state_dict()}, LoadPlanner())
    assert '"optim.state.weight.exp_avg" is unexpected' in str(error)
    into = load(client, {"optim": get_optimizer_state_dict(model, fresh)}, LoadPlanner())
    assert torch.equal(
        into["optim"]["state"]["weight"]["exp_avg"], trained.state[model.weight]["exp_avg"]
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.int32])
def test_a_cast_must_be_asked_for(client, dtype):
    weight = 100 * torch.rand(5)
    save(client, {"same": weight, "a": weight, "b": weight})
    into = {"same": torch.zeros(5)} | {name: torch.zeros(5, dtype=dtype) for name in "ab"}
    message = str(failure(load, client, into))
    assert all(f'"{name}" is stored as torch.float32, not {dtype}' in message for name in "ab")
    assert not into["same"].any()
    assert torch.equal(load(client, into, LoadPlanner(), cast=True)["a"], weight.to(dtype))


def test_a_planner_with_one_scratch_buffer_gets_one_tensor_at_a_time(client):
    scratch = torch.zeros(2)

    class Doubling(dcp.DefaultLoadPlanner):
        def resolve_tensor(self, item):
            return scratch

        def commit_tensor(self, item, tensor):
            self.state_dict[item.dest_index.fqn].copy_(2 * tensor)

    save(client, {"a": torch.tensor([1.0, 2]), "b": torch.tensor([3.0, 4])})
    into = load(client, {"a": torch.zeros(2), "b": torch.zeros(2)}, Doubling())
    assert (into["a"].tolist(), into["b"].tolist()) == ([2, 4], [6, 8])


class Foreign(torch.Tensor):
    """A subclass takes the path of a GPU tensor: PyTorch makes the copy."""


def test_tensors_that_only_pytorch_can_copy(client):
    weight = torch.rand(3, 4)
    save(client, {"w": weight.as_subclass(Foreign)})
    assert np.array_equal(client.get("ckpt"), weight)
    assert torch.equal(load(client, {"w": torch.zeros(3, 4).as_subclass(Foreign)})["w"], weight)


class LeavesMarker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


def saved_bytes(value, **options):
    stream = io.BytesIO()
    torch.save(value, stream, **options)
    return stream.getvalue()


def publish(client, blobs):
    with client.write("ckpt") as writer:
        writer.put("w", torch.ones(2))
        for name, data in blobs.items():
            writer.put_blob(name, data)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_crafted_value_is_refused_without_running(client, tmp_path, zipped):
    marker = tmp_path / "ran"
    payload = saved_bytes(LeavesMarker(marker), _use_new_zipfile_serialization=zipped)
    manifest = b'{"format": 1, "planner_data": null}'
    publish(client, {"dcp.metadata": manifest, "dcp.value.epoch": payload})
    into = {"w": torch.zeros(2), "epoch": 0}
    error = failure(load, client, into)
    assert isinstance(error, tarena.ArgumentError)
    assert '"epoch"' in str(error)
    assert not marker.exists()
    assert not into["w"].any()
    torch.load(io.BytesIO(payload), weights_only=False)
    assert marker.exists(), "the payload is a dud"


def test_pickled_metadata_is_refused_without_running(client, tmp_path):
    publish(client, {"dcp.metadata": pickle.dumps(LeavesMarker(tmp_path / "ran"))})
    assert '"dcp.metadata" is damaged' in str(failure(load, client, {"w": torch.zeros(2)}))
    assert not (tmp_path / "ran").exists()


def test_a_later_format_is_refused(client):
    publish(client, {"dcp.metadata": b'{"format": 2}'})
    assert "has format 2" in str(failure(load, client, {"w": torch.zeros(2)}))


class Schedule:
    warm_up = 0


def test_a_class_of_the_users_loads_once_it_is_allowed(client):
    schedule = Schedule()
    schedule.warm_up = 100
    with pytest.warns(UserWarning, match='"schedule" needs .*Schedule'):
        save(client, {"schedule": schedule})
    assert "add_safe_globals" in str(failure(load, client, {"schedule": None}))
    with torch.serialization.safe_globals([Schedule]):
        assert load(client, {"schedule": None})["schedule"].warm_up == 100
