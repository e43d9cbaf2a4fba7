"""Slicing against NumPy and casts against PyTorch, with each kernel variant that the CPU has.

A process picks its kernels once, so each variant gets its own daemon and its own client process.
"""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from python_support import CASTABLE

import tarena

CPU_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512vl", "avx512dq"},
}
PRESENT_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
SEEDS = 200


@pytest.fixture(params=[name for name, flags in CPU_FLAGS.items() if flags <= PRESENT_FLAGS])
def variant_server(request, make_server, monkeypatch):
    monkeypatch.setenv("TARENA_KERNELS", request.param)
    server = make_server()
    with tarena.connect(server.socket) as client:
        assert client.stats()["kernels"] == request.param
    return server


def test_slicing_matches_numpy(variant_server, run_script):
    here = Path(__file__).parent
    first_seed = list(CPU_FLAGS).index(os.environ["TARENA_KERNELS"]) * SEEDS
    views = run_script(
        (here / "slicing_property.py").read_text(),
        *(variant_server.socket, first_seed, SEEDS),
        PYTHONPATH=os.pathsep.join(filter(None, [str(here), os.getenv("PYTHONPATH")])),
    )
    assert int(views) > SEEDS / 2


@pytest.fixture(scope="module")
def torch_casts(torch, tmp_path_factory):
    """Every 16-bit pattern, and float32 on and beside ties, with what PyTorch makes of them."""
    low = [0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xEFFF, 0xF000, 0xFFFF]
    high = np.arange(1 << 16, dtype=np.uint32)
    patterns = {
        "float32": (high[:, None] << 16 | np.array(low, np.uint32)).reshape(-1),
        "bfloat16": high.astype(np.uint16),
        "float16": high.astype(np.uint16),
    }
    arrays = dict(patterns)
    for source, target in itertools.permutations(CASTABLE, 2):
        tensor = torch.from_numpy(patterns[source].view(np.uint8)).view(getattr(torch, source))
        arrays[f"{source}-{target}"] = tensor.to(getattr(torch, target)).view(torch.uint8).numpy()
    path = tmp_path_factory.mktemp("casts") / "casts.npz"
    np.savez(path, **arrays)
    return path


def test_casts_match_pytorch_bit_for_bit(variant_server, torch_casts, run_script):
    """A NaN only has to stay one: PyTorch's own scalar and vector paths differ on its bits."""
    output = run_script(
        """
        import sys, numpy as np, tarena

        np.seterr(invalid="ignore")
        client, arrays, checked = tarena.connect(sys.argv[1]), np.load(sys.argv[2]), 0
        for pair in [name for name in arrays if "-" in name]:
            source, target = pair.split("-")
            values, expected = arrays[source].view(source), arrays[pair].view(target)
            nan, bits = np.isnan(expected), f"u{expected.itemsize}"
            client.put("w", values)
            client.put("cast", values, dtype=target)
            for result in [
                client.get("cast"),
                client.get("w", dtype=target),
                client.get("w", np.s_[::-1], dtype=target)[::-1],
                client.get("w", out=client.empty(values.shape, target), dtype=target),
            ]:
                assert (np.isnan(result) == nan).all(), pair
                assert (result.view(bits) == expected.view(bits))[~nan].all(), pair
                checked += 1
        print(checked)
        """,
        variant_server.socket,
        torch_casts,
    )
    assert output == "24"
