"""One fault in one scene, and what has to hold afterwards."""

import contextlib
import errno
import os
import signal

from fault_plan import Fault, Pace

import tarena

_first, _, _last = os.environ.get("TARENA_FAULT_SEEDS", "0").partition("-")
SEEDS = range(int(_first), int(_last or _first) + 1)
_SAMPLED = "TARENA_FAULT_SEEDS" not in os.environ
# A daemon starts and ends several times as slowly under ASan.
_THIN = _SAMPLED and "asan" in os.environ.get("LD_PRELOAD", "")


def stride_of(usual=1):
    """How far apart the sampled cases lie."""
    return usual * (23 if _THIN else 1) if _SAMPLED else 1


@contextlib.contextmanager
def planned(store, fault, first, count=1, error=errno.EIO):
    plan = store.daemon.plan
    plan.first, plan.end, plan.error = first, first + count, error
    plan.fault = fault
    try:
        yield plan
    finally:
        plan.fault = Fault.NONE
        plan.compaction_pace = Pace.NORMAL


def play(store, scene, *fault):
    """Plays the scene up to its first error, and gives that."""
    store.start()
    steps = scene(store)
    next(steps)
    store.settle()
    with planned(store, *fault) as plan:
        try:
            next(steps, None)
            store.settle()
        except tarena.Error as error:
            if plan.strikes == 0:
                raise
            return error.with_traceback(None)
    return None


def restart(store):
    store.daemon.kill()
    store.close_writers()
    store.start()


def check_and_go_on(store):
    """The store is as the model says, stays so when every free byte is used, and leaks nothing."""
    store.close_writers()
    store.check()
    store.push_out()
    store.check()
    if not _THIN:
        store.check_power_cut()
    store.drain()


def assert_died_or_gave_up(store, fault):
    """For a daemon that did not come to serve."""
    status = store.daemon.wait()
    assert store.daemon.plan.strikes > 0
    if fault == Fault.KILL:
        assert status == -signal.SIGKILL
    else:
        assert status == 1
        assert store.daemon.log().splitlines()[-1].startswith("tarenad: error: ")
