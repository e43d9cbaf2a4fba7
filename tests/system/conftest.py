"""Fixtures for tests with several processes. Every daemon is checked for leaks afterwards."""

import contextlib
import gc
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from daemon_process import Daemon, Mounts
from spill_support import Store
from system_support import Peer, descriptors, usage, wait_until

import tarena


def assert_nothing_leaked(server, idle_descriptors):
    with tarena.connect(server.socket) as client:

        def is_empty():
            for name in client.keys():  # noqa: SIM118
                client.delete(name)
            if len(client.stats()["clients"]) == 1 and not any(usage(client).values()):
                return True
            gc.collect()  # a handle may hang on a cycle, such as a caught exception's
            return False

        wait_until(is_empty, client.stats)
    wait_until(
        lambda: descriptors(server.pid) == idle_descriptors,
        lambda: f"tarenad has {descriptors(server.pid)} descriptors, up from {idle_descriptors}",
    )


def count_idle_descriptors(server):
    """The ready pipe is left out, as the daemon may be just about to close it."""
    count = 0
    for link in Path(f"/proc/{server.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += not link.readlink().name.startswith("pipe:")
    return count


@pytest.fixture
def make_server(make_server, request):
    """Also expects every client, catalog entry and descriptor to be gone after the test."""
    started = []

    def start(**arguments):
        server = make_server(**arguments)
        started.append((server, count_idle_descriptors(server)))
        return server

    yield start
    for server, idle_descriptors in started:
        if getattr(request.node, "passed", False) and server.returncode is None:
            assert_nothing_leaked(server, idle_descriptors)


@pytest.fixture
def connect(server):
    """Attaches one more client, which the daemon cannot tell from another process."""
    with contextlib.ExitStack() as clients:
        yield lambda: clients.enter_context(tarena.connect(server.socket))


@pytest.fixture
def spawn(make_server):
    """Starts a Peer. It is killed before the daemons are checked."""
    with contextlib.ExitStack() as peers:

        def start(script, *arguments):
            peer = Peer(script, *arguments)
            peers.callback(peer.discard)
            return peer

        yield start


@pytest.fixture
def folder():
    """An empty folder whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="tarena-test-", dir="/tmp") as path:
        yield Path(path)


@pytest.fixture
def shm_folder():
    """An empty folder on tmpfs."""
    with tempfile.TemporaryDirectory(prefix="tarena-test-", dir="/dev/shm") as path:
        yield Path(path)


def destroy(socket, flags):
    command = Daemon(socket, [*flags, "--destroy"])
    try:
        command.expect_success()
    finally:
        command.discard()


@pytest.fixture
def tarenad(folder, shm_folder):
    """Starts a Daemon with these flags. One that still runs afterwards has to stop cleanly.

    What outlives the daemons is then destroyed, unless it ends with their mount namespace.
    """
    survivors = {}

    def start(*flags, socket=folder / "sock", mounts=None, **options):
        daemon = Daemon(socket, flags, mounts.prefix if mounts else [], **options)
        daemons.callback(daemon.discard)
        if daemon.serving and not mounts and "--ephemeral" not in flags:
            survivors[socket] = flags
        return daemon

    try:
        with contextlib.ExitStack() as daemons:
            yield start
    finally:
        for socket, flags in survivors.items():
            destroy(socket, flags)


@pytest.fixture
def store(request, folder, shm_folder):
    """A Store that has not been started. Afterwards it has to give back every byte."""
    with contextlib.closing(Store(folder, shm_folder)) as store:
        yield store
        if getattr(request.node, "passed", False) and store.daemon and store.daemon.running:
            store.assert_nothing_leaked()


@pytest.fixture
def mounts():
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs root with CAP_SYS_ADMIN, for a mount namespace")
        try:
            yield Mounts(holder.pid)
        finally:
            holder.kill()


@pytest.fixture
def two_cores():
    cores = sorted(os.sched_getaffinity(0))[-2:]
    if len(cores) < 2:
        pytest.skip("needs two cores")
    return cores
