"""tarenad started from a command line, for what tarena.serve() does not offer."""

import os
import re
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from system_support import HANG_GUARD_S

import tarena
from tarena._programs import path_of


class Daemon:
    """Starts tarenad, and returns once it serves or has ended, unless `wait` is False.

    `confine` runs in the new process before it becomes tarenad.
    """

    def __init__(self, socket, flags, prefix=(), *, confine=None, wait=True):
        self.socket = str(socket)
        self.serving = False
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        ready, theirs = os.pipe()
        self._ready = open(ready, "rb", buffering=0)  # noqa: SIM115
        command = [*prefix, path_of("tarenad"), "--socket", socket, "--arena", "16MiB"]
        command += ["--exit-with-parent", "--ready-fd", theirs, *flags]
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdout=self._log,
            stderr=self._log,
            pass_fds=[theirs],
            preexec_fn=confine,
        )
        self.pid = self._process.pid
        os.close(theirs)
        if wait:
            assert self.await_start(), "tarenad hangs at start-up"

    def await_start(self, timeout_s=HANG_GUARD_S):
        """Whether it came to serve, or ended, in that time."""
        poller = select.poll()
        poller.register(self._ready, select.POLLIN)
        if not poller.poll(timeout_s * 1000):
            return False
        with self._ready:
            self.serving = self._ready.read(16) == b"ready\n"
        return True

    @property
    def running(self):
        return self._process.poll() is None

    def warnings(self):
        return re.findall("tarenad: warning: (.*)", self.log())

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
            assert str(phrase) in line, line

    def expect_success(self):
        """Of a command that does not serve, such as --destroy."""
        assert not self.serving, self.log()
        assert self._process.wait(HANG_GUARD_S) == 0, self.log()

    def stop(self, how=signal.SIGTERM):
        self._process.send_signal(how)
        status = self._process.wait(HANG_GUARD_S)
        assert status == (-how if how == signal.SIGKILL else 0), self.log()

    def discard(self):
        self._ready.close()
        with self._log:
            try:
                if self.running:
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
