"""Arrays that lie in the arena: views, empty() and reservations."""

import numpy as np
import pytest
from python_support import assert_same, wait_until

import tarena

GRID = np.arange(48, dtype=np.float32).reshape(8, 6)


def used_bytes(client):
    return client.stats()["arena"]["used_bytes"]


def assert_frozen(array):
    with pytest.raises(ValueError, match="read-only"):
        array[...] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    assert memoryview(array).readonly


def test_a_view_cannot_be_made_writeable(client):
    client.put("w", GRID)
    view = client.view("w")
    for array in [view, view[1:], view.reshape(-1).view(np.int32), client.view("w", np.s_[:0])]:
        assert_frozen(array)


def test_a_view_is_pinned_while_anything_derived_from_it_lives(server, client):
    with tarena.connect(server.socket) as viewer:
        viewer.put("w", GRID)
        column = viewer.view("w", np.s_[2:6]).T[1]
        assert viewer.stats()["traffic"]["get_bytes"] == 0
    client.delete("w")
    client.put("w", -GRID)
    assert_same(client.get("w"), -GRID)
    client.delete("w")
    assert_same(column, GRID[2:6, 1])
    assert used_bytes(client) > 0
    del column
    wait_until(lambda: used_bytes(client) == 0)


def test_the_daemon_copies_for_empty(client):
    source = np.arange(1 << 18, dtype=np.int32)
    client.put("w", source)
    out = client.empty(source.shape, np.int32)
    before = client.stats()["traffic"]["daemon_copied_bytes"]
    assert_same(client.get("w", out=out), source)
    assert client.stats()["traffic"]["daemon_copied_bytes"] - before == source.nbytes
    out += 1
    client.put("w", out[::-1])
    assert_same(client.get("w"), source[::-1] + 1)


def test_bad_shapes_for_empty(client):
    for shape, dtype in [((-1,), "f4"), ((2**62, 4), "f4"), ((1,) * 9, "f4"), ((2,), None)]:
        with pytest.raises(tarena.ArgumentError):
            client.empty(shape, dtype)


def test_a_reservation_is_filled_in_place(client):
    with client.write("s") as writer:
        top = writer.reserve("w", (3, 6), "float32", shape=(8, 6), zero=False)
        top[...] = GRID[:3]
        writer.reserve("w", (5, 6), np.float32, shape=(8, 6), offset=(3, 0))[...] = GRID[3:]
    assert_same(client.get("s"), GRID)
    assert_same(top, GRID[:3])


def test_a_reservation_starts_as_zeros(client):
    client.empty(1 << 20, "uint8")[:] = 255
    with client.write("s") as writer:
        assert not writer.reserve("w", 1 << 20, "uint8").any()


@pytest.mark.parametrize("ending", ["commit", "abort", "close", "drop", "close the client"])
def test_a_reservation_freezes(client, ending):
    writer = client.write("s")
    array = writer.reserve("w", GRID.shape, GRID.dtype)
    array[...] = GRID
    if ending == "drop":
        del writer
    elif ending == "close the client":
        client.close()
    else:
        getattr(writer, ending)()
    assert_frozen(array)
    assert_same(array, GRID)


def test_a_slice_of_an_ended_reservation_is_no_destination(client):
    with client.write("s") as writer:
        array = writer.reserve("w", GRID.shape, GRID.dtype)
        array[...] = GRID
        row = array[0]
    with pytest.raises(tarena.ArgumentError, match="reservation that has ended"):
        client.get("s", 1, out=row)
    assert_same(client.get("s"), GRID)
