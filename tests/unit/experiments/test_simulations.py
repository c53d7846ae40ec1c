"""Simulated A/B tests that are read every day, and stopped at the first verdict.

`pytest -s --long` on this file prints the figures of docs/scenarios.md.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pytest

from app.experiments import statistics
from app.experiments.statistics import Sample

pytestmark = pytest.mark.slow

GOALS = "click_through", "conversion_rate", "revenue_per_user"


class Design(NamedTuple):
    user_count: int
    shares: tuple[float, ...] = (0.5, 0.5)
    day_count: int = 28
    arrival_day_count: int = 28  # users get their first list on one of this many days
    pareto_shape: float | None = None  # of an order's revenue, which is otherwise log-normal


NULL_DESIGNS = {
    "1,000 users": Design(1_000),
    "20,000 users": Design(20_000),
    "10,000 users, split 90:10": Design(10_000, (0.9, 0.1)),
    "10,000 users, four variants": Design(10_000, (0.25,) * 4),
    "10,000 users, Pareto revenue": Design(10_000, pareto_shape=1.1),
    "2,000 users from day 1, 90 days": Design(2_000, day_count=90, arrival_day_count=1),
}


def simulate_looks(rng, design, lift=0.0):
    """Yield each day's samples by goal. `lift` raises the last variant's click and order rates."""
    user_count = design.user_count
    variants = rng.choice(len(design.shares), user_count, p=design.shares)
    factors = np.where(variants == len(design.shares) - 1, 1 + lift, 1)
    first_days = rng.integers(design.arrival_day_count, size=user_count)
    visit_rates = rng.beta(0.3, 2.7, user_count)
    click_rates = np.minimum(1, rng.beta(0.5, 4.5, user_count) * factors)
    order_rates = np.minimum(1, rng.beta(0.5, 16, user_count) * factors)
    list_counts, click_counts, revenues = np.zeros((3, user_count))
    for day in range(design.day_count):
        is_returning = (first_days < day) & (rng.random(user_count) < visit_rates)
        [visitors] = (is_returning | (first_days == day)).nonzero()
        new_counts = np.minimum(rng.zipf(2.0, len(visitors)), 1000)
        list_counts[visitors] += new_counts
        click_counts[visitors] += rng.binomial(new_counts, click_rates[visitors])
        buyers = visitors[rng.random(len(visitors)) < order_rates[visitors]]
        if design.pareto_shape:
            revenues[buyers] += 20 * (1 + rng.pareto(design.pareto_shape, len(buyers)))
        else:
            revenues[buyers] += rng.lognormal(3.5, 1.2, len(buyers))

        has_arrived = first_days <= day
        groups = [
            (has_arrived & (variants == index)).nonzero()[0] for index in range(len(design.shares))
        ]
        values = (
            [click_counts[users] / list_counts[users] for users in groups],
            [np.sign(revenues[users]) for users in groups],
            statistics.winsorize_revenues([revenues[users] for users in groups])[0],
        )
        yield [[*map(Sample.from_values, by_variant)] for by_variant in values]


def get_first_verdict(looks):
    """Return the first `better` or `worse` of any variant, or None."""
    for control, *others in looks:
        for other in others:
            verdict = statistics.get_verdict(statistics.estimate_lift(control, other, len(others)))
            if verdict in ("better", "worse"):
                return verdict
    return None


def measure_verdict_rates(name, design, trial_count, counted_verdicts, lift=0.0):
    """Return the fraction of trials that stop at one of `counted_verdicts`, for each goal."""
    rng, counts = np.random.default_rng(0), np.zeros(len(GOALS))
    for _ in range(trial_count):
        looks_by_goal = zip(*simulate_looks(rng, design, lift), strict=True)
        counts += [get_first_verdict(looks) in counted_verdicts for looks in looks_by_goal]
    rates = counts / trial_count
    figures = ", ".join(f"{goal} {rate:.1%}" for goal, rate in zip(GOALS, rates, strict=True))
    print(f"\n{name}, {trial_count} trials: {figures}")
    return rates


@pytest.fixture
def is_long(request):
    return request.config.getoption("--long")


@pytest.mark.parametrize("name", NULL_DESIGNS)
def test_false_winner_rate_is_at_most_five_percent(name, is_long):
    trial_count = 1000 if is_long else 100
    rates = measure_verdict_rates(name, NULL_DESIGNS[name], trial_count, ("better", "worse"))
    assert max(rates) <= 0.05


def test_fixed_sample_interval_gives_false_winners_with_daily_looks(monkeypatch, is_long):
    critical_value = NormalDist().inv_cdf(0.975)
    monkeypatch.setattr(statistics, "compute_critical_value", lambda *_: critical_value)
    trial_count = 1000 if is_long else 60
    rates = measure_verdict_rates("fixed-sample", Design(20_000), trial_count, ("better", "worse"))
    assert min(rates) > 0.1


@pytest.mark.parametrize(
    ("user_count", "lift", "min_powers"),
    [
        (20_000, 0.2, (0.9, 0.2, 0.0)),
        (100_000, 0.2, (0.9, 0.9, 0.5)),
        (20_000, 0.5, (0.9, 0.9, 0.5)),
    ],
    ids=str,
)
def test_planted_lift_is_detected(user_count, lift, min_powers, is_long):
    name, trial_count = f"{user_count:,} users, lift {lift:.0%}", 300 if is_long else 15
    powers = measure_verdict_rates(name, Design(user_count), trial_count, ("better",), lift)
    assert (powers >= min_powers).all()


@pytest.mark.parametrize(("loss_rate", "bounds"), [(0, (0, 0.001)), (0.1, (0.9, 1))], ids=str)
def test_sample_ratio_check_detects_lost_users(loss_rate, bounds):
    """The second variant loses `loss_rate` of its users, among 20,000 over 28 days."""
    rng, trial_count = np.random.default_rng(0), 10_000
    probabilities = [0.5, 0.5 * (1 - loss_rate), 0.5 * loss_rate]
    trials = rng.multinomial(20_000 // 28, probabilities, (trial_count, 28)).cumsum(axis=1)
    min_p_values = [
        min(statistics.compute_sample_ratio_p_value(counts[:2], [0.5, 0.5]) for counts in looks)
        for looks in trials.tolist()
    ]
    alarm_rate = np.mean(np.array(min_p_values) < statistics.SAMPLE_RATIO_SIGNIFICANCE)
    print(f"\nloss rate {loss_rate:.0%}, {trial_count} trials: alarms in {alarm_rate:.2%}")
    assert bounds[0] <= alarm_rate <= bounds[1]
