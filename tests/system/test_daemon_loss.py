"""What clients see when there is no daemon, or it dies or stops under them."""

import signal
import socket
import time

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    commit_rows,
    descriptors,
    overwrite_free_bytes,
    process_state,
    raises,
    step_together,
    stopped,
    wait_until,
)

import tarena
from tarena import DaemonConnectionError

ENDS = pytest.mark.parametrize(
    ("how", "cause"),
    [(signal.SIGKILL, "it has died"), (signal.SIGTERM, "shutting down")],
    ids=["killed", "terminated"],
)


@pytest.mark.parametrize("there", ["nothing", "no folder", "a file", "a stale socket"])
def test_no_daemon(folder, there):
    path = folder / "missing" / "sock" if there == "no folder" else folder / "sock"
    if there == "a file":
        path.touch()
    if there == "a stale socket":
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stale:
            stale.bind(str(path))
    before = descriptors("self")
    with raises(DaemonConnectionError, f"no tarenad is listening at {path}", "start one"):
        tarena.connect(path)
    assert descriptors("self") <= before


def test_another_kind_of_server(folder):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(folder / "sock"))
        other.listen()
        with raises(DaemonConnectionError, "is not tarenad"):
            tarena.connect(folder / "sock")


@ENDS
def test_calls_in_flight_end_with_the_cause(tarenad, spawn, how, cause):
    daemon = tarenad("--ephemeral")

    def waiting_reader():
        client = daemon.connect(reconnect_timeout=0)
        yield client.exists("w")
        yield client.read("never", timeout=2 * HANG_GUARD_S)

    def waiting_writer():
        writer = commit_rows(daemon.connect(), 0)
        yield
        yield writer.wait()

    def copier(in_daemon):
        client = daemon.connect(reconnect_timeout=0)
        array = (client.empty if in_daemon else np.empty)(MIB, np.uint8)
        yield
        while True:
            client.put(f"w.{in_daemon}", array)
            client.get(f"w.{in_daemon}", out=array)

    peers = [spawn(waiting_reader), spawn(waiting_writer), spawn(copier, 0), spawn(copier, 1)]
    step_together(peers)
    for peer in peers:
        peer.begin()
    time.sleep(0.05)
    daemon.stop(how)
    for peer in peers:
        with raises(DaemonConnectionError, daemon.socket, cause):
            peer.result()


@ENDS
def test_views_keep_their_bytes_and_the_client_finds_the_next_daemon(
    tarenad, shm_folder, how, cause
):
    old = tarenad("--arena-dir", shm_folder)
    with old.connect(reconnect_timeout=0) as client:
        client.put("w", WEIGHT)
        reader, writer, view = client.read("w"), client.write("new"), client.view("w")
        buffer = client.get("w", out=client.empty(WEIGHT.shape, WEIGHT.dtype))
        old.stop(how)
        with raises(DaemonConnectionError, "lost the connection", cause):
            reader.get("w")
        with raises(DaemonConnectionError, "no tarenad is listening"):
            client.exists("w")

        new = tarenad("--arena-dir", shm_folder)
        assert client.stats()["pid"] == new.pid
        overwrite_free_bytes(client)
        for stale in (lambda: reader.get("w"), writer.commit):
            with raises(DaemonConnectionError, "lost the connection", cause):
                stale()
        # The old arena's arrays are ordinary memory to the new daemon.
        client.put("w", view)
        client.put("negated", np.negative(buffer, out=buffer))
        assert np.array_equal(client.get("negated"), -WEIGHT)
        assert np.array_equal(client.get("w", out=buffer), WEIGHT)
        # Their handles mean nothing to it either, though it has given out the same numbers.
        fresh = [client.view("w") for _ in range(4)]
        reader.close()
        writer.close()
        del view, buffer
        assert client.stats()["clients"][0]["handles"] == len(fresh)


def test_many_restarts_leak_nothing_in_the_client(tarenad):
    def resources():
        """Leaves out the log that each daemon has."""
        with open("/proc/self/maps") as maps:
            return descriptors("self") - len(counts), sum("tarena" in line for line in maps)

    counts = []
    daemon = tarenad("--ephemeral")
    with daemon.connect(reconnect_timeout=0) as client:
        for _ in range(4):
            client.put("w", WEIGHT)
            counts.append(resources())
            daemon.stop(signal.SIGKILL)
            with pytest.raises(DaemonConnectionError):
                client.exists("w")
            daemon = tarenad("--ephemeral")
    assert all(last <= first for first, last in zip(counts[0], counts[-1], strict=True))


def test_a_stopped_daemon_gives_a_timeout_and_serves_again_afterwards(server, client):
    client.put("w", WEIGHT)
    with tarena.connect(server.socket, daemon_timeout=1) as hasty:
        view = hasty.view("w")
        with stopped(server.pid):
            with raises(tarena.TimedOutError, server.socket, "no sign of life", "is it stopped?"):
                hasty.get("w")
            with raises(tarena.TimedOutError, "no sign of life"):
                tarena.connect(server.socket, daemon_timeout=0.1)
        assert np.array_equal(hasty.get("w"), WEIGHT)
        client.delete("w")
        overwrite_free_bytes(client)
        assert np.array_equal(view, WEIGHT)


def test_a_request_that_timed_out_is_not_run_when_an_idle_daemon_goes_on(server, client):
    client.put("w", np.ones(MIB, np.uint8))
    with tarena.connect(server.socket, daemon_timeout=1) as hasty:
        out = hasty.empty(MIB, np.uint8)
        wait_until(lambda: process_state(server.pid) == "S")
        with stopped(server.pid):
            with raises(tarena.TimedOutError, "no sign of life"):
                hasty.get("w", out=out)
            out[:] = 2
        wait_until(lambda: not all(entry["attached"] for entry in client.stats()["clients"]))
        assert (out == 2).all()


def test_a_long_wait_is_not_taken_for_a_stopped_daemon(server):
    with (
        tarena.connect(server.socket, daemon_timeout=1) as client,
        raises(tarena.TimedOutError, 'waiting for a version of "w"'),
    ):
        client.read("w", timeout=1.5)
