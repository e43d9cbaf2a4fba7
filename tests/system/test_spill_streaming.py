"""More than the arena holds: in one set, in one tensor, and among many clients at once."""

import numpy as np
import pytest
from spill_support import evict_all, noise, put_noise, spill
from system_support import HANG_GUARD_S, KIB, MIB, join, raises, step_together, stopped, wait_until

import tarena


@pytest.mark.parametrize("arena_mib", [1, 4])
def test_one_tensor_larger_than_the_arena(store, arena_mib):
    store.arena_bytes = arena_mib * MIB
    client = store.start()
    tensor = noise(0, 3001 * 1303 * 4).view(np.int32).reshape(3001, 1303)
    client.put("w", tensor)
    assert np.array_equal(client.get("w"), tensor)
    for region in (np.s_[::-1, 7], np.s_[1000:2500:3, ::-2], np.s_[-1]):
        assert np.array_equal(client.get("w", region), tensor[region])
    assert np.array_equal(client.get("w", out=np.empty_like(tensor, order="F")), tensor)
    assert np.array_equal(client.view("w", np.s_[2000, 5:9]), tensor[2000, 5:9])
    with pytest.raises((tarena.NotViewableError, tarena.ArenaFullError)):
        client.view("w")
    assert np.array_equal(store.restart().get("w"), tensor)


def test_a_strided_source_is_cast_on_its_way_through(store):
    store.arena_bytes = 2 * MIB
    client = store.start()
    source = noise(0, 3 * 1000 * 700).astype(np.float16).reshape(700, 1000, 3).T[:, ::-1]
    client.put("w", source, dtype="float32")
    assert np.array_equal(client.get("w", dtype="bfloat16").astype(np.float16), source)


def test_the_daemon_copies_a_source_that_grows_past_the_arena(store):
    store.arena_bytes = 2 * MIB
    client = store.start()
    row = client.empty(256 * KIB, np.uint8)
    row[:] = noise(0, row.size)
    client.put("w", np.broadcast_to(row, (40, row.size)))
    assert (client.get("w") == noise(0, row.size)).all()


@pytest.mark.parametrize("size_bytes", [3000, 300_000])
def test_one_batch_larger_than_the_arena_in_both_directions(store, size_bytes):
    store.arena_bytes = 2 * MIB
    client = store.start()
    rows = noise(0, 12_000_000).reshape(-1, size_bytes)
    names = list(map(str, range(len(rows))))
    with client.write("w") as writer:
        writer.put_many(dict(zip(names, rows, strict=True)))
    for order in (1, -1):
        out = np.zeros_like(rows)
        client.get_many("w", dict(zip(names[::order], out[::order], strict=True)))
        assert np.array_equal(out, rows)


def test_a_streaming_put_that_runs_out_of_room_adds_nothing(store):
    store.arena_bytes = 2 * MIB
    client = store.start("--spill-size", "8MiB")
    put_noise(client, [0], 5 * MIB)
    with client.write("w") as writer:
        with raises(tarena.ArenaFullError, "--spill-size"):
            writer.put_many({"a": noise(1, MIB), "b": noise(2, 6 * MIB)})
        writer.put("c", noise(3, 2 * MIB))
    with client.read("w") as reader:
        assert reader.names() == ["c"]
        assert np.array_equal(reader.get("c"), noise(3, 2 * MIB))
    assert np.array_equal(client.get("0"), noise(0, 5 * MIB))


def test_readers_whose_needs_exceed_the_arena_all_finish(store, spawn):
    store.arena_bytes = 2 * MIB
    client = store.start()
    sizes = [3 * MIB, 1500 * KIB, 1500 * KIB, 700 * KIB]
    for seed, size_bytes in enumerate(sizes):
        put_noise(client, [seed], size_bytes)

    def reader(index):
        own = tarena.connect(store.socket)
        yield
        for turn in range(index, index + 4):
            seed, region = turn % 4, np.s_[:: 1 if index % 3 else -7]
            with own.read(str(seed)) as held:
                if index % 4 == 0:
                    held.prefetch()
                assert np.array_equal(held.get(str(seed), region), noise(seed, sizes[seed])[region])
        yield

    peers = [spawn(reader, index) for index in range(10)]
    step_together(peers)
    step_together(peers)
    for peer in peers:
        peer.kill()


def test_ranks_publish_more_than_the_arena_while_others_read(store, spawn):
    store.arena_bytes = 2 * MIB
    store.stripe(2)
    client = store.start("--spill-size", "64MiB")
    world, steps = 4, 4

    def weight(step):
        return noise(step, 5 * MIB).reshape(world * 8, -1)

    def trainer(rank):
        own = tarena.connect(store.socket)
        for step in range(steps):
            with join(own, rank, world=world, step=step) as writer:
                tensor = weight(step)
                writer.put("w", tensor[8 * rank :][:8], shape=tensor.shape, offset=(8 * rank, 0))
            writer.wait(timeout=HANG_GUARD_S)
        yield

    def generator(index):
        own, version, step = tarena.connect(store.socket), 0, -1
        while step < steps - 1:
            with own.read("policy", after=version, timeout=HANG_GUARD_S) as held:
                version, step = held.version, held.step
                assert np.array_equal(held.get("w", np.s_[:, index::3]), weight(step)[:, index::3])
        yield

    peers = [spawn(trainer, rank) for rank in range(world)]
    peers += [spawn(generator, index) for index in range(3)]
    step_together(peers)
    for peer in peers:
        peer.kill()
    assert np.array_equal(client.get("policy"), weight(steps - 1))


def test_a_reader_that_is_stopped_or_killed_midway_blocks_nobody(store, spawn):
    store.arena_bytes = 2 * MIB
    client = store.start()
    put_noise(client, [0], 6 * MIB)
    evict_all(client)

    def reader():
        own = tarena.connect(store.socket)
        while True:
            own.get("0")
        yield

    for _ in range(3):
        peer, reads = spawn(reader), spill(client, "reads")
        peer.begin()
        wait_until(lambda reads=reads: spill(client, "reads") > reads + 2)
        with stopped(peer.pid):
            assert np.array_equal(client.get("0"), noise(0, 6 * MIB))
        peer.kill()
