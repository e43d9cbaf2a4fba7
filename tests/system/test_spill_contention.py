"""Requests that compete for room, for the disk, or for one extent's way back."""

import concurrent.futures
import itertools

import numpy as np
import pytest
from spill_support import (
    SPILL_FILE,
    assert_noise,
    evict_all,
    noise,
    put_noise,
    settle,
    spill,
    usable_bytes,
)
from system_support import KIB, MIB, raises, step_together, usage, wait_until

import tarena


def put_for_ever(socket, rank):
    client = tarena.connect(socket)
    tensors = dict.fromkeys(map(str, range(64)), noise(rank, 256 * KIB))
    yield
    for count in itertools.count():
        with client.write(f"{rank}/{count % 2}", keep=1) as writer:
            writer.put_many(tensors)


def test_a_stream_of_small_puts_does_not_starve_large_requests(store, spawn):
    client = store.start()
    large = noise(0, 7 * MIB)
    client.put("large", large)

    def ask():
        with tarena.connect(store.socket) as own:
            assert np.array_equal(own.view("large"), large)
            own.empty(large.size, np.uint8)
            own.put("another", large)
        yield

    writers = [spawn(put_for_ever, store.socket, rank) for rank in range(4)]
    step_together(writers)
    for writer in writers:
        writer.begin()
    wait_until(lambda: spill(client, "evicted_bytes") > 2 * store.arena_bytes)
    spawn(ask).step()
    for writer in writers:
        assert not writer.has_result(), writer.result()
        writer.kill()


def test_a_shard_that_the_disk_cannot_take_does_not_keep_smaller_ones_from_it(store):
    client = store.start("--spill-size", "2MiB")
    put_noise(client, [0], 3 * MIB)
    with raises(tarena.ArenaFullError, "--spill-size"):
        for count in itertools.count(1):
            put_noise(client, [count], 256 * KIB)
    for seed in range(1, 5):
        client.delete(str(seed))  # they are on disk, so that frees nothing in the arena
    client.empty(256 * KIB, np.uint8)[:] = 0xEE
    assert_noise(client, range(5, count), 256 * KIB)


def test_views_that_join_a_failing_read_leave_nothing_pinned(store):
    store.arena_bytes = 32 * MIB
    client = store.start()
    put_noise(client, [0], 24 * MIB)
    evict_all(client)
    with open(store.spill_dirs[0] / SPILL_FILE, "r+b") as file:
        file.seek(64 * KIB)
        file.write(b"damage")

    def view(_):
        with pytest.raises(tarena.DiskError, match='"0"'):
            client.view("0")

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(view, range(200)))
    settle(client)
    assert usage(client)["pinned_bytes"] == 0


def test_a_put_does_not_trickle_through_a_crumb_of_room(store):
    """Each crumb would be written alone, and take a whole unit of the disk."""
    client = store.start()
    buffer = client.empty(usable_bytes(client) - KIB, np.uint8)
    with raises(tarena.ArenaFullError, "pinned by pid"):
        client.put("w", noise(0, MIB))
    assert spill(client, "written_bytes") == 0
    client.put("w", noise(0, KIB))
    del buffer
