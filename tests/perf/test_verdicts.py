"""The decisions of ./dev bench --against, on seeded noise."""

import itertools
import math

import against
import numpy as np
import pytest
from against import NEW, OLD
from figures import Result
from verdicts import MOST_PAIRS, PAIR_LIMITS, PATIENT_PAIRS, Verdict, bounds, change_between, judge

pytestmark = pytest.mark.native_only


def decide(changes, rows=10):
    for count in range(2, MOST_PAIRS + 1, 2):
        if not (judgement := judge(list(changes[:count]), rows)).wants_more:
            break
    return judgement.verdict, count


def noise(random, spread):
    """Heavy tails, and one pair in twenty in which a side's cores were far apart."""
    moved = random.choice([-1.4, 0, 1.4], MOST_PAIRS, p=[0.025, 0.95, 0.025])
    return spread * random.standard_t(4, MOST_PAIRS) + moved


def verdicts(slowdown, spread, trials):
    random = np.random.default_rng(1)
    return [decide(math.log(slowdown) + noise(random, spread))[0] for _ in range(trials)]


def test_bounds_are_those_of_every_assignment_of_signs():
    sizes = [1, 2.1, 3.3, 4.6, 6, 7.5, 9.1, 10.8]
    samples = [np.multiply(sizes, signs) for signs in itertools.product((-1, 1), repeat=8)]
    # 3 of the 256 have a rank sum of at most 2, and 5 of at most 3.
    for risk, wrong in [(0.003, 0), (0.012, 3), (0.02, 5)]:
        assert sum(bounds(list(each), risk)[0] > 0 for each in samples) == wrong
        assert sum(bounds(list(each), risk)[1] < 0 for each in samples) == wrong


@pytest.mark.parametrize("spread", [0.01, 0.05, 0.3])
def test_no_change_is_never_called_slower(spread):
    assert Verdict.SLOWER not in verdicts(1, spread, 60)


def test_quiet_rows_hold():
    assert verdicts(1, 0.03, 100).count(Verdict.HELD) >= 95


def test_fifteen_percent_is_caught():
    assert verdicts(1.15, 0.04, 60).count(Verdict.SLOWER) >= 54


def test_fifteen_percent_seldom_holds_in_noise_that_hides_it():
    assert verdicts(1.15, 0.25, 40).count(Verdict.HELD) <= 4


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([0, 0], (Verdict.HELD, 4)),
        ([-0.5, -0.4], (Verdict.HELD, 4)),
        ([0.02, 0.021], (Verdict.HELD, 4)),
        ([0.06, 0.061], (Verdict.SLOWER, 16)),
        ([0.4, -0.4], (Verdict.HELD, 12)),  # going first matters, and cancels
        ([0.7, -0.3, 0.3, -0.7], (Verdict.NOISY, PATIENT_PAIRS)),
        ([0.5, -0.3], (Verdict.SUSPECT, MOST_PAIRS)),
    ],
)
def test_sampling_stops_when_it_should(changes, expected):
    assert decide(changes * MOST_PAIRS) == expected


def test_more_rows_need_more_evidence():
    assert decide([0.14] * MOST_PAIRS, rows=1) == (Verdict.SLOWER, 12)
    assert decide([0.14] * MOST_PAIRS, rows=1000) == (Verdict.SLOWER, 22)
    fewest = PAIR_LIMITS[0]
    assert judge([0.14] * fewest, 1000, fewest).verdict is Verdict.SLOWER


@pytest.mark.parametrize(
    ("unit", "bound", "sign"),
    [("ns", {}, 1), ("GB/s", {}, -1), ("gets", {"at_least": 1}, -1), ("MiB", {"at_most": 0}, 1)],
)
def test_a_change_knows_which_way_is_worse(unit, bound, sign):
    def of(*figures):
        return Result("row", unit, "reference", **bound, pairs=[(each, 1) for each in figures])

    assert change_between(of(1, 50, 4), of(2, 100, 1)) == pytest.approx(sign * math.log(2))
    assert change_between(of(0), of(0)) == 0
    assert sign * change_between(of(0), of(3)) > 1


def compare(figures, capsys):
    """`figures` gives a side's time in a benchmark, or an error."""
    orders = []

    def run_pair(name, order):
        orders.append(order[0])
        outcomes = {side: figures[name](side) for side in order}
        return {
            side: each if isinstance(each, str) else [Result("get", "ns", "", pairs=[(each, 1)])]
            for side, each in outcomes.items()
        }

    comparisons = against.sample(list(figures), run_pair, MOST_PAIRS)
    return against.report(comparisons), comparisons, orders, capsys.readouterr().out


def test_only_the_suspect_goes_on_and_it_fails_the_comparison(capsys):
    figures = {"same": lambda _: 100, "planted": {OLD: 100, NEW: 115}.get}
    passed, comparisons, orders, printed = compare(figures, capsys)
    assert not passed
    assert {name: each.pairs for name, each in comparisons.items()} == {"same": 4, "planted": 12}
    assert orders == [OLD, NEW] * 8
    assert "| planted: get | 100 ns | 115 ns | +15.0% (+15.0% to +15.0%) | 12 |" in printed
    assert "SLOWER planted: get\n1 held, 1 slower, 0 undecided" in printed


def test_noise_passes_and_is_named(capsys):
    times = itertools.cycle([100, 200, 100, 200, 100, 140, 100, 140, 100, 300, 100, 300])
    passed, _, _, printed = compare({"wild": lambda _: next(times)}, capsys)
    assert passed
    assert "UNDECIDED, too noisy: wild: get" in printed


def test_an_interrupted_comparison_fails_and_keeps_its_pairs(capsys):
    calls = itertools.count()

    def planted(side):
        if next(calls) == 10:
            raise KeyboardInterrupt
        return 115 if side == NEW else 100

    passed, _, _, printed = compare({"same": lambda _: 100, "planted": planted}, capsys)
    assert not passed
    assert "| planted: get | 100 ns | 115 ns | +15.0% (+15.0% to +15.0%) | 5 | suspect" in printed
    assert "INTERRUPTED planted, after 5 pairs" in printed
    assert "INTERRUPTED same" not in printed


def test_a_benchmark_may_fail_on_the_old_build_only(capsys):
    same, newer = {"same": lambda _: 1}, {"newer": {OLD: "no such call", NEW: 1}.get}
    passed, _, _, printed = compare(same | newer, capsys)
    assert passed
    assert "NOT COMPARED newer fails on the old build: no such call" in printed
    assert not compare(newer, capsys)[0], "nothing was compared"
    passed, _, _, printed = compare(same | {"broken": {OLD: 1, NEW: "wrong bytes"}.get}, capsys)
    assert not passed
    assert "FAILED broken: wrong bytes" in printed
