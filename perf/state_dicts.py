"""State dicts between real gloo ranks: a model resharded, many small DTensors, and peak memory."""

import ctypes
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from harness import MIB, Result, Scale, daemon, memcpy, require, seconds
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import tarena
import tarena.torch as tt

HANG_GUARD_S = 900
WRITERS = 4
READERS = 2


def _rank_main(work: Callable[..., Any], folder: str, rank: int, world: int, arguments, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore", UserWarning)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=world)
    pipe.send(work(*arguments))
    dist.barrier()
    dist.destroy_process_group()


def on_ranks(world: int, work: Callable[..., Any], *arguments: Any) -> list[Any]:
    """What `work` returns in each of `world` new processes."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch.distributed.tensor", "torch.distributed.checkpoint"])
    processes, pipes = [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(world):
                ours, theirs = context.Pipe()
                start = (work, folder, rank, world, arguments, theirs)
                processes.append(context.Process(target=_rank_main, args=start))
                processes[-1].start()
                theirs.close()
                pipes.append(ours)
            require(all(pipe.poll(HANG_GUARD_S) for pipe in pipes), "a rank hangs")
            results = [pipe.recv() for pipe in pipes]
            for process in processes:
                process.join(HANG_GUARD_S)
            return results
        finally:
            for process in processes:
                process.kill()


def gpt2_shapes(scale: Scale) -> dict[str, tuple[int, ...]]:
    width = 768 // scale.divisor
    shapes = {"wte.weight": (50257, width), "wpe.weight": (1024, width)}
    products = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4)}
    products["mlp.c_proj"] = (4, 1)
    for layer in range(1 if scale.quick else 12):
        for norm in ("ln_1", "ln_2"):
            shapes |= {f"h.{layer}.{norm}.{part}": (width,) for part in ("weight", "bias")}
        for name, (rows, columns) in products.items():
            shapes[f"h.{layer}.{name}.weight"] = (rows * width, columns * width)
            shapes[f"h.{layer}.{name}.bias"] = (columns * width,)
    return shapes | {"ln_f.weight": (width,), "ln_f.bias": (width,)}


def generated(shapes: dict[str, tuple[int, ...]], mesh: DeviceMesh, dim: int) -> dict[str, DTensor]:
    """Every element of the model has a bit pattern of its own."""
    state, first = {}, 1
    for name, shape in shapes.items():
        count = torch.Size(shape).numel()
        whole = torch.arange(first, first + count, dtype=torch.int32).view(torch.float32)
        state[name] = distribute_tensor(whole.view(shape), mesh, [Shard(dim)], src_data_rank=None)
        first += count
    return state


def locals_of(state: dict[str, DTensor]) -> list[torch.Tensor]:
    return [tensor.to_local() for tensor in state.values()]


def same_bits(left: list[torch.Tensor], right: list[torch.Tensor]) -> bool:
    pairs = zip(left, right, strict=True)
    return all(torch.equal(a.view(torch.int32), b.view(torch.int32)) for a, b in pairs)


def reshard_rounds(socket: str, folder: str, scale: Scale) -> list[dict[str, list[float]]]:
    """Ranks 0 to 3 write rows, and ranks 4 and 5 read columns. Gives when each did its part."""
    teams = [list(range(WRITERS)), list(range(WRITERS, WRITERS + READERS))]
    groups = [dist.new_group(team) for team in teams]
    writing = dist.get_rank() < WRITERS
    group = groups[not writing]
    state = generated(gpt2_shapes(scale), DeviceMesh.from_group(group, "cpu"), 0 if writing else -1)
    parts = locals_of(state)
    expected = [part.clone() for part in parts]
    client = tarena.connect(socket)

    def copy() -> None:
        for part, spare in zip(parts, expected, strict=True):
            memcpy(*(each.numpy() for each in ((spare, part) if writing else (part, spare))))

    ways: dict[str, Callable[[], object]] = {
        "tarena": lambda: (
            tt.put_state_dict(client, "gpt2", state, group=group)
            if writing
            else tt.get_state_dict(client, "gpt2", into=state)
        ),
        "memcpy": copy,
        "dcp": lambda: (dcp.save if writing else dcp.load)(
            state, checkpoint_id=folder, process_group=group
        ),
    }
    rounds = []
    for number in range(scale.rounds(5) + 1):
        for part in parts + expected:
            part.view(torch.int32).add_(1)  # so that an earlier round's bytes fail the check
        spans = {}
        for way in list(ways)[:: -1 if number % 2 else 1]:
            for part in () if writing else parts:
                part.zero_()
            for turn in (True, False):
                dist.barrier()
                if turn == writing:
                    start = time.monotonic()
                    ways[way]()
                    spans[way] = [start, time.monotonic()]
            dist.barrier()
            require(same_bits(parts, expected), f"{way} gave other bytes")
        rounds.append(spans)
    client.close()
    return rounds[1:]


def gpt2_reshard(scale: Scale) -> Iterator[Result]:
    size_bytes = sum(4 * torch.Size(shape).numel() for shape in gpt2_shapes(scale).values())
    with (
        daemon(3 * size_bytes + 16 * MIB, cores="none") as server,
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
    ):
        ranks = on_ranks(WRITERS + READERS, reshard_rounds, server.socket, folder, scale)

    def milliseconds(way: str) -> Iterator[float]:
        for spans in zip(*ranks, strict=True):
            yield 1e3 * sum(
                max(rank[way][1] for rank in team) - min(rank[way][0] for rank in team)
                for team in (spans[:WRITERS], spans[WRITERS:])
            )

    for way, reference, bound in (
        ("dcp", "torch.distributed.checkpoint on tmpfs", 1 / 5),
        ("memcpy", "two memcpys", 1.5),
    ):
        pairs = list(zip(milliseconds("tarena"), milliseconds(way), strict=True))
        name = "GPT-2, 4 row shards to 2 column shards, put plus get"
        yield Result(name, "ms", reference, at_most=bound, pairs=pairs)


def small_rounds(socket: str, scale: Scale) -> list[tuple[float, float]]:
    """Both ranks publish, and then rank 0 reads its rows while the other rests."""
    mesh = DeviceMesh("cpu", [0, 1])
    shapes = {f"layers.{i}.weight": (16, 16) for i in range(10_000 // scale.divisor)}
    state = generated(shapes, mesh, 0)
    parts = locals_of(state)
    expected = [part.clone() for part in parts]
    pairs = []

    def loop() -> None:
        for destination, source in zip(parts, expected, strict=True):
            destination.copy_(source)

    with tarena.connect(socket) as client:

        def get() -> None:
            tt.get_state_dict(client, "small", into=state)

        for _ in range(scale.rounds(7) + 1):
            # Each get is of a new version, as in training, and an earlier one fails the check.
            torch._foreach_add_([each.view(torch.int32) for each in (*parts, *expected)], 1)
            tt.put_state_dict(client, "small", state)
            if dist.get_rank() == 0:
                torch._foreach_zero_(parts)
                ours = seconds(get)
                require(same_bits(parts, expected), "the get gave other bytes")
                pairs.append((ours, seconds(loop)))
            dist.barrier()
    return pairs[1:]


def small_dtensors(scale: Scale) -> Iterator[Result]:
    with daemon(64 * MIB) as server:
        pairs = on_ranks(2, small_rounds, server.socket, scale)[0]
    yield Result(
        "get of 10,000 small DTensors, after the first step",
        "ms",
        "a loop of copy_",
        at_most=3,
        pairs=[(1e3 * ours, 1e3 * theirs) for ours, theirs in pairs],
    )


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def peak_of_get(socket: str, layers: int, width: int) -> int:
    mesh = DeviceMesh("cpu", [0, 1])
    shapes = {f"layers.{i}.weight": (width, 2048) for i in range(layers)}
    with tarena.connect(socket) as client:
        tt.put_state_dict(client, "model", generated(shapes, mesh, 0))
        state = generated(shapes, mesh, 1)
        expected = [part.clone() for part in locals_of(state)]
        torch._foreach_zero_(locals_of(state))
        # Freed memory that is still resident would hide new allocations.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = status_bytes("VmRSS") - status_bytes("RssShmem")
        tt.get_state_dict(client, "model", into=state)
        # On tmpfs, the pages of the arena that were read count as resident too.
        peak = status_bytes("VmHWM") - status_bytes("RssShmem")
    require(same_bits(locals_of(state), expected), "the get gave other bytes")
    return peak - before


def get_memory(scale: Scale) -> Iterator[Result]:
    for layers, rows in ((16, 1024), (32, 4096)):
        size_bytes = layers * rows * 2048 * 4
        with daemon(size_bytes // scale.divisor + 16 * MIB) as server:
            peaks = on_ranks(2, peak_of_get, server.socket, layers, rows // scale.divisor)
        name = f"peak extra memory of a first in-place get of {size_bytes // MIB:,} MiB"
        yield Result(name, "MiB", "limit", at_most=1, pairs=[(max(peaks) / MIB, 16)])


BENCHMARKS = [gpt2_reshard, small_dtensors, get_memory]
