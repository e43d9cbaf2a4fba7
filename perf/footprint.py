"""What the daemon itself costs: processor time when idle, and memory outside the arena."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import MIB, Result, Scale, daemon, require

import tarena


def processor_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def idle(scale: Scale) -> Iterator[Result]:
    with daemon(16 * MIB) as server, tarena.connect(server.socket) as client:
        client.put("w", np.ones(4))
        before, start = processor_seconds(server.pid), time.monotonic()
        # A reader that waits for a version is the usual company of an idle daemon.
        try:
            client.read("w", after=client.versions("w")[-1], timeout=5 / scale.divisor)
            require(False, "a version came from nowhere")
        except TimeoutError:
            pair = (processor_seconds(server.pid) - before) * 1e3, (time.monotonic() - start) * 1e3
    yield Result("idle daemon's processor time", "ms", "elapsed", at_most=0.01, pairs=[pair])


def peak_bytes_outside_arena(pid: int, arena: dict[str, int | str]) -> int:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    peak = int(status["VmHWM"].split()[0]) * 1024
    # Huge pages are not counted as resident, and tmpfs pages are.
    return peak - (int(arena["size_bytes"]) if arena["backing"] == "tmpfs" else 0)


def memory(scale: Scale) -> Iterator[Result]:
    shards = 1_000_000 // scale.divisor
    row = np.ones((1, 16), np.float32)
    for per_tensor in (1, 1000):
        items = [
            (
                f"model.layers.{i // per_tensor}.mlp.weight",
                row,
                (per_tensor, 16),
                (i % per_tensor, 0),
            )
            for i in range(shards - shards % per_tensor)
        ]
        with daemon(shards * row.nbytes) as server, tarena.connect(server.socket) as client:
            with client.write("set") as writer:
                writer.put_many(items)
            stats = client.stats()
            require(stats["catalog"]["shards"] == len(items), "shards are missing")
            peak = peak_bytes_outside_arena(server.pid, stats["arena"])
        yield Result(
            f"daemon's peak memory, 1M shards, {per_tensor:,} a tensor",
            "MiB",
            "32 MiB + 512 B a shard",
            at_most=1,
            pairs=[(peak / MIB, 32 + 512 * len(items) / MIB)],
        )


BENCHMARKS = [idle, memory]
