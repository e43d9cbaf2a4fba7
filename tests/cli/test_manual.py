"""The man pages and the completions that the build makes, in the programs that read them."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_driver import HANG_GUARD_S, Cli

from tarena._programs import path_of

MADE = Path(os.environ.get("TARENA_BUILD_DIR", "/nonexistent")).resolve() / "cli" / "manual"
AWKWARD = "a b$(touch ran)"

pytestmark = [
    pytest.mark.native_only,
    pytest.mark.skipif(not MADE.exists(), reason="needs a build"),
]


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def page(name):
    text = output(need("mandoc"), "-Wwarning,stop", "-Tascii", "-Owidth=400", MADE / name)
    return re.sub(".\b", "", text)


def commands(entry):
    for command in entry["commands"]:
        yield command
        yield from commands(command)


def test_the_pages_have_every_command_flag_example_and_setting():
    text = page("tarena.1")
    for command in commands(Cli().json("help")):
        assert command["usage"] in text
        assert all(flag["help"] in text for flag in command["flags"])
        assert command["commands"] or all(f"{e['command']}\n" in text for e in command["examples"])
    in_file, only_flags = output(path_of("tarenad"), "--help").split("Only on the command line")
    daemon, config = page("tarenad.8"), page("tarena.conf.5")
    flags = re.findall(r"^  --(\S+)", in_file + only_flags, re.MULTILINE)
    assert re.findall(r"^ {7}--(\S+)", daemon, re.MULTILINE) == flags
    keys = re.findall(r"^ {7}(\S+) = ", config, re.MULTILINE)
    assert sorted(keys) == sorted(re.findall(r"^  --(\S+)", in_file, re.MULTILINE))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_a_line(shell, server, client):
    for name in ("policy", AWKWARD, "my set", "run:7", "-dash"):
        client.put(name, np.zeros(1))
    Path("model.safetensors").touch()
    Path("folder").mkdir()
    program = {"bash": ["--norc", "-i"], "zsh": ["-f", "-i"]}[shell]
    setup = {
        "bash": f". {MADE}/tarena; . {MADE}/tarenad",
        "zsh": f"fpath=({MADE} $fpath); autoload -Uz compinit; compinit -uD",
    }[shell]
    socket = f"--socket {server.socket}"
    lines = {
        "tarena doc\t": "doctor",
        "tarena --json plan di\t": "--json plan diff",
        "tarena top --fr\t2": "top --frames 2",
        "tarena plan make --rep\t": "plan make --replace",
        "tarena import --step 3 mod\t": "import --step 3 model.safetensors",
        "tarena export x y --dtype bf\t": "export x y --dtype bfloat16",
        f"tarena {socket} show po\t": f"{socket} show policy",
        f"tarena rm {socket} policy a\t": f"rm {socket} policy {AWKWARD}",
        f"tarena ls --socket={server.socket} po\t": f"ls {socket} policy",
        f'tarena {socket} show "my\t': f"{socket} show my set",
        f"tarena {socket} show 'po\t": f"{socket} show policy",
        f"tarena {socket} show run:\t": f"{socket} show run:7",
        f"tarena {socket} show -- -d\t": f"{socket} show -- -dash",
        "tarenad --no-b\t": "--no-busy-poll",
        "tarenad --huge-pages of\t --spill-dir fol\t": "--huge-pages off --spill-dir folder",
    }
    screen, side = pty.openpty()
    environment = os.environ | {"TERM": "vt100", "HOME": os.getcwd(), "INPUTRC": "/dev/null"}
    environment["PATH"] = f"{path_of('tarena').parent}:{os.environ['PATH']}"
    streams = {"stdin": side, "stdout": side, "stderr": side}
    with subprocess.Popen(
        ["setsid", "-wc", need(shell), *program], env=environment, **streams
    ) as process:
        # Functions of the programs' names note a finished line in place of running it.
        setup += '; tarena() { echo "$*" >>ran.txt; }; tarenad() { tarena "$@"; }; PS1="rea""dy>"'
        try:
            for line in [setup, *lines]:
                os.write(screen, f"{line}\r".encode())
                shown = b""
                while b"ready>" not in shown.partition(b"\n")[2]:
                    assert select.select([screen], [], [], HANG_GUARD_S / 10)[0], shown
                    shown += os.read(screen, 65536)
        finally:
            process.kill()
            os.close(screen)
            os.close(side)
    ran = Path("ran.txt").read_text().replace("=", " ").replace("folder/", "folder")
    assert ran.splitlines() == list(lines.values())
    assert not Path("ran").exists()
