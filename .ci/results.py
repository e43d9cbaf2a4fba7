"""Counts test cases from the reports of meson, cmocka and pytest."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

CMOCKA_CASE = re.compile(
    r"\[ RUN +\] (?P<name>[^\n]+)\n(?P<output>.*?)"
    r"(?:\[ +(?P<outcome>OK|SKIPPED|FAILED|ERROR) +\]|(?=\[ RUN +\])|\Z)",
    re.DOTALL,
)
SANITIZER_FINDING = re.compile(
    r"(ERROR|FATAL): \w+Sanitizer|WARNING: ThreadSanitizer|runtime error:"
)


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def record(self, name: str, ok: bool) -> None:
        if ok:
            self.passed += 1
        else:
            self.failed.append(name)

    def skip(self, name: str, reason: str) -> None:
        self.skipped.append(f"{name}: {' '.join(reason.split()) or 'no reason given'}")

    def add(self, other: "Tally", prefix: str = "") -> None:
        self.passed += other.passed
        self.failed += [prefix + name for name in other.failed]
        self.skipped += [prefix + name for name in other.skipped]

    def fail_skips(self) -> None:
        self.failed += [f"{skip} (a skip is a failure in CI)" for skip in self.skipped]
        self.skipped = []

    def __str__(self) -> str:
        skipped = f", {len(self.skipped)} skipped" if self.skipped else ""
        return f"{self.passed} passed, {len(self.failed)} failed{skipped}"


def _count_program(name: str, result: str, output: str) -> Tally:
    tally = Tally()
    for case in CMOCKA_CASE.finditer(output):
        if case["outcome"] == "SKIPPED":
            tally.skip(f"{name}: {case['name']}", case["output"])
        else:
            tally.record(f"{name}: {case['name']}", case["outcome"] == "OK")
    if result == "SKIP":
        tally.skip(name, output)
    elif result != "OK" and not tally.failed:
        tally.failed.append(f"{name}: {result}")  # such as a leak found at exit
    elif tally == Tally():
        tally.record(name, "Running 0 test(s)" not in output)  # without cmocka, it is one case
    return tally


def _closed(tally: Tally, runner: str, status: int) -> Tally:
    """Makes sure that a runner which failed, or ran nothing, is not taken for a success."""
    if status != 0 and not tally.failed:
        tally.failed.append(f"{runner} ended with status {status}")
    elif tally == Tally():
        tally.failed.append(f"{runner} ran no test")
    return tally


def count_meson(log: Path, status: int) -> Tally:
    tally = Tally()
    for line in log.read_text().splitlines() if log.exists() else []:
        test = json.loads(line)
        tally.add(_count_program(test["name"], test["result"], test.get("stdout") or ""))
    return _closed(tally, "meson test", status)


def count_pytest(report: Path, status: int) -> Tally:
    tally = Tally()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        name = f"{case.get('classname')}::{case.get('name')}"
        broken = case.find("failure") is not None or case.find("error") is not None
        skipped = case.find("skipped")
        if skipped is not None and not broken:
            tally.skip(name, skipped.get("message", ""))
        else:
            tally.record(name, not broken)
    return _closed(tally, "pytest", status)


def sanitizer_findings(folder: Path) -> list[Path]:
    """The reports of faults, which count even where no test looked at that process's status."""
    logs = sorted(folder.iterdir())
    return [log for log in logs if SANITIZER_FINDING.search(log.read_text(errors="replace"))]
