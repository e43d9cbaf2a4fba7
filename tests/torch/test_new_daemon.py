"""tarena.torch on a daemon that persists, and that restarts."""

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch_support import frozen, noise

import tarena
import tarena.torch as tt
from tarena.torch._loading import Loading

STATE = {"w": noise((4, 6)), "lr": 0.5}


def blank():
    return {"w": torch.zeros(4, 6), "lr": None}


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_each_way_to_put_can_persist(service):
    options = {"keep": 1, "persist": True, "keep_persisted": 2}
    with service.connect() as client:
        for _ in range(3):
            tt.put(client, "tensor", STATE["w"], **options)
            tt.put_state_dict(client, "dict", STATE, **options)
            dcp.save(STATE, storage_writer=tt.checkpoint.StorageWriter(client, "dcp", **options))
        service.reboot()
        assert [len(client.versions(name)) for name in ("tensor", "dict", "dcp")] == [2, 2, 2]
        assert frozen(tt.get(client, "tensor")) == frozen(STATE["w"])
        built, loaded = tt.get_state_dict(client, "dict"), blank()
        dcp.load(loaded, storage_reader=tt.checkpoint.StorageReader(client, "dcp"))
        assert frozen(dict(built)) == frozen(loaded) == frozen(STATE)
        assert built.version.persisted
        assert tt.put_state_dict(client, "dict", STATE) > built.version
        assert not tt.get_state_dict(client, "dict", into=blank()).persisted


def test_a_read_starts_over_if_the_daemon_goes_before_its_copy(service, monkeypatch):
    run, restarts = Loading.run, []

    def run_after_a_restart(loading, client):
        if restarts:
            restarts.pop()
            service.restart()
        return run(loading, client)

    def after(count, call, *arguments, **options):
        restarts[:] = range(count)
        return call(client, *arguments, **options)

    monkeypatch.setattr(Loading, "run", run_after_a_restart)
    with service.connect() as client:
        version = tt.put_state_dict(client, "w", STATE)
        into = blank()
        assert after(1, tt.get_state_dict, "w", into=into) == version
        assert frozen(into) == frozen(dict(after(1, tt.get_state_dict, "w"))) == frozen(STATE)
        assert frozen(after(1, tt.get, "w")) == frozen(STATE["w"])
        with pytest.raises(tarena.DaemonLostError):
            after(1, tt.get_state_dict, "w", into=into, strict=False)
        with pytest.raises(tarena.DaemonLostError):
            after(4, tt.get, "w")
