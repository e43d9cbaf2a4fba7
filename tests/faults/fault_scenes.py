"""Stretches of a store's life. Each prepares, yields, and then does what the faults fall into."""

import numpy as np
from checked_store import ARENA_ROWS
from fault_plan import Pace
from system_support import wait_until


def put_and_commit(store):
    store.hold_view(store.publish("a"))
    yield
    store.hold_view(store.publish("a"))
    store.publish("b")


def spill(store):
    store.hold_view(store.publish("a"))
    store.publish("b", ARENA_ROWS // 2)
    yield
    store.publish("c", ARENA_ROWS * 3 // 4)


def read_back(store):
    steps = [store.publish(name) for name in "abc"]
    store.push_out()
    yield
    store.read_slice(steps[0])
    store.read(steps[0])
    store.prefetch(steps[1])
    store.hold_view(steps[2])


def persist(store):
    first = store.publish("a")
    yield
    store.persist(first)
    store.publish("a", persist=True)


def delete(store):
    older = store.publish("a", persist=True)
    store.publish("a")
    store.hold_view(store.publish("b", persist=True))
    store.publish("b")
    store.push_out()
    yield
    store.delete("a", older)
    store.delete("b")


def bloat_journal(store):
    with store.client.write("bloat") as writer:
        writer.put_many({f"{number:01000}": np.int8(0) for number in range(260)})
    store.client.delete("bloat")


def compaction(store):
    """Versions go that it has copied, is copying and has yet to copy, and others come."""
    doomed = store.publish("a", persist=True)
    for name in "bcdef":
        store.publish(name, rows=16)
    store.daemon.plan.compaction_pace = Pace.HELD
    bloat_journal(store)
    yield
    store.daemon.plan.compaction_pace = Pace.SLOW
    store.delete("a", doomed)
    store.publish("f")
    store.delete("c")
    store.delete("b")
    store.daemon.plan.compaction_pace = Pace.NORMAL
    wait_until(lambda: store.daemon.plan.strikes or store.client.stats()["journal"]["compactions"])


def mixed_state(store):
    """Versions that are persisted, spilled, resident and pending, and a view of a deleted one."""
    store.publish("a", persist=True)
    store.publish("a")
    store.hold_view(store.publish("deleted"))
    store.delete("deleted")
    store.push_out()
    store.publish("b", persist=True)
    store.publish("c")
    store.leave_pending("c")
    store.settle()


SCENES = [put_and_commit, spill, read_back, persist, delete, compaction]
