"""Spilling ten times the arena and reading it back, beside fio, and what a slice reads."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import GIB, KIB, MIB, Result, Scale, require, seconds
from spilling import (
    ARENA_BYTES,
    fast_path,
    flood,
    settled,
    spill_folder,
    spilling,
    unique_words,
)

import tarena


class Rates(NamedTuple):
    """In GB/s."""

    write: float
    read: float


class Queue(NamedTuple):
    block_bytes: int
    depth: int

    def __str__(self) -> str:
        return f"{self.depth} x {self.block_bytes // KIB:,} KiB"


FIO_QUEUES = [Queue(256 * KIB, 128), Queue(MIB, 16), Queue(MIB, 64), Queue(4 * MIB, 16)]


def fio_memory(stats: dict[str, Any]) -> list[str]:
    """Buffers as good as the daemon's arena."""
    options = ["--fixedbufs"] if stats["spill"]["registered"] else []
    return options + (["--iomem=mmaphuge"] if stats["arena"]["backing"] != "tmpfs" else [])


def fio_rate(file: Path, direction: str, queue: Queue, size_bytes: int, memory: list[str]) -> float:
    command = [
        *("fio", "--name=reference", f"--filename={file.name}", "--output-format=json"),
        *("--ioengine=io_uring", "--direct=1", "--registerfiles", *memory),
        *(f"--rw={direction}", f"--size={size_bytes}"),
        *(f"--bs={queue.block_bytes}", f"--iodepth={queue.depth}"),
    ]
    run = subprocess.run(command, cwd=file.parent, capture_output=True, text=True, check=False)
    require(run.returncode == 0, f"fio failed: {run.stderr}")
    figures = json.loads(run.stdout[run.stdout.index("{") :])["jobs"][0][direction]
    require(figures["io_bytes"] == size_bytes, "fio stopped early")
    return float(figures["bw_bytes"]) / 1e9


def fio_rates(
    scale: Scale, size_bytes: int, memory: list[str], writes: Queue, reads: Queue
) -> Rates:
    """Writes a fresh file and reads it once. fio allocates the file before its clock starts."""
    with spill_folder(scale) as folder:
        return Rates(
            fio_rate(folder / "fio", "write", writes, size_bytes, memory),
            fio_rate(folder / "fio", "read", reads, size_bytes, memory),
        )


def best_fio_queues(scale: Scale, memory: list[str]) -> tuple[Queue, Queue]:
    """For writes and for reads."""
    if scale.quick:
        return Queue(MIB, 2), Queue(MIB, 2)
    tried = {queue: fio_rates(scale, GIB, memory, queue, queue) for queue in FIO_QUEUES}
    return max(tried, key=lambda q: tried[q].write), max(tried, key=lambda q: tried[q].read)


def our_rates(scale: Scale, source: np.ndarray, out: np.ndarray, tensor_bytes: int) -> Rates:
    """Counts the bytes that the drive took or gave, not those that were put or got."""
    puts, gets = (
        {f"t{number}": row for number, row in enumerate(array.reshape(-1, tensor_bytes // 8))}
        for array in (source, out)
    )
    out.fill(0)

    def put(client: tarena.Client) -> None:
        with client.write("set") as writer:
            writer.put_many(puts)
        settled(client)

    with spilling(scale) as (_, client):
        flood(client)
        before = settled(client)
        put_s = seconds(partial(put, client))
        written_bytes = settled(client)["written_bytes"] - before["written_bytes"]
        flood(client)
        before = settled(client)
        get_s = seconds(partial(client.get_many, "set", gets))
        read_bytes = settled(client)["read_bytes"] - before["read_bytes"]
    require(np.array_equal(out, source), "wrong bytes came back")
    require(min(written_bytes, read_bytes) >= 0.9 * source.nbytes, "the data was not on disk")
    # Nor does a byte count twice, should the daemon write or read it twice.
    return Rates(
        min(written_bytes, source.nbytes) / put_s / 1e9,
        min(read_bytes, source.nbytes) / get_s / 1e9,
    )


def spill(scale: Scale) -> Iterator[Result]:
    if not (stats := fast_path(scale, "spill")):
        return
    memory = fio_memory(stats)
    writes, reads = best_fio_queues(scale, memory)
    source = unique_words(10 * ARENA_BYTES // scale.divisor)
    out = np.empty_like(source)
    sizes = {"64 KiB": 64 * KIB // scale.divisor, "64 MiB": 64 * MIB // scale.divisor}
    pairs: dict[str, list[tuple[Rates, Rates]]] = {label: [] for label in sizes}
    # fio runs between the two sizes, which swap places every round.
    for number in range(1 if scale.quick else 4):
        first, last = list(sizes)[:: 1 if number % 2 == 0 else -1]
        ours = our_rates(scale, source, out, sizes[first])
        theirs = fio_rates(scale, source.nbytes, memory, writes, reads)
        pairs[first].append((ours, theirs))
        pairs[last].append((our_rates(scale, source, out, sizes[last]), theirs))
    for way, (work, queue) in enumerate((("spill", writes), ("read-back", reads))):
        for label, rounds in pairs.items():
            rates = [(ours[way], theirs[way]) for ours, theirs in rounds]
            name = f"{work} of 10x the arena, tensors of {label}"
            yield Result(name, "GB/s", f"fio, {queue}", at_least=0.9, pairs=rates)


def spilled_slices(scale: Scale) -> Iterator[Result]:
    words = unique_words(GIB // scale.divisor)
    # Rows shorter than a checksum's block cannot be read alone, so they have no target.
    for row_bytes, spread, target in ((16, False, 0.02), (16, True, 0.02), (4, True, None)):
        source = words.reshape(-1, row_bytes * KIB // 8)
        start = len(source) // 3
        rows = np.s_[::100] if spread else np.s_[start : start + len(source) // 100]
        with spilling(scale) as (_, client):
            client.put("w", source)
            flood(client)
            with client.read("w") as reader:
                require(not any(shard.in_arena for shard in reader.shards("w")), "it is resident")
            before = settled(client)["read_bytes"]
            got = client.get("w", rows)
            read_bytes = settled(client)["read_bytes"] - before
        require(np.array_equal(got, source[rows]), "wrong slice")
        require(read_bytes >= got.nbytes, "the slice did not come from disk")
        which = "every 100th row" if spread else "1% of the rows, adjacent"
        name = f"read for a slice of a spilled 1 GiB: {which}, of {row_bytes} KiB"
        pair = read_bytes / MIB, source.nbytes / MIB
        yield Result(name, "MiB", "the tensor", at_most=target, pairs=[pair])


BENCHMARKS = [spill, spilled_slices]
