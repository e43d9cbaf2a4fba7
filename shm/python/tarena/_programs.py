"""The daemon and the command-line tool that the package carries, and their entry points."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _native


def path_of(program: str) -> Path:
    # They lie beside the extension, which an editable install keeps apart from this file.
    return Path(_native.__file__).with_name(program)


def _become(program: str) -> NoReturn:
    # Python ignores these two, and exec would pass that on.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(path_of(program), [program, *sys.argv[1:]])


def run_daemon() -> NoReturn:
    _become("tarenad")


def run_cli() -> NoReturn:
    _become("tarena")
