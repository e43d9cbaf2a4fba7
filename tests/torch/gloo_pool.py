"""Processes that form a gloo group on loopback, and run the functions that a test sends them."""

import functools
import multiprocessing.connection
import os
import time
import traceback
from datetime import timedelta

HANG_GUARD_S = 180

# The server imports PyTorch once, and every process is a fork of it.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["torch.distributed.tensor", "torch.distributed.fsdp", "torch._dynamo"]
)


@functools.cache
def mesh_of(*shape):
    """In a worker: the mesh of the first ranks. All ranks must ask, since it makes groups."""
    import torch
    from torch.distributed.device_mesh import DeviceMesh

    ranks = torch.arange(torch.Size(shape).numel()).reshape(shape)
    return DeviceMesh("cpu", ranks, mesh_dim_names=("dp", "tp")[: len(shape)])


def _serve(pipe, store, rank, world):
    import torch
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["TORCH_FR_BUFFER_SIZE"] = "0"  # its log of collectives would look like a leak
    torch.set_num_threads(1)
    timeout = timedelta(seconds=HANG_GUARD_S)
    dist.init_process_group("gloo", f"file://{store}", timeout, world, rank)
    while call := pipe.recv():
        try:
            pipe.send((True, call()))
        except BaseException:  # pytest's outcomes are no Exceptions
            pipe.send((False, traceback.format_exc()))
    dist.destroy_process_group()


class GlooPool:
    """One launch of `world` ranks. After a failure it starts anew, since ranks may be stuck."""

    def __init__(self, folder, world):
        self.folder = folder
        self.world = world
        self.launches = 0
        self.workers = []

    def _launch(self):
        self.launches += 1
        store = self.folder / f"store-{self.launches}"
        for rank in range(self.world):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, store, rank, self.world))
            process.start()
            theirs.close()
            self.workers.append((process, ours))

    def start(self, function, *arguments, **keywords):
        """Has every rank call a module-level function. results() waits for them."""
        if not self.workers:
            self._launch()
        for _, pipe in self.workers:
            pipe.send(functools.partial(function, *arguments, **keywords))

    def results(self):
        """What the ranks returned, in their order. The first failure is raised."""
        deadline = time.monotonic() + HANG_GUARD_S
        waiting = {pipe: rank for rank, (_, pipe) in enumerate(self.workers)}
        results = [None] * self.world
        try:
            while waiting:
                ready = multiprocessing.connection.wait(waiting, deadline - time.monotonic())
                assert ready, f"ranks {list(waiting.values())} hang"
                rank = waiting.pop(ready[0])
                ok, results[rank] = ready[0].recv()
                assert ok, f"rank {rank} failed:\n{results[rank]}"
        except BaseException:
            self.close(patience_s=0)
            raise
        return results

    def run(self, function, *arguments, **keywords):
        self.start(function, *arguments, **keywords)
        return self.results()

    def close(self, patience_s=10):
        for process, pipe in self.workers:
            if patience_s and process.is_alive():
                pipe.send(None)
        for process, pipe in self.workers:
            process.join(patience_s)
            process.kill()
            process.join()
            pipe.close()
        self.workers = []
