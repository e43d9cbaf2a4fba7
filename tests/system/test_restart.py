"""A new daemon adopts what was published, and leaves alone what old clients can still see."""

import contextlib
import fcntl
import os
import signal
import struct
import time

import numpy as np
import pytest
from spill_support import (
    SPILL_FILE,
    assert_noise,
    contents,
    either_signal,
    evict_all,
    noise,
    publish_every_kind,
    put_noise,
    settle,
    spill,
    take_arena,
    tier,
)
from system_support import (
    KIB,
    MIB,
    WEIGHT,
    await_usage,
    clients_of,
    commit_rows,
    overwrite_free_bytes,
    process_state,
    raises,
    usage,
    wait_until,
)

import tarena

with_and_without_spill = pytest.mark.parametrize("folders", [0, 1], ids=["no spill", "spill"])


def churn(store, client):
    """Overwrites every byte of the arena that the daemon will hand out."""
    if store.spill_dirs:
        put_noise(client, [1000], 2 * store.arena_bytes)
        evict_all(client)
        assert_noise(client, [1000], 2 * store.arena_bytes)
        client.delete("1000")
    overwrite_free_bytes(client)


@either_signal
@pytest.mark.parametrize("place", ["no spill", "arena", "disk"])
def test_every_published_version_is_there(store, how, place):
    store.stripe(place != "no spill")
    client = store.start()
    publish_every_kind(client)
    expected = contents(client)
    if place == "disk":
        evict_all(client)
    figures = client.stats()["catalog"]
    for _ in range(2):
        client = store.restart(how)
        assert client.stats()["catalog"] == figures
        overwrite_free_bytes(client)
        assert contents(client) == expected
    with client.read("重み") as reader:
        assert np.shares_memory(reader.view("w"), reader.view("tied"))


@either_signal
def test_no_unpublished_or_deleted_version_is_there(store, how):
    client = store.start()
    put_noise(client, range(3))
    held = client.read("0")
    client.delete("0")
    kept = [client.put("1", noise(1)) for _ in range(3)][-2:]
    client.delete("1", kept.pop())
    committed, filling = commit_rows(client, 0), client.write("2")
    filling.put("2", noise(99))
    evict_all(client)

    client = store.restart(how)
    assert (client.keys(), client.versions("1")) == (["1", "2"], kept)
    assert_noise(client, [1, 2])
    assert (usage(client)["versions"], usage(client)["pending"]) == (2, 0)
    wait_until(lambda: spill(client, "used_bytes") == MIB, client.stats)
    wait_until(lambda: store.disk_bytes()[0] < MIB + 256 * KIB, store.disk_bytes)

    late = commit_rows(client, 1)  # it must not complete what rank 0 began under the old daemon
    with raises(tarena.TimedOutError):
        late.wait(timeout=0)
    commit_rows(client, 0)
    assert np.array_equal(client.get("policy"), WEIGHT)
    del held, committed


def test_tiers_survive_and_no_tensor_bytes_are_read(store):
    client = store.start()
    put_noise(client, [0, 1])
    evict_all(client)
    put_noise(client, [2])
    client.read("1").prefetch()
    client = store.restart()
    assert [tier(client, seed) for seed in range(3)] == ["disk", "both", "arena"]
    assert settle(client)["read_bytes"] == 0
    evict_all(client)
    assert spill(client, "written_bytes") == 512 * KIB
    assert_noise(client, range(3))


def test_keep_and_the_order_of_eviction_survive(store):
    client = store.start()
    put_noise(client, [0], 2 * MIB)
    versions = [client.put("w", noise(seed, MIB), keep=3) for seed in range(3)]
    client = store.restart()
    versions.append(client.put("w", noise(3, MIB)))
    assert client.versions("w") == versions[1:]
    client.put("more", noise(4, 2 * MIB))
    settle(client)
    assert tier(client, "w", versions[1]) == "disk"
    assert tier(client, 0) != "disk"


@either_signal
@with_and_without_spill
def test_what_a_client_can_see_stays_until_it_lets_go(store, spawn, how, folders):
    store.stripe(folders)
    client = store.start()
    empty = usage(client)
    put_noise(client, [0, 1])

    def owner():
        own = tarena.connect(store.socket)
        kept, deleted = own.view("0"), own.view("1")
        own.delete("1")
        writer = own.write("pending")
        arrays = [own.empty(512 * KIB, np.uint8), writer.reserve("r", 512 * KIB, "uint8")]
        arrays.append(writer.bucket("b", {"p": 512 * KIB}, "uint8").flat)
        for turn in range(4):
            for index, array in enumerate(arrays):
                array[:] = noise(10 * turn + index)
            yield
            assert np.array_equal(kept, noise(0))
            assert np.array_equal(deleted, noise(1))
            for index, array in enumerate(arrays):
                assert np.array_equal(array, noise(10 * turn + index))

    peer = spawn(owner)
    peer.step()
    for turn in range(3):
        client = store.restart(how)
        (lost,) = clients_of(client, peer.pid)
        assert (lost["attached"], lost["pinned_bytes"]) == (False, 5 * 512 * KIB)
        if turn == 1:
            client.delete("0")
        churn(store, client)
        put_noise(client, [2], client.stats()["arena"]["free_bytes"] // 2)
        peer.step()
        assert_noise(client, [2], client.read("2").info("2").size_bytes)
        client.delete("2")
    peer.kill()
    await_usage(client, empty)
    assert clients_of(client, peer.pid) == []


def test_a_client_that_died_between_the_daemons_pins_nothing(store, spawn):
    client = store.start()

    def owner():
        buffers = take_arena(tarena.connect(store.socket))
        yield len(buffers)

    peer = spawn(owner)
    peer.step()
    store.stop()
    peer.kill()
    client = store.start()
    wait_until(lambda: not any(usage(client).values()), client.stats)


def test_views_outlive_even_the_loss_of_the_store(store):
    client = store.start()
    put_noise(client, [0])
    view = client.view("0")
    store.stop()
    store.run("--destroy").expect_success()
    overwrite_free_bytes(store.start())
    assert np.array_equal(view, noise(0))


def test_a_writer_that_is_copying_cannot_harm_the_next_daemons_data(store, spawn):
    store.spill_dirs = []
    client = store.start()

    def writer():
        own = tarena.connect(store.socket)
        with contextlib.suppress(tarena.Error):
            while own.stats()["pid"] == store.daemon.pid:
                own.put("w", np.broadcast_to(np.uint8(0x55), (2048, 2048)).T, keep=1)
                own.delete("w")
        yield

    for _ in range(3):
        peer = spawn(writer)
        peer.begin()
        while True:
            os.kill(peer.pid, signal.SIGSTOP)
            wait_until(lambda peer=peer: process_state(peer.pid) == "T")
            if usage(client)["pending"] and usage(client)["pinned_bytes"]:
                break
            os.kill(peer.pid, signal.SIGCONT)
            time.sleep(0.001)
        client = store.restart()
        buffers = take_arena(client)
        os.kill(peer.pid, signal.SIGCONT)
        peer.result()
        assert all((buffer == 0xEE).all() for buffer in buffers)
        peer.kill()
        del buffers
        wait_until(lambda client=client: usage(client)["used_bytes"] == 0, client.stats)


@pytest.mark.parametrize("folder_index", [0, 1])
def test_the_new_daemon_waits_for_the_old_ones_disk_io(store, folder_index):
    """I/O in flight keeps the old daemon's lock on the spill file. Here the test holds it."""
    store.stripe(2)
    put_noise(store.start(), range(20))
    store.stop()
    with open(store.spill_dirs[folder_index] / SPILL_FILE, "r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        before = store.files()
        store.daemon = store.run(wait=False)
        assert not store.daemon.await_start(0.1)
        assert store.files() == before
    assert store.daemon.await_start()
    assert_noise(store.connect(), range(20))


def test_reads_of_a_killed_daemon_do_not_land_in_the_next_ones_bytes(store, spawn):
    client = store.start()
    put_noise(client, range(16), MIB)

    def reader():
        own = tarena.connect(store.socket)
        while True:
            for seed in range(16):
                own.view(str(seed))
        yield

    for _ in range(3):
        peers = [spawn(reader) for _ in range(3)]
        for peer in peers:
            peer.begin()
        wait_until(lambda client=client: spill(client, "reads") > 20)
        os.kill(store.daemon.pid, signal.SIGKILL)
        for peer in peers:
            peer.kill()
        client = store.restart()
        buffers = take_arena(client)
        assert_noise(client, range(16), MIB)
        assert all((buffer == 0xEE).all() for buffer in buffers)
        del buffers


@pytest.mark.parametrize("event", ["restart", "reboot"])
def test_version_numbers_only_go_up(store, event):
    client = store.start()
    versions = []
    for _ in range(3):
        versions += [client.put("w", 1, persist=True), *(client.put("x", 1) for _ in range(50))]
        client.delete("x")
        client = getattr(store, event)()
    assert versions == sorted(set(versions))


def test_a_store_gains_spill_folders_at_a_restart(store):
    folders, store.spill_dirs = store.spill_dirs, []
    put_noise(store.start(), range(10))
    store.spill_dirs = folders
    client = store.restart()
    put_noise(client, range(10, 30))
    assert tier(client, 0) == "disk"
    assert_noise(store.restart(), range(30))
