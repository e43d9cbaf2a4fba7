"""Grouped buckets: one buffer that all ranks fill side by side, and that is read as views."""

import math
import signal

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    await_usage,
    join,
    nothing_changes,
    overwrite_free_bytes,
    process_state,
    raises,
    step_together,
    traffic,
    usage,
    wait_until,
)

import tarena

PARAMS = {"embedding": (50, 12), "bias": (7,), "experts": (4, 3, 8), "none": (0, 4), "out": (31, 6)}


def values_of(name, step=0):
    first = 10_000 * list(PARAMS).index(name) + step + 1
    return np.arange(first, first + math.prod(PARAMS[name]), dtype=np.int32).reshape(PARAMS[name])


def fill(writer, *, step=0, part=None, **options):
    bucket = writer.bucket("bucket", PARAMS, "int32", part=part, **options)
    shares = bucket.layout.shares(writer.rank if part is None else part)
    for (name, rows), share in zip(bucket.params.items(), shares, strict=True):
        rows[...] = values_of(name, step).ravel()[share.first :][: share.size].reshape(rows.shape)
    return bucket


def assert_whole(client, step=0):
    with client.read("policy") as reader:
        assert reader.names() == list(PARAMS)
        for name in PARAMS:
            assert np.array_equal(reader.view(name), values_of(name, step))


def publish(client, world=2, **options):
    for rank in range(world):
        with join(client, rank, world=world) as writer:
            fill(writer, **options)
    assert_whole(client)


def address(array):
    return array.__array_interface__["data"][0]


@pytest.mark.parametrize("units", [[1] * 8, [3, 0, 1, 2, 0], [0, 1]], ids=str)
def test_processes_unshard_without_moving_a_byte(server, client, spawn, units):
    steps = 5

    def trainer(rank):
        with tarena.connect(server.socket) as own:
            for step in range(steps):
                with join(own, rank, world=len(units), step=step, keep=1) as writer:
                    size = fill(writer, step=step, units=units, zero=False).flat.size
                writer.wait(timeout=HANG_GUARD_S)
                assert_whole(own, step)
                yield size

    peers = [spawn(trainer, rank) for rank in range(len(units))]
    layout = tarena.layout.grouped(PARAMS, 1, units)
    for _ in range(steps):
        assert tuple(step_together(peers)) == layout.rank_sizes
    moved = [traffic(client, key) for key in ("put_bytes", "get_bytes", "daemon_copied_bytes")]
    assert moved == [0, 0, 0]
    param_bytes = sum(values_of(name).nbytes for name in PARAMS)
    assert traffic(client, "view_bytes") == steps * len(units) * param_bytes
    wait_until(lambda: usage(client)["extents"] == 1, client.stats)
    assert 0 <= usage(client)["used_bytes"] - 4 * layout.total < 64


def test_parameters_lie_where_the_layout_says(client):
    publish(client, 3)
    layout = tarena.layout.grouped(PARAMS, 1, [1] * 3)
    with client.read("policy") as reader:
        start = address(reader.view("embedding"))
        for name, offset in zip(PARAMS, layout.param_offsets, strict=True):
            if name != "none":
                assert address(reader.view(name)) == start + 4 * offset
                assert [shard.shape for shard in reader.shards(name)] == [PARAMS[name]]


def test_parameters_can_be_read_in_any_other_sharding(client):
    publish(client, 3, units=[1, 4, 2])
    placements = [tarena.layout.Shard(-1, split_factor=2), tarena.layout.Shard(0)]
    with client.read("policy") as reader:
        for name, shape in PARAMS.items():
            elements = 0
            for coordinate in np.ndindex(2, 3):
                for box in tarena.layout.mesh(shape, (2, 3), placements, coordinate).boxes:
                    region = tuple(map(slice, box.offset, np.add(box.offset, box.shape)))
                    assert np.array_equal(reader.get(name, region), values_of(name)[region])
                    assert np.array_equal(reader.view(name, region), values_of(name)[region])
                    elements += math.prod(box.shape)
            assert elements == math.prod(shape)


def test_a_part_starts_as_zeros_and_joining_leaves_the_others_alone(client):
    overwrite_free_bytes(client)
    first, last = (join(client, rank) for rank in range(2))
    first.bucket("bucket", {"w": 6}, "uint8").flat[:] = 1
    assert last.bucket("bucket", {"w": 6}, "uint8").flat.tolist() == [0, 0, 0]
    first.commit()
    last.commit()
    assert client.get("policy").tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("end", ["commit", "abort", "close"])
def test_arrays_turn_read_only_at_the_end(client, end):
    writer = client.write("policy")
    bucket = fill(writer)
    arrays = [bucket.flat, *bucket.params.values()]
    assert all(array.flags.writeable for array in arrays)
    assert np.shares_memory(bucket.params["out"], bucket.flat)
    getattr(writer, end)()
    overwrite_free_bytes(client)
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert np.array_equal(bucket.params["out"], values_of("out"))


def test_a_write_after_the_commit_faults_and_changes_nothing(server, client, spawn):
    def trainer():
        import faulthandler
        import resource

        faulthandler.disable()
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with tarena.connect(server.socket).write("policy") as writer:
            stale = fill(writer).flat[:]
        yield
        stale[:] = -1
        yield

    peer = spawn(trainer)
    peer.step()
    peer.begin()
    wait_until(lambda: process_state(peer.pid) in "ZX")
    assert_whole(client)


def test_parts_need_not_be_ranks(client):
    """Rank 0 holds a replica, and rank 1 takes every part that has elements."""
    with join(client, 1) as writer:
        for part in (2, 0):
            fill(writer, units=[1, 0, 2], part=part)
    join(client, 0).commit()
    assert_whole(client)


def test_buckets_of_several_dtypes_and_plain_tensors_share_a_version(client):
    for rank in range(2):
        with join(client, rank) as writer:
            for dtype in ("bfloat16", "float8_e4m3fn", "complex128"):
                bucket = writer.bucket(dtype, {dtype: (2, 2, 3)}, dtype, prefix_dims=2)
                assert bucket.params[dtype].shape == (2, 3)
                bucket.params[dtype][...] = rank + 1
            writer.put("plain", [5])
    with client.read("policy") as reader:
        for dtype in ("bfloat16", "float8_e4m3fn", "complex128"):
            view = reader.view(dtype)
            assert (view.dtype.name, view.ravel().tolist()) == (dtype, [1] * 6 + [2] * 6)
        assert reader.get("plain") == [5]


def test_a_bucket_of_empty_parameters_takes_no_room(client):
    with client.write("set") as writer:
        assert writer.bucket("bucket", {"a": (0, 3), "b": (2, 0)}, "int8").flat.size == 0
    assert [array.shape for array in client.get_many("set", ["a", "b"])] == [(0, 3), (2, 0)]
    assert usage(client)["used_bytes"] == 0


def test_the_largest_bucket(client):
    params = dict.fromkeys(map(str, range(65536)), 1)
    with client.write("set") as writer:
        with raises(tarena.ArgumentError, "at most 65536 parameters"):
            writer.bucket("bucket", params | {"more": 1}, "int32")
        writer.bucket("bucket", params, "int32").flat[:] = np.arange(65536)
    assert np.array_equal(np.ravel(client.get_many("set", list(params))), np.arange(65536))


def test_a_part_that_nobody_takes_is_a_hole(client):
    before = usage(client)
    with join(client, 0) as first:
        size = fill(first).flat.size
    words = ('bucket "bucket" has a hole: nobody took part 1', f"[{size}:{2 * size}]")
    with raises(tarena.VersionFailedError, *words):
        join(client, 1).commit()
    with raises(tarena.VersionFailedError, *words):
        first.wait(timeout=HANG_GUARD_S)
    await_usage(client, before)
    publish(client)


def test_a_part_has_one_owner(client):
    first, last = (join(client, rank) for rank in range(2))
    fill(first)
    for writer in (first, last):
        with raises(tarena.ArgumentError, 'part 0 of bucket "bucket" already belongs to rank 0'):
            writer.bucket("bucket", PARAMS, "int32", part=0)
    fill(last)
    first.commit()
    last.commit()
    assert_whole(client)


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "float32"},
        {"units": [2, 1]},
        {"params": PARAMS | {"bias": (8,)}},
        {"params": PARAMS | {"more": (1,)}},
        {"params": dict(reversed(PARAMS.items()))},
    ],
    ids=["dtype", "units", "shape", "count", "order"],
)
def test_ranks_that_disagree_fail_the_version(client, change):
    before = usage(client)
    first, last = (join(client, rank) for rank in range(2))
    fill(first)
    words = 'rank 1 gives bucket "bucket" other parameters, units or another dtype'
    with raises(tarena.VersionFailedError, words):
        last.bucket("bucket", **{"params": PARAMS, "dtype": "int32"} | change)
    with raises(tarena.VersionFailedError, words):
        first.commit()
    await_usage(client, before)
    publish(client)


def put_bias(writer):
    writer.put("bias", values_of("bias"))


@pytest.mark.parametrize(
    ("additions", "words"),
    [
        ([put_bias, fill], 'adds tensor "bias" in a bucket, but it is there already'),
        ([fill, put_bias], '"bias" is in bucket "bucket", but rank 0 also put it'),
        ([fill, lambda w: w.bucket("other", {"bias": 7}, "int32")], "it is there already"),
        ([fill, lambda w: w.alias("bias", "out")], "also put it"),
    ],
    ids=["put first", "put last", "two buckets", "alias"],
)
def test_a_parameter_comes_from_its_bucket_alone(client, additions, words):
    def write():
        with client.write("policy") as writer:
            for add in additions:
                add(writer)

    with raises(tarena.VersionFailedError, words):
        write()
    assert not client.exists("policy")


def test_only_padding_is_refused_on_every_rank_and_the_version_goes_on(client):
    for rank in range(3):
        with join(client, rank, world=3) as writer:
            with nothing_changes(client), raises(tarena.ArgumentError, "only padding: rank 2"):
                writer.bucket("bucket", {"w": (2, 4)}, "int32")
            fill(writer)
    assert_whole(client)


def test_bad_arguments_leave_the_writer_usable(client):
    good = {"name": "bucket", "params": PARAMS, "dtype": "int32"}
    with client.write("policy") as writer:
        for change, words in [
            ({"name": ""}, "bucket name is empty"),
            ({"name": 3}, "must be a str"),
            ({"params": [("w", 3)]}, "must map names to shapes"),
            ({"params": {}}, "at least one parameter"),
            ({"params": {"": 3}}, "name is empty"),
            ({"params": {"scalar": ()}}, '"scalar": prefix_dims is 1'),
            ({"params": {"w": 2**61}}, "overflows"),
            ({"dtype": None}, "a dtype is needed"),
            ({"dtype": "U3"}, "not supported"),
            ({"units": [1, 1]}, "2 entries, but the version has 1 writers"),
            ({"units": 1}, "units must be a sequence"),
            ({"part": 1}, "is 1, but must be at least 0 and below 1"),
            ({"part": 0.0}, "must be an integer"),
        ]:
            with nothing_changes(client), raises(tarena.ArgumentError, words):
                writer.bucket(**good | change)
        fill(writer)
    assert_whole(client)
    with raises(tarena.ArgumentError, "already committed"):
        writer.bucket("late", {"w": 1}, "int8")


def test_a_full_arena_refuses_every_rank_until_there_is_room(client):
    hog = client.empty(40 * MIB, "uint8")
    writers = [join(client, rank) for rank in range(2)]
    for writer in writers:
        with nothing_changes(client), raises(tarena.ArenaFullError, "32 MiB needed", "pinned by"):
            writer.bucket("bucket", {"w": 32 * MIB}, "uint8")
    del hog
    for writer in writers:
        with writer:
            writer.bucket("bucket", {"w": 32 * MIB}, "uint8").flat[:] = writer.rank
    assert client.view("policy", np.s_[16 * MIB - 1 : 16 * MIB + 1]).tolist() == [0, 1]


@pytest.mark.parametrize("victim", [0, 1], ids=["the creator", "a later rank"])
def test_a_killed_rank_fails_the_version_and_the_others_keep_their_memory(
    server, client, spawn, victim
):
    def trainer(rank):
        writer = join(tarena.connect(server.socket), rank)
        bucket = fill(writer)
        filled = bucket.flat.copy()
        yield
        yield np.array_equal(bucket.flat, filled)
        yield writer.commit()

    before = usage(client)
    peers = [spawn(trainer, rank) for rank in range(2)]
    for peer in peers:
        peer.step()
    peers.pop(victim).kill()
    wait_until(lambda: usage(client)["pending"] == 0)
    overwrite_free_bytes(client)
    assert peers[0].step()
    with raises(tarena.VersionFailedError, f"rank {victim} (pid", "died before its commit"):
        peers[0].step()
    peers[0].exit()
    await_usage(client, before)
    publish(client)
