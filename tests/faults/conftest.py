"""Fixtures for the fault tests."""

from collections import Counter

import pytest

from tests.support.rows import fill_with_demo
from tests.support.service import train_in_process


@pytest.fixture(scope="session")
def choose_by_mode(request):
    """`choose_by_mode(quick, long)` returns `long` with `--long`, and otherwise `quick`."""
    return lambda quick, long: long if request.config.getoption("--long") else quick


@pytest.fixture
def counters(request):
    """Counts of the faults that a test injected and of their outcomes, printed when it ends."""
    counts = Counter()
    yield counts
    print(f"\n{request.node.name}: {dict(counts)}")


@pytest.fixture
def trained_item_ids(store, database_url):
    """Load the demo data and train model 1. Returns the ids of 20 rated items."""
    _, ratings = fill_with_demo(store)
    assert train_in_process(database_url).status == "succeeded"
    return sorted(set(ratings.item_ids))[:20]
