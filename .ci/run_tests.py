"""./dev test: runs the stages and ends with one line that counts their test cases."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import builds
from builds import BUILD_ROOT, IN_CI, ROOT
from results import Tally, count_meson, count_pytest, sanitizer_findings

HANG_GUARD_S = 30 * 60
TIMED_OUT = 124
BACKGROUND_NICENESS = 15  # ahead of lint, which no stage waits for
SANITIZER_STATUS = 99  # the default, 1, is also what the programs give for an ordinary failure

Environment = dict[str, str]


def run(*command: str | Path, env: Environment | None = None, cwd: str | Path = ROOT) -> int:
    with subprocess.Popen(command, env=os.environ | (env or {}), cwd=cwd) as process:
        try:
            return process.wait(HANG_GUARD_S)
        except subprocess.TimeoutExpired:
            print(f"no end after {HANG_GUARD_S} s; interrupting it")
            process.send_signal(signal.SIGINT)
            return TIMED_OUT
        finally:
            try:
                process.wait(10)  # once interrupted, a runner still has daemons to stop
            except subprocess.TimeoutExpired:
                process.kill()


def sanitizer_options(reports: Path, *, under_python: bool) -> Environment:
    common = f"exitcode={SANITIZER_STATUS}:log_path='{reports}/report'"
    env = {
        "ASAN_OPTIONS": f"{common}:allocator_may_return_null=1",
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:halt_on_error=1",
    }
    if under_python:
        # Python leaks by design, and some tests make it fault on purpose. %b is the name of the
        # program, so the files in asan/ turn both checks back on for the daemon and the CLI.
        env["ASAN_OPTIONS"] += (
            f":detect_leaks=0:handle_segv=0:include_if_exists='{ROOT}/.ci/asan/%b.options'"
        )
        # ASan wraps C++'s throw, which torch uses, and must find it at start-up.
        env["LD_PRELOAD"] = " ".join(
            subprocess.check_output(["cc", f"-print-file-name={library}"], text=True).strip()
            for library in ("libasan.so", "libstdc++.so")
        )
        env["PYTHONMALLOC"] = "malloc"
    return env


def meson_tests(folder: Path, env: Environment, *selection: str) -> Tally:
    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    command = ["meson", "test", "--no-rebuild", "--print-errorlogs", *selection]
    if folder.name != "release":
        command += ["--timeout-multiplier", "4"]
    if folder.name == "tsan" and run("setarch", "-R", "true") == 0:
        # gcc 12's TSan cannot start under the wider address randomisation of newer kernels.
        command = ["setarch", "-R", *command]
    return count_meson(log, run(*command, env=env, cwd=folder))


def python_tests(folder: Path, env: Environment, *arguments: str) -> Tally:
    report = folder / "pytest.xml"
    command = [sys.executable, "-m", "pytest", "-q", "--durations=10", f"--junitxml={report}"]
    command += ["-o", f"cache_dir={BUILD_ROOT}/cache/pytest"]
    if folder.name != "release":
        command += ["-m", "not native_only"]
    tally = Tally()
    # The system tests fork all the time, which is slow in a process that has imported torch.
    for selection in [arguments] if arguments else [("tests/system",), ("--ignore=tests/system",)]:
        report.unlink(missing_ok=True)
        tally.add(count_pytest(report, run(*command, *selection, env=env)))
    return tally


def quick_benchmarks(_folder: Path, env: Environment) -> Tally:
    tally = Tally()
    tally.record("perf/run.py --quick", run(sys.executable, "perf/run.py", "--quick", env=env) == 0)
    return tally


def in_build(name: str, tests: Callable[..., Tally], *arguments: str) -> Tally:
    """Runs `tests` against one build, and adds what its sanitizers found in any process."""
    folder = BUILD_ROOT / name
    env = {"TARENA_BUILD_DIR": str(folder), "PYTHONPATH": str(folder / "shm/python")}
    with tempfile.TemporaryDirectory(prefix="tarena-sanitizers-") as reports:
        os.chmod(reports, 0o1777)  # some tests run as other users
        if name != "release":
            env |= sanitizer_options(Path(reports), under_python=tests is python_tests)
        tally = tests(folder, env, *arguments)
        for finding in sanitizer_findings(Path(reports)):
            print(finding.read_text(errors="replace"))
            kept = shutil.copy(finding, folder / "meson-logs")
            tally.failed.append(f"sanitizer report {kept}")
    return tally


def install_package(folder: str) -> bool:
    """`pip install .` into a clean environment."""
    step = partial(run, env={"PYTHONPATH": ""}, cwd=folder)
    return (
        step(sys.executable, "-m", "venv", "venv") == 0
        and step(f"{folder}/venv/bin/python", "-m", "pip", "install", "--quiet", ROOT) == 0
    )


def use_installed_package(folder: str) -> Tally:
    command = [f"{folder}/venv/bin/python", "-I", ROOT / ".ci/use_installed.py"]
    tally = Tally()
    tally.record("pip install .", run(*command, env={"PYTHONPATH": ""}, cwd=folder) == 0)
    return tally


@contextlib.contextmanager
def prepared(names: list[str], install_folder: str) -> Iterator[dict[str, Future[bool]]]:
    """Makes these builds in their order: the first at once, and the rest in the background.

    The Python tests leave one core mostly idle, and the compiler gets only that time.
    """

    def make(name: str) -> bool:
        return install_package(install_folder) if name == "wheel" else builds.build(name)

    first, *later = dict.fromkeys(names)
    made: dict[str, Future[bool]] = {first: Future()}
    made[first].set_result(make(first))
    # On Linux, niceness belongs to a thread and passes to the processes that it starts.
    background = ThreadPoolExecutor(1, initializer=os.nice, initargs=[BACKGROUND_NICENESS])
    try:
        yield made | {name: background.submit(make, name) for name in later}
    finally:
        background.shutdown(cancel_futures=True)


def main(arguments: list[str], install_folder: str) -> int:
    pytest_arguments = list(arguments)
    # The build that each stage needs, and its tests.
    stages: dict[str, tuple[str, Callable[[str], Tally]]] = {
        "c": ("release", lambda build: in_build(build, meson_tests)),
        "python": ("release", lambda build: in_build(build, python_tests, *pytest_arguments)),
        "c-asan": ("asan", lambda build: in_build(build, meson_tests)),
        "python-asan": ("asan", lambda build: in_build(build, python_tests, *pytest_arguments)),
        "c-tsan": ("tsan", lambda build: in_build(build, meson_tests, "--suite", "threads")),
        "install": ("wheel", lambda _: use_installed_package(install_folder)),
        "perf": ("release", lambda build: in_build(build, quick_benchmarks)),
    }
    chosen = []
    while pytest_arguments and pytest_arguments[0] in stages:
        chosen.append(pytest_arguments.pop(0))
    if pytest_arguments and not any(name.startswith("python") for name in chosen):
        chosen.append("python")

    total = Tally()
    summary = []
    chosen = chosen or list(stages)
    start = time.monotonic()
    with prepared([stages[name][0] for name in chosen], install_folder) as made:
        for name in chosen:
            print(f"\n== {name}", flush=True)
            build, tests = stages[name]
            built = made[build].result()
            tally = tests(build) if built else Tally(failed=[f"the {build} build failed"])
            if IN_CI:
                tally.fail_skips()
            summary.append(f"{name:<12}{time.monotonic() - start:5.0f} s   {tally}")
            total.add(tally, f"{name}: ")
            start = time.monotonic()

    print("\n== summary", *summary, sep="\n")
    for skip in total.skipped:
        print("SKIPPED", skip)
    for failure in total.failed:
        print("FAILED", failure)
    print(total)
    return 1 if total.failed else 0


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="tarena-install-") as scratch:
            sys.exit(main(sys.argv[1:], scratch))
    except KeyboardInterrupt:
        sys.exit(130)
