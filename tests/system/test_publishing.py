"""How writers meet on a version, and each way in which that can fail."""

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    commit_rows,
    join,
    nothing_changes,
    publish_rows,
    put_rows,
    raises,
    step_together,
    traffic,
    usage,
    wait_until,
)

import tarena
from tarena import ArgumentError, VersionFailedError


@pytest.fixture
def ranks(connect):
    """Two clients. They have published once, so that a failure has something to spoil."""
    clients = [connect(), connect()]
    publish_rows(clients, step=0, tensor=-WEIGHT)
    return clients


def assert_only_the_retry_counts(ranks, **options):
    (old,) = ranks[0].versions("policy")
    assert np.array_equal(ranks[0].get("policy"), -WEIGHT)
    new = publish_rows(ranks, **options)
    assert ranks[0].versions("policy") == [old, new]


@pytest.mark.parametrize("world", [3, 12])  # with 12, some ranks have no rows
def test_the_version_appears_with_the_last_commit(server, client, spawn, world):
    def trainer(rank):
        with tarena.connect(server.socket) as own:
            writer = put_rows(join(own, rank, world=world), rank, world=world)
            writer.put(f"own.{rank}", np.int64(rank))
            writer.put_blob("config", b"shared")
            yield writer.commit()
            yield writer.wait(timeout=HANG_GUARD_S)

    peers = [spawn(trainer, rank) for rank in range(world)]
    assert step_together(peers[1:]) == [None] * (world - 1)
    assert not client.exists("policy")
    with raises(tarena.NotFoundError, '"policy" has only pending versions'):
        client.get("policy")
    with raises(tarena.TimedOutError, f"rank 0 of {world} has not committed"):
        client.read("policy", timeout=0.01)

    version = peers[0].step()
    assert step_together(peers) == [version] * world
    with client.read("policy") as reader:
        assert (reader.version, reader.step, reader.blob("config")) == (version, 7, b"shared")
        assert np.array_equal(reader.get("weight"), WEIGHT)
        assert [reader.get(f"own.{rank}") for rank in range(world)] == list(range(world))


def test_a_wait_that_times_out_names_the_missing_ranks_and_can_be_repeated(client):
    writer = commit_rows(client, 1, world=4)
    with raises(tarena.TimedOutError, 'step 7 of "policy"', "ranks 0, 2, 3 of 4"):
        writer.wait(timeout=0.01)
    for rank in (0, 2, 3):
        commit_rows(client, rank, world=4)
    assert [writer.wait(timeout=0)] == client.versions("policy")


@pytest.mark.parametrize(
    ("rows", "columns", "hole"),
    [
        ((4, 7), (0, 6), "[7:8, 0:6]"),
        ((5, 8), (0, 6), "[4:5, 0:6]"),
        ((4, 8), (1, 6), "[4:8, 0:1]"),
    ],
)
def test_a_hole_names_the_tensor_and_the_region(ranks, rows, columns, hole):
    cause = ('step 7 of "policy"', 'tensor "weight"', "has a hole", hole)
    with nothing_changes(ranks[0]):
        first, second = commit_rows(ranks[0], 0), join(ranks[1], 1)
        box = WEIGHT[slice(*rows), slice(*columns)]
        second.put("weight", box, shape=WEIGHT.shape, offset=(rows[0], columns[0]))
        with raises(VersionFailedError, *cause):
            second.commit()
        with raises(VersionFailedError, *cause):
            first.wait(timeout=HANG_GUARD_S)
    assert_only_the_retry_counts(ranks)


def test_overlap_does_not_make_up_for_a_hole_of_the_same_size(client):
    with nothing_changes(client):
        writer = client.write("policy")
        for first in (0, 3):
            writer.put("weight", WEIGHT[first : first + 4], shape=(8, 6), offset=(first, 0))
        with raises(VersionFailedError, "has a hole", "[7:8, 0:6]"):
            writer.commit()


DISAGREEMENTS = {
    "shape": (
        lambda writer: writer.put("weight", WEIGHT[4:], shape=(9, 6), offset=(4, 0)),
        ('tensor "weight"', "[4:8, 0:6]", "(9, 6)", "(8, 6)"),
    ),
    "dimensions": (
        lambda writer: writer.put("weight", WEIGHT[4:].ravel(), shape=(48,), offset=(24,)),
        ('tensor "weight"', "[24:48]", "(8, 6)"),
    ),
    "dtype": (
        lambda writer: put_rows(writer, 1, tensor=WEIGHT.astype(np.int32)),
        ('tensor "weight"', "[4:8, 0:6]", "int32", "float32"),
    ),
    "dtype of a replica": (
        lambda writer: put_rows(writer, 0, tensor=WEIGHT.astype(np.int32)),
        ('tensor "weight"', "[0:4, 0:6]", "int32", "float32"),
    ),
    "shape of an empty shard": (
        lambda writer: writer.put("weight", WEIGHT[:0], shape=(9, 6), offset=(0, 0)),
        ('tensor "weight"', "(9, 6)", "(8, 6)"),
    ),
    "dtype of a reservation": (
        lambda writer: writer.reserve("weight", (4, 6), "int8", shape=(8, 6), offset=(4, 0)),
        ('tensor "weight"', "int8", "float32"),
    ),
    "last byte of a blob": (
        lambda writer: writer.put_blob("config", bytes(MIB - 1) + b"x"),
        ('blob "config"', "other bytes"),
    ),
    "size of a blob": (
        lambda writer: writer.put_blob("config", b""),
        ('blob "config"', "other bytes"),
    ),
}


@pytest.mark.parametrize("what", DISAGREEMENTS)
def test_a_disagreement_fails_the_version_for_all(ranks, what):
    disagree, cause = DISAGREEMENTS[what]
    with nothing_changes(ranks[0]):
        first = put_rows(join(ranks[0], 0), 0)
        first.put_blob("config", bytes(MIB))
        with raises(VersionFailedError, "rank 1", *cause):
            disagree(join(ranks[1], 1))
        with raises(VersionFailedError, "rank 1", *cause):
            first.commit()
    assert_only_the_retry_counts(ranks)


def test_a_rank_that_commits_twice_is_refused_and_spoils_nothing(ranks):
    first = commit_rows(ranks[0], 0)
    cause = ("rank 0 has already committed", 'step 7 of "policy"')
    with nothing_changes(ranks[0]):
        for again in (
            first.commit,
            lambda: first.put("late", WEIGHT),
            lambda: join(ranks[0], 0),
            lambda: join(ranks[1], 0),
        ):
            with raises(ArgumentError, *cause):
                again()
    commit_rows(ranks[1], 1)
    with ranks[0].read("policy", version=first.wait(timeout=0)) as reader:
        assert reader.names() == ["weight"]
        assert np.array_equal(reader.get("weight"), WEIGHT)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": 0}, "rank 0 has already joined"),
        ({"rank": 1, "world": 3}, "rank 1 gives a world of 3, but 2 writers meet"),
        ({"rank": 0, "world": 1}, "rank 0 gives a world of 1, but 2 writers meet"),
        ({"rank": 2}, "rank 2 is outside a world of 2"),
        ({"rank": 1, "step": None}, "2 writers need a step"),
        ({"rank": 1, "world": 65537}, "at most 65536"),
        ({"rank": 1, "keep": 4097}, "at most 4096"),
    ],
)
def test_a_writer_that_does_not_fit_is_refused_and_spoils_nothing(ranks, options, cause):
    first = put_rows(join(ranks[0], 0), 0)
    with nothing_changes(ranks[0]), raises(ArgumentError, cause):
        join(ranks[1], **options)
    commit_rows(ranks[1], 1)
    assert first.commit() == ranks[0].versions("policy")[-1]
    assert np.array_equal(ranks[0].get("policy"), WEIGHT)


def test_an_abort_tells_those_who_wait_those_who_write_and_a_latecomer(server, connect, spawn):
    def waiter():
        writer = commit_rows(tarena.connect(server.socket), 0, world=4)
        yield
        yield writer.wait(timeout=HANG_GUARD_S)

    clients = [connect() for _ in range(4)]
    cause = ('step 7 of "policy" failed', "rank 2 aborted: the loss is NaN")
    with nothing_changes(clients[0]):
        waiting = spawn(waiter)
        waiting.step()
        waiting.begin()
        writing = join(clients[1], 1, world=4)
        join(clients[2], 2, world=4).abort("the loss is NaN")
        for act in (
            waiting.result,
            lambda: put_rows(writing, 1, world=4),
            writing.commit,
            lambda: join(clients[3], 3, world=4),
        ):
            with raises(VersionFailedError, *cause):
                act()
    publish_rows(clients)


def test_a_rank_that_missed_the_failed_attempt_joins_the_retry(ranks):
    join(ranks[0], 0).abort()
    assert_only_the_retry_counts(ranks)


def test_a_writer_of_the_failed_attempt_cannot_touch_the_retry(ranks):
    stale = join(ranks[1], 1)
    join(ranks[0], 0).abort("first attempt")
    retry = commit_rows(ranks[0], 0)
    with raises(VersionFailedError, "first attempt"):
        put_rows(stale, 1, tensor=WEIGHT * 0)
    stale.close()
    commit_rows(ranks[1], 1)
    assert retry.wait(timeout=0) == ranks[0].versions("policy")[-1]
    assert np.array_equal(ranks[0].get("policy"), WEIGHT)


def test_closing_a_writer_before_its_commit_is_an_abort(ranks):
    with nothing_changes(ranks[0]):
        first = commit_rows(ranks[0], 0)
        put_rows(join(ranks[1], 1), 1).close()
        with raises(VersionFailedError, "rank 1 closed its writer without committing"):
            first.wait(timeout=HANG_GUARD_S)
    assert_only_the_retry_counts(ranks)


def test_an_idle_version_expires_and_the_slow_rank_is_told(ranks):
    cause = ("expired after 0.05 s", "of 2", "not committed")
    with nothing_changes(ranks[0]):
        first = join(ranks[0], 0, expiry=0.05)
        wait_until(lambda: usage(ranks[0])["pending"] == 0)
        with raises(VersionFailedError, *cause):
            first.commit()
        with raises(VersionFailedError, *cause):
            join(ranks[1], 1)
    assert_only_the_retry_counts(ranks)


def test_expiry_wakes_a_sleeping_daemon_and_frees_the_shards(client):
    with nothing_changes(client), raises(VersionFailedError, "expired after 0.5 s"):
        commit_rows(client, 0, expiry=0.5).wait(timeout=HANG_GUARD_S)


def test_a_replica_is_copied_and_kept_once(client, connect):
    tensor = np.arange(MIB, dtype=np.int32)
    for rank in range(4):
        with join(connect(), rank, world=4) as writer:
            writer.put("norm", tensor)
    assert traffic(client, "put_bytes") == usage(client)["used_bytes"] == tensor.nbytes
    assert np.array_equal(client.get("policy"), tensor)
    assert traffic(client, "get_bytes") == tensor.nbytes


def test_replicas_that_are_put_at_once_are_copied_once(server, client, spawn):
    tensor = np.arange(4 * MIB, dtype=np.int32).reshape(-1, 1024)

    def trainer(rank):
        writer = join(tarena.connect(server.socket), rank, world=6)
        yield
        put_rows(writer, rank % 2, tensor=tensor).commit()
        yield writer.wait(timeout=HANG_GUARD_S)

    peers = [spawn(trainer, rank) for rank in range(6)]
    step_together(peers)
    assert len(set(step_together(peers))) == 1
    assert traffic(client, "put_bytes") == usage(client)["used_bytes"] == tensor.nbytes
    assert np.array_equal(client.get("policy"), tensor)


def test_reserved_replicas_are_kept_once(client):
    for rank in range(3):
        with join(client, rank, world=3) as writer:
            writer.reserve("norm", (MIB,), "uint8")[:] = 5
    assert usage(client)["used_bytes"] == MIB
    assert (client.get("policy") == 5).all()


def test_each_byte_of_overlapping_shards_is_read_once(client):
    for rank, (first, last) in enumerate([(0, 5), (2, 7), (4, 8)]):
        with join(client, rank, world=3) as writer:
            writer.put("weight", WEIGHT[first:last], shape=(8, 6), offset=(first, 0))
    assert np.array_equal(client.get("policy"), WEIGHT)
    assert traffic(client, "get_bytes") == WEIGHT.nbytes


def test_a_reservation_shows_nothing_of_the_bytes_that_were_there_before(client):
    client.empty(client.stats()["arena"]["size_bytes"], np.uint8)[:] = 0xEE
    with client.write("w") as writer:
        writer.reserve("w", (MIB,), "uint8")
    assert not client.get("w").any()
