import itertools
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("checked_store", "fault_sweep", "store_model")

from checked_store import Store  # noqa: E402
from fault_sweep import SEEDS, stride_of  # noqa: E402


@pytest.fixture
def make_store():
    """Gives stores to be used with `with`. They lie on tmpfs, where a sync costs nothing."""
    if "TARENA_BUILD_DIR" not in os.environ:
        pytest.skip("needs $TARENA_BUILD_DIR, for the daemon with faults")
    numbers = itertools.count()
    with tempfile.TemporaryDirectory(prefix="tarena-test-", dir="/dev/shm") as folder:
        yield lambda **options: Store(Path(folder, str(next(numbers))), **options)


@pytest.fixture
def sweep(make_store):
    """Runs `trial(store, N)` on a new store for N from 0, until its fault no longer comes up.

    The fault has to have a chance at each of `places`, so that none drops out of the test
    unnoticed. Unless seeds are given, only every `stride`th N is tried.
    """

    def run(trial, places, *, stride=1, **options):
        faults = 0
        for seed in SEEDS:
            for number in itertools.count(0, stride_of(stride)):
                with make_store(**{"seed": seed, "stripes": 2 - seed % 2} | options) as store:
                    plan = store.daemon.plan
                    try:
                        trial(store, number)
                    except BaseException:
                        print(f"seed {seed}, N={number}, {plan.strikes} strikes from {plan.place}")
                        raise
                if plan.strikes == 0:
                    break
                faults += 1
            assert number > 0
            assert set(places) <= set(plan.places.decode().split(","))
        print(f"{faults} faults")

    return run
