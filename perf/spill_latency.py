"""Small gets while the daemon spills at full rate, beside an echo loop with the same writes."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import CLIENT_CORE, GIB, POLLER_CORE, Result, Scale, require
from spilling import ARENA_BYTES, fast_path, flood, settled, spill_folder, spilling

Figures = dict[str, float]
ECHO = "echo loop"


def measure(side: str, scale: Scale, *arguments: object) -> Figures:
    """Runs one side of native/during_spill.c."""
    program = Path(os.environ["TARENA_BUILD_DIR"], "perf", "during_spill")
    sizes = [ARENA_BYTES // scale.divisor, GIB // scale.divisor]
    command = [program, side, CLIENT_CORE, *sizes, *arguments]
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    require(run.returncode == 0, run.stderr)
    return {name: float(value) for name, value in map(str.split, run.stdout.splitlines())}


def our_figures(scale: Scale) -> Figures:
    # The echo loop never sleeps either.
    with spilling(scale, busy_poll=True) as (server, client):
        flood(client)
        before = settled(client)
        figures = measure("tarena", scale, server.socket)
        after = settled(client)
    written_bytes = after["written_bytes"] - before["written_bytes"]
    require(after["reads"] == before["reads"], "the small tensor was not resident")
    require(written_bytes >= GIB // scale.divisor / 2, "the daemon did not spill")
    figures["write_bytes"] = written_bytes / (after["writes"] - before["writes"])
    figures["rate"] = written_bytes / figures["elapsed_ns"]
    return figures


def echo_figures(scale: Scale, ours: Figures) -> Figures:
    """With writes of the daemon's mean size, and as many in flight as it had at most."""
    write_bytes = max(round(ours["write_bytes"] / 4096), 1) * 4096
    depth = max(int(ours["depth"]), 1)
    with spill_folder(scale) as folder:
        figures = measure("echo", scale, folder / "echo", POLLER_CORE, write_bytes, depth)
    figures["rate"] = GIB // scale.divisor / figures["elapsed_ns"]
    return figures


def spill_interference(scale: Scale) -> Iterator[Result]:
    if not fast_path(scale, "spill_interference"):
        return
    rounds = []
    for number in range(scale.rounds(15)):
        if number % 2 == 0:
            ours = our_figures(scale)
            theirs = echo_figures(scale, ours)
        else:
            theirs = echo_figures(scale, ours)
            ours = our_figures(scale)
        rounds.append((ours, theirs))
    for key, name, unit, target in (
        ("tight_p99", "get of 64 B during spill, back to back, p99", "ns", 2),
        ("paced_p99", "get of 64 B during spill, at random moments, p99", "ns", 2),
        ("longest", "get of 64 B during spill, maximum", "ns", None),
        ("rate", "spill meanwhile", "GB/s", None),
    ):
        pairs = [(ours[key], theirs[key]) for ours, theirs in rounds]
        yield Result(name, unit, ECHO, at_most=target, pairs=pairs)


BENCHMARKS = [spill_interference]
