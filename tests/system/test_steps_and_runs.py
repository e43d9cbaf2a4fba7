"""Steps may go back, runs replace each other, and readers still see one whole version."""

import itertools

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    WEIGHT,
    commit_rows,
    join,
    nothing_changes,
    publish_rows,
    put_rows,
    raises,
    step_together,
    wait_until,
)

import tarena
from tarena import VersionFailedError


def steps_of(client):
    return [client.read("policy", version=number).step for number in client.versions("policy")]


def test_a_new_run_fails_the_pending_versions_of_the_old_one(client, connect):
    old = [connect(), connect()]
    publish_rows(old, run="a", step=6)
    pending = [commit_rows(old[0], 0, run="a", step=step, tensor=-WEIGHT) for step in (7, 8)]
    elsewhere = commit_rows(old[0], 0, run="a", name="critic")

    new = commit_rows(client, 1, run="b")
    for step, writer in zip((7, 8), pending, strict=True):
        with raises(VersionFailedError, f'step {step} of "policy" in run "a"', 'new run, "b"'):
            writer.wait(timeout=HANG_GUARD_S)
    with nothing_changes(client):
        for step in (7, 9):
            with raises(VersionFailedError, 'run "a"', "replaced by a newer run"):
                join(old[1], 1, run="a", step=step)

    commit_rows(client, 0, run="b")
    with client.read("policy") as reader:
        assert (reader.version, reader.run) == (new.wait(timeout=0), "b")
        assert np.array_equal(reader.get("weight"), WEIGHT)
    commit_rows(old[1], 1, run="a", name="critic")
    assert [elsewhere.wait(timeout=0)] == client.versions("critic")


def test_stragglers_of_several_older_runs_are_refused(client):
    for run in "abcd":
        publish_rows([client], run=run)
    for run in "abc":
        with raises(VersionFailedError, f'run "{run}"', "replaced by a newer run"):
            join(client, 0, run=run)
    publish_rows([client], run="d")


def test_a_straggler_cannot_oust_a_run_that_has_yet_to_publish(client, connect):
    old, new = connect(), [connect(), connect()]
    commit_rows(old, 0, run="a")
    attempt = [join(new[rank], rank, run="b") for rank in (0, 1)]
    attempt[0].abort()
    retry = commit_rows(new[0], 0, run="b")
    with raises(VersionFailedError, 'run "a"', "replaced by a newer run"):
        join(old, 1, run="a")
    commit_rows(new[1], 1, run="b")
    assert [retry.wait(timeout=0)] == client.versions("policy")


def test_an_earlier_pending_step_never_displaces_a_later_one(client, connect):
    ranks = [connect(), connect()]
    earlier = [put_rows(join(ranks[rank], rank, step=7), rank, tensor=-WEIGHT) for rank in (0, 1)]
    earlier[0].commit()
    version = publish_rows(ranks, step=8)
    for finish in (earlier[1].commit, lambda: earlier[0].wait(timeout=HANG_GUARD_S)):
        with raises(VersionFailedError, "step 7", "the later step 8 was published first"):
            finish()
    assert client.versions("policy") == [version]
    assert np.array_equal(client.get("policy"), WEIGHT)


def test_a_rank_that_comes_late_to_a_displaced_step_is_told(client, connect):
    ranks = [connect(), connect()]
    commit_rows(ranks[0], 0, step=7)
    publish_rows(ranks, step=8)
    with raises(VersionFailedError, "the later step 8 was published first"):
        join(ranks[1], 1, step=7)
    assert steps_of(client) == [8]


@pytest.mark.parametrize("run", [None, "a"])
def test_a_rank_that_attaches_after_the_failure_is_told_and_goes_on(connect, run):
    fast = connect()
    join(fast, 0, run=run, step=0).abort("the loss is NaN")
    ahead = commit_rows(fast, 0, run=run, step=1)
    slow = connect()
    with raises(VersionFailedError, "step 0", "the loss is NaN"):
        join(slow, 1, run=run, step=0)
    assert commit_rows(slow, 1, run=run, step=1).wait(timeout=0) == ahead.wait(timeout=0)


def leave_a_failed_step(server, client, run):
    with tarena.connect(server.socket) as gone:
        join(gone, 0, run=run).abort("the loss is NaN")
    wait_until(lambda: len(client.stats()["clients"]) == 1)


def test_a_slow_rank_of_a_run_is_told_once_after_the_others_have_left(server, client, connect):
    leave_a_failed_step(server, client, "a")
    slow = connect()
    with raises(VersionFailedError, "the loss is NaN"):
        join(slow, 1, run="a")
    retry = commit_rows(slow, 1, run="a")
    assert commit_rows(connect(), 0, run="a").wait(timeout=0) == retry.wait(timeout=0)


@pytest.mark.parametrize("runs", [(None, None), ("a", "b")])
def test_a_new_launch_hears_nothing_of_the_failure(server, client, connect, runs):
    leave_a_failed_step(server, client, runs[0])
    first = commit_rows(connect(), 1, run=runs[1])
    assert commit_rows(connect(), 0, run=runs[1]).wait(timeout=0) == first.wait(timeout=0)


@pytest.mark.parametrize("run", [None, "a"])
def test_a_rank_may_try_again_with_a_new_client(connect, run):
    join(connect(), 0, run=run).abort()
    publish_rows([connect(), connect()], run=run)


@pytest.mark.parametrize("run", [None, "a"])
@pytest.mark.parametrize("first_to_wait", [0, 1])
def test_ranks_that_wait_for_each_other_fail_the_earlier_step(
    server, client, spawn, run, first_to_wait
):
    def behind():
        own = tarena.connect(server.socket)
        writer = commit_rows(own, 0, run=run, step=7)
        yield
        with raises(VersionFailedError, "step 7", "rank 1 skipped it", "rank 0", "step 8"):
            writer.wait(timeout=HANG_GUARD_S)
        yield commit_rows(own, 0, run=run, step=8).wait(timeout=0)

    def ahead():
        writer = commit_rows(tarena.connect(server.socket), 1, run=run, step=8)
        yield
        yield writer.wait(timeout=HANG_GUARD_S)

    peers = [spawn(behind), spawn(ahead)]
    step_together(peers)
    peers[first_to_wait].begin()
    with pytest.raises(tarena.TimedOutError):
        client.read("policy", timeout=0.02)
    peers[1 - first_to_wait].begin()
    assert [peer.result() for peer in peers] == client.versions("policy") * 2
    assert steps_of(client) == [8]


def test_a_wait_that_has_ended_fails_no_step(client, connect):
    ranks = [connect(), connect()]
    writers = [commit_rows(ranks[rank], rank, step=7 + rank) for rank in (0, 1)]
    for writer in writers * 2:
        with pytest.raises(tarena.TimedOutError):
            writer.wait(timeout=0.005)
    commit_rows(ranks[1], 1, step=7)
    commit_rows(ranks[0], 0, step=8)
    assert steps_of(client) == [7, 8]


def test_a_fast_rank_may_wait_on_a_later_step(server, client, spawn):
    def fast():
        own = tarena.connect(server.socket)
        writers = [commit_rows(own, 0, world=3, step=step) for step in (7, 8)]
        yield
        yield writers[1].wait(timeout=HANG_GUARD_S)

    peer = spawn(fast)
    peer.step()
    peer.begin()
    for step in (7, 8):
        with pytest.raises(tarena.TimedOutError):
            commit_rows(client, 1, world=3, step=step).wait(timeout=0.02)
        last = commit_rows(client, 2, world=3, step=step)
    assert peer.result() == last.wait(timeout=0)
    assert steps_of(client) == [7, 8]


def test_a_fast_rank_may_be_steps_ahead(client):
    ahead = [commit_rows(client, 0, step=step, keep=3) for step in (7, 8, 9)]
    for step in (7, 8, 9):
        commit_rows(client, 1, step=step)
    assert [writer.wait(timeout=0) for writer in ahead] == client.versions("policy")
    assert steps_of(client) == [7, 8, 9]


@pytest.mark.parametrize("runs", [(None, None), ("a", "a"), ("a", "b")])
def test_a_job_resumes_from_an_earlier_step(client, connect, runs):
    ranks = [connect(), connect()]
    for step in (10, 20):
        before = publish_rows(ranks, step=step, run=runs[0], keep=3, tensor=-WEIGHT)
    resumed = publish_rows(ranks, step=10, run=runs[1])
    assert steps_of(client) == [10, 20, 10]
    assert client.read("policy", after=before, timeout=0).version == resumed
    assert client.read("policy", step=10).version == resumed


@pytest.mark.parametrize("executor", ["library", "daemon"])
def test_readers_see_no_mix_while_writers_publish_without_pause(server, spawn, executor):
    world, steps, shape = 3, 150, (96, 1024)

    def trainer(rank):
        client = tarena.connect(server.socket)
        for step in range(steps):
            with join(client, rank, world=world, step=step, keep=1) as writer:
                put_rows(writer, rank, world=world, tensor=np.full(shape, step))
                writer.put(f"own.{rank}", np.int64(step))
                writer.put_blob("step", str(step).encode())
            writer.wait(timeout=HANG_GUARD_S)
        yield

    def worker(holds):
        client = tarena.connect(server.socket)
        out = (client.empty if executor == "daemon" else np.empty)((96, 512), np.int64)
        items = [("weight", np.s_[:, 256:768], out), *(f"own.{rank}" for rank in range(world))]
        client.read("policy", timeout=HANG_GUARD_S).close()
        seen = [-1]
        while seen[-1] < steps - 1:
            if holds:
                with client.read("policy") as reader:
                    parts = [reader.get_many([item])[0] for item in items]
                    assert parts[1] == reader.step == int(reader.blob("step"))
            else:
                parts = client.get_many("policy", items)
            seen.append(int(parts[1]))
            assert all((part == seen[-1]).all() for part in parts)
        assert all(older <= newer for older, newer in itertools.pairwise(seen))
        yield seen[-1]

    peers = [spawn(worker, holds) for holds in (False, True)]
    peers += [spawn(trainer, rank) for rank in range(world)]
    assert step_together(peers)[:2] == [steps - 1] * 2
