"""More clients than cores, than the limit, and than the daemon has descriptors for."""

import contextlib
import os
import resource
import socket

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    WEIGHT,
    commit_rows,
    descriptors,
    publish_rows,
    raises,
    step_together,
    stopped,
    wait_until,
)

import tarena
from tarena import DaemonConnectionError


@contextlib.contextmanager
def descriptor_limit(pid, count):
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (count, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("cores", ["shared", "none"])
def test_sixteen_processes_on_one_core(make_server, spawn, cores):
    core, world = max(os.sched_getaffinity(0)), 16
    server = make_server(cores=[core] if cores == "shared" else "none")

    def trainer(rank):
        os.sched_setaffinity(0, [core])
        client = tarena.connect(server.socket)
        for step in range(10):
            tensor = np.arange(64 * world).reshape(world, 64) + step
            writer = commit_rows(client, rank, world=world, step=step, tensor=tensor)
            with client.read("policy", version=writer.wait(timeout=HANG_GUARD_S)) as reader:
                assert np.array_equal(reader.get("weight", np.s_[:, rank]), tensor[:, rank])
        yield

    step_together([spawn(trainer, rank) for rank in range(world)])


def test_five_hundred_clients_publish_one_version(client, connect):
    tensor = np.arange(3000).reshape(1000, 3)
    with descriptor_limit(0, resource.getrlimit(resource.RLIMIT_NOFILE)[1]):
        clients = [connect() for _ in range(500)]
        publish_rows(clients, tensor=tensor)
        assert len(client.stats()["clients"]) == 501
        for index, each in enumerate(clients):
            assert np.array_equal(each.get("policy", np.s_[index]), tensor[index])
            each.close()


def test_max_clients(make_server):
    server = make_server(max_clients=3)
    clients = [tarena.connect(server.socket) for _ in range(3)]
    with raises(DaemonConnectionError, "already has 3 clients", "raise --max-clients"):
        tarena.connect(server.socket)
    publish_rows(clients)
    # A place is free as soon as its client has left.
    for _ in range(200):
        clients.pop(0).close()
        clients.append(tarena.connect(server.socket))
        assert clients[-1].exists("policy")


def test_a_place_is_free_when_the_daemon_sees_one_leave_and_one_come_at_once(make_server):
    server = make_server(max_clients=1)
    leaving = tarena.connect(server.socket)
    leaving.exists("w")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as coming:
        with stopped(server.pid):
            leaving.close()
            coming.connect(server.socket)
        with raises(DaemonConnectionError, "already has 1 clients"):
            tarena.connect(server.socket)
        with pytest.raises(BlockingIOError):  # no refusal has come
            coming.recv(1024, socket.MSG_DONTWAIT)


def test_connections_that_say_nothing_block_nobody(server, connect):
    with contextlib.ExitStack() as silent:
        for _ in range(50):
            each = silent.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            each.connect(server.socket)
        publish_rows([connect(), connect()])


# Attaching and the first call need several descriptors, and each of them can be the one too many.
@pytest.mark.parametrize("spare", range(4))
def test_a_daemon_out_of_descriptors_says_so_and_serves_those_it_has(server, client, spare):
    client.put("w", WEIGHT)
    # The daemon closes its copies of what it passed only after the answer.
    client.stats()
    before = descriptors(server.pid)
    taken = set(map(int, os.listdir(f"/proc/{server.pid}/fd")))
    limit = [number for number in range(before + 4) if number not in taken][spare]
    with descriptor_limit(server.pid, limit):
        for _ in range(3):
            with (
                raises(DaemonConnectionError, "tarenad", "file descriptors", "ulimit -n"),
                tarena.connect(server.socket) as newcomer,
            ):
                newcomer.get("w")
            wait_until(lambda: len(client.stats()["clients"]) == 1)
        assert np.array_equal(client.get("w"), WEIGHT)
    wait_until(lambda: descriptors(server.pid) == before)
    with tarena.connect(server.socket) as newcomer:
        assert np.array_equal(newcomer.get("w"), WEIGHT)


@pytest.mark.parametrize("spare", range(4))
def test_a_client_out_of_descriptors_is_told_and_can_try_again(server, client, spawn, spare):
    def worker():
        free = [os.open("/", os.O_PATH) for _ in range(4)]
        for number in free:
            os.close(number)
        with (
            descriptor_limit(0, free[spare]),
            pytest.raises(tarena.Error, match=r"descriptor|files"),
        ):
            tarena.connect(server.socket).get("w")
        yield tarena.connect(server.socket).get("w")

    client.put("w", WEIGHT)
    assert np.array_equal(spawn(worker).step(), WEIGHT)
