"""tarenad's options, its socket and its cores, and what it leaves behind."""

import os
import re
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from system_support import MIB, WEIGHT, process_state, traffic, wait_until


def assert_serves(daemon):
    with daemon.connect() as client:
        client.put("w", WEIGHT)
        assert np.array_equal(client.get("w"), WEIGHT)
        assert client.stats()["pid"] == daemon.pid
        client.delete("w")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_it_says_one_line_and_if_empty_leaves_nothing(tarenad, folder, shm_folder, how):
    flags = ["--arena-dir", shm_folder / "a/b", "--huge-pages", "off"]
    flags += ["--state-dir", shm_folder / "e/f"]
    daemon = tarenad(*flags, socket=folder / "c/d/sock")
    with daemon.connect() as client:
        client.put("w", WEIGHT)
        with client.read("w"):
            assert (shm_folder / "a/b/tarena.arena").stat().st_blocks * 512 == 16 * MIB
            client.delete("w")
            daemon.stop(how)
    assert re.fullmatch(rf"tarenad: serving 16 MiB on {daemon.socket}, .*\n", daemon.log())
    assert [*folder.iterdir(), *shm_folder.iterdir()] == []


def test_it_ends_with_its_parent(tarenad, folder, spawn):
    def starter():
        yield tarenad("--ephemeral").pid

    parent = spawn(starter)
    pid = parent.step()
    assert (folder / "sock").is_socket()
    parent.kill()
    wait_until(lambda: process_state(pid) in "ZX")
    assert list(folder.iterdir()) == []


def test_a_second_daemon_on_the_same_socket(tarenad, folder):
    first = tarenad("--ephemeral")
    (folder / "alias").symlink_to(folder)
    for path in (folder / "sock", folder / "sock", folder / "alias/sock"):
        tarenad("--ephemeral", socket=path).expect_failure("another tarenad is serving", path)
    assert_serves(first)


def test_a_second_daemon_when_the_lock_file_was_cleaned_away(tarenad, folder):
    first = tarenad("--ephemeral")
    (folder / "sock.lock").unlink()
    tarenad("--ephemeral").expect_failure("is listening on", first.socket)
    assert_serves(first)


def test_a_daemon_that_lost_its_socket_does_not_remove_its_successors(tarenad, folder):
    first = tarenad("--ephemeral")
    for path in folder.iterdir():
        path.unlink()
    second = tarenad("--ephemeral")
    first.stop()
    assert_serves(second)
    tarenad("--ephemeral").expect_failure("another tarenad is serving")


def test_a_second_daemon_on_the_same_arena(tarenad, folder, shm_folder):
    first = tarenad("--arena-dir", shm_folder)
    with first.connect() as client:
        client.put("kept", WEIGHT)
        for _ in range(2):
            second = tarenad("--arena-dir", shm_folder, socket=folder / "second/sock")
            second.expect_failure("another tarenad is using the arena", shm_folder, "--arena-dir")
        assert np.array_equal(client.get("kept"), WEIGHT)
    assert not (folder / "second").exists()
    assert_serves(first)


def test_a_killed_daemons_socket_and_arena_are_taken_over(tarenad, folder, shm_folder):
    tarenad("--arena-dir", shm_folder).stop(signal.SIGKILL)
    assert (folder / "sock").is_socket()
    assert (shm_folder / "tarena.arena").exists()
    daemon = tarenad("--arena-dir", shm_folder)
    assert_serves(daemon)
    daemon.stop()
    assert [*folder.iterdir(), *shm_folder.iterdir()] == []


@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_what_is_no_socket_is_left_alone(tarenad, folder, shm_folder, kind):
    path = folder / "sock"
    {"file": path.touch, "folder": path.mkdir, "link": lambda: path.symlink_to("gone")}[kind]()
    before = path.lstat()
    tarenad("--arena-dir", shm_folder).expect_failure(path, "is not a socket")
    assert path.lstat() == before
    assert [*folder.iterdir(), *shm_folder.iterdir()] == [path]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM])
def test_another_programs_socket_is_left_alone(tarenad, folder, kind):
    with socket.socket(socket.AF_UNIX, kind) as other:
        other.bind(str(folder / "sock"))
        if kind != socket.SOCK_DGRAM:
            other.listen()
        tarenad("--ephemeral").expect_failure("another program is listening")
    assert list(folder.iterdir()) == [folder / "sock"]


def test_a_socket_path_that_cannot_be_used(tarenad, folder):
    tarenad("--ephemeral", socket=folder / ("s" * 108)).expect_failure("Linux allows 107")
    (folder / "file").touch()
    tarenad("--ephemeral", socket=folder / "file/sock").expect_failure("Not a directory")
    assert list(folder.iterdir()) == [folder / "file"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--frobnicate", 'unknown option "--frobnicate"'),
        ("--are 1GiB", 'unknown option "--are"'),
        ("stray", '"stray"'),
        ("--arena", "--arena takes SIZE"),
        ("--arena lots", '"lots"'),
        ("--arena -1", '"-1"'),
        ("--arena 0", "not between 1 MiB and 1 PiB"),
        ("--arena 99999999999999999999G", "--arena"),
        ("--busy-poll=yes", "--busy-poll takes no value"),
        ("--huge-pages maybe", "not auto, on or off"),
        ("--numa -1", "not auto, none, interleave or a node"),
        ("--cores 1-0", '"1-0"'),
        ("--cores 0,", '"0,"'),
        ("--cores 0,0", "core 0 is given twice"),
        ("--cores 99999", '"99999"'),
        ("--writers no-such-group", 'no group "no-such-group"'),
        ("--readers=", 'no group ""'),
        ("--max-clients 0", "not a number from 1"),
        ("--ready-fd 987", "not an open descriptor"),
        ("--state-dir", "--state-dir takes DIR"),
        ("--spill-dir", "--spill-dir takes DIR"),
        ("--spill-dir=", "--spill-dir"),
        ("--arena-dir=", "--arena-dir"),
        ("--spill-size 1GiB", "--spill-dir"),
        ("--spill-dir {d} --spill-size lots", '"lots"'),
        ("--spill-dir {d} --spill-size 1023KiB", "--spill-size"),
        ("--spill-dir {d} --spill-dir {d}2 --spill-size 1536KiB", "--spill-size"),
        ("--spill-dir {d} --spill-watermarks 50", '"50"'),
        ("--spill-dir {d} --spill-watermarks 90,75", '"90,75"'),
        ("--spill-dir {d} --spill-watermarks 50,101", '"50,101"'),
        ("--spill-dir {d} --spill-watermarks -1,50", '"-1,50"'),
        ("--spill-dir {d} --spill-watermarks 10,20,30", '"10,20,30"'),
        ("--spill-dir {d} --spill-io fast", '"fast"'),
        ("--destroy=all", "--destroy takes no value"),
    ],
)
def test_a_bad_option_is_misuse(tarenad, folder, flags, cause):
    flags = flags.format(d=folder / "spill")
    tarenad("--ephemeral", *flags.split()).expect_failure(cause, "--help", status=2)
    assert list(folder.iterdir()) == []


def affinities(pid):
    """Of the poller, and then of the copy workers."""
    threads = sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    return [os.sched_getaffinity(thread) for thread in sorted(threads, key=lambda tid: tid != pid)]


def test_by_default_the_poller_is_pinned_to_the_last_core(tarenad):
    assert affinities(tarenad("--ephemeral").pid) == [{max(os.sched_getaffinity(0))}]


def test_cores_none_pins_nothing(tarenad):
    daemon = tarenad("--ephemeral", "--cores", "none")
    assert affinities(daemon.pid) == [os.sched_getaffinity(0)]
    assert daemon.stats()["poller"]["core"] is None


@pytest.mark.parametrize("order", [1, -1])
def test_cores_pins_the_poller_and_its_workers(tarenad, two_cores, order):
    poller, worker = two_cores[::order]
    daemon = tarenad("--ephemeral", "--cores", f"{poller},{worker}")
    assert affinities(daemon.pid) == [{poller}, {worker}]
    tensor = np.arange(MIB, dtype=np.int32)
    with daemon.connect() as client:
        assert client.stats()["poller"].items() >= {"core": poller, "workers": 1}.items()
        client.put("w", tensor)
        assert np.array_equal(client.get("w", out=client.empty(MIB, np.int32)), tensor)
        assert traffic(client, "daemon_copied_bytes") == tensor.nbytes


@pytest.mark.parametrize("cores", ["1023", "{ours},1023"], ids=["poller", "worker"])
def test_a_core_that_does_not_exist(tarenad, folder, cores):
    cores = cores.format(ours=min(os.sched_getaffinity(0)))
    tarenad("--ephemeral", "--cores", cores).expect_failure("core 1023 does not exist")
    assert list(folder.iterdir()) == []


def test_only_busy_poll_keeps_the_poller_awake(tarenad, folder):
    sleepy = tarenad("--ephemeral")
    busy = tarenad("--ephemeral", "--busy-poll", socket=folder / "busy")
    with sleepy.connect() as client, busy.connect() as other:
        wait_until(lambda: other.stats() and client.stats()["poller"]["sleeps"] >= 5)
        assert other.stats()["poller"]["sleeps"] == 0
