"""tarenad_with_faults, with all of its files under one folder."""

import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from fault_plan import Plan
from system_support import HANG_GUARD_S

PROGRAM = Path(os.environ.get("TARENA_BUILD_DIR", ""), "tests/faults/tarenad_with_faults")


class FaultyDaemon:
    """It can be started again and again. `prefix` goes before its command line."""

    def __init__(self, root, *, seed=0, stripes=1, engine=None, flags=()):
        root.mkdir()
        self.root = root
        self.prefix = []
        self.socket = str(root / "sock")
        self.state = root / "state"
        self.folders = [root / f"spill{stripe}" for stripe in range(stripes)]
        self.trace = root / "trace"
        self.plan = Plan.create(root / "plan")
        self.traces_all = engine != "auto"  # io_uring's writes pass no wrapper
        self.plan.seed = seed
        self.plan.simulated = engine is None
        self._command = [PROGRAM, "--socket", self.socket, "--state-dir", self.state]
        self._command += ["--arena-dir", root / "arena", "--huge-pages=off", "--cores=none"]
        self._command += ["--arena=1MiB", "--spill-size=8MiB", f"--spill-io={engine or 'threads'}"]
        for folder in self.folders:
            folder.mkdir()
        self._spill_flags = [f"--spill-dir={folder}" for folder in self.folders]
        self.given_folders = stripes
        self._command += flags
        self._environment = os.environ | {
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=1:handle_segv=1",
            "TARENA_FAULT_PLAN": str(root / "plan"),
            "TARENA_FAULT_TRACE": str(self.trace),
            "TARENA_FAULT_FOLDERS": ":".join(map(str, self.folders)),
        }
        self._process = None

    def _spawn(self, *flags, **options):
        assert not self.is_running()
        with open(self.root / "log", "a") as log:
            self._process = subprocess.Popen(
                [*self.prefix, *self._command, *self._spill_flags[: self.given_folders], *flags],
                stdout=log,
                stderr=log,
                env=self._environment,
                **options,
            )

    def try_to_start(self):
        ready, theirs = os.pipe()
        with open(ready, "rb", buffering=0) as pipe:
            self._spawn("--exit-with-parent", f"--ready-fd={theirs}", pass_fds=[theirs])
            os.close(theirs)
            assert select.select([pipe], [], [], HANG_GUARD_S)[0], "tarenad hangs at start-up"
            return pipe.read(16) == b"ready\n"

    def start(self):
        assert self.try_to_start(), "tarenad does not start"

    def destroy(self, flag="--destroy"):
        self._spawn(flag)
        return self.wait()

    def reboot(self):
        for folder in (self.state, self.root / "arena"):
            if folder.exists():
                shutil.rmtree(folder)

    def is_running(self):
        return self._process is not None and self._process.poll() is None

    def wait(self):
        """Unlike Popen's, this wait with a timeout does not poll."""
        if self._process.returncode is None:
            with open(os.pidfd_open(self._process.pid), "rb", buffering=0) as ended:
                assert select.select([ended], [], [], HANG_GUARD_S)[0], "tarenad does not end"
        return self._process.wait()

    def stop(self, how=signal.SIGTERM):
        self._process.send_signal(how)
        return self.wait()

    def kill(self):
        status = self.stop(signal.SIGKILL)
        assert status == -signal.SIGKILL, f"tarenad had ended by itself, with status {status}"

    def discard(self):
        if self.is_running():
            self.stop(signal.SIGKILL)

    def log(self):
        path = self.root / "log"
        return path.read_text(errors="replace") if path.exists() else ""
