"""A full arena answers at once, says who pins it, and loses nothing."""

import numpy as np
import pytest
from system_support import MIB, commit_rows, join, nothing_changes, raises, usage

import tarena
from tarena import ArenaFullError


@pytest.fixture
def server(make_server):
    return make_server(arena="16MiB")


def ones(size_mib):
    return np.ones(size_mib * MIB, np.uint8)


def pin_by_view(client):
    client.put("old", ones(12))
    view = client.view("old")
    client.delete("old")
    return view


def pin_by_reservation(client):
    writer = client.write("new")
    return writer, writer.reserve("new", (12 * MIB,), "uint8")


def hold_deleted_version(client):
    client.put("old", ones(12))
    reader = client.read("old")
    client.delete("old")
    return reader


@pytest.mark.parametrize(
    ("take", "how"),
    [
        (pin_by_view, "pinned"),
        (pin_by_reservation, "pinned"),
        (lambda client: client.empty(12 * MIB, np.uint8), "pinned"),
        (hold_deleted_version, "of an old version held"),
    ],
    ids=["view", "reservation", "empty", "hold"],
)
def test_the_refusal_names_who_keeps_the_bytes(server, client, spawn, take, how):
    def hog():
        with open("/proc/self/comm", "w") as name:
            name.write("hog")
        kept = take(tarena.connect(server.socket))
        yield
        del kept
        yield

    peer = spawn(hog)
    peer.step()
    cause = ("arena full", "8 MiB needed", "4 MiB free", f"12 MiB {how} by pid {peer.pid} (hog)")
    with nothing_changes(client):
        for ask in (
            lambda: client.put("w", ones(8)),
            lambda: client.empty(8 * MIB, np.uint8),
            lambda: client.write("w").reserve("w", (8 * MIB,), "uint8"),
            lambda: client.write("w").put_blob("w", ones(8)),
        ):
            with raises(ArenaFullError, *cause):
                ask()
    peer.step()
    client.put("w", ones(16))
    assert client.get("w").all()


def test_kept_versions_are_not_sacrificed(client):
    versions = [client.put("w", ones(6) * value) for value in (1, 2)]
    with nothing_changes(client), raises(ArenaFullError, "2 versions kept", "lower `keep`"):
        client.put("w", ones(6))
    assert [client.read("w", version=number).get("w").min() for number in versions] == [1, 2]


def test_more_than_the_whole_arena(client):
    with nothing_changes(client), raises(ArenaFullError, "17 MiB needed", "raise --arena"):
        client.put("w", ones(17))


@pytest.mark.parametrize("shape", [(1 << 62, 4), (1 << 32, 1 << 32), (1 << 61,)])
def test_sizes_that_overflow(client, shape):
    with nothing_changes(client):
        with raises(tarena.ArgumentError, "overflow"):
            client.empty(shape, np.float64)
        with raises(tarena.ArgumentError, "overflow"):
            client.put("w", np.ones((1,) * len(shape)), shape=shape)


def test_a_refused_batch_adds_nothing_and_the_writer_can_go_on(client):
    with client.write("w") as writer:
        with nothing_changes(client), raises(ArenaFullError, "arena full"):
            writer.put_many({"a": ones(9), "b": ones(9)})
        writer.put("b", ones(9))
    assert client.read("w").names() == ["b"]


def test_the_other_ranks_learn_that_one_found_no_room(client, connect):
    with nothing_changes(client):
        first = commit_rows(client, 0)
        with pytest.raises(ArenaFullError), join(connect(), 1) as second:
            second.put("large", ones(16))
        with raises(tarena.VersionFailedError, "rank 1 aborted", "arena full"):
            first.wait(timeout=0)


def test_fragmentation_refuses_a_reservation_but_not_a_put(client):
    for index in range(16):
        client.put(f"piece.{index}", ones(1))
    for index in range(0, 16, 2):
        client.delete(f"piece.{index}")
    with nothing_changes(client), raises(ArenaFullError, "8 MiB free", "1 MiB in one piece"):
        client.write("w").reserve("w", (2 * MIB,), "uint8")
    tensor = np.arange(3 * 500 * 601, dtype=np.int64).reshape(3, 500, 601)
    client.put("w", tensor)
    assert np.array_equal(client.get("w"), tensor)
    assert all(client.get(f"piece.{index}").all() for index in range(1, 16, 2))


def test_bytes_that_were_just_let_go_are_free_for_the_next_request(client, connect):
    other = connect()
    tensors = {str(index): np.ones(16384, np.uint8) for index in range(1024)}
    for _ in range(10):
        with client.write("w") as writer:
            writer.put_many(tensors)
        assert usage(client)["used_bytes"] == 16 * MIB
        other.get_many("w", list(tensors))
        other.delete("w")
