"""Clicks per list in a seeded simulation, in which the lists decide what users can click."""

from tests.support.click_simulation import (
    OraclePolicy,
    ThompsonPolicy,
    simulate_baseline,
    simulate_service,
)


def test_service_earns_more_clicks_than_thompson_sampling(new_database):
    """docs/impressions.md has the measured figures."""
    clicks_per_list = simulate_service(new_database("sqlite"), seed=1)
    assert clicks_per_list > 1.15 * simulate_baseline(ThompsonPolicy, seed=1)
    assert 0.64 < clicks_per_list / simulate_baseline(OraclePolicy, seed=1) < 0.85
