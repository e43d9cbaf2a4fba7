"""Single tensors: put, get, regions, casts and the catalog."""

import ml_dtypes
import numpy as np
import pytest
from python_support import DTYPES, assert_same, random_array

import tarena

GRID = np.arange(48, dtype=np.float32).reshape(8, 6)


@pytest.fixture
def grid(client):
    client.put("w", GRID)
    return client


def test_every_dtype_comes_back(client):
    rng = np.random.default_rng(1)
    for dtype in DTYPES:
        array = random_array(rng, (5, 7), dtype)
        client.put("w", array)
        result = client.get("w")
        assert_same(result, array)
        assert result.flags.owndata
        assert result.flags.writeable
        assert_same(client.view("w"), array)


def test_odd_shapes_come_back(client):
    for shape in [(), (0,), (3, 0, 2), (1,) * 8, (2,) * 8]:
        array = random_array(np.random.default_rng(2), shape, "int16")
        client.put("w", array)
        assert_same(client.get("w"), array)
        assert_same(client.view("w"), array)
        assert_same(client.get("w", out=client.empty(shape, "int16")), array)


def test_a_repeated_get_is_one_request_and_still_follows_changes(client):
    for array in [GRID, GRID.T, GRID.view(np.int32).T, GRID.astype("f2").T, GRID[:0], GRID[0, 0]]:
        client.put("w", array)
        for _ in range(3):
            assert_same(client.get("w"), array)
        marks = [client.stats()["traffic"]["requests"] for _ in range(2)]
        assert_same(client.get("w"), array)
        assert client.stats()["traffic"]["requests"] - marks[1] == marks[1] - marks[0] + 1
    client.delete("w")
    with pytest.raises(tarena.NotFoundError):
        client.get("w")


def test_regions_follow_numpy(grid):
    s = np.s_
    for region in [
        *(s[2:6, 1:5], s[3], s[-1, -2], s[..., 2], s[1, ...], s[...], (), s[::-1], s[6:1:-2, ::3]),
        *(s[-3:], s[:-3], s[4:4], s[np.int64(2), np.uint8(1) : np.int32(4)], s[np.array(3)]),
        *(s[:: 2**63], s[:: -(2**63)], s[:: -(2**63) + 1], s[2 :: 10**30], s[1, ..., 2]),
    ]:
        assert_same(grid.get("w", region), GRID[region])
        assert_same(grid.view("w", region), GRID[region])


def test_regions_are_never_clipped(grid):
    s = np.s_
    huge = [-(2**63), -(2**63) + 1, -(2**63) + 2, 2**63 - 2, 2**63, 10**5000]
    for region in [
        *(s[8], s[-9], s[:9], s[:, 2:7], s[-9:], s[5:2], (0,) * 10),
        *(form for value in huge for form in (s[value], s[value:], s[:value])),
    ]:
        with pytest.raises(tarena.OutOfRangeError):
            grid.get("w", region)


def test_unsupported_regions_are_refused(grid):
    s = np.s_
    for region, message in [
        (s[::0], "step cannot be 0"),
        (None, "newaxis"),
        (s[:, None], "newaxis"),
        ([0, 1], "fancy"),
        (np.array([1]), "fancy"),
        (GRID > 3, "fancy"),
        (True, "fancy"),
        (np.True_, "fancy"),
        (1.0, "not float"),
        (s[1.5:], "integers"),
    ]:
        with pytest.raises(tarena.ArgumentError, match=message):
            grid.get("w", region)
    for region in [s[..., ...], s[1, 2, 3]]:
        with pytest.raises((tarena.ArgumentError, tarena.OutOfRangeError)):
            grid.get("w", region)


def test_get_fills_and_returns_out(grid):
    frame = np.zeros((6, 8), np.float32)
    out = frame[1:5, ::-2]
    assert grid.get("w", np.s_[2:6, 1:5], out=out) is out
    assert_same(out, GRID[2:6, 1:5])
    assert frame.sum() == out.sum()


def test_a_mismatched_out_is_left_alone(grid):
    for out in [np.ones((6, 8), "f4"), np.ones(48, "f4"), np.ones((8, 6), "f2")]:
        with pytest.raises(tarena.ArgumentError):
            grid.get("w", out=out)
        assert (out == 1).all()


def test_casts_are_asked_for(grid):
    expected = GRID.astype(ml_dtypes.bfloat16)
    for dtype in ["bfloat16", ml_dtypes.bfloat16, expected.dtype]:
        assert_same(grid.get("w", dtype=dtype), expected)
    assert_same(grid.get("w", out=np.empty_like(expected), dtype="bfloat16"), expected)
    with pytest.raises(tarena.ArgumentError, match="dtype is float16, but out is bfloat16"):
        grid.get("w", out=np.empty_like(expected), dtype=np.float16)
    with pytest.raises(tarena.ArgumentError, match="int32"):
        grid.get("w", dtype="int32")
    for dtype in ["float33", object, ">f4", 7]:
        with pytest.raises(tarena.ArgumentTypeError, match="dtype"):
            grid.get("w", dtype=dtype)
    grid.put("half", GRID, dtype="float16")
    assert_same(grid.get("half"), GRID.astype(np.float16))


def test_the_last_rank_gets_the_version(client):
    options = {"shape": (8, 6), "step": 7, "world": 2}
    assert client.put("x", GRID[4:], offset=(4, 0), rank=1, **options) is None
    assert (client.exists("x"), client.keys(), client.versions("x")) == (False, [], [])
    version = client.put("x", GRID[:4], offset=(0, 0), rank=0, **options)
    assert (client.exists("x"), client.keys(), client.versions("x")) == (True, ["x"], [version])
    assert_same(client.get("x"), GRID)


def test_the_catalog(client):
    for name in ["b/2", "a", "b/1", "é/模型"]:
        client.put(name, 1)
    assert client.keys() == ["a", "b/1", "b/2", "é/模型"]
    assert client.keys("b/") == ["b/1", "b/2"]
    versions = [client.put("a", value, keep=3) for value in range(4)]
    assert client.versions("a") == versions[1:] == sorted(versions[1:])
    client.delete("a", versions[3])
    assert client.get("a") == 2
    client.delete("a")
    assert not client.exists("a")
    for call in [client.get, client.view, client.read, client.delete, client.versions]:
        with pytest.raises(tarena.NotFoundError):
            call("a")


def test_zero_does_not_mean_everything(grid):
    for call in [
        lambda: grid.delete("w", 0),
        lambda: grid.read("w", version=0),
        lambda: grid.put("w", 1, keep=0),
        lambda: grid.put("w", 1, world=0),
    ]:
        with pytest.raises(tarena.ArgumentError, match="at least 1, not 0"):
            call()
    assert_same(grid.get("w"), GRID)


def test_bad_arguments_name_their_cause(client):
    for arguments, message in [
        ({"shape": (8,)}, "shape has 1 entries, but the data has 2 dimensions"),
        ({"offset": (0, 0, 0)}, "offset has 3 entries"),
        ({"shape": (8, 2**64)}, "64 bits"),
        ({"shape": (8, 6.0)}, "not float"),
        ({"shape": (1,) * 9}, "limit is 8"),
        ({"rank": -1}, "rank must be at least 0"),
        ({"rank": 2**32}, "rank must be at most"),
        ({"step": "7"}, "step must be an integer"),
        ({"run": 5}, "run must be a str"),
        ({"expiry": float("nan")}, "expiry must be 0 or more"),
        ({"shapes": (8, 6)}, "unexpected keyword argument 'shapes'"),
        ({"data": 1}, "multiple values"),
    ]:
        with pytest.raises(tarena.ArgumentError, match=message):
            client.put("w", GRID, **arguments)
    with pytest.raises(TypeError, match="missing the argument 'data'"):
        client.put("w")
    with pytest.raises(TypeError, match="at most 2 positional"):
        client.get("w", ..., GRID)
    assert client.keys() == []


def test_bad_names_are_refused(grid):
    for name, message in [("w\0x", "NUL"), ("w\ud800", "surrogate"), (b"w", "must be a str")]:
        for call in [grid.get, grid.exists, grid.keys, grid.delete, grid.read, grid.write]:
            with pytest.raises(tarena.ArgumentError, match=message):
                call(name)
    with pytest.raises(tarena.ArgumentError, match="1024"):
        grid.put("x" * 1025, 1)
    assert grid.keys() == ["w"]


def test_stats_count_only_the_bytes_asked_for(grid, server):
    before = grid.stats()
    assert (before["pid"], before["release"]) == (server.pid, tarena.__version__)
    grid.get("w", np.s_[2:4, :3])
    assert grid.stats()["traffic"]["get_bytes"] - before["traffic"]["get_bytes"] == 24


def test_connect_reads_the_environment(grid, server, monkeypatch):
    monkeypatch.setenv("TARENA_SOCKET", server.socket)
    with tarena.connect() as other:
        assert other.keys() == ["w"]
