"""tarenad started from a command line, for what tarena.serve() does not offer."""

import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from system_support import HANG_GUARD_S

import tarena
from tarena._programs import path_of


class Daemon:
    """Starts tarenad, and returns once it serves or has ended."""

    def __init__(self, socket, flags, prefix):
        self.socket = str(socket)
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        ready, theirs = os.pipe()
        command = [*prefix, path_of("tarenad"), "--socket", socket, "--arena", "16MiB"]
        command += ["--exit-with-parent", "--ready-fd", theirs, *flags]
        self._process = subprocess.Popen(
            list(map(str, command)), stdout=self._log, stderr=self._log, pass_fds=[theirs]
        )
        self.pid = self._process.pid
        os.close(theirs)
        with open(ready, "rb", buffering=0) as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            assert poller.poll(HANG_GUARD_S * 1000), "tarenad hangs at start-up"
            self.serving = pipe.read(16) == b"ready\n"

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def connect(self, **options):
        assert self.serving, self.log()
        return tarena.connect(self.socket, **options)

    def stats(self):
        with self.connect() as client:
            return client.stats()

    def expect_failure(self, *phrases, status=1):
        assert not self.serving, self.log()
        assert self._process.wait(HANG_GUARD_S) == status, self.log()
        (line,) = self.log().splitlines()
        assert line.startswith("tarenad: error: ")
        for phrase in phrases:
            assert str(phrase) in line

    def stop(self, how=signal.SIGTERM):
        self._process.send_signal(how)
        status = self._process.wait(HANG_GUARD_S)
        assert status == (-how if how == signal.SIGKILL else 0), self.log()

    def discard(self):
        with self._log:
            try:
                if self._process.poll() is None:
                    self.stop()
            finally:
                self._process.kill()
                self._process.wait()


class Mounts:
    """A mount namespace with an empty /dev/shm and no hugetlbfs. The host sees none of it."""

    def __init__(self, holder_pid):
        self._root = Path(f"/proc/{holder_pid}/root")
        self.prefix = ["nsenter", f"--target={holder_pid}", "--mount", "--root", "--wd"]
        self.run("umount", "--all", "--lazy", "--types", "hugetlbfs")
        self.run("mount", "-t", "tmpfs", "none", "/dev/shm")

    def run(self, *command):
        subprocess.run([*self.prefix, *command], check=True, timeout=HANG_GUARD_S)

    def files(self, folder):
        """All that lies under the folder, as the namespace sees it."""
        return sorted((self._root / Path(folder).relative_to("/")).rglob("*"))
