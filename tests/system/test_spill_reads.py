"""Reading what has spilled: slices, views, every kind of entry, and prefetch."""

import numpy as np
import pytest
import slicing_property as slicing
from python_support import CASTABLE, DTYPES, assert_same
from spill_support import (
    BLOCK_BYTES,
    assert_noise,
    disk_traffic,
    evict_all,
    noise,
    put_noise,
    take_arena,
    tier,
    tiers,
    usable_bytes,
)
from system_support import KIB, MIB, join, raises, usage

import tarena
from tarena import GetItem


def test_a_slice_reads_only_the_blocks_that_it_touches(store):
    client = store.start()
    tensor = noise(0, 6 * MIB).reshape(48, 128 * KIB)
    blocks = (np.arange(tensor.size, dtype=np.int32) // BLOCK_BYTES).reshape(tensor.shape)
    client.put("w", tensor)
    evict_all(client)
    for region in (
        np.s_[7, 5],
        np.s_[20:22],
        np.s_[3, BLOCK_BYTES - 1 : BLOCK_BYTES + 1],
        np.s_[:, 100:200],
        np.s_[::-9, ::-3],
        np.s_[5:7, :: 4 * BLOCK_BYTES],
        np.s_[-1, -1:],
        np.s_[4:4],
    ):
        for allocate in (np.empty, client.empty):
            with disk_traffic(client) as grew:
                out = client.get("w", region, out=allocate(tensor[region].shape, np.uint8))
            assert np.array_equal(out, tensor[region])
            touched = np.count_nonzero(np.bincount(blocks[region].ravel()))
            assert grew["read_bytes"] == touched * BLOCK_BYTES, region
    assert tier(client, "w") == "disk"


def test_only_spilled_shards_that_a_slice_touches_are_read(store):
    client = store.start()
    tensor = noise(0, MIB).reshape(4, -1)
    with client.write("w") as writer:
        for row in range(4):
            writer.put("w", tensor[row : row + 1], shape=tensor.shape, offset=(row, 0))
    evict_all(client)
    with client.read("w") as reader:
        reader.view("w", np.s_[1])
        with disk_traffic(client) as grew:
            assert np.array_equal(reader.get("w", np.s_[1:3, :10]), tensor[1:3, :10])
    assert grew["read_bytes"] == BLOCK_BYTES


def test_a_whole_get_brings_a_shard_back_if_there_is_room_or_it_is_asked_for_again(store):
    client = store.start("--spill-watermarks", "99,100")
    put_noise(client, [0, 1])
    evict_all(client)
    assert_noise(client, [0])
    assert tier(client, 0) == "both"
    with disk_traffic(client) as grew:
        assert_noise(client, [0])
    assert grew["reads"] == 0

    client.put("filler", noise(2, client.stats()["arena"]["free_bytes"] - 256 * KIB))
    assert_noise(client, [1])
    assert (tier(client, 1), tier(client, 0)) == ("disk", "both")  # a scan displaces nothing
    assert_noise(client, [1])
    assert tier(client, 1) == "both"


def random_shape(rng):
    """From a few bytes to several hundred blocks."""
    ndim = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 8])
    longest = {1: 200_000, 2: 500, 3: 60, 4: 22}.get(ndim, 5)
    return tuple(int(rng.integers(1, longest + 1)) for _ in range(ndim))


def put_random_tensor(rng, writer, name):
    dtype = str(rng.choice(CASTABLE if rng.random() < 0.5 else DTYPES))
    values = slicing.random_values(rng, random_shape(rng), dtype)
    for box in set(slicing.random_sharding(rng, values.shape)):
        part = values[(*(slice(*span) for span in box), ...)]
        writer.put(name, part, shape=values.shape, offset=[start for start, _ in box])
    return values


def check_random_batch(rng, client, reader, tensors):
    items, checks, arena_bytes = [], [], 0
    for name in rng.choice(list(tensors), rng.choice([1, 1, 2, 6])).tolist():
        region = slicing.random_region(rng, tensors[name].shape)
        expected = np.asarray(tensors[name][region])
        dtype = str(rng.choice(CASTABLE)) if expected.dtype.name in CASTABLE else None
        expected = expected.astype(np.float32).astype(dtype) if dtype else expected
        # A frame is larger than its array, and pinned.
        frame_bytes = np.prod([2 * length + 1 for length in expected.shape]) * expected.itemsize
        in_arena = rng.random() < 0.5 and arena_bytes + frame_bytes < MIB
        arena_bytes += in_arena * frame_bytes
        allocate = client.empty if in_arena else np.empty
        frame, out = slicing.strided(rng, allocate, expected.shape, expected.dtype)
        items.append(GetItem(name, region, out, dtype))
        checks.append((frame, out, expected))
    reader.get_many(items)
    for frame, out, expected in checks:
        assert_same(out, expected)
        out[...] = np.frombuffer(bytes(out.itemsize), out.dtype).reshape(())
        assert not frame.reshape(-1).view(np.uint8).any(), "bytes outside the destination changed"


@pytest.mark.parametrize("seed", range(4))
def test_random_slices_of_spilled_tensors_match_numpy(store, seed):
    store.arena_bytes = 4 * MIB
    store.stripe(1 + seed % 2)
    client = store.start("--spill-io", "threads" if seed == 3 else "auto")
    rng = np.random.default_rng(seed)
    with client.write("s") as writer:
        tensors = {str(index): put_random_tensor(rng, writer, str(index)) for index in range(25)}
    with client.read("s") as reader, disk_traffic(client) as grew:
        for batch in range(100):
            if batch % 10 == 0:
                evict_all(client)
            check_random_batch(rng, client, reader, tensors)
    assert grew["reads"] > 100


def test_a_batch_is_checked_before_anything_is_read(store):
    client = store.start()
    put_noise(client, [0])
    evict_all(client)
    out = np.zeros(8, np.uint8)
    with disk_traffic(client) as grew, raises(tarena.OutOfRangeError):
        client.get_many("0", [("0", np.s_[:8], out), ("0", np.s_[MIB : MIB + 1])])
    assert (out.any(), grew["reads"]) == (False, 0)


def test_a_view_brings_its_shard_back_and_evicts_for_it(store):
    client = store.start()
    put_noise(client, range(6), 3 * MIB)
    for seed in (0, 1, 2, 0, 5):
        view = client.view(str(seed), np.s_[::-5])
        assert np.array_equal(view, noise(seed, 3 * MIB)[::-5])
        del view


def test_blobs_buckets_aliases_and_reservations_spill_and_come_back(store):
    client = store.start()
    params = {"a": (300, 100), "none": (0, 4), "b": (7,), "c": (90, 1000)}
    values = {
        name: np.arange(np.prod(shape), dtype=np.int32).reshape(shape) + len(shape)
        for name, shape in params.items()
    }
    for rank in range(2):
        with join(client, rank) as writer:
            bucket = writer.bucket("bucket", params, "int32")
            for (name, rows), share in zip(
                bucket.params.items(), bucket.layout.shares(rank), strict=True
            ):
                rows[...] = values[name].ravel()[share.first :][: share.size].reshape(rows.shape)
            half = writer.reserve("r", 100_000, "uint8", shape=[200_000], offset=[rank * 100_000])
            half[:] = noise(1, 200_000)[rank * 100_000 :][:100_000]
            writer.alias("tied", "r")
            writer.put_blob("large", noise(2, MIB + 1))
            writer.put_blob("none", b"")
        del bucket, rows, half, writer
        evict_all(client)  # also between the ranks, which share the bucket's buffer
    values["r"] = values["tied"] = noise(1, 200_000)

    with client.read("policy") as reader:
        assert usage(client)["used_bytes"] == 0
        for name, expected in values.items():
            assert np.array_equal(reader.get(name, np.s_[::-3]), expected[::-3])
        assert (reader.blob("large"), reader.blob("none")) == (noise(2, MIB + 1).tobytes(), b"")
        with disk_traffic(client) as grew:
            views = {name: reader.view(name) for name in params}
            assert np.shares_memory(reader.view("r", np.s_[:9]), reader.view("tied", np.s_[:9]))
        assert grew["read_bytes"] < sum(values[name].nbytes for name in params) + 128 * KIB
        assert all(np.array_equal(view, values[name]) for name, view in views.items())


def test_contiguous_room_is_made_among_scattered_shards(store):
    client = store.start()
    put_noise(client, range(100), 64 * KIB)
    for seed in range(0, 100, 2):
        client.get(str(seed))  # those that are least recently used are no neighbours
    with client.write("w") as writer:
        reservation = writer.reserve("w", 4 * MIB, "uint8")
        assert not reservation.any()
        reservation[:] = noise(100, 4 * MIB)
    assert np.array_equal(client.view("w"), noise(100, 4 * MIB))
    assert_noise(client, range(100), 64 * KIB)


@pytest.fixture
def spilled(store):
    """A client, and a reader of the tensors a, b and c, each with two shards on disk."""
    client = store.start()
    with client.write("w") as writer:
        for seed, name in enumerate("abc"):
            for row, half in enumerate(noise(seed).reshape(2, 1, -1)):
                writer.put(name, half, shape=(2, half.size), offset=(row, 0))
    evict_all(client)
    with client.read("w") as reader:
        yield client, reader


@pytest.mark.parametrize(
    ("names", "shards"),
    [(None, [2, 2, 2]), ("b", [0, 2, 0]), (["a", "c", "a"], [2, 0, 2]), ({"c": (1, 5)}, [0, 0, 1])],
    ids=["all", "one", "some", "a slice"],
)
def test_prefetch_brings_back_the_shards_that_are_asked_for(spilled, names, shards):
    client, reader = spilled
    with disk_traffic(client) as grew:
        reader.prefetch(names)
        assert [tiers(reader, name).count("both") for name in "abc"] == shards
        reader.prefetch(names)
    assert grew["read_bytes"] == sum(shards) * 256 * KIB
    assert usage(client)["pinned_bytes"] == 0
    with disk_traffic(client) as grew:
        for seed, name in enumerate("abc"):
            assert np.array_equal(reader.get(name).ravel(), noise(seed))
    assert grew["read_bytes"] == (6 - sum(shards)) * 256 * KIB


def test_prefetch_refuses_bad_picks(spilled):
    _, reader = spilled
    with raises(tarena.NotFoundError, '"d"'):
        reader.prefetch(["a", "d"])
    with raises(tarena.OutOfRangeError):
        reader.prefetch({"a": np.s_[2]})


def test_prefetch_displaces_cold_data_and_stops_at_half_of_the_arena(store):
    client = store.start()
    with client.write("w") as writer:
        writer.put_many({str(seed): noise(seed) for seed in range(24)})
    put_noise(client, range(100, 116))
    with client.read("w") as reader:
        reader.prefetch()
        resident = [tiers(reader, str(seed)) != ["disk"] for seed in range(24)]
    count = sum(resident)
    assert usable_bytes(client) // 2 - MIB < count * 512 * KIB <= store.arena_bytes // 2
    assert resident == [True] * count + [False] * (24 - count)


def test_prefetch_does_not_wait_for_pinned_bytes(spilled):
    client, reader = spilled
    buffers = take_arena(client)
    reader.prefetch()
    assert tiers(reader, "a") == ["disk", "disk"]
    assert all((buffer == 0xEE).all() for buffer in buffers)


def test_without_spill_folders_prefetch_has_nothing_to_do(client):
    put_noise(client, [0])
    client.read("0").prefetch()
    assert (tier(client, 0), client.stats()["spill"]) == ("arena", None)
