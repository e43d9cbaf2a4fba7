"""A client that exits, is killed or is stopped blocks nobody and leaks nothing."""

import itertools
import random
import time

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    WEIGHT,
    await_usage,
    clients_of,
    commit_rows,
    join,
    overwrite_free_bytes,
    publish_rows,
    put_rows,
    raises,
    stopped,
    usage,
    wait_until,
)

import tarena

SHAPE = (1024, 1024)  # 4 MiB of int32: a copy takes long enough to be hit
ROUNDS = 10


@pytest.fixture
def server(make_server):
    return make_server(arena="32MiB")


def await_departure(client, peer):
    wait_until(lambda: not clients_of(client, peer.pid), client.stats)


@pytest.mark.parametrize("closes", [False, True], ids=["exit", "close then kill"])
def test_a_writer_may_leave_after_its_commit(server, client, spawn, closes):
    def trainer():
        own = tarena.connect(server.socket)
        commit_rows(own, 0)
        yield own.close() if closes else None

    peer = spawn(trainer)
    peer.step()
    (peer.kill if closes else peer.exit)()
    await_departure(client, peer)
    commit_rows(client, 1)
    assert np.array_equal(client.get("policy"), WEIGHT)


@pytest.mark.parametrize(
    ("commits", "cause"),
    [(False, "died before its commit"), (True, "died after its commit, without detaching")],
)
def test_a_killed_rank_fails_the_version_and_is_named(server, client, spawn, commits, cause):
    def trainer():
        writer = put_rows(join(tarena.connect(server.socket), 0, world=3), 0, world=3)
        yield writer.commit() if commits else None

    before = usage(client)
    peer = spawn(trainer)
    peer.step()
    survivor = commit_rows(client, 1, world=3)
    peer.kill()
    with raises(tarena.VersionFailedError, f"rank 0 (pid {peer.pid}, ", cause):
        survivor.wait(timeout=HANG_GUARD_S)
    await_usage(client, before)
    publish_rows([client] * 3)


def test_a_relaunched_job_is_not_told_of_the_crash_before_it(server, client, connect, spawn):
    def trainer():
        with join(tarena.connect(server.socket), 0) as writer:
            put_rows(writer, 0, tensor=-WEIGHT)
            yield

    peer = spawn(trainer)
    peer.step()
    peer.kill()
    await_departure(client, peer)
    for rank in (1, 0):
        commit_rows(connect(), rank)
    assert np.array_equal(client.get("policy"), WEIGHT)


def test_what_a_killed_writer_published_stays(server, client, spawn):
    def trainer():
        own = tarena.connect(server.socket)
        yield own.put("w", WEIGHT)

    peer = spawn(trainer)
    peer.step()
    peer.kill()
    await_departure(client, peer)
    overwrite_free_bytes(client)
    assert np.array_equal(client.get("w"), WEIGHT)


def put_by_library(client, value):
    client.put("w", np.full(SHAPE, value, np.int32))


def put_by_daemon(client, value):
    source = client.empty(SHAPE, np.int32)
    source[:] = value
    client.put("w", source)


def put_by_reservation(client, value):
    with client.write("w") as writer:
        writer.reserve("w", SHAPE, "int32")[:] = value


def put_in_many_shards(client, value):
    row = np.full((1, SHAPE[1]), value, np.int32)
    with client.write("w") as writer:
        writer.put_blob("notes", bytes(100_000))
        writer.put_many([("w", row, SHAPE, (index, 0)) for index in range(SHAPE[0])])


def get_by_library(client, _):
    assert_whole(client.get("w"))


def get_by_daemon(client, _):
    assert_whole(client.get("w", out=client.empty(SHAPE, np.int32)))


def get_by_view(client, _):
    assert_whole(client.view("w"))


def attach_and_get(client, _):
    with tarena.connect(client.stats()["socket"]) as fresh:
        assert_whole(fresh.get("w", np.s_[:4]))


ACTIVITIES = pytest.mark.parametrize(
    "activity",
    [
        *(put_by_library, put_by_daemon, put_by_reservation, put_in_many_shards),
        *(get_by_library, get_by_daemon, get_by_view, attach_and_get),
    ],
)


def assert_whole(array):
    """Every version has one positive value throughout. Overwritten bytes are negative."""
    assert array.min() == array.max() > 0


def toil(socket, activity, enough=lambda client: False):
    client = tarena.connect(socket)
    activity(client, 1)
    yield
    for value in itertools.count(2):
        activity(client, value)
        if enough(client):
            break
    yield


def kill_at_random_points(server, client, spawn, activity):
    rng = random.Random(activity.__name__)
    empty = usage(client)
    for _ in range(ROUNDS):
        client.put("w", np.ones(SHAPE, np.int32), keep=1)
        peer = spawn(toil, server.socket, activity)
        peer.step()
        peer.begin()
        time.sleep(rng.uniform(0, 0.012))
        assert not peer.has_result(), peer.result()
        peer.kill()
        # A copy that outlived its owner would land in bytes that are ours by now.
        client.put("bystander", np.full(SHAPE, 7, np.int32))
        await_departure(client, peer)
        assert (client.get("bystander") == 7).all()
        assert_whole(client.get("w"))
        client.delete("w")
        client.delete("bystander")
        await_usage(client, empty)


@ACTIVITIES
def test_sigkill_at_any_point(server, client, spawn, activity):
    kill_at_random_points(server, client, spawn, activity)


@pytest.mark.parametrize("activity", [put_by_daemon, get_by_daemon])
def test_sigkill_while_a_copy_worker_helps(make_server, two_cores, spawn, activity):
    server = make_server(arena="32MiB", cores=two_cores)
    with tarena.connect(server.socket) as client:
        kill_at_random_points(server, client, spawn, activity)


@ACTIVITIES
def test_a_stopped_client_blocks_nobody_and_keeps_its_bytes(server, client, spawn, activity):
    rng = random.Random(activity.__name__)
    client.put("w", np.ones(SHAPE, np.int32), keep=1)
    peer = spawn(toil, server.socket, activity, lambda own: own.exists("enough"))
    peer.step()
    peer.begin()
    for value in range(1, ROUNDS):
        time.sleep(rng.uniform(0, 0.008))
        with stopped(peer.pid):
            assert_whole(client.get("w"))
            put_by_library(client, value)
            overwrite_free_bytes(client)
    client.put("enough", True)
    peer.result()
    assert_whole(client.get("w"))


def test_a_client_stopped_for_longer_than_its_timeout_goes_on(server, client, spawn):
    def worker():
        own = tarena.connect(server.socket, daemon_timeout=1)
        yield
        yield int(own.read("w", timeout=HANG_GUARD_S).get("w"))

    peer = spawn(worker)
    peer.step()
    peer.begin()
    time.sleep(0.05)
    with stopped(peer.pid):
        time.sleep(1.2)
    time.sleep(0.05)
    client.put("w", 5)
    assert peer.result() == 5


def test_a_reader_killed_while_it_waits_leaves_no_hold(server, client, spawn):
    def worker():
        own = tarena.connect(server.socket)
        own.exists("w")
        yield
        yield own.read("w", timeout=HANG_GUARD_S)

    peer = spawn(worker)
    peer.step()
    peer.begin()
    time.sleep(0.02)
    peer.kill()
    await_departure(client, peer)
    assert [client.put("w", 1, keep=1) for _ in range(2)][1:] == client.versions("w")
