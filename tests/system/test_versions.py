"""Which versions stay, who may still read them, and how they are numbered."""

import itertools
import signal

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    await_usage,
    commit_rows,
    join,
    nothing_changes,
    overwrite_free_bytes,
    publish_rows,
    raises,
    step_together,
    traffic,
    usage,
    wait_until,
)

import tarena


def filled(value):
    return np.full(MIB, value, np.uint8)


def test_keep_is_two_at_first_and_then_what_the_set_was_last_told(client):
    versions = [client.put("w", filled(value)) for value in range(4)]
    assert client.versions("w") == versions[-2:]
    versions += [client.put("w", filled(4), keep=3), client.put("w", filled(5))]
    others = [client.put("other", filled(value)) for value in range(3)]
    assert (client.versions("w"), client.versions("other")) == (versions[-3:], others[-2:])
    assert [client.put("w", filled(6), keep=1)] == client.versions("w")
    assert usage(client)["used_bytes"] == 3 * MIB
    with raises(tarena.NotFoundError, f'no version {versions[0]} of "w"', "keeps 1"):
        client.read("w", version=versions[0], timeout=HANG_GUARD_S)


def test_a_version_that_fails_does_not_change_keep(client):
    client.put("w", 0)
    client.write("w", keep=1).abort()
    client.put("w", 1)
    assert len(client.versions("w")) == 2


def test_an_old_version_goes_when_its_last_reader_does(server, client, spawn):
    def holder():
        reader = tarena.connect(server.socket).read("w")
        yield
        yield (reader.get("w") == 1).all()

    client.put("w", filled(1), keep=1)
    holders = [spawn(holder), spawn(holder)]
    step_together(holders)
    assert usage(client)["pinned_bytes"] == 0
    for value in (2, 3):
        client.put("w", filled(value))
    for peer, leave in zip(holders, ("exit", "kill"), strict=True):
        assert usage(client)["used_bytes"] == 2 * MIB
        overwrite_free_bytes(client)
        assert peer.step()
        getattr(peer, leave)()
    wait_until(lambda: usage(client)["used_bytes"] == MIB)
    assert len(client.versions("w")) == 1


def test_readers_and_views_keep_their_bytes_through_a_delete(server, client, spawn):
    def holder():
        reader = tarena.connect(server.socket).read("w")
        view = reader.view("viewed")
        yield
        assert (reader.get("held") == 1).all()
        reader.close()
        yield
        assert (view == 2).all()
        del view
        yield

    empty = usage(client)
    with client.write("w") as writer:
        writer.put_many({"held": filled(1), "viewed": filled(2)})
    peer = spawn(holder)
    peer.step()
    client.delete("w")
    assert not client.exists("w")
    for size_bytes in (2 * MIB, MIB):
        assert usage(client)["used_bytes"] == size_bytes
        overwrite_free_bytes(client)
        peer.step()
    await_usage(client, empty)


def test_deleting_the_newest_version_brings_back_the_one_before(client):
    old, new = client.put("w", 1), client.put("w", 2)
    client.delete("w", new)
    assert (client.versions("w"), client.get("w")) == ([old], 1)


def test_deleting_a_set_fails_its_pending_versions(client):
    with nothing_changes(client):
        publish_rows([client], step=6)
        writer = commit_rows(client, 0)
        client.delete("policy")
        with raises(tarena.VersionFailedError, "the set was deleted"):
            writer.wait(timeout=HANG_GUARD_S)
    publish_rows([client, client])


def test_deleting_one_version_spares_the_pending_ones(client):
    old = publish_rows([client], step=6)
    first = commit_rows(client, 0)
    client.delete("policy", old)
    commit_rows(client, 1)
    assert client.versions("policy") == [first.wait(timeout=0)]


def test_what_is_missing_is_named(client):
    version = client.put("w", WEIGHT, step=3)
    with client.read("w") as reader, nothing_changes(client):
        for call, cause in [
            (lambda: client.get("x"), 'no set "x"'),
            (lambda: client.view("x"), 'no set "x"'),
            (lambda: client.delete("x"), 'no set "x"'),
            (lambda: client.delete("w", version + 1), f'no version {version + 1} of "w"'),
            (lambda: client.read("w", version=version + 1), f'no version {version + 1} of "w"'),
            (lambda: client.read("w", step=4), "with step 4"),
            (lambda: reader.get("x"), 'no tensor "x"'),
            (lambda: reader.blob("x"), 'no blob "x"'),
        ]:
            with raises(tarena.NotFoundError, cause):
                call()


def test_waiting_readers_get_the_next_version_of_their_own_set(server, client, spawn):
    def worker(conditions):
        own = tarena.connect(server.socket)
        own.exists("w")
        yield
        with own.read("w", timeout=HANG_GUARD_S, **conditions) as reader:
            yield reader.version, int(reader.get("w"))

    first = client.put("w", 0, keep=1)
    with raises(tarena.TimedOutError, f'"w" after {first}', f"the newest is {first}"):
        client.read("w", after=first, timeout=0.01)
    peers = [spawn(worker, {"after": first}), spawn(worker, {"step": 2})]
    step_together(peers)
    # Each look at the count is a request too.
    requests = traffic(client, "requests")
    for peer in peers:
        peer.begin()
    looks = itertools.count(1)
    wait_until(lambda: traffic(client, "requests") - requests - next(looks) == len(peers))

    client.put("other", 1, step=2)
    client.delete("w")
    join(client, 0, name="w", step=2, world=1).abort()
    assert not any(peer.has_result() for peer in peers)
    versions = [client.put("w", step, step=step, keep=1) for step in (1, 2, 3)]
    assert [peer.result() for peer in peers] == [(versions[0], 1), (versions[1], 2)]


def test_numbers_are_not_reused_after_a_delete(client):
    versions = []
    for whole_set in (True, False, True):
        versions.append(client.put("w", 1))
        client.delete("w", None if whole_set else versions[-1])
    assert versions == sorted(set(versions))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_numbers_are_not_reused_after_a_restart(tarenad, shm_folder, how):
    versions = []
    for _ in range(3):
        daemon = tarenad("--arena-dir", shm_folder)
        with daemon.connect() as client:
            versions += [client.put("w", 1) for _ in range(200)]
        daemon.stop(how)
    assert versions == sorted(set(versions))


def test_a_name_may_take_a_new_shape_and_dtype(client):
    arrays = [WEIGHT, np.int8(3), np.ones((2, 0, 3), np.complex64), np.ones((1,) * 8, bool)]
    versions = [client.put("w", array, keep=len(arrays)) for array in arrays]
    for version, array in zip(versions, arrays, strict=True):
        result = client.read("w", version=version).get("w")
        assert (result.dtype, result.shape) == (array.dtype, array.shape)
        assert np.array_equal(result, array)
