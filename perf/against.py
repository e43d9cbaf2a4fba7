"""./dev bench --against: runs benchmarks on two builds in turns, until each row is decided."""

import itertools
import json
import math
import os
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import revisions
from figures import Result, figure
from markdown_tables import head, line_of
from record import FORMAT, hardware, row_from_json, write_json
from suite import Entry
from turns import Job, run_in_turns
from verdicts import STEP_PAIRS, Judgement, Verdict, change_between, judge

OLD, NEW = "old", "new"

Outcome = list[Result] | str  # the rows, or why the run failed
RunPair = Callable[[str, list[str]], dict[str, Outcome]]  # from a benchmark and an order of sides


@dataclass
class Row:
    unit: str
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    judgement: Judgement | None = None


@dataclass
class Comparison:
    """Of one benchmark."""

    pairs: int = 0
    rows: dict[str, Row] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by side
    interrupted: bool = False  # while it was still open

    def add(self, outcomes: dict[str, Outcome]) -> None:
        self.pairs += 1
        self.errors |= {side: each for side, each in outcomes.items() if isinstance(each, str)}
        if self.errors:
            return
        # Rows of one name set the same figure of ours beside several references.
        old, new = ({result.name: result for result in outcomes[side]} for side in (OLD, NEW))
        for name in filter(old.__contains__, new):
            row = self.rows.setdefault(name, Row(new[name].unit))
            row.old.append(float(old[name].ours))
            row.new.append(float(new[name].ours))
            row.changes.append(change_between(old[name], new[name]))


def sample(names: list[str], run_pair: RunPair, most_pairs: int) -> dict[str, Comparison]:
    """Goes round the benchmarks that are still open, so that each is spread over the time."""
    comparisons = {name: Comparison() for name in names}
    while names:
        print(f"Pair {comparisons[names[0]].pairs + 1} and the next: {' '.join(names)}", flush=True)
        try:
            for name, number in itertools.product(names, range(STEP_PAIRS)):
                if not comparisons[name].errors:
                    comparisons[name].add(run_pair(name, [NEW, OLD] if number else [OLD, NEW]))
        except KeyboardInterrupt:  # hours of pairs are worth a report
            for name in names:
                comparisons[name].interrupted = True
        rows = [row for comparison in comparisons.values() for row in comparison.rows.values()]
        for row in rows:
            row.judgement = judge(row.changes, len(rows), most_pairs)
        names = [
            name
            for name, each in comparisons.items()
            if not (each.errors or each.interrupted)
            and each.pairs < most_pairs
            and any(row.judgement.wants_more for row in each.rows.values())
        ]
    return comparisons


def run_builds(
    builds: dict[str, Path], modules: dict[str, str], spill_dir: Path, name: str, order: list[str]
) -> dict[str, Outcome]:
    """Each side is a new process, with its own daemons and its own place in memory."""
    script = Path(__file__).with_name("sample.py")
    with tempfile.TemporaryDirectory(prefix="against-") as folder:
        jobs = []
        for side in order:
            command = [sys.executable, script, modules[name], name, spill_dir, Path(folder, side)]
            build = builds[side]
            environment = {"TARENA_BUILD_DIR": str(build), "PYTHONPATH": f"{build}/shm/python"}
            jobs.append(Job(list(map(str, command)), environment))
        outcomes: dict[str, Outcome] = {}
        for side, ended in zip(order, run_in_turns(jobs), strict=True):
            if ended.status == 0:
                rows = json.loads(Path(folder, side).read_bytes())
                outcomes[side] = [row_from_json(row) for row in rows]
                for line in ended.output.splitlines():
                    print(f"{name}, {side}: {line}", file=sys.stderr)
            else:
                outcomes[side] = f"exit status {ended.status}\n{ended.output[-2000:]}".strip()
        return outcomes


def percent(change: float) -> str:
    return f"{math.expm1(change):+.1%}" if math.isfinite(change) else "?"


def table_row(name: str, row: Row) -> str:
    verdict, change, low, high, _ = row.judgement
    return line_of(
        [
            name,
            *(f"{figure(statistics.median(side))} {row.unit}" for side in (row.old, row.new)),
            f"{percent(change)} ({percent(low)} to {percent(high)})",
            str(len(row.changes)),
            f"**{verdict.value}**" if verdict is Verdict.SLOWER else verdict.value,
        ]
    )


def report(comparisons: dict[str, Comparison]) -> bool:
    """Whether the new build passes."""
    rows = {
        f"{benchmark}: {name}": row
        for benchmark, comparison in comparisons.items()
        for name, row in comparison.rows.items()
    }
    columns = ["Work", "Old", "New", "Slower by (80% interval)", "Pairs", "Verdict"]
    print("", head(columns), *(table_row(*each) for each in rows.items()), "", sep="\n")
    for name, comparison in comparisons.items():
        if NEW in comparison.errors:
            print(f"FAILED {name}: {comparison.errors[NEW]}")
        elif OLD in comparison.errors:
            print(f"NOT COMPARED {name} fails on the old build: {comparison.errors[OLD]}")
        elif comparison.interrupted:
            print(f"INTERRUPTED {name}, after {comparison.pairs} pairs")
        elif not comparison.rows:
            print(f"NOT COMPARED {name} is left out")
    notes = {
        Verdict.SLOWER: "SLOWER",
        Verdict.SUSPECT: "UNDECIDED, may be slower; try it alone with more --pairs:",
        Verdict.NOISY: "UNDECIDED, too noisy:",
    }
    for name, row in rows.items():
        if note := notes.get(row.judgement.verdict):
            print(note, name)
    counts = Counter(row.judgement.verdict for row in rows.values())
    undecided = counts[Verdict.SUSPECT] + counts[Verdict.NOISY]
    print(f"{counts[Verdict.HELD]} held, {counts[Verdict.SLOWER]} slower, {undecided} undecided")
    has_failed = any(NEW in each.errors or each.interrupted for each in comparisons.values())
    return bool(rows) and not has_failed and not counts[Verdict.SLOWER]


def as_json(comparison: Comparison) -> dict[str, Any]:
    rows = [
        {
            "name": name,
            "unit": row.unit,
            "verdict": row.judgement.verdict.value,
            "slower_by": math.expm1(row.judgement.change),
            "pairs": [
                {"old": old, "new": new, "slower_by": math.expm1(change)}
                for old, new, change in zip(row.old, row.new, row.changes, strict=True)
            ],
        }
        for name, row in comparison.rows.items()
    ]
    return {"errors": comparison.errors, "interrupted": comparison.interrupted, "rows": rows}


def compare(
    revision: str, entries: list[Entry], spill_dir: Path, most_pairs: int, path: Path
) -> bool:
    commits = {OLD: revisions.resolve(revision), NEW: revisions.of_checkout()}
    builds = {OLD: revisions.build(commits[OLD]), NEW: Path(os.environ["TARENA_BUILD_DIR"])}
    print(f"Old is {commits[OLD]}, and new is {commits[NEW]}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that both sides are ended
    modules = {entry.name: entry.module for entry in entries}
    start = time.monotonic()
    comparisons = sample(list(modules), partial(run_builds, builds, modules, spill_dir), most_pairs)
    passed = report(comparisons)
    summary = {"passed": passed, "duration_s": round(time.monotonic() - start, 1)}
    benchmarks = {name: as_json(comparison) for name, comparison in comparisons.items()}
    write_json(
        path,
        {"format": FORMAT, "hardware": hardware(), **commits, **summary, "compared": benchmarks},
    )
    if any(comparison.interrupted for comparison in comparisons.values()):
        raise KeyboardInterrupt
    return passed
