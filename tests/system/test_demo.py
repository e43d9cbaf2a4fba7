"""The demo, run as a user runs it. Hugging Face is played by a server on loopback."""

import hashlib
import http.server
import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

# Under ASan these spend minutes starting Python, and reach no C that other tests do not.
pytestmark = pytest.mark.native_only

EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples"
HANG_GUARD_S = 180


def random_tensor(shape, dtype):
    """Random bits, and so also NaNs."""
    size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(size_bytes).bytes(size_bytes), dtype).reshape(shape)


TENSORS = {
    "matrix": random_tensor((101, 67), np.float32),
    "half": random_tensor((33, 9), ml_dtypes.bfloat16),
    "eighth": random_tensor((7, 5), ml_dtypes.float8_e4m3fn),
    "fewer rows than writers": random_tensor((3, 1), np.float64),
    "filter": random_tensor((5, 3, 2, 2), np.float16),
    "vector": random_tensor((13,), np.int8),
    "scalar": random_tensor((), np.int64),
    "empty": random_tensor((0, 4), np.float32),
}
MODEL_BYTES = sum(tensor.nbytes for tensor in TENSORS.values())
READ_BYTES = MODEL_BYTES + TENSORS["scalar"].nbytes  # both readers take the scalar


def save_whole(folder):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(TENSORS, folder / "model.safetensors")
    return folder / "model.safetensors"


def save_sharded(folder):
    folder.mkdir(parents=True, exist_ok=True)
    weight_map = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(TENSORS)}
    for file in set(weight_map.values()):
        save_file({k: v for k, v in TENSORS.items() if weight_map[k] == file}, folder / file)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": weight_map}))
    return index


@pytest.fixture
def dead_endpoint():
    with socket.socket() as reserved:  # bound but not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def hub(tmp_path):
    """The address of a server that gives the files under tmp_path/hub/OWNER/NAME."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = tmp_path / "hub" / self.path.lstrip("/").replace("/resolve/main", "")
            body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.fixture
def demo(tmp_path, dead_endpoint):
    """Runs the demo without torch, after the statements in `patch`."""

    def run(*arguments, endpoint=dead_endpoint, patch=""):
        code = f"import os, sys\nsys.modules['torch'] = None\nimport demo\n{patch}\ndemo.main()"
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "cache"), "no_proxy": "*"}
        # Output is collected to its end, so a process left behind would show as a timeout.
        return subprocess.run(
            [sys.executable, "-c", code, *arguments],
            cwd=EXAMPLES,
            env=env,
            capture_output=True,
            text=True,
            timeout=HANG_GUARD_S,
            check=False,
        )

    return run


def assert_moved(result, put_bytes=MODEL_BYTES, get_bytes=READ_BYTES):
    assert result.returncode == 0, result.stderr
    for label, size in ("4 writers, by rows", put_bytes), ("2 readers, by columns", get_bytes):
        assert re.search(rf"{label} +{size:,} +{size:,} +[\d.]+ +[\d.]+\n", result.stdout)
    assert "Every byte read matches" in result.stdout


def assert_failed(result, words):
    assert result.returncode == 1
    assert re.search(f"demo: error: .*{words}", result.stderr), result.stderr
    assert "Traceback" not in result.stderr
    assert "offline" not in result.stderr
    assert "matches" not in result.stdout


@pytest.mark.parametrize("save", [save_whole, save_sharded])
@pytest.mark.parametrize("by_folder", [False, True])
def test_local_model_moves_only_the_bytes_asked_for(demo, tmp_path, save, by_folder):
    path = save(tmp_path / "model")
    assert_moved(demo(path.parent if by_folder else path))


@pytest.mark.parametrize("save", [save_whole, save_sharded])
def test_hub_model_is_downloaded_and_then_works_from_the_cache(demo, tmp_path, hub, save):
    save(tmp_path / "hub/owner/tiny")
    online = demo("owner/tiny", endpoint=hub)
    assert_moved(online)
    assert "offline" not in online.stderr
    offline = demo("owner/tiny")
    assert_moved(offline)
    assert "offline: using the cached copy" in offline.stderr


def test_without_the_hub_it_generates_the_default_shapes(demo):
    result = demo()
    assert_moved(result, 352_816_128, 352_816_128)  # as in distilgpt2's file
    assert "offline" in result.stderr
    assert "generated in the shapes of distilbert/distilgpt2: 82 tensors" in result.stdout


def test_wrong_hub_name_is_an_error(demo, hub):
    assert_failed(demo("owner/typo", endpoint=hub), "'owner/typo'.*404")


@pytest.mark.parametrize("name", ["missing.safetensors", "./missing", "/no/such/folder", ""])
def test_missing_path_is_an_error(demo, name):
    assert_failed(demo(name), "is no file or folder")


def test_truncated_file_is_an_error(demo, tmp_path):
    path = save_whole(tmp_path)
    path.write_bytes(path.read_bytes()[:-1])
    assert_failed(demo(path), "cannot read .*model.safetensors")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[]", "as a safetensors index"),
        ('{"weight_map": {"a": "gone.safetensors"}}', "gone.safetensors"),
        ('{"weight_map": {"a": "part-0.safetensors"}}', "lists 'a'"),
        ('{"weight_map": {}}', "holds no safetensors data"),
    ],
)
def test_broken_index_is_an_error(demo, tmp_path, content, words):
    index = save_sharded(tmp_path)
    index.write_text(content)
    assert_failed(demo(index), words)


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ("demo.Writer.transfer = lambda self: os.kill(os.getpid(), 9)", r"writer \d died: Killed"),
        ("demo.Reader.__init__ = lambda *_: 1 / 0", r"reader \d failed: division by zero"),
        ("demo.Reader.transfer = lambda self: None", "differ from the model's"),
        (
            "put = demo.Writer.transfer\n"
            "def flip_a_bit(self):\n"
            "    self.buffer[-1] ^= self.step == 3\n"
            "    put(self)\n"
            "demo.Writer.transfer = flip_a_bit",
            "differ from the model's",
        ),
    ],
    ids=["killed writer", "failing reader", "nothing read", "one bit wrong in one round"],
)
def test_fault_in_a_child_fails_the_demo(demo, tmp_path, patch, words):
    assert_failed(demo(save_whole(tmp_path), patch=patch), words)


def test_children_end_with_a_killed_parent(demo, tmp_path):
    patch = "demo.Measurement.add_round = lambda *_: os.kill(os.getpid(), 9)"
    assert demo(save_whole(tmp_path), patch=patch).returncode == -9
