"""The private daemon, and the programs that the package carries."""

import concurrent.futures
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pytest
from python_support import HANG_GUARD_S, process_state, wait_until

import tarena

SERVING = """
import os, signal, sys, tarena
server = tarena.serve("8MiB", huge_pages=False)
"""


def test_a_server_leaves_nothing_behind():
    descriptors = set(os.listdir("/proc/self/fd"))
    with tarena.serve(8 << 20, spill_dir=None, huge_pages=False) as server:
        with tarena.connect(Path(server.socket)) as client:
            arena = client.stats()["arena"]
        assert (arena["size_bytes"], arena["backing"]) == (8 << 20, "tmpfs")
        assert server.returncode is None
    assert (server.returncode, process_state(server.pid)) == (0, "X")
    assert "serving" in server.log()
    assert not Path(server.socket).parent.exists()
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    server.close()


def test_arguments_reach_the_daemon(make_server, tmp_path):
    core = min(os.sched_getaffinity(0))
    server = make_server(cores=[core], socket=tmp_path / "s", max_clients=2)
    with tarena.connect(tmp_path / "s") as client, tarena.connect(server.socket):
        assert client.stats()["poller"]["core"] == core
        with pytest.raises(tarena.DaemonConnectionError):
            tarena.connect(server.socket)
    server.close()
    assert list(tmp_path.iterdir()) == []


def test_startup_errors_carry_the_daemons_message(server):
    with pytest.raises(tarena.StartupError, match="plenty"):
        tarena.serve(arena="plenty")
    with pytest.raises(tarena.StartupError, match=server.socket):
        tarena.serve("8MiB", socket=server.socket)


def test_the_daemons_warnings_reach_the_user(tmp_path, monkeypatch):
    """A stand-in, since only root could take the machine's huge pages away."""
    daemon = tmp_path / "tarenad"
    daemon.write_text(
        "#!/bin/sh\necho 'tarenad: warning: using tmpfs' >&2\n"
        f"exec '{tarena._programs.path_of('tarenad')}' \"$@\"\n"
    )
    daemon.chmod(0o755)
    monkeypatch.setattr(tarena._server, "path_of", lambda _: daemon)
    with pytest.warns(tarena.DaemonWarning, match="^using tmpfs$") as caught:
        tarena.serve("8MiB", huge_pages=False).close()
    assert caught[0].filename == __file__


def test_tmpfs_is_never_a_silent_fallback():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with tarena.serve("8MiB") as server, tarena.connect(server.socket) as client:
            backing = client.stats()["arena"]["backing"]
    assert any("nr_hugepages" in str(entry.message) for entry in caught) == (backing == "tmpfs")


def test_a_long_temporary_folder(make_server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("x" * 100)))
    with tarena.connect(make_server().socket) as client:
        assert client.keys() == []


def test_a_killed_daemon_is_cleared_away(make_server):
    server = make_server(checked=False)
    os.kill(server.pid, signal.SIGKILL)
    server.close()
    assert server.returncode == -signal.SIGKILL
    assert not Path(server.socket).parent.exists()


def test_a_server_outlives_the_thread_that_started_it(make_server):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        server = pool.submit(make_server).result()
    time.sleep(0.1)
    with tarena.connect(server.socket) as client:
        assert client.keys() == []


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_the_daemon_goes_with_its_parent(ending):
    script = f"{SERVING}print(server.pid, server.socket, flush=True)\n{ending}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=HANG_GUARD_S)
    pid, socket = done.stdout.decode().split()
    wait_until(lambda: process_state(pid) in "XZ")
    assert not Path(socket).parent.exists()


def test_ctrl_c_and_a_forked_childs_exit_spare_the_daemon(run_script):
    script = """
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(os.getpid(), signal.SIGINT)
with server:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    print(tarena.connect(server.socket).put("w", 1), server.returncode)
"""
    assert run_script(SERVING + script) == "1 None"


@pytest.mark.parametrize("entry_point", ["run_cli", "run_daemon"])
def test_entry_points(run_script, entry_point):
    script = f"from tarena._programs import {entry_point}; {entry_point}()"
    assert tarena.__version__ in run_script(script, "--version")
