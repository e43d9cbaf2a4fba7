"""What leaves the arena and when, how it lies on disk, and what happens when there is no room."""

import numpy as np
import pytest
from spill_support import (
    SPILL_FILE,
    assert_noise,
    disk_traffic,
    evict_all,
    noise,
    put_noise,
    settle,
    spill,
    take_arena,
    tier,
    tiers,
    usable_bytes,
)
from system_support import KIB, MIB, join, raises, usage, wait_until

import tarena
from tarena import ArenaFullError


def order_of_eviction(client, versions):
    """Takes the arena bit by bit, and gives the groups of (set, version) that left together."""
    buffers, groups, left = [], [], list(versions)
    while left:
        buffers.append(client.empty(32 * KIB, np.uint8))
        settle(client)
        if gone := [each for each in left if tier(client, *each) == "disk"]:
            groups.append(gone)
            left = [each for each in left if each not in gone]
    return groups


def assert_evicted_in_order(client, versions):
    groups = order_of_eviction(client, versions)
    assert [each for group in groups for each in group] == versions
    assert len(groups) > len(versions) // 2, "too many left at once for their order to show"


def test_the_least_recently_used_go_first(store):
    client = store.start("--spill-watermarks", "50,51")
    put_noise(client, range(6))
    client.get("1")
    settle(client)  # a get's use counts from when the daemon sees that the copy has ended
    client.view("3")
    settle(client)
    client.get("0", np.s_[5:9], out=client.empty(4, np.uint8))
    assert_evicted_in_order(client, [(seed, None) for seed in (2, 4, 5, 1, 3, 0)])
    assert_noise(client, range(6))


def test_superseded_versions_go_before_older_sets(store):
    client = store.start("--spill-watermarks", "50,51")
    put_noise(client, [0, 1])
    versions = [client.put("w", noise(seed), keep=3) for seed in range(3)]
    client.read("w", version=versions[1]).get("w")  # having been used does not save it
    groups = order_of_eviction(client, [(0, None), (1, None), *(("w", v) for v in versions)])
    turn = {each: index for index, group in enumerate(groups) for each in group}
    assert max(turn["w", versions[0]], turn["w", versions[1]]) < turn[0, None]
    assert turn[0, None] < turn[1, None] < turn["w", versions[2]]
    for seed, version in enumerate(versions):
        assert np.array_equal(client.read("w", version=version).get("w"), noise(seed))


def test_pinned_bytes_stay_and_held_ones_do_not(store):
    client = store.start()
    put_noise(client, [0, 1])
    view, held = client.view("0", np.s_[7:9]), client.read("1")
    client.delete("1")
    buffer = client.empty(512 * KIB, np.uint8)
    writer = client.write("2")
    reservation = writer.reserve("2", 512 * KIB, "uint8")
    buffer[:], reservation[:] = noise(99), noise(2)

    put_noise(client, range(3, 40))
    evict_all(client)
    assert (tier(client, 0), tiers(held, "1")) == ("arena", ["disk"])
    assert np.array_equal(view, noise(0)[7:9])
    assert np.array_equal(buffer, noise(99))
    assert np.array_equal(held.get("1"), noise(1))
    writer.commit()
    assert_noise(client, [0, 2])

    del view, reservation
    writer.close()
    evict_all(client)
    assert tier(client, 0) == tier(client, 2) == "disk"
    assert_noise(client, [0, 2])


@pytest.mark.parametrize(("low", "high"), [(75, 90), (20, 50)], ids=["default", "given"])
def test_eviction_starts_at_the_high_watermark_and_stops_at_the_low(store, low, high):
    client = store.start(*(["--spill-watermarks", f"{low},{high}"] if low != 75 else []))
    size_bytes, room = 128 * KIB, usable_bytes(client)
    below = room * high // 100 // size_bytes - 1
    put_noise(client, range(below), size_bytes)
    assert settle(client)["written_bytes"] == 0

    for seed in range(below, below + 3):  # no put has to wait: there is still free room
        put_noise(client, [seed], size_bytes)
        if settle(client)["written_bytes"] > 0:
            break
    assert room * low // 100 - 2 * size_bytes < usage(client)["used_bytes"] <= room * low // 100
    assert spill(client, "evicted_bytes") == (seed + 1) * size_bytes - usage(client)["used_bytes"]
    assert_noise(client, range(seed + 1), size_bytes)


def test_a_pending_bucket_does_not_delay_a_refusal(store):
    """Its pin is no window, whose end would be worth waiting for."""
    client = store.start()
    with join(client, 0) as writer:
        writer.bucket("bucket", {"p": 6 * MIB}, "uint8")
    del writer
    put_noise(client, [0])
    with raises(ArenaFullError, "1 pending"):
        client.empty(4 * MIB, np.uint8)
    assert (tier(client, 0), settle(client)["written_bytes"]) == ("arena", 0)
    client.delete("policy")


def test_the_next_victim_is_written_while_a_large_put_is_filled(store):
    client = store.start()
    put_noise(client, range(4), 2 * MIB)
    settle(client)
    assert [tier(client, seed) for seed in range(4)] == ["disk", "both", "arena", "arena"]


def test_a_shard_that_is_on_disk_is_not_written_again(store):
    client = store.start()
    put_noise(client, range(4))
    evict_all(client)
    assert spill(client, "written_bytes") == 2 * MIB
    with disk_traffic(client) as grew:
        for _ in range(3):
            for seed in range(4):
                assert np.array_equal(client.view(str(seed)), noise(seed))
                assert tier(client, seed) == "both"
            evict_all(client)
        client.persist("0")
    assert (grew["written_bytes"], grew["evicted_bytes"]) == (0, 6 * MIB)


@pytest.mark.parametrize("end", ["commit", "abort"])
def test_the_shards_of_a_pending_version_spill(store, end):
    client = store.start()
    tensor = noise(0, 3 * MIB)
    first, last = join(client, 0, world=3), join(client, 1, world=3)
    first.put("weight", tensor[:MIB], shape=tensor.shape, offset=[0])
    first.commit()
    last.put("weight", tensor[MIB : 2 * MIB], shape=tensor.shape, offset=[MIB])
    last.put_blob("note", b"not yet committed")
    evict_all(client)
    assert usage(client)["used_bytes"] == 0
    assert spill(client, "used_bytes") >= 2 * MIB

    with join(client, 2, world=3) as third:
        third.put("weight", tensor[2 * MIB :], shape=tensor.shape, offset=[2 * MIB])
    getattr(last, end)()
    if end == "abort":
        wait_until(lambda: spill(client, "used_bytes") == 0, client.stats)
        return
    with client.read("policy") as reader:
        assert sorted(tiers(reader, "weight")) == ["arena", "disk", "disk"]
        assert np.array_equal(reader.get("weight"), tensor)
        assert reader.blob("note") == b"not yet committed"


@pytest.mark.parametrize("size_bytes", [100, 1000, 4 * KIB, 5000, 64 * KIB])
def test_small_shards_are_packed_into_large_writes(store, size_bytes):
    client = store.start()
    count = min(4 * MIB // size_bytes, 10_000)
    rows = noise(0, count * size_bytes).reshape(count, size_bytes)
    names = list(map(str, range(count)))
    with client.write("w") as writer:
        writer.put_many(dict(zip(names, rows, strict=True)))
    evict_all(client)
    figures = settle(client)
    assert figures["written_bytes"] / figures["writes"] >= 100 * KIB
    assert rows.nbytes <= figures["written_bytes"] < 1.4 * rows.nbytes
    assert store.disk_bytes()[0] < 1.4 * rows.nbytes + 128 * KIB

    out = np.zeros_like(rows)
    with disk_traffic(client) as grew:
        client.get_many("w", dict(zip(names, out, strict=True)))
    assert np.array_equal(out, rows)
    assert grew["read_bytes"] < 1.5 * rows.nbytes
    assert grew["read_bytes"] / grew["reads"] >= 32 * KIB


def test_space_is_given_back_as_versions_go(store):
    client = store.start()
    put_noise(client, range(8), 2 * MIB)
    evict_all(client)
    assert spill(client, "used_bytes") == 16 * MIB <= store.disk_bytes()[0]

    held = client.read("0")
    for seed in range(8):
        client.delete(str(seed))
    wait_until(lambda: spill(client, "used_bytes") == 2 * MIB, client.stats)
    wait_until(lambda: store.disk_bytes()[0] < 3 * MIB, store.disk_bytes)
    assert np.array_equal(held.get("0"), noise(0, 2 * MIB))
    held.close()
    wait_until(lambda: spill(client, "used_bytes") == 0, client.stats)
    wait_until(lambda: store.disk_bytes()[0] <= 128 * KIB, store.disk_bytes)


@pytest.mark.parametrize("tensors", [1, 700])
def test_a_set_that_is_published_for_ever_stays_within_the_cap(store, tensors):
    store.arena_bytes = 2 * MIB
    client = store.start("--spill-size", "6MiB")
    for step in range(12):
        rows = noise(step, 1400_000).reshape(tensors, -1)
        with client.write("w", step=step) as writer:
            writer.put_many({str(index): row for index, row in enumerate(rows)})
    assert spill(client, "written_bytes") > 12 * MIB
    assert (store.spill_dirs[0] / SPILL_FILE).stat().st_size <= 6 * MIB + 64 * KIB
    for step in (10, 11):
        with client.read("w", step=step) as reader:
            rows = reader.get_many(map(str, range(tensors)))
            assert np.array_equal(np.concatenate(rows), noise(step, 1400_000))


@pytest.mark.parametrize("size_bytes", [64 * KIB, 24 * MIB], ids=["small", "large"])
def test_several_folders_share_the_load(store, size_bytes):
    store.stripe(3)
    client = store.start()
    seeds = range(24 * MIB // size_bytes)
    put_noise(client, seeds, size_bytes)
    evict_all(client)
    assert spill(client, "folders") == 3
    assert all(5 * MIB < used < 11 * MIB for used in store.disk_bytes()), store.disk_bytes()
    assert_noise(client, seeds, size_bytes)
    assert_noise(store.restart(), seeds, size_bytes)


def fill_up(client):
    for count in range(100):
        try:
            put_noise(client, [count], 256 * KIB)
        except ArenaFullError as error:
            return count, str(error)
    pytest.fail("the store never filled up")


@pytest.mark.parametrize("folders", [1, 2])
def test_a_full_store_refuses_puts_and_keeps_what_it_has(store, folders):
    store.stripe(folders)
    store.arena_bytes = 2 * MIB
    client = store.start("--spill-size", "4MiB")
    count, message = fill_up(client)
    assert "--spill-size" in message
    assert count * 256 * KIB >= usable_bytes(client) + 4 * MIB - 3 * 256 * KIB
    assert sum(store.disk_bytes()) <= 4 * MIB + folders * 64 * KIB
    for ask in (
        lambda: client.empty(MIB, np.uint8),
        lambda: client.write("w").reserve("w", MIB, "uint8"),
        lambda: client.write("w").put_blob("w", bytes(MIB)),
        lambda: client.put("w", noise(0, 20 * MIB)),
    ):
        with raises(ArenaFullError, "full"):
            ask()
    assert_noise(client, range(count), 256 * KIB)

    for seed in range(4):
        client.delete(str(seed))
    put_noise(client, range(4), 256 * KIB)  # with no pause: freed room counts at once
    assert_noise(client, range(count), 256 * KIB)


def test_a_put_does_not_wait_for_pinned_bytes_and_gets_need_no_room(store):
    client = store.start()
    put_noise(client, [0], 3 * MIB)
    buffers = take_arena(client)
    with raises(ArenaFullError, "pinned by pid"):
        client.put("w", noise(1))
    with raises(ArenaFullError, "pinned by pid"):
        client.view("0")
    assert_noise(client, [0, 0, 0], 3 * MIB)
    del buffers
    client.put("w", noise(1))


def test_a_put_that_can_never_fit_spills_nothing(store):
    client = store.start("--spill-size", "8MiB")
    put_noise(client, [0])
    with disk_traffic(client) as grew:
        with raises(ArenaFullError, "--spill-size"):
            client.put("w", np.broadcast_to(np.uint8(1), 17 * MIB))
        with raises(ArenaFullError, "--arena"):
            client.empty(9 * MIB, np.uint8)
    assert (grew["written_bytes"], tier(client, 0)) == (0, "arena")


def test_a_private_daemon_spills_and_leaves_no_file(make_server, folder):
    server = make_server(arena="4MiB", spill_dir=folder, spill_size="32MiB")
    with tarena.connect(server.socket) as client:
        put_noise(client, range(24))
        assert tier(client, 0) == "disk"
        assert_noise(client, range(24))
        assert list(folder.iterdir()) == []
        assert client.stats()["journal"] is None
