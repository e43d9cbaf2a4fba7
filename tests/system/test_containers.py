"""Clients in PID, mount, network and IPC namespaces of their own, that share only a folder."""

import ctypes
import os
import signal
import subprocess

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    WEIGHT,
    join,
    needs_root,
    overwrite_free_bytes,
    put_rows,
    raises,
    usage,
    wait_until,
)

import tarena

pytestmark = [needs_root, pytest.mark.native_only]

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
PR_SET_PDEATHSIG, PR_SET_DUMPABLE = 1, 4
USER, READERS = 61001, 61003


def enter_container(socket_folder):
    """Goes on as PID 1, with the folder read-only at /run/tarena. It dies with its caller."""
    libc = ctypes.CDLL(None)
    assert libc.unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET) == 0
    if os.fork():
        os.wait()
        os._exit(0)
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    script = """
        mount --make-rprivate /
        mount -t proc none /proc
        mount -t tmpfs -o mode=755 none /run
        mount --mkdir --bind -o ro "$0" /run/tarena
        mount -t tmpfs none /dev/shm
        mount -t tmpfs none /tmp
        umount --all --lazy --types hugetlbfs
    """
    subprocess.run(["sh", "-ec", script, socket_folder], check=True)
    assert os.getpid() == 1


def attach():
    return tarena.connect("/run/tarena/sock", reconnect_timeout=HANG_GUARD_S)


@pytest.fixture
def start(tarenad, folder, shm_folder):
    folder.chmod(0o755)
    flags = ["--arena-dir", shm_folder, "--readers", READERS]
    return lambda: tarenad(*flags, socket=folder / "made/sock")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["restart", "kill"])
def test_containers_keep_their_views_and_go_on_with_the_next_daemon(start, folder, spawn, how):
    def trainer(name, tensor):
        enter_container(folder / "made")
        client = attach()
        client.put(name, tensor)
        view = client.view(name)
        client.delete(name)
        yield
        client.put(name, client.get("kept") + view)
        yield view.copy()

    daemon = start()
    with daemon.connect(reconnect_timeout=HANG_GUARD_S) as host:
        host.put("kept", WEIGHT)
        first, second = spawn(trainer, "a", WEIGHT + 1), spawn(trainer, "b", WEIGHT + 2)
        first.step()
        second.step()
        both_bytes = usage(host)["pinned_bytes"]
        daemon.stop(how)
        start()
        overwrite_free_bytes(host)
        assert np.array_equal(first.step(), WEIGHT + 1)
        assert np.array_equal(host.get("a"), 2 * WEIGHT + 1)

        # Both are PID 1, and only the pins of the one that died may go.
        first.kill()
        wait_until(lambda: usage(host)["pinned_bytes"] == both_bytes // 2, host.stats)
        overwrite_free_bytes(host)
        assert np.array_equal(second.step(), WEIGHT + 2)
        second.kill()
        wait_until(lambda: usage(host)["pinned_bytes"] == 0, host.stats)


def test_a_container_that_dies_fails_its_version(start, folder, spawn):
    def rank_1():
        enter_container(folder / "made")
        writer = put_rows(join(attach(), 1), 1)
        yield
        writer.commit()

    with start().connect() as host:
        writer = put_rows(join(host, 0), 0)
        writer.commit()
        container = spawn(rank_1)
        container.step()
        container.kill()
        with raises(tarena.Error, "rank 1"):
            writer.wait(timeout=HANG_GUARD_S)


def test_root_of_a_user_namespace_is_only_what_it_is_on_the_host(start, spawn):
    if subprocess.run(["unshare", "--user", "true"], user=USER, check=False).returncode != 0:
        pytest.skip("needs user namespaces for ordinary users, which a chroot never has")

    def rootless():
        os.setgroups([READERS])
        os.setgid(USER)
        os.setuid(USER)
        libc = ctypes.CDLL(None)
        libc.prctl(PR_SET_DUMPABLE, 1)  # or /proc/self stays root's
        assert libc.unshare(CLONE_NEWUSER) == 0
        with open("/proc/self/uid_map", "w") as uids:
            uids.write(f"0 {USER} 1")
        client = daemon.connect()
        with raises(tarena.AccessError, f"user {USER} may only read"):
            client.delete("w")
        yield os.getuid(), client.get("w").tolist()

    daemon = start()
    with daemon.connect() as host:
        host.put("w", WEIGHT)
    assert spawn(rootless).step() == (0, WEIGHT.tolist())
