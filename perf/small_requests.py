"""Small requests from C, beside a cache line's round trip and at ten times the scale."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import CLIENT_CORE, GIB, MIB, POLLER_CORE, Result, Scale, daemon, require

TRIP = "cache-line round trip"


def measure(
    name: str, scale: Scale, *, daemons: int = 1, arena_bytes: int = 32 * MIB, **options: Any
) -> dict[str, list[tuple[float, float]]]:
    """Runs one benchmark of native/, and gives its pairs by name."""
    program = Path(os.environ["TARENA_BUILD_DIR"], "perf", "small_requests")
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(daemon(arena_bytes, **options)).socket for _ in range(daemons)
        ]
        arguments = [name, CLIENT_CORE, POLLER_CORE, scale.rounds(9), scale.divisor, *sockets]
        run = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, check=False
        )
    require(run.returncode == 0, run.stderr)
    pairs = defaultdict(list)
    for line in run.stdout.splitlines():
        label, ours, theirs = line.split()
        pairs[label].append((float(ours), float(theirs)))
    return dict(pairs)


def latency(scale: Scale) -> Iterator[Result]:
    pairs = measure("latency", scale)
    yield Result("get of 64 B, median", "ns", TRIP, at_most=3, pairs=pairs["get"])
    yield Result("get of a 64 B slice, median", "ns", TRIP, at_most=3, pairs=pairs["slice"])
    yield Result("get of 64 B, pipelined", "ns", TRIP, at_most=0.5, pairs=pairs["pipelined"])
    # Installing the filter that forbids system calls takes long enough for a poller to doze off.
    pairs = measure("system_calls", scale, busy_poll=True)
    yield Result("gets in a row without a system call", "gets", "tried", 1, pairs=pairs["gets"])


def interference(scale: Scale) -> Iterator[Result]:
    pairs = measure("interference", scale, arena_bytes=2 * GIB // scale.divisor)
    yield Result(
        "get of 64 B beside a 1 GiB copy, p99", "ns", TRIP, at_most=200, pairs=pairs["p99"]
    )


def wakeups(scale: Scale) -> Iterator[Result]:
    pairs = measure("wakeups", scale)["lost"]
    require(pairs[0][0] == 0, "a wake-up was lost")
    yield Result("lost wake-ups", "gets", "sent as it dozes off", at_most=0, pairs=pairs)


def scaling(scale: Scale) -> Iterator[Result]:
    operations = {"put": "put, each", "get": "random get", "get_all": "get of all, each"}
    for name, many, few in (
        ("tensors", "100,000 tensors", "10,000"),
        ("shards", "1,024 shards", "102"),
        ("idle_clients", "500 idle clients", "50"),
    ):
        pairs = measure(name, scale, daemons=2)
        if name == "idle_clients":
            operations = {"put": "put", "get": "get"}
        for label, operation in operations.items():
            yield Result(f"{many}: {operation}", "ns", few, at_most=1.5, pairs=pairs[label])


BENCHMARKS = [latency, interference, wakeups, scaling]
