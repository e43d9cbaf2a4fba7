"""From the start of a daemon that adopts 100,000 shards to its first get, beside memcpy."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import (
    CLIENT_CORE,
    GIB,
    KIB,
    MIB,
    POLLER_CORE,
    Result,
    Scale,
    memcpy,
    on_cores,
    require,
    seconds,
)
from spilling import settled, spill_folder, unique_words

import tarena

SETS = 100
SHARD_BYTES = 80 * KIB  # 100,000 are 95% of the arena, so that some spill


@contextmanager
def running(command: list[str]) -> Iterator[None]:
    """A daemon that serves until SIGKILL ends it."""
    with subprocess.Popen(
        [*command, "--ready-fd", "1"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            log = ""
            while (line := process.stdout.readline()) != "ready\n":
                require(line, f"tarenad did not start: {log}")
                log += line
            yield
        finally:
            process.kill()


@contextmanager
def lasting_daemon(scale: Scale, arena_bytes: int) -> Iterator[tuple[list[str], str]]:
    """The command and socket of a daemon that leaves its arena to the next, until this ends."""
    program = Path(os.environ["TARENA_BUILD_DIR"], "dataplane", "tarenad")
    with spill_folder(scale) as folder, tempfile.TemporaryDirectory(prefix="tarena-") as run:
        socket = f"{run}/tarena.sock"
        command = [str(program), "--socket", socket, "--spill-dir", str(folder)]
        command += ["--arena", str(arena_bytes), "--cores", str(POLLER_CORE)]
        try:
            yield command, socket
        finally:
            destroy = [*command, "--destroy", "--destroy-persisted"]
            ended = subprocess.run(destroy, capture_output=True, text=True, check=False)
            require(ended.returncode == 0, ended.stderr)


def check_set(client: tarena.Client, number: int, rows: np.ndarray) -> None:
    got = client.get_many(f"set{number}", [f"layers.{row}.weight" for row in range(len(rows))])
    require(np.array_equal(got, rows ^ np.uint64(number)), "wrong bytes after a restart")


def fill(client: tarena.Client, rows: np.ndarray) -> None:
    for number in range(SETS):
        with client.write(f"set{number}") as writer:
            marked = rows ^ np.uint64(number)
            writer.put_many((f"layers.{row}.weight", data) for row, data in enumerate(marked))
    require(settled(client)["evicted_bytes"] > 0, "nothing was spilled")


def memcpy_seconds(arena_bytes: int) -> float:
    """An eighth of it eight times, which is still far more than any cache holds."""
    source, copy = (np.ones(arena_bytes // 8, np.uint8) for _ in range(2))
    with on_cores(CLIENT_CORE):
        return sum(seconds(lambda: memcpy(copy, source)) for _ in range(8))


def restart(scale: Scale) -> Iterator[Result]:
    arena_bytes = 8 * GIB // scale.divisor
    rows = unique_words(1000 // scale.divisor * SHARD_BYTES).reshape(-1, SHARD_BYTES // 8)
    probe = np.arange(8)
    pairs, read_bytes = [], 0
    with lasting_daemon(scale, arena_bytes) as (command, socket):
        with running(command), tarena.connect(socket) as client:
            fill(client, rows)
            client.put("probe", probe)
            settled(client)
            before = client.stats()
        for number in range(scale.rounds(5)):
            memcpy_s = memcpy_seconds(arena_bytes)
            start = time.perf_counter()
            with running(command), tarena.connect(socket) as client:
                got = client.get("probe")
                pairs.append(((time.perf_counter() - start) * 1e3, memcpy_s * 1e3))
                require(np.array_equal(got, probe), "wrong bytes after a restart")
                read_bytes += settled(client)["read_bytes"]
                shards = client.stats()["catalog"]["shards"]
                require(shards == before["catalog"]["shards"], "shards were lost")
                check_set(client, number, rows)  # spilled
                check_set(client, SETS - 1 - number, rows)
                settled(client)
    name = f"restart with 100,000 shards in 8 GiB on {before['arena']['backing']}, to the first get"
    yield Result(name, "ms", "memcpy of 8 GiB", at_most=0.1, pairs=pairs)
    pair = read_bytes / MIB, SETS * rows.nbytes / MIB
    yield Result("tensor bytes read by those restarts", "MiB", "stored", at_most=0, pairs=[pair])


BENCHMARKS = [restart]
