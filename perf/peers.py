"""Puts and gets from Python, beside Ray, Redis, torchstore, Mooncake Store and Vineyard.

Each peer runs from peer_workers/ in namespaces of its own: the network has nothing but loopback,
since Ray and torchstore probe outside addresses, and its processes all end with the first.
"""

import functools
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import (
    KIB,
    MIB,
    Result,
    Scale,
    as_rates,
    attached,
    attached_on_both_cores,
    random_bytes,
    require,
)
from turns import pass_turn

import tarena

ANSWER_TIMEOUT_S = 300
UNSHARE = [
    "unshare",
    *([] if os.geteuid() == 0 else ["--map-root-user"]),
    *("--net", "--pid", "--mount-proc", "--kill-child"),
]

Attach = Callable[[int], AbstractContextManager[tarena.Client]]
Work = Callable[[tarena.Client, np.ndarray, int], float]


class Rounds(NamedTuple):
    warm_up: int
    timed: int
    small_calls: int  # of the peer's, in each round


# Ray frees objects in the background, so its first few puts still touch new pages.
ROUNDS = Rounds(warm_up=5, timed=11, small_calls=1000)
SLOW_ROUNDS = Rounds(warm_up=1, timed=3, small_calls=200)
SHORT_ROUNDS = 41


class PeerGoneError(Exception):
    """The peer crashed, or gave no answer in time."""


class Peer:
    """A running worker. peer_workers/protocol.py describes what it is asked."""

    def __init__(self, process: subprocess.Popen[str], log: Path, rounds: Rounds) -> None:
        self.rounds = rounds
        self._process = process
        self._log = log
        self.label = self._answer()

    def _answer(self) -> str:
        ready, _, _ = select.select([self._process.stdout], [], [], ANSWER_TIMEOUT_S)
        line = self._process.stdout.readline() if ready else ""
        if not line:
            raise PeerGoneError(self._log.read_text(errors="replace")[-4000:])
        return line.strip()

    def ask(self, line: str) -> str:
        print(line, file=self._process.stdin, flush=True)
        return self._answer()

    def seconds(self, operation: str, size_bytes: int, count: int) -> float:
        return float(self.ask(f"{operation} {size_bytes} {count}"))


@contextmanager
def started(
    name: str, python: str = sys.executable, rounds: Rounds = ROUNDS, **environment: str
) -> Iterator[Peer]:
    """The peer may use every core."""
    script = Path(__file__).with_name("peer_workers") / f"{name}_peer.py"
    # In /tmp, since the paths of Ray's sockets have little room.
    with tempfile.TemporaryDirectory(prefix="peer-", dir="/tmp") as folder:
        log = Path(folder, "log")
        with log.open("w") as output:
            process = subprocess.Popen(
                [*UNSHARE, python, script, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                text=True,
                env=os.environ | environment,
            )
        try:
            yield Peer(process, log, rounds)
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=30)
            process.kill()
            process.wait()


def leave_out(name: str, reason: str) -> None:
    print(f"| {name} is left out: {reason} | | | | |", flush=True)


@functools.cache
def namespace_fault() -> str:
    trial = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True, check=False)
    return "" if trial.returncode == 0 else trial.stderr.strip() or "unshare failed"


def can_isolate(name: str) -> bool:
    if fault := namespace_fault():
        require(os.getenv("CI") != "true", f"{name} needs a network namespace: {fault}")
        leave_out(name, f"no privilege to make a network namespace ({fault})")
    return not fault


def put(client: tarena.Client, source: np.ndarray, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        client.put("w", source, keep=1)
    elapsed = time.perf_counter() - start
    require(np.array_equal(client.view("w"), source), "a put stored wrong bytes")
    return elapsed


def read_repeatedly(read: Callable[[str], np.ndarray], source: np.ndarray, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = read("w")
    elapsed = time.perf_counter() - start
    require(np.array_equal(result, source), "a read gave wrong bytes")
    return elapsed


def get_new(client: tarena.Client, source: np.ndarray, count: int) -> float:
    client.put("w", source, keep=1)
    return read_repeatedly(client.get, source, count)


def get_in_place(client: tarena.Client, source: np.ndarray, count: int) -> float:
    client.put("w", source, keep=1)
    destination = np.ones_like(source)
    start = time.perf_counter()
    for _ in range(count):
        client.get("w", out=destination)
    elapsed = time.perf_counter() - start
    require(np.array_equal(destination, source), "a get gave wrong bytes")
    return elapsed


def view(client: tarena.Client, source: np.ndarray, count: int) -> float:
    client.put("w", source, keep=1)
    return read_repeatedly(client.view, source, count)


def seconds_each(
    work: Work,
    peer: Peer,
    operation: str,
    size_bytes: int,
    counts: tuple[int, int],
    rounds: int,
    attach: Attach = attached,
) -> list[tuple[float, float]]:
    """Seconds for one operation, ours and the peer's in turns, once both stores are warm."""
    source = random_bytes(size_bytes)
    our_count, their_count = counts
    pairs = []
    with attach(3 * size_bytes) as client:
        for _ in range(peer.rounds.warm_up + rounds):
            pass_turn()
            source[:: size_bytes // 16] += 1  # so that an earlier round's bytes fail the check
            ours = work(client, source, our_count) / our_count
            pairs.append((ours, peer.seconds(operation, size_bytes, their_count) / their_count))
    return pairs[peer.rounds.warm_up :]


def large(
    work: Work,
    peer: Peer,
    operation: str,
    scale: Scale,
    at_least: float | None = None,
    *,
    helped: bool = False,
) -> Result:
    size_bytes, rounds = 256 * MIB // scale.divisor, scale.rounds(peer.rounds.timed)
    attach = attached_on_both_cores if helped else attached
    pairs = seconds_each(work, peer, operation, size_bytes, (1, 1), rounds, attach)
    name = f"{operation} of 256 MiB" + (", two copy threads" if helped else "")
    return Result(name, "GB/s", peer.label, at_least, pairs=as_rates(pairs, size_bytes))


def call_rates(
    work: Work, peer: Peer, operation: str, size_bytes: int, scale: Scale
) -> list[tuple[float, float]]:
    counts = (20_000 // scale.divisor, peer.rounds.small_calls // scale.divisor)
    rounds = scale.rounds(peer.rounds.timed)
    if scale.compared:  # short turns, which meet the same noise
        counts, rounds = (2000, 1), SHORT_ROUNDS
    pairs = seconds_each(work, peer, operation, size_bytes, counts, rounds)
    return [(1 / ours, 1 / theirs) for ours, theirs in pairs]


def small(
    work: Work, peer: Peer, operation: str, scale: Scale, at_least: float | None = None
) -> Result:
    rates = call_rates(work, peer, operation, 4 * KIB, scale)
    return Result(f"{operation} of 4 KiB from Python", "calls/s", peer.label, at_least, pairs=rates)


def puts_and_gets(peer: Peer, scale: Scale) -> Iterator[Result]:
    for size in (small, large):
        yield size(put, peer, "put", scale)
        yield size(get_in_place, peer, "get", scale)


def python_apart(name: str) -> str | None:
    """Of the peer's own environment, or None if the peer has to be left out."""
    if not (python := os.getenv(f"TARENA_{name.upper()}_PYTHON")):
        leave_out(name, "it needs an environment of its own, which only ./dev bench installs")
    return python if python and can_isolate(name) else None


def ray(scale: Scale) -> Iterator[Result]:
    if can_isolate("Ray"):
        with started("ray") as peer:
            yield large(put, peer, "put", scale, at_least=3)
            yield large(put, peer, "put", scale, at_least=3, helped=True)
            yield small(get_new, peer, "get", scale, at_least=50)


def redis(scale: Scale) -> Iterator[Result]:
    if can_isolate("Redis"):
        with started("redis") as peer:
            yield small(get_new, peer, "get", scale, at_least=10)


def torchstore(scale: Scale) -> Iterator[Result]:
    if python := python_apart("torchstore"):
        try:
            with started("torchstore", python, SLOW_ROUNDS) as peer:
                yield from puts_and_gets(peer, scale)
        except PeerGoneError as gone:  # its own messages can time out on two cores
            print(gone, file=sys.stderr)
            leave_out("the rest of torchstore", "it crashed")


def mooncake(scale: Scale) -> Iterator[Result]:
    if python := python_apart("Mooncake"):
        with started("mooncake", python) as peer:
            yield from puts_and_gets(peer, scale)
            yield large(get_in_place, peer, "get", scale, helped=True)


def vineyard(scale: Scale) -> Iterator[Result]:
    if python := python_apart("Vineyard"):
        with started("vineyard", python) as peer:
            yield from puts_and_gets(peer, scale)
            rates = call_rates(view, peer, "view", 256 * MIB // scale.divisor, scale)
            yield Result("view of 256 MiB from Python", "calls/s", peer.label, pairs=rates)


BENCHMARKS = [ray, redis, torchstore, mooncake, vineyard]
