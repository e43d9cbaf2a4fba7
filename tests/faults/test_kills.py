"""SIGKILL at every step. The next daemon has every published version, and no other."""

import pytest
from fault_plan import Fault
from fault_scenes import compaction, delete, persist, put_and_commit, read_back, spill
from fault_sweep import check_and_go_on, play, restart

import tarena

PLACES = {
    put_and_commit: ["pin_table_add", "half an append", "journal_add_version", "journal_drop"],
    spill: ["write", "torn write", "disk_reap", "half an append"],
    read_back: ["read", "disk_reap", "half an append", "pin_table_add"],
    persist: ["write", "torn write", "sync", "open", "rename", "unlink"],
    delete: ["journal_drop", "unlink", "sync"],
    compaction: ["open", "journal_compact", "journal_drop", "rename"],
}


def kill_in(scene):
    def trial(store, number):
        error = play(store, scene, Fault.KILL, number)
        assert error is None or isinstance(error, tarena.DaemonConnectionError), error
        restart(store)
        check_and_go_on(store)

    return trial


@pytest.mark.parametrize("scene", PLACES)
def test_a_kill_at_every_step(sweep, scene):
    sweep(kill_in(scene), PLACES[scene])


@pytest.mark.parametrize("engine", ["auto", "threads"])
@pytest.mark.parametrize("scene", [spill, read_back])
def test_a_kill_with_real_io_in_flight(sweep, scene, engine):
    sweep(kill_in(scene), [], engine=engine, stride=5)
