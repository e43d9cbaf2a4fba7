"""This folder must not get an __init__.py: it would then be imported in place of PyTorch."""

import pytest
from gloo_pool import GlooPool


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    """Four gloo ranks: `pool.run(function, *arguments)` gives the list of their results.

    Tests that use it are marked native_only. The function connects by itself, to `server.socket`.
    """
    ranks = GlooPool(tmp_path_factory.mktemp("gloo"), 4)
    yield ranks
    ranks.close()


@pytest.fixture
def make_pool(tmp_path_factory):
    """Starts further launches, of any size, that end with the test."""
    pools = []

    def start(world):
        pools.append(GlooPool(tmp_path_factory.mktemp("gloo"), world))
        return pools[-1]

    yield start
    for ranks in pools:
        ranks.close()
