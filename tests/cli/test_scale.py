import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors
from checkpoint_files import assert_same, encode, entry
from cli_driver import Cli, wait_until
from safetensors.numpy import load_file, save_file

import tarena

GIB = 2**30


def peak_private_bytes(command):
    """Of a command that has to succeed. Arena pages are shared, so they do not count."""
    peak_kib = 0

    def sample():
        nonlocal peak_kib
        found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak_kib = max(peak_kib, int(found[1]) if found else 0)
        return process.poll() is not None

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(sample)
        finally:
            process.kill()
    assert process.returncode == 0
    return peak_kib * 1024


def test_many_small_tensors_go_in_batches(cli, client):
    values = np.arange(400_000, dtype=np.float32).reshape(-1, 4)
    tensors = {f"experts.{i}.weight": row for i, row in enumerate(values)}
    save_file(tensors, "in")
    assert cli.json("import", "in", "m")["tensors"] == 100_000
    cli.text("export", "m", "out")
    assert client.stats()["traffic"]["requests"] < 2000
    assert_same(load_file("out"), tensors)


@pytest.mark.native_only
def test_a_tensor_over_4_gib_streams_in_little_memory(make_server):
    size = 4 * GIB + 4099
    header = {"w": entry("U8", [size], 0, size), "z": entry("U8", [1], size, size + 1)}
    marks = {0: 1, 2 * GIB - 1: 2, 2 * GIB: 3, 4 * GIB - 1: 4, 4 * GIB: 5, size - 1: 6, size: 7}
    text = encode(header)
    with open("in", "wb") as file:
        file.write(text)
        for position, value in marks.items():
            file.seek(len(text) + position)
            file.write(bytes([value]))
    server = make_server(arena="4200MiB", huge_pages=False)
    cli = Cli(server.socket)
    try:
        assert 0 < peak_private_bytes(cli.command("import", "in", "m")) < GIB // 8
        with tarena.connect(server.socket) as client, client.read("m") as reader:
            assert reader.get("w", np.s_[4 * GIB - 1 : 4 * GIB + 1]).tolist() == [4, 5]
        assert 0 < peak_private_bytes(cli.command("export", "m", "out")) < GIB // 8
        with safetensors.safe_open("out", "np") as file:
            assert file.get_tensor("z").tolist() == [marks.pop(size)]
            assert {at: file.get_slice("w")[at : at + 1].item() for at in marks} == marks
    finally:
        for path in Path().iterdir():  # pytest keeps its folders
            path.unlink()
