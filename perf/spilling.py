"""What the benchmarks of the drive share: a daemon that spills, and its figures."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    CLIENT_CORE,
    MIB,
    SPARE_BYTES,
    Scale,
    daemon,
    on_cores,
    random_bytes,
    require,
)

import tarena

ARENA_BYTES = 256 * MIB
HANG_S = 300


@contextmanager
def spill_folder(scale: Scale) -> Iterator[Path]:
    """An empty folder on a drive that has finished with what came before."""
    with tempfile.TemporaryDirectory(prefix="perf-spill-", dir=scale.spill_dir) as folder:
        if not scale.quick:
            os.sync()
        yield Path(folder)


def settled(client: tarena.Client) -> dict[str, Any]:
    """The spill figures, once the daemon has no I/O in flight and has registered its arena."""
    give_up = time.monotonic() + HANG_S
    while True:
        spill: dict[str, Any] = client.stats()["spill"]
        if spill["in_flight"] == 0 and (spill["registered"] or spill["slower_because"]):
            require(spill["failed_reads"] + spill["failed_writes"] == 0, "the drive failed")
            return spill
        require(time.monotonic() < give_up, "the daemon's I/O never ended")
        time.sleep(0.0005)


def flood(client: tarena.Client) -> None:
    """Puts twice the arena, so that all else goes to disk and any further put causes a spill."""
    block = random_bytes(MIB)
    count = 2 * client.stats()["arena"]["size_bytes"] // MIB
    with client.write("flood") as writer:
        writer.put_many((str(number), block) for number in range(count))
    settled(client)


@contextmanager
def spilling(scale: Scale, **options: Any) -> Iterator[tuple[tarena.Server, tarena.Client]]:
    """A daemon with a fresh spill file, and a client on the first core."""
    arena_bytes = ARENA_BYTES // scale.divisor - SPARE_BYTES
    with (
        spill_folder(scale) as folder,
        daemon(arena_bytes, spill_dir=folder, **options) as server,
        tarena.connect(server.socket) as client,
        on_cores(CLIENT_CORE),
    ):
        yield server, client


def fast_path(scale: Scale, benchmark: str) -> dict[str, Any] | None:
    """A daemon's stats, or None where neither it nor a reference has io_uring and O_DIRECT."""
    with spilling(scale) as (_, client):
        spill = settled(client)
        if spill["engine"] == "io_uring" and spill["direct"]:
            return client.stats()
    print(f"{benchmark} is left out: {spill['slower_because']}", file=sys.stderr)
    return None


def unique_words(size_bytes: int) -> np.ndarray:
    """No word comes twice, so bytes from a wrong place show, and a drive finds nothing to fold."""
    words = np.arange(size_bytes // 8, dtype=np.uint64)
    words *= np.uint64(0x9E3779B97F4A7C15)
    return words
