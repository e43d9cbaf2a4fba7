"""Processes that a test steers, and ways to look at a daemon from outside."""

import contextlib
import multiprocessing
import os
import re
import signal
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import tarena

HANG_GUARD_S = 60
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

WEIGHT = np.arange(48, dtype=np.float32).reshape(8, 6)

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


class Peer:
    """A forked process that runs a generator from one `yield` to the next, when told to."""

    def __init__(self, script, *arguments):
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=self._obey, args=(theirs, script, arguments))
        self._process.start()
        theirs.close()
        self.pid = self._process.pid

    @staticmethod
    def _obey(pipe, script, arguments):
        steps = script(*arguments)
        while pipe.poll(10 * HANG_GUARD_S) and pipe.recv() == "step":
            try:
                pipe.send(next(steps))
            except tarena.Error as error:
                pipe.send(error)
            except BaseException:
                pipe.send(AssertionError(f"in pid {os.getpid()}:\n{traceback.format_exc()}"))

    def begin(self):
        """Lets it run to its next `yield` in the background."""
        self._pipe.send("step")

    def result(self):
        """What it yielded. Its exception is raised here."""
        assert self._pipe.poll(HANG_GUARD_S), f"pid {self.pid} hangs"
        result = self._pipe.recv()
        if isinstance(result, BaseException):
            raise result
        return result

    def step(self):
        self.begin()
        return self.result()

    def has_result(self):
        return self._pipe.poll()

    def exit(self):
        """Has it end in good order."""
        self._pipe.send("exit")
        wait_until(lambda: self._process.exitcode is not None)
        assert self._process.exitcode == 0

    def kill(self):
        self._process.kill()
        self._process.join()

    def discard(self):
        self.kill()
        self._pipe.close()


def step_together(peers):
    for peer in peers:
        peer.begin()
    return [peer.result() for peer in peers]


def wait_until(condition, explain=lambda: "the condition never came true"):
    deadline = time.monotonic() + HANG_GUARD_S
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.001)


def raises(kind, *phrases):
    """Expects an error whose message has all of these phrases."""
    pattern = "".join(f"(?=.*{re.escape(text)})" for text in phrases)
    return pytest.raises(kind, match=pattern or None)


def process_state(pid):
    """The letter that ps shows, or "X" once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: process_state(pid) == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def kill(pid):
    """For a process that someone else reaps."""
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: process_state(pid) in "ZX")


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def meminfo(key):
    """In bytes, or in pages for the counts of huge pages."""
    number, unit = re.search(
        rf"^{key}: +(\d+)( kB)?", Path("/proc/meminfo").read_text(), re.M
    ).groups()
    return int(number) * (KIB if unit else 1)


def usage(client):
    """The figures that a refused request must leave as they were."""
    stats = client.stats()
    return stats["catalog"] | {key: stats["arena"][key] for key in ("used_bytes", "pinned_bytes")}


def await_usage(client, expected):
    wait_until(lambda: usage(client) == expected, lambda: f"{usage(client)} is not {expected}")


@contextlib.contextmanager
def nothing_changes(client):
    before = usage(client)
    yield
    assert usage(client) == before


def traffic(client, key):
    return client.stats()["traffic"][key]


def clients_of(client, pid):
    return [entry for entry in client.stats()["clients"] if entry["pid"] == pid]


def overwrite_free_bytes(client):
    """Whatever was freed too early now reads as 0xEE."""
    buffers = []
    while size_bytes := client.stats()["arena"]["largest_free_bytes"]:
        # The daemon may meanwhile serve a request that a stopped client had already sent.
        with contextlib.suppress(tarena.ArenaFullError):
            buffers.append(client.empty(size_bytes, np.uint8))
            buffers[-1][:] = 0xEE


def join(client, rank, *, name="policy", step=7, world=2, **options):
    return client.write(name, step=step, rank=rank, world=world, **options)


def put_rows(writer, rank, *, world=2, tensor=WEIGHT):
    """Puts this rank's share of the rows, as the tensor "weight"."""
    first, last = (len(tensor) * edge // world for edge in (rank, rank + 1))
    writer.put("weight", tensor[first:last], shape=tensor.shape, offset=(first, 0))
    return writer


def commit_rows(client, rank, *, world=2, tensor=WEIGHT, **options):
    writer = put_rows(join(client, rank, world=world, **options), rank, world=world, tensor=tensor)
    writer.commit()
    return writer


def publish_rows(clients, *, tensor=WEIGHT, name="policy", **options):
    """Publishes with one rank for each client, checks the result, and gives its number."""
    writers = [
        commit_rows(client, rank, world=len(clients), tensor=tensor, name=name, **options)
        for rank, client in enumerate(clients)
    ]
    (version,) = {writer.wait(timeout=HANG_GUARD_S) for writer in writers}
    with clients[0].read(name) as reader:
        assert reader.version == version
        assert np.array_equal(reader.get("weight"), tensor)
    return version
