"""The unshard of a grouped bucket, beside gloo's all_gather in the same processes.

Both sides start from filled local ranges, and end when every rank has every whole parameter as a
tensor. Ours also pays for joining the bucket and for letting go of it. The filling is not timed.
"""

import math
import multiprocessing.connection
import os
import tempfile
import time
import traceback
from collections.abc import Iterator
from datetime import timedelta
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier

from harness import MIB, Result, Scale, daemon, require

import tarena

WORLD = 4
LAYERS = 16
WARM_UP_ROUNDS = 2
TIMEOUT_S = 300

Span = tuple[float, float]  # on a clock that all processes share


def shapes_of(scale: Scale) -> dict[str, tuple[int, ...]]:
    """256 MiB of bfloat16 in 64 parameters."""
    rows, width = 2048 // scale.divisor, 2048
    layer = {"attention": (rows, width), "up": (rows - 2, width), "bias": (width,)}
    layer["norm"] = layer["bias"]
    return {f"{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}


class Rank:
    def __init__(self, rank: int, socket: str, store: str, barrier: Barrier, scale: Scale) -> None:
        import torch
        import torch.distributed as dist

        from tarena.torch import GroupedRaggedShard

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"file://{store}", timedelta(0, TIMEOUT_S), WORLD, rank)
        self.rank, self.barrier, self.shapes = rank, barrier, shapes_of(scale)
        self.client = tarena.connect(socket)
        self.sharding = GroupedRaggedShard(1, (1,) * WORLD)
        self.layout = self.sharding.layout(self.shapes)
        generator = torch.Generator().manual_seed(0)
        words = torch.empty(self.layout.total // 4, dtype=torch.int64)
        self.expected = words.random_(generator=generator).view(torch.int16)
        self.local = self.expected.chunk(WORLD)[rank].view(torch.bfloat16)
        self.gathered = torch.zeros(self.layout.total, dtype=torch.bfloat16)

    def start(self) -> float:
        self.barrier.wait()
        return time.monotonic()

    def since(self, start: float) -> Span:
        span = start, time.monotonic()
        self.barrier.wait()  # or untimed work would take the cores from slower ranks
        return span

    def params_in(self, buffer):
        places = zip(self.shapes.items(), self.layout.param_offsets, strict=True)
        return {
            name: buffer[offset : offset + math.prod(shape)].view(shape)
            for (name, shape), offset in places
        }

    def check(self, params) -> None:
        for name, expected in self.params_in(self.expected).items():
            found = params[name]
            require(found.dtype == self.local.dtype, f"{name} has the dtype {found.dtype}")
            require(found.view(expected.dtype).equal(expected), f"{name} has wrong bytes")

    def ours(self, step: int) -> list[Span]:
        start = self.start()
        writer = self.client.write("model", step=step, rank=self.rank, world=WORLD, keep=1)
        bucket = self.sharding.bucket(writer, "all", self.shapes, "bfloat16", zero=False)
        joining = self.since(start)

        bucket.flat.copy_(self.local)

        start = self.start()
        writer.commit()
        with self.client.read("model", version=writer.wait(TIMEOUT_S)) as reader:
            params = self.sharding.unshard(reader, self.shapes)
        unsharding = self.since(start)

        self.check(params)

        start = self.start()
        writer.close()
        del bucket, params
        return [joining, unsharding, self.since(start)]

    def theirs(self) -> list[Span]:
        import torch.distributed as dist

        start = self.start()
        dist.all_gather_into_tensor(self.gathered, self.local)
        params = self.params_in(self.gathered)
        span = self.since(start)
        self.check(params)
        return [span]

    def round(self, number: int) -> tuple[list[Span], list[Span]]:
        self.expected[::1024] += 1  # so that an earlier round's bytes fail the check
        if number % 2 == 0:
            return self.ours(number), self.theirs()
        theirs = self.theirs()
        return self.ours(number), theirs


def work(pipe: Connection, rounds: int, *arguments) -> None:
    import torch.distributed as dist

    try:
        rank = Rank(*arguments)
        pipe.send([rank.round(number) for number in range(rounds)])
        dist.destroy_process_group()
    except Exception:
        pipe.send(traceback.format_exc())


def run_ranks(socket: str, scale: Scale, rounds: int) -> list[list[tuple[list[Span], list[Span]]]]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tarena.torch"])
    barrier = context.Barrier(WORLD, timeout=TIMEOUT_S)
    processes, pipes, results = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(WORLD):
                ours, theirs = context.Pipe()
                arguments = (theirs, rounds, rank, socket, f"{folder}/store", barrier, scale)
                processes.append(context.Process(target=work, args=arguments))
                processes[-1].start()
                theirs.close()
                pipes.append(ours)
            while pipes:
                for pipe in multiprocessing.connection.wait(pipes):
                    pipes.remove(pipe)
                    results.append(pipe.recv())
                    require(not isinstance(results[-1], str), f"a rank failed:\n{results[-1]}")
        finally:
            for process in processes:
                process.join(0 if pipes else TIMEOUT_S)
                process.kill()
    return results


def elapsed(spans_by_rank: list[list[Span]]) -> float:
    """Each phase lasts from the first rank's start to the last rank's end."""
    return sum(
        max(end for _, end in phase) - min(start for start, _ in phase)
        for phase in zip(*spans_by_rank, strict=True)
    )


def unshard(scale: Scale) -> Iterator[Result]:
    rounds = WARM_UP_ROUNDS + scale.rounds(5)
    size_bytes = 2 * tarena.layout.grouped(shapes_of(scale), 1, (1,) * WORLD).total
    require(size_bytes * scale.divisor == 256 * MIB, f"the bucket has {size_bytes} bytes")
    with daemon(2 * size_bytes) as server, tarena.connect(server.socket) as client:
        by_rank = run_ranks(str(server.socket), scale, rounds)
        traffic = client.stats()["traffic"]
    require(traffic["view_bytes"] == rounds * WORLD * size_bytes, "not every parameter was a view")
    rates = [
        tuple(1 / elapsed([rank[number][side] for rank in by_rank]) for side in range(2))
        for number in range(WARM_UP_ROUNDS, rounds)
    ]
    name = f"unshard of a 256 MiB bucket, {WORLD} ranks"
    yield Result(name, "unshards/s", "gloo all_gather", at_least=10, pairs=rates)
    copied = sum(traffic[key] for key in ("put_bytes", "get_bytes", "daemon_copied_bytes"))
    require(copied == 0, f"the unshard copied {copied} bytes")
    pair = (copied / rounds / MIB, (WORLD - 1) * size_bytes / MIB)
    yield Result("bytes copied by that unshard", "MiB", "received by gloo", at_most=0, pairs=[pair])


BENCHMARKS = [unshard]
