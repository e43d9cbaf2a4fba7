"""A private daemon, which lives no longer than the process that started it."""

import atexit
import contextlib
import os
import secrets
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Iterable
from typing import Literal

from ._errors import DaemonWarning, StartupError
from ._programs import path_of

_MAX_SOCKET_PATH_BYTES = 107
_STOP_TIMEOUT_S = 30
_WARNING_PREFIX = "tarenad: warning: "


def _fresh_socket_path() -> str:
    """A path in a folder that does not exist: the daemon makes it, and so also removes it."""
    tail = f"tarena-{secrets.token_hex(8)}/tarena.sock"
    path = os.path.join(tempfile.gettempdir(), tail)
    return path if len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES else f"/tmp/{tail}"


class Server:
    """A running private daemon. serve() makes one."""

    def __init__(self, flags: list[str], socket: str | os.PathLike[str] | None) -> None:
        self._socket = _fresh_socket_path() if socket is None else os.path.abspath(socket)
        self._folder = os.path.dirname(self._socket) if socket is None else None
        self._owner_pid = os.getpid()
        self._lock = threading.RLock()
        self._final_log: str | None = None
        # A file, since a pipe that nobody drains would stall the daemon.
        self._log_fd = os.memfd_create("tarenad-log")
        ready_read, ready_write = os.pipe()
        flags = [*flags, "--socket", self._socket, "--ready-fd", str(ready_write)]
        with open(ready_read, "rb", buffering=0) as ready:
            try:
                self._process = subprocess.Popen(
                    [path_of("tarenad"), "--ephemeral", "--exit-with-parent", *flags],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log_fd,
                    stderr=self._log_fd,
                    pass_fds=[ready_write],
                    start_new_session=True,  # out of reach of the terminal's Ctrl-C
                )
            except (OSError, ValueError) as error:
                os.close(self._log_fd)
                raise StartupError(f"cannot run {path_of('tarenad')}: {error}") from error
            finally:
                os.close(ready_write)
            try:
                self._await_ready(ready.fileno())
            except BaseException:
                self.close()
                raise
        atexit.register(self.close)

    def _await_ready(self, ready_fd: int) -> None:
        poller = select.poll()
        poller.register(ready_fd, select.POLLIN)
        # End of file may never come: another thread can fork while the pipe is open here.
        while not (events := poller.poll(100)) and self._process.poll() is None:
            pass
        if not events or os.read(ready_fd, 16) != b"ready\n":
            status = self._process.wait()
            raise StartupError(self.log().strip() or f"tarenad ended with status {status}")
        for line in self.log().splitlines():
            if line.startswith(_WARNING_PREFIX):
                warnings.warn(line.removeprefix(_WARNING_PREFIX), DaemonWarning, stacklevel=4)

    @property
    def socket(self) -> str:
        """The path to give to connect()."""
        return self._socket

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        """The daemon's exit status as subprocess gives it, or None while it runs."""
        return self._process.poll() if os.getpid() == self._owner_pid else None

    def log(self) -> str:
        """All that the daemon has printed."""
        with self._lock:
            if self._final_log is not None:
                return self._final_log
            size_bytes = os.fstat(self._log_fd).st_size
            return os.pread(self._log_fd, size_bytes, 0).decode(errors="replace")

    def close(self) -> None:
        """Stops the daemon and waits for it. In a forked child this does nothing."""
        if os.getpid() != self._owner_pid:
            return
        with self._lock:
            if self._final_log is not None:
                return
            # In this order: a late SIGCONT would cancel the stop that a leak checker waits for.
            self._process.send_signal(signal.SIGCONT)
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
            self._process.kill()
            if self._process.wait() != 0 and self._folder is not None:
                shutil.rmtree(self._folder, ignore_errors=True)
            self._final_log = self.log()
            os.close(self._log_fd)
            atexit.unregister(self.close)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tarena.Server pid={self.pid} socket={self.socket!r}>"


def serve(
    arena: int | str = "1GiB",
    *,
    spill_dir: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    spill_size: int | str | None = None,
    socket: str | os.PathLike[str] | None = None,
    cores: int | str | Iterable[int] | None = None,
    huge_pages: bool | Literal["auto", "on", "off"] = "auto",
    numa: int | Literal["auto", "none", "interleave"] = "auto",
    busy_poll: bool = False,
    max_clients: int | None = None,
    writers: str | None = None,
    readers: str | None = None,
) -> Server:
    """Starts a private daemon and returns once it serves. The arguments are tarenad's flags.

    It runs until close(), the end of the `with` block or the end of this process, however that
    comes, and leaves nothing behind. So it can spill, to one folder or several, but not persist.
    """
    if isinstance(spill_dir, str | os.PathLike):
        spill_dir = [spill_dir]
    if isinstance(huge_pages, bool):
        huge_pages = "on" if huge_pages else "off"
    if isinstance(cores, Iterable) and not isinstance(cores, str):
        cores = ",".join(map(str, cores)) or "none"
    values = {
        "--arena": arena,
        "--spill-size": spill_size,
        "--cores": cores,
        "--huge-pages": huge_pages,
        "--numa": numa,
        "--max-clients": max_clients,
        "--writers": writers,
        "--readers": readers,
    }
    flags = ["--busy-poll"] if busy_poll else []
    for folder in spill_dir or ():
        flags += ["--spill-dir", os.fspath(folder)]
    for flag, value in values.items():
        if value is not None:
            flags += [flag, str(value)]
    return Server(flags, socket)
