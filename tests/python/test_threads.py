"""Threads on one client, close() under them, and signals."""

import concurrent.futures
import contextlib
import itertools
import signal
import threading

import numpy as np
import pytest
from python_support import HANG_GUARD_S, assert_same, wait_until

import tarena


@pytest.fixture
def pool():
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        yield pool


def committed_writer(client):
    writer = client.write("s", step=1, world=2)
    writer.commit()
    return writer


def test_threads_share_a_client(client, pool):
    def work(name):
        for i in range(100):
            client.put(name, np.full(100, i))
            assert_same(client.get(name), np.full(100, i))
        return client.versions(name)[-1]

    assert all(pool.map(work, "abcdefgh"))


def test_close_ends_the_waits_of_other_threads(client, pool):
    waits = [pool.submit(client.read, "w", after=0), pool.submit(committed_writer(client).wait)]
    assert not concurrent.futures.wait(waits, timeout=0.05).done
    client.close()
    for wait in waits:
        with pytest.raises(tarena.ClosedError, match="the client is closed"):
            wait.result(HANG_GUARD_S)
    client.close()


def test_closing_a_writer_ends_its_wait(client, pool):
    writer = committed_writer(client)
    wait = pool.submit(writer.wait)
    assert not concurrent.futures.wait([wait], timeout=0.05).done
    writer.close()
    with pytest.raises(tarena.ClosedError, match="the writer is closed"):
        wait.result(HANG_GUARD_S)


@pytest.mark.parametrize("victim", ["client", "reader"])
def test_close_under_calls_in_progress(server, client, pool, victim):
    source = np.arange(20_000)
    client.put("w", source)

    def work(call, started):
        while True:
            assert_same(call("w"), source)
            started.set()

    for _ in range(10):
        with tarena.connect(server.socket) as other:
            reader = other.read("w")
            target = other if victim == "client" else reader
            started = threading.Event()
            calls = [
                pool.submit(work, call, started) for call in (reader.get, target.get, target.view)
            ]
            assert started.wait(HANG_GUARD_S)
            target.close()
            for call in calls:
                assert isinstance(call.exception(HANG_GUARD_S), tarena.ClosedError)


def test_a_closed_client_detaches_despite_its_handles(server, client):
    with tarena.connect(server.socket) as other:
        writer = other.write("s", step=1, world=2)
        writer.put("w", 5)
        writer.commit()
    wait_until(lambda: sum(entry["attached"] for entry in client.stats()["clients"]) == 1)
    assert client.write("s", step=1, rank=1, world=2).commit() is not None
    assert client.get("s") == 5


@contextlib.contextmanager
def alarm(handler, delay_s=0.02):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, delay_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_interrupts_waits(client):
    for wait in [lambda: client.read("w", after=0), committed_writer(client).wait]:
        with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
            wait()
    client.put("w", 1)
    assert client.get("w") == 1


def test_ctrl_c_interrupts_a_long_copy(client):
    """The copy is seconds of work, and the mark that its last item would leave stays absent."""
    client.put("w", np.ones(16 << 20, np.uint8))
    out, mark = np.zeros(16 << 20, np.uint8), np.zeros(1, np.uint8)
    items = [*itertools.repeat(("w", np.s_[::-1], out), 4000), ("w", np.s_[:1], mark)]
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        client.get_many("w", items)
    assert not mark.any()


def test_a_close_that_cuts_a_copy_short_says_so(client):
    client.put("w", np.ones(16 << 20, np.uint8))
    out = np.zeros(16 << 20, np.uint8)

    def close_once_begun(*_):
        if out[0] or out[-1]:
            client.close()
        else:
            signal.setitimer(signal.ITIMER_REAL, 0.02)

    with pytest.raises(tarena.ClosedError, match="partly written"), alarm(close_once_begun):
        client.get_many("w", [("w", np.s_[::-1], out)] * 4000)


def test_a_signal_handler_may_use_the_waiting_client(client):
    with alarm(lambda *_: client.put("w", client.stats()["pid"])):
        reader = client.read("w", after=0, timeout=HANG_GUARD_S)
    assert reader.get("w") == client.stats()["pid"]


def test_a_signal_handler_may_close_the_waiting_client(client):
    with pytest.raises(tarena.ClosedError), alarm(lambda *_: client.close()):
        client.read("w", after=0, timeout=HANG_GUARD_S)
