"""Very large tensors, very many of them, and unusual names."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from system_support import (
    GIB,
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    join,
    meminfo,
    nothing_changes,
    raises,
    step_together,
    traffic,
    usage,
    wait_until,
)

import tarena

ROWS, COLUMNS = (1 << 16) + 16, 1 << 13  # of int64, so the last 16 rows lie past 4 GiB


@pytest.fixture
def roomy_client(make_server):
    if meminfo("MemAvailable") < 9 * GIB:
        pytest.skip("needs 9 GiB of available memory")
    with tarena.connect(make_server(arena=4 * GIB + 64 * MIB).socket) as client:
        yield client


def diagonals(line):
    """A tensor of over 4 GiB whose element [r, c] is r + c, in little memory."""
    line[:] = np.arange(len(line))
    return as_strided(line, (ROWS, COLUMNS), (8, 8))


@pytest.mark.native_only
def test_tensors_over_4_gib(roomy_client):
    client = roomy_client
    expected = diagonals(np.empty(ROWS + COLUMNS, np.int64))
    regions = [np.s_[-20:], np.s_[-1, 5:], np.s_[:, 8000:8003], np.s_[::-4099, ::7]]

    for in_daemon, allocate in enumerate((np.empty, client.empty)):
        copied = traffic(client, "daemon_copied_bytes")
        client.put("w", diagonals(allocate(ROWS + COLUMNS, np.int64)))
        assert traffic(client, "daemon_copied_bytes") - copied == in_daemon * expected.nbytes
        for region in regions:
            for out in (np.empty, client.empty):
                result = client.get("w", region, out=out(expected[region].shape, np.int64))
                assert np.array_equal(result, expected[region])
            assert np.array_equal(client.view("w", region), expected[region])
        if in_daemon:
            whole = client.get("w")
            assert np.array_equal(whole[:, ::509], expected[:, ::509])  # a look into every page
            del whole
        client.delete("w")

    # A destination that reaches past 4 GiB.
    client.put("small", expected[:, :2])
    buffer = client.empty((ROWS, COLUMNS), np.int64)
    assert np.array_equal(client.get("small", out=buffer[:, -2:]), expected[:, :2])
    del buffer

    # More than 2**32 elements in one dimension.
    edge = 1 << 32
    with client.write("w") as writer:
        writer.reserve("w", (edge + 100,), "uint8")[edge - 2 : edge + 2] = [1, 2, 3, 4]
    for out in (np.empty, client.empty):
        result = client.get("w", np.s_[edge - 3 : edge + 3], out=out(6, np.uint8))
        assert result.tolist() == [0, 1, 2, 3, 4, 0]
        assert client.get("w", np.s_[1::edge], out=out(2, np.uint8)).tolist() == [0, 4]


def test_a_hundred_thousand_tensors_in_a_set(server, client, spawn):
    values = np.arange(200_000, dtype=np.int32).reshape(-1, 2)
    names = [f"layers.{index}.weight" for index in range(len(values))]

    def trainer(rank):
        with join(tarena.connect(server.socket), rank) as writer:
            halves = values[:, rank : rank + 1]
            writer.put_many(
                [(name, half, (2,), (rank,)) for name, half in zip(names, halves, strict=True)]
            )
        yield writer.wait(timeout=HANG_GUARD_S)

    step_together([spawn(trainer, rank) for rank in (0, 1)])
    assert (usage(client)["tensors"], usage(client)["shards"]) == (100_000, 200_000)
    with client.read("policy") as reader:
        assert sorted(reader.names()) == sorted(names)
        for allocate in (np.empty, client.empty):
            out = allocate(values.shape, values.dtype)
            out[:] = -1
            reader.get_many(dict(zip(names, out, strict=True)))
            assert np.array_equal(out, values)


@pytest.mark.parametrize("grid", [(1024, 1), (32, 32), (1, 1024)])
def test_1024_shards_in_a_tensor(client, grid):
    tensor = np.arange(1024 * 1024, dtype=np.int32).reshape(1024, 1024)
    height, width = 1024 // grid[0], 1024 // grid[1]
    for rank in np.random.default_rng(1).permutation(1024).tolist():
        row, column = rank // grid[1] * height, rank % grid[1] * width
        box = tensor[row : row + height, column : column + width]
        client.put(
            "w", box, shape=tensor.shape, offset=(row, column), step=1, rank=rank, world=1024
        )
    assert client.read("w").info("w").shards == 1024
    for region in (..., np.s_[500:530, 31:97], np.s_[::-37, 5::101], np.s_[1023, 1023:]):
        for allocate in (np.empty, client.empty):
            moved = traffic(client, "get_bytes")
            out = client.get("w", region, out=allocate(tensor[region].shape, tensor.dtype))
            assert np.array_equal(out, tensor[region])
            assert traffic(client, "get_bytes") - moved == out.nbytes


@pytest.mark.native_only
def test_a_large_request_that_is_refused_does_not_stay_in_the_daemon(server, client):
    def heap_bytes():
        status = Path(f"/proc/{server.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+) kB", status)[1]) << 10

    writer = client.write("w")
    writer.commit()
    with raises(tarena.ArgumentError, "already committed"):
        writer.put_blob("late", bytes(48 * MIB))
    wait_until(lambda: heap_bytes() < 32 * MIB, lambda: f"tarenad keeps {heap_bytes()} bytes")


def test_any_utf8_name(client):
    names = [
        *("重み", "poids é", "poids e\u0301", "🙂", "\U0010ffff", "\ufeff", "\u202ew", "W", "w"),
        *(" ", "a/b", "../..", ".", "-rf", "%s%n", '"\\', "line\nbreak", "\x01\x7f", "*"),
        *("x" * 1024, "🙂" * 256),
    ]
    for index, name in enumerate(names):
        with client.write(name, run=name) as writer:
            writer.put(name, index)
            writer.put_blob(name, name.encode())
    assert client.keys() == sorted(names, key=str.encode)
    assert client.keys("🙂") == ["🙂", "🙂" * 256]
    for index, name in enumerate(names):
        with client.read(name) as reader:
            assert (reader.names(), reader.blobs(), reader.run) == ([name], [name], name)
            assert (reader.get(name), reader.blob(name)) == (index, name.encode())
        client.delete(name)
        with pytest.raises(tarena.NotFoundError) as missing:
            client.get(name)
        assert name[:50] in str(missing.value)


def test_the_longest_names_leave_room_for_the_cause(client):
    name = "🙂" * 256
    writer = client.write(name, run=name, step=1)
    writer.put(name, WEIGHT[:4], shape=(8, 6))
    with raises(tarena.VersionFailedError, "has a hole", "[4:8, 0:6]"):
        writer.commit()


@pytest.mark.parametrize(("name", "cause"), [("", "is empty"), ("é" * 513, "the limit is 1024")])
def test_a_name_outside_the_limits(client, name, cause):
    with nothing_changes(client):
        for call in (
            lambda: client.put(name, 1),
            lambda: client.write("w").put(name, 1),
            lambda: client.write("w").put_blob(name, b""),
        ):
            with raises(tarena.ArgumentError, cause):
                call()
