"""The Nth file call or allocation fails. The error is clear, and the same daemon goes on."""

import errno
import re

import pytest
from fault_plan import FOR_GOOD, Fault
from fault_scenes import SCENES, bloat_journal, compaction, delete, persist, read_back, spill
from fault_sweep import check_and_go_on, planned, play, restart
from system_support import raises, wait_until

import tarena

PLACES = {
    spill: ["write", "torn write"],
    read_back: ["read"],
    persist: ["write", "torn write", "sync", "open", "rename", "unlink"],
    delete: ["unlink", "sync"],
    compaction: ["open", "fallocate", "rename"],
}


def persist_all(store, *, sync_failed):
    """After a failed sync this may be refused, but it must not be faked."""
    for version in sorted(store.model.observe(store.client)):
        try:
            store.persist(version.step)
        except tarena.Error as error:
            if not (sync_failed and "syncing a spill file" in str(error)):
                raise


def go_on(store, number, error):
    """Every other time, what the failure left is for the next daemon to make sense of."""
    sync_failed = "syncing a spill file" in str(error)
    store.close_writers()
    store.check()
    if sync_failed:
        persist_all(store, sync_failed=True)
    if sync_failed or number % 2 == 1:
        restart(store)
    persist_all(store, sync_failed=sync_failed)
    store.persist(store.publish("later"))
    check_and_go_on(store)


@pytest.mark.parametrize(
    ("count", "code", "words"),
    [(1, errno.EIO, "Input/output error"), (FOR_GOOD, errno.ENOSPC, "full|No space left")],
    ids=["once", "for_good"],
)
@pytest.mark.parametrize("scene", PLACES)
def test_the_nth_file_call_fails(sweep, scene, count, code, words):
    def trial(store, number):
        error = play(store, scene, Fault.IO, number, count, code)
        if error is not None:
            assert isinstance(error, tarena.DiskError | tarena.ArenaFullError), repr(error)
            assert re.search(words, str(error)), error
        go_on(store, number, error)

    sweep(trial, PLACES[scene], stride=1 if count == 1 else 2)


@pytest.mark.parametrize("count", [1, FOR_GOOD], ids=["once", "for_good"])
@pytest.mark.parametrize("scene", SCENES)
def test_the_nth_allocation_fails(sweep, scene, count):
    def trial(store, number):
        error = play(store, scene, Fault.ALLOCATION, number, count)
        assert error is None or "memory" in str(error)
        go_on(store, number, error)

    sweep(trial, ["realloc" if scene is delete else "malloc"], stride=3 if count == 1 else 5)


@pytest.mark.parametrize("scene", [spill, read_back, persist])
def test_short_reads_and_writes_go_unnoticed(make_store, scene):
    with make_store() as store:
        assert play(store, scene, Fault.SHORT_IO, 0, FOR_GOOD) is None
        assert store.daemon.plan.strikes > 0
        check_and_go_on(store)


def test_a_failed_sync_is_remembered_through_compactions_and_restarts(make_store):
    with make_store() as store:
        store.start()
        doubted = store.publish("a")
        store.push_out()
        store.settle()
        with planned(store, Fault.IO, 0, FOR_GOOD), raises(tarena.DiskError, "syncing"):
            store.persist(doubted)
        later = []
        for _ in range(3):
            bloat_journal(store)
            wait_until(lambda: store.client.stats()["journal"]["compactions"] > 0)
            restart(store)
            with raises(tarena.DiskError, "syncing", "publish it again"):
                store.persist(doubted)
            for step in later[-1:]:
                store.persist(step)
            later.append(store.publish("b"))
        check_and_go_on(store)
