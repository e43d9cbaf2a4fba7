"""A forked child attaches anew, and neither harms its parent nor hides its death."""

import os
import signal
import time

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    await_usage,
    clients_of,
    commit_rows,
    join,
    kill,
    overwrite_free_bytes,
    put_rows,
    raises,
    usage,
    wait_until,
)

import tarena


@pytest.mark.parametrize("leave", ["exit", "kill"])
def test_a_child_attaches_anew_and_its_end_leaves_the_parent_unharmed(client, spawn, leave):
    client.put("w", WEIGHT)
    reader, view = client.read("w"), client.view("w")
    buffer = client.get("w", out=client.empty(WEIGHT.shape, WEIGHT.dtype))
    writer = client.write("new")
    reservation = writer.reserve("new", WEIGHT.shape, WEIGHT.dtype)
    before = usage(client)

    def child():
        assert np.array_equal(client.get("w"), view)
        for inherited in (lambda: reader.get("w"), writer.commit, writer.abort):
            with raises(tarena.ClosedError, "parent"):
                inherited()
        yield len(clients_of(client, os.getpid()))
        for handle in (reader, writer, client):
            handle.close()
        yield

    peer = spawn(child)
    assert peer.step() == 1
    peer.step()
    getattr(peer, leave)()
    wait_until(lambda: not clients_of(client, peer.pid))
    assert usage(client) == before
    reservation[:] = reader.get("w")
    writer.commit()
    for array in (view, buffer, client.get("new")):
        assert np.array_equal(array, WEIGHT)


def test_parent_and_children_use_one_client_at_once(client, spawn):
    def publish_and_check(name):
        for value in range(200):
            client.put(name, np.full(100, value))
            assert (client.get(name) == value).all()
        yield

    client.exists("w")
    children = [spawn(publish_and_check, f"child.{index}") for index in range(3)]
    for child in children:
        child.begin()
    next(publish_and_check("parent"))
    for child in children:
        child.result()


def test_a_child_that_exits_does_not_say_goodbye_for_its_parent(server, client, spawn):
    def trainer():
        own = tarena.connect(server.socket)
        commit_rows(own, 0, world=3)
        spawn(lambda: iter(())).exit()
        yield

    parent = spawn(trainer)
    parent.step()
    survivor = commit_rows(client, 1, world=3)
    parent.kill()
    with raises(tarena.VersionFailedError, "died after its commit"):
        survivor.wait(timeout=HANG_GUARD_S)


def fork_idler(on_signal=lambda: None):
    """A child that does nothing, like a data loader's worker, until SIGUSR1 tells it to end."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    if pid := os.fork():
        return pid
    try:
        if signal.sigtimedwait([signal.SIGUSR1], HANG_GUARD_S):
            on_signal()
    finally:
        os._exit(0)


def test_a_living_child_does_not_hide_its_parents_death(server, client, spawn):
    def trainer():
        writer = put_rows(join(tarena.connect(server.socket), 0), 0)
        yield fork_idler()
        writer.close()

    before = usage(client)
    parent = spawn(trainer)
    child_pid = parent.step()
    try:
        survivor = commit_rows(client, 1)
        parent.kill()
        with raises(tarena.VersionFailedError, f"pid {parent.pid}", "died before its commit"):
            survivor.wait(timeout=HANG_GUARD_S / 2)
        assert usage(client) == before
    finally:
        kill(child_pid)


def test_an_inherited_view_outlives_a_killed_parent(server, client, spawn):
    def worker():
        own = tarena.connect(server.socket)
        view = own.view("w")
        yield fork_idler(lambda: own.put("intact", (view == 1).all()))

    client.put("w", np.ones(40 * MIB, np.uint8))
    parent = spawn(worker)
    child_pid = parent.step()
    try:
        client.delete("w")
        parent.kill()
        wait_until(lambda: not clients_of(client, parent.pid)[0]["attached"])
        time.sleep(0.05)  # the daemon looks for the lock several times meanwhile
        with raises(tarena.ArenaFullError, f"pid {parent.pid}", "a child of it lives"):
            client.empty(40 * MIB, np.uint8)
        overwrite_free_bytes(client)
    finally:
        os.kill(child_pid, signal.SIGUSR1)
    assert client.read("intact", timeout=HANG_GUARD_S).get("intact")
    client.delete("intact")
    await_usage(client, dict.fromkeys(usage(client), 0))


def test_a_child_has_no_writable_mapping_of_its_parents(client, spawn):
    def arena_mappings():
        with open("/proc/self/maps") as maps:
            yield {line.split()[1] for line in maps if "tarena.arena" in line}

    writer = client.write("w")
    writer.reserve("w", (MIB,), "uint8")
    assert next(arena_mappings()) == {"r--s", "rw-s"}
    assert spawn(arena_mappings).step() == {"r--s"}
