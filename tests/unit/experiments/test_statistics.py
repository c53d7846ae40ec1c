"""The intervals and the sample ratio check, against their definitions and in edge cases."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from app.experiments.statistics import (
    Sample,
    compute_critical_value,
    compute_sample_ratio_p_value,
    estimate_lift,
    estimate_mean,
    get_verdict,
    winsorize_revenues,
)


def make_binary_sample(user_count, positive_count):
    return Sample(user_count, positive_count, positive_count, positive_count)


@pytest.mark.parametrize("user_count", [100, 1_000, 100_000])
def test_mixture_likelihood_ratio_reaches_threshold_at_critical_value(user_count):
    total = compute_critical_value(user_count, 0.05) * math.sqrt(user_count)
    prior = stats.norm(scale=math.sqrt(8.2 / 1000))
    mixture, _ = integrate.quad(
        lambda mean: math.exp(mean * total - user_count * mean**2 / 2) * prior.pdf(mean),
        -2,
        2,
        points=[-0.05, 0, total / user_count, 0.05],
    )
    assert mixture == pytest.approx(1 / 0.05)


@pytest.mark.parametrize("positive_count", [0, 7, 200])
def test_binary_interval_is_wilson_interval(positive_count):
    sample = make_binary_sample(200, positive_count)
    level = 1 - 2 * stats.norm.sf(compute_critical_value(200, 0.05))
    expected = stats.binomtest(positive_count, 200).proportion_ci(level, method="wilson")
    assert estimate_mean(sample, [sample])[1:] == pytest.approx(expected)


def test_large_sample_lift_matches_delta_method():
    rng, user_count = np.random.default_rng(0), 200_000
    control, variant = (rng.exponential(mean, user_count) for mean in (10, 12))
    lift = estimate_lift(Sample.from_values(control), Sample.from_values(variant), 1)
    variance = sum(values.var() / values.mean() ** 2 for values in (control, variant)) / user_count
    margin = compute_critical_value(2 * user_count, 0.05) * math.sqrt(variance)
    ratio = variant.mean() / control.mean()
    assert lift == pytest.approx(ratio * np.exp([0, -margin, margin]) - 1, abs=1e-3)


def test_small_samples_give_no_estimate():
    large = make_binary_sample(500, 100)
    assert estimate_lift(large, make_binary_sample(29, 29), 1) is None
    assert estimate_lift(make_binary_sample(500, 9), make_binary_sample(500, 10), 1) is None
    assert estimate_lift(Sample(), large, 1) is None


def test_zero_and_full_rates_are_comparable():
    no_clicks, some_clicks, all_clicks = (make_binary_sample(100, count) for count in (0, 25, 100))
    for sample in (some_clicks, all_clicks):
        assert get_verdict(estimate_lift(no_clicks, sample, 1)) == "better"
        assert get_verdict(estimate_lift(sample, no_clicks, 1)) == "worse"
    assert get_verdict(estimate_lift(all_clicks, all_clicks, 1)) == "no_clear_difference"


def test_one_huge_order_does_not_hide_a_difference():
    control, variant = np.repeat([20.0, 0], [50, 950]), np.repeat([20.0, 0], [150, 850])
    control[0] = 1e12
    revenues, cap = winsorize_revenues([control, variant])
    assert cap == 20
    assert get_verdict(estimate_lift(*map(Sample.from_values, revenues), 1)) == "better"


REVENUES = st.lists(st.floats(-1e15, 1e15), min_size=1, max_size=4).map(
    lambda values: np.repeat(values, 30)
)


@given(REVENUES, REVENUES)
def test_intervals_are_finite_and_contain_estimates(control, variant):
    samples = [*map(Sample.from_values, winsorize_revenues([control, variant])[0])]
    for interval in (estimate_mean(samples[0], samples), estimate_lift(*samples, 1)):
        if interval:
            assert -1 <= interval.low <= interval.estimate <= interval.high < math.inf


def test_sample_ratio_p_value_is_reciprocal_bayes_factor():
    counts, shares = [700, 0, 200], [0.7, 0, 0.3]
    expected = stats.binom.pmf(700, 900, 0.7) / stats.betabinom.pmf(700, 900, 70, 30)
    assert compute_sample_ratio_p_value(counts, shares) == pytest.approx(expected)
    assert compute_sample_ratio_p_value([0, 0], [0.5, 0.5]) == 1
    assert compute_sample_ratio_p_value([5, 1], [1, 0]) == 0
