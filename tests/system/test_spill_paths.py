"""Where the fast path is refused, the daemon spills all the same, and says which path and why."""

import ctypes
import errno
import os
import resource
import struct

import numpy as np
import pytest
from spill_support import assert_noise, evict_all, noise, put_noise, tier
from system_support import KIB, MIB

PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 22, 24, 38
SECCOMP_MODE_FILTER, CAP_IPC_LOCK = 2, 14
IO_URING_CALLS = {"setup": 425, "enter": 426, "register": 427}  # on every architecture

libc = ctypes.CDLL(None, use_errno=True)


def prctl(*arguments):
    if libc.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0, 0)[:5])) != 0:
        raise OSError(ctypes.get_errno(), "prctl")


def refusing(call, code):
    """A seccomp filter like Docker's, for one system call."""
    load_number, jump_if_equal, give, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, call)]
    steps += [(give, 0, 0, fail | code), (give, 0, 0, allow)]

    def confine():
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
        program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
        prctl(PR_SET_NO_NEW_PRIVS, 1)
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))

    return confine


def with_little_memlock():
    if os.geteuid() == 0:
        prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (MIB, MIB))


def check_path(store, phrases, expected, **options):
    """Spills, reads back, persists and reboots on that path."""
    store.arena_bytes = 2 * MIB
    client = store.start(**options)
    put_noise(client, range(4), 1000 * KIB + 1)
    put_noise(client, range(4, 20), 1001)
    client.persist("0")
    evict_all(client)
    assert tier(client, 1) == tier(client, 19) == "disk"
    assert np.array_equal(client.get("1", np.s_[70_001::-9]), noise(1)[70_001::-9])
    assert_noise(client, range(4), 1000 * KIB + 1)
    assert_noise(client, range(4, 20), 1001)

    figures = client.stats()["spill"]
    assert {key: figures[key] for key in expected} == expected
    assert figures["failed_reads"] == figures["failed_writes"] == 0
    for text in (figures["slower_because"], " ".join(store.daemon.warnings())):
        assert bool(text) == bool(phrases), text
        assert all(phrase in text for phrase in phrases), text

    store.lose_memory()
    assert_noise(store.start(**options), [0], 1000 * KIB + 1)


@pytest.fixture
def fast_machine(tarenad, folder):
    probe = tarenad("--ephemeral", "--spill-dir", folder, socket=folder / "probe")
    if why := probe.stats()["spill"]["slower_because"]:
        pytest.skip(f"needs the fast path: {why}")
    probe.stop()


@pytest.mark.usefixtures("fast_machine")
def test_the_fast_path(store):
    check_path(store, [], {"engine": "io_uring", "direct": True, "registered": True})


@pytest.mark.parametrize(
    ("call", "code"),
    [*((call, errno.EPERM) for call in IO_URING_CALLS), ("setup", errno.ENOSYS)],
)
def test_io_uring_is_blocked(store, call, code):
    confine = refusing(IO_URING_CALLS[call], code)
    check_path(store, ["io_uring", "seccomp"], {"engine": "threads"}, confine=confine)


def test_threads_are_asked_for(store):
    store.flags += ["--spill-io", "threads"]
    check_path(store, ["--spill-io"], {"engine": "threads", "registered": False})


@pytest.mark.usefixtures("fast_machine")
def test_the_memlock_limit_is_low(store):
    expected = {"engine": "io_uring", "direct": True, "registered": False}
    check_path(store, ["memlock", "1 MiB", "ulimit -l"], expected, confine=with_little_memlock)


def test_the_file_system_refuses_direct_io(store, mounts):
    mounts.run("umount", "/dev/shm")  # which uncovers the store's folders
    store.spill_dirs[0].mkdir()
    mounts.run("mount", "-t", "ramfs", "none", store.spill_dirs[0])
    store.flags += ["--spill-size", "16MiB"]
    check_path(store, ["O_DIRECT"], {"direct": False}, prefix=mounts.prefix)
