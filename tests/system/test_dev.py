"""The checks behind ./dev: each has to be able to fail, and to leave the machine as it was."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.native_only

ROOT = Path(__file__).resolve().parents[2]
CI = ROOT / ".ci"
results = runpy.run_path(str(CI / "results.py"))


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def check_include(root, source, header, spelling=None):
    for name, text in (header, ""), (source, f"#include {spelling or json.dumps(header)}\n"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return run(sys.executable, CI / "check_includes.py", root)


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("cli/a.c", "shm/base/b.h"),
        ("shm/client/a.c", "include/tarena/b.h"),
        ("dataplane/main/a.c", "dataplane/arena/b.h"),
        ("dataplane/ops/a.c", "dataplane/catalog/b.h"),
        ("dataplane/spill/a.c", "dataplane/spill/b.h"),
    ],
)
def test_include_that_points_down_passes(tmp_path, source, header):
    assert check_include(tmp_path, source, header).returncode == 0


@pytest.mark.parametrize(
    ("source", "header", "spelling"),
    [
        ("shm/base/a.c", "dataplane/arena/b.h", None),
        ("shm/base/a.h", "cli/b.h", "<cli/b.h>"),
        ("cli/a.c", "dataplane/ops/b.h", None),
        ("dataplane/main/a.c", "cli/b.h", None),
        ("include/tarena/a.h", "shm/base/b.h", None),
        ("dataplane/ops/a.c", "dataplane/main/b.h", None),
        ("dataplane/arena/a.c", "dataplane/catalog/b.h", None),
        ("dataplane/catalog/a.c", "dataplane/spill/b.h", None),
        ("dataplane/arena/a.c", "dataplane/poller/b.h", '"../poller/b.h"'),
    ],
)
def test_include_that_points_up_or_sideways_fails(tmp_path, source, header, spelling):
    result = check_include(tmp_path, source, header, spelling)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:1: includes {header}, but")


def test_folder_in_no_layer_fails(tmp_path):
    result = check_include(tmp_path, "dataplane/new/a.c", "shm/base/b.h")
    assert result.returncode == 1
    assert "not in a layer" in result.stderr


GOOD_CASE = "[ RUN      ] a\n[       OK ] a\n"


@pytest.mark.parametrize(
    ("result", "output", "expected"),
    [
        ("OK", GOOD_CASE * 3, "3 passed, 0 failed"),
        ("FAIL", "[ RUN      ] b\n[  FAILED  ] b\n" * 2 + GOOD_CASE, "1 passed, 2 failed"),
        ("OK", "[ RUN      ] b\n[  FAILED  ] b\n", "0 passed, 1 failed"),
        ("FAIL", GOOD_CASE + "[ RUN      ] crashes\n", "1 passed, 1 failed"),
        ("FAIL", GOOD_CASE, "1 passed, 1 failed"),
        ("TIMEOUT", "", "0 passed, 1 failed"),
        ("OK", "[==========] Running 0 test(s).\n", "0 passed, 1 failed"),
        ("OK", "a program without cmocka\n", "1 passed, 0 failed"),
        ("SKIP", "needs root\n", "0 passed, 0 failed, 1 skipped"),
    ],
)
def test_cmocka_cases_are_counted(tmp_path, result, output, expected):
    log = tmp_path / "testlog.json"
    log.write_text(json.dumps({"name": "suite", "result": result, "stdout": output}))
    assert str(results["count_meson"](log, 0)) == expected


def test_skip_keeps_its_reason_and_fails_in_ci(tmp_path):
    log = tmp_path / "testlog.json"
    output = "[ RUN      ] b\nneeds root\n[  SKIPPED ] b\n"
    log.write_text(json.dumps({"name": "suite", "result": "OK", "stdout": output}))
    tally = results["count_meson"](log, 0)
    assert tally.skipped == ["suite: b: needs root"]
    tally.fail_skips()
    assert str(tally) == "0 passed, 1 failed"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): pytest.skip('why')",
            "1 passed, 1 failed, 1 skipped",
        ),
        ("def test_a(): pass\ndef test_b(): os._exit(0)", "0 passed, 1 failed"),
        ("import no_such_module", "0 passed, 1 failed"),
        ("", "0 passed, 1 failed"),
    ],
)
def test_pytest_cases_are_counted(tmp_path, source, expected):
    (tmp_path / "test_it.py").write_text(f"import os, pytest\n{source}\n")
    report = tmp_path / "report.xml"
    status = run(sys.executable, "-m", "pytest", f"--junitxml={report}", tmp_path).returncode
    assert str(results["count_pytest"](report, status)) == expected


@pytest.mark.parametrize(
    ("lint", "test", "expected"),
    [
        ("echo lint: 7 passed, 0 failed", "echo 9 passed, 0 failed", "9 passed, 0 failed"),
        ("echo lint: 5 passed, 2 failed; false", "echo 9 passed, 0 failed", "9 passed, 2 failed"),
        ("false", "echo 8 passed, 1 failed; false", "8 passed, 2 failed"),
        ("echo lint: 7 passed, 0 failed", "echo 9 passed, 0 failed; false", "9 passed, 1 failed"),
        ("echo lint: 7 passed, 0 failed", "true", "0 passed, 1 failed"),
    ],
)
def test_ci_adds_up_lint_and_tests(tmp_path, lint, test, expected):
    (tmp_path / ".ci").mkdir()
    shutil.copy(CI / "run", tmp_path / ".ci")
    (tmp_path / "dev").write_text(f"#!/bin/sh\ncase $1 in lint) {lint};; test) {test};; esac\n")
    (tmp_path / "dev").chmod(0o755)
    result = run("bash", tmp_path / ".ci/run")
    assert result.stdout.splitlines()[-1] == expected
    assert (result.returncode == 0) == expected.endswith(" 0 failed")


@pytest.mark.parametrize(
    ("free", "promised", "available_mib", "expected"),
    [(0, 0, 8192, 512), (600, 0, 8192, 0), (600, 100, 8192, 12), (0, 0, 400, 100)],
)
def test_only_lacking_huge_pages_are_wanted(tmp_path, free, promised, available_mib, expected):
    meminfo = tmp_path / "meminfo"
    meminfo.write_text(
        f"MemAvailable: {available_mib * 1024} kB\nActive(anon): 1 kB\nHugePages_Free: {free}\n"
        f"HugePages_Rsvd: {promised}\nHugepagesize: 2048 kB\n"
    )
    assert run("bash", CI / "huge_pages.sh", "lacking", "1024", meminfo).stdout == f"{expected}\n"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_huge_pages_go_back_and_others_stay(tmp_path, interruption):
    setting = tmp_path / "nr_hugepages"
    setting.write_text("10\n")
    command = ["bash", CI / "huge_pages.sh", "hold", "5", setting]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as holder:
        assert holder.stdout.readline() == b"5\n"
        assert setting.read_text() == "15\n"
        setting.write_text("18\n")  # another run adds three
        os.killpg(holder.pid, interruption)
    assert setting.read_text() == "13\n"


@pytest.mark.parametrize(
    "arguments", [[], ["nonsense"], ["lint", "x"], ["build", "x"], ["fuzz", "x"]]
)
def test_misuse_shows_the_usage(arguments):
    result = run(ROOT / "dev", *arguments)
    assert result.returncode == 2
    assert "usage: ./dev" in result.stderr
