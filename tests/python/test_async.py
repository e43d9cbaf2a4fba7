"""get_async() and put_async()."""

import asyncio
import concurrent.futures
import threading
import time
import weakref

import numpy as np
import pytest
from python_support import HANG_GUARD_S, assert_same, stopped, wait_until

import tarena

GRID = np.arange(48, dtype=np.float32).reshape(8, 6)


def test_futures_finish_without_the_caller(client):
    put = client.put_async("w", GRID, dtype="float16", step=3)
    wait_until(put.done)
    assert client.versions("w") == [put.result()]
    out = client.empty((8, 6), "float32")
    get = client.get_async("w", out=out, dtype="float32")
    wait_until(get.done)
    assert_same(out, GRID)
    assert get.result() is out
    assert not get.cancel()


def test_many_in_flight_and_puts_in_order(client):
    puts = [client.put_async("w", GRID + i) for i in range(300)]
    versions = [put.result(HANG_GUARD_S) for put in puts]
    assert versions == sorted(set(versions))
    gets = {client.get_async("w", i % 8): i % 8 for i in range(300)}
    for get in concurrent.futures.as_completed(gets, HANG_GUARD_S):
        assert_same(get.result(), GRID[gets[get]] + 299)


def test_errors(client):
    with pytest.raises(tarena.ArgumentError, match="read-only"):
        client.get_async("w", out=b"abc")
    with pytest.raises(tarena.NotFoundError):
        client.get_async("w").result(float("inf"))


def test_a_get_outlives_its_reader(server, client):
    client.put("w", GRID)
    reader = client.read("w")
    client.put("w", -GRID)
    with stopped(server):
        futures = [reader.get_async("w") for _ in range(10)]
        reader.close()
        with pytest.raises(tarena.TimedOutError):
            futures[0].result(timeout=0.1)
    for future in futures:
        assert_same(future.result(HANG_GUARD_S), GRID)
    with pytest.raises(tarena.ClosedError):
        reader.get_async("w")


def test_arrays_live_until_the_copy_has_ended(server, client):
    source = GRID.copy()
    alive = weakref.ref(source)
    with stopped(server):
        future = client.put_async("w", source)
        del source
        assert alive() is not None
    future.result(HANG_GUARD_S)
    assert alive() is None
    assert_same(client.get("w"), GRID)


def test_cancel_ends_running_and_queued_requests(server, client):
    client.put("w", GRID)
    outs = [np.zeros_like(GRID) for _ in range(8)]
    with stopped(server):
        futures = [client.get_async("w", out=out) for out in outs]
        assert all(future.cancel() for future in reversed(futures))
    assert len(concurrent.futures.wait(futures, HANG_GUARD_S).done) == len(futures)
    with pytest.raises(tarena.CancelledError):
        futures[0].result()
    assert_same(client.get_async("w").result(HANG_GUARD_S), GRID)
    assert not np.any(outs)


@pytest.mark.parametrize("in_arena", [False, True])
def test_no_copy_goes_on_after_a_cancel(client, in_arena):
    client.put("w", np.ones(24 << 20, np.uint8))
    out = (client.empty if in_arena else np.empty)(24 << 20, np.uint8)
    for delay_s in (0, 0.001, 0.01):
        future = client.get_async("w", np.s_[::-1], out=out)
        time.sleep(delay_s)
        future.cancel()
        assert future.done()
        out[:] = 0
        client.stats()
        assert not out.any()


def test_close_cancels_and_leaves_no_thread(server, client):
    before = set(threading.enumerate())
    client.put("w", GRID)
    with stopped(server):
        futures = [client.get_async("w") for _ in range(8)]
        client.close()
        assert all(future.cancelled() for future in futures)
    wait_until(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(tarena.ClosedError):
        client.put_async("w", GRID)


def test_await(server, client):
    async def main():
        await client.put_async("w", GRID)
        rows = await asyncio.gather(*(client.get_async("w", i) for i in range(8)))
        assert_same(np.stack(rows), GRID)
        with pytest.raises(tarena.NotFoundError):
            await client.get_async("absent")
        with stopped(server):
            future = client.get_async("w")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(future, 0.01)
            assert future.cancelled()

    asyncio.run(main())


def test_a_reservation_is_no_destination_for_a_later_copy(client):
    client.put("w", np.arange(8, dtype=np.uint8))
    with client.write("x") as writer:
        reserved = writer.reserve("x", (16,), "uint8")
        with pytest.raises(tarena.ArgumentError, match="reservation cannot be the destination"):
            client.get_async("w", out=reserved[:8])
        client.get("w", out=reserved[8:])
    assert client.get("x").tolist() == [0] * 8 + list(range(8))
