"""The power fails after each change to the spill folders, and takes unsynced changes with it."""

import itertools
import random

import pytest
from checked_store import ROWS
from fault_sweep import SEEDS, stride_of
from power_cut import Kind


def live(store):
    """Persisted versions replace each other and go, and their space is used again."""
    store.note_model()
    store.publish("a", persist=True)
    spilled = store.publish("b")
    store.publish("a", 3 * ROWS, persist=True)
    store.push_out()
    store.persist(spilled)
    store.delete("a")
    store.publish("b", persist=True)
    store.publish("c", 3 * ROWS, persist=True)
    store.settle()


def models_at(store, position):
    """That of the call in progress, and those of any calls that ended with no later change."""
    before = [model for size, model in store.history if size < position]
    return before[-1:] + [model for size, model in store.history if size == position]


@pytest.mark.parametrize("lost", ["all", "some"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_cut_after_every_change(make_store, seed, lost):
    chance = random.Random(seed) if lost == "some" else None
    with make_store(seed=seed, stripes=2 if chance else 1) as store:
        store.start()
        live(store)
        store.daemon.kill()
        drive = store.drive()
        # Where all that is unsynced is lost, only a sync makes a difference.
        changes = (kind for kind in drive.advance() if chance or kind == Kind.SYNC)
        outcomes = set()
        for _ in itertools.islice(changes, 0, None, min(stride_of(), 7)):
            seen = store.boot_from(drive, chance)
            for model in models_at(store, drive.position):
                model.assert_reboot_may_leave(seen)
            outcomes.add(seen)
        assert len(outcomes) >= (7 if stride_of() == 1 else 2)
