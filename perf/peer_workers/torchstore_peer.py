"""torchstore, with one storage volume on this host. Its argument is a scratch folder."""

import asyncio
import ctypes
import os
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import protocol


def provide_libcuda(folder: str) -> None:
    """Monarch cannot be imported without the driver's library, even to move CPU tensors."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        library, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("no_cuda.c")
        options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
        subprocess.run(["cc", *options, "-o", library, source], check=True)
        ctypes.CDLL(str(library))
        # For the processes that Monarch starts.
        paths = [folder, os.getenv("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))


def main() -> None:
    protocol.isolate()
    answers = protocol.take_output()
    os.environ.update(TMPDIR=sys.argv[1], DISABLE_OTEL_TRACING="1", DISABLE_OTEL_METRICS="1")
    provide_libcuda(sys.argv[1])
    import torch
    import torchstore
    from torchstore.transport.buffers import rdma_available

    run = asyncio.new_event_loop().run_until_complete

    async def put(source: np.ndarray, count: int) -> float:
        tensor = torch.from_numpy(source)
        start = time.perf_counter()
        for _ in range(count):
            await torchstore.put("w", tensor)
        elapsed = time.perf_counter() - start
        protocol.check((await torchstore.get("w")).numpy(), source)
        return elapsed

    async def get(source: np.ndarray, count: int) -> float:
        await torchstore.put("w", torch.from_numpy(source))
        destination = torch.zeros(source.shape, dtype=torch.uint8)
        start = time.perf_counter()
        for _ in range(count):
            await torchstore.get("w", destination)
        elapsed = time.perf_counter() - start
        protocol.check(destination.numpy(), source)
        return elapsed

    run(torchstore.initialize())
    try:
        transport = "RDMA" if rdma_available() else "Monarch RPC"
        protocol.serve(
            answers,
            f"torchstore {metadata.version('torchstore')}, {transport}",
            {"put": lambda *work: run(put(*work)), "get": lambda *work: run(get(*work))},
        )
    finally:
        run(torchstore.shutdown())


if __name__ == "__main__":
    main()
