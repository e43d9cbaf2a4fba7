"""Faults while a daemon starts, recovers or stops. The one after it finds everything."""

import pytest
from checked_store import ARENA_ROWS
from fault_plan import FOR_GOOD, Fault
from fault_scenes import mixed_state
from fault_sweep import assert_died_or_gave_up, check_and_go_on, planned


def first_start(store):
    pass


def after_a_kill(store):
    store.start()
    mixed_state(store)
    store.daemon.kill()
    store.close_writers()


def after_a_reboot(store):
    after_a_kill(store)
    store.detach()
    store.daemon.reboot()
    store.model.has_changed(lambda state: frozenset(v for v in state if v.persisted))


@pytest.mark.parametrize(
    ("fault", "places"),
    [
        (Fault.KILL, ["open", "sync"]),
        (Fault.IO, ["open", "read", "stat", "sync"]),
        (Fault.ALLOCATION, ["malloc", "calloc", "mmap"]),
    ],
    ids=["kill", "io", "allocation"],
)
@pytest.mark.parametrize("prepare", [first_start, after_a_kill, after_a_reboot])
def test_a_fault_at_every_step_of_start_up(sweep, prepare, fault, places):
    def trial(store, number):
        prepare(store)
        with planned(store, fault, number):
            serving = store.daemon.try_to_start()
        if serving and fault == Fault.KILL:
            store.daemon.kill()
        elif not serving:
            assert_died_or_gave_up(store, fault)
        if not store.daemon.is_running():
            store.daemon.start()
        store.attach()
        check_and_go_on(store)

    strides = {Fault.KILL: 1, Fault.IO: 1 if prepare is after_a_kill else 3, Fault.ALLOCATION: 5}
    sweep(trial, places, stride=strides[fault])


@pytest.mark.parametrize("prepare", [after_a_kill, after_a_reboot])
def test_short_reads_and_writes_at_start_up_go_unnoticed(make_store, prepare):
    with make_store() as store:
        prepare(store)
        with planned(store, Fault.SHORT_IO, 0, FOR_GOOD) as plan:
            store.start()
        assert plan.strikes > 0
        check_and_go_on(store)


def test_a_kill_at_every_step_of_adding_a_spill_folder(sweep):
    def trial(store, number):
        daemon = store.daemon
        daemon.given_folders -= 1
        after_a_kill(store)
        daemon.given_folders += 1
        with planned(store, Fault.KILL, number):
            daemon.try_to_start()
        daemon.kill()
        store.start()
        store.persist(store.publish("wide", ARENA_ROWS))
        check_and_go_on(store)

    sweep(trial, ["torn write", "sync"], stripes=3, stride=3)


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_kill_at_every_step_of_a_clean_stop(sweep, is_empty):
    def trial(store, number):
        store.start()
        if not is_empty:
            mixed_state(store)
        with planned(store, Fault.KILL, number):
            status = store.daemon.stop()
        if status != 0:
            assert_died_or_gave_up(store, Fault.KILL)
        store.close_writers()
        store.check_power_cut()
        store.start()
        check_and_go_on(store)

    sweep(trial, ["unlink"])


def test_a_kill_at_every_step_of_destroy(sweep):
    def trial(store, number):
        after_a_kill(store)
        store.detach()
        with planned(store, Fault.KILL, number):
            status = store.daemon.destroy()
        if status != 0:
            assert_died_or_gave_up(store, Fault.KILL)
        # Without a second --destroy, the arena is either adopted whole or gone.
        store.model.may_change(lambda state: frozenset(v for v in state if v.persisted))
        store.start()
        check_and_go_on(store)

    sweep(trial, ["unlink"])
