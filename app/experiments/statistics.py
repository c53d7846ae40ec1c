"""A/B test statistics that stay valid when results are read repeatedly.

One user's lists are not independent, so each user contributes one non-negative value per goal.
The intervals are asymptotic confidence sequences. docs/scenarios.md describes the method and
names its sources.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
# The normal approximation needs this many users in each variant, and this many expected users
# with a positive value.
MIN_USERS = 30
MIN_POSITIVE_USERS = 10
WINSORIZED_FRACTION = 0.01  # of the paying users
SAMPLE_RATIO_SIGNIFICANCE = 0.001

_MIXTURE_VARIANCE = 8.2 / 1000  # rho squared; the critical value is lowest at 1,000 users
_DIRICHLET_CONCENTRATION = 100
_REVENUE_DECIMALS = 9  # a full refund can leave a rounding error, which must not count as paying

Verdict = Literal[
    "control", "too_early", "no_clear_difference", "better", "worse", "sample_ratio_mismatch"
]
type Values = NDArray[np.float64]  # `[user_count]`


class Sample(NamedTuple):
    """Sufficient statistics of one variant's per-user values."""

    user_count: int = 0
    positive_count: int = 0
    total: float = 0.0
    squared_total: float = 0.0

    @classmethod
    def from_values(cls, values: Values) -> Self:
        positive_count = int(np.count_nonzero(values))
        return cls(len(values), positive_count, float(values.sum()), float((values**2).sum()))


class ConfidenceInterval(NamedTuple):
    estimate: float
    low: float
    high: float


def winsorize_revenues(revenues: Sequence[Values]) -> tuple[list[Values], float | None]:
    """Clip each variant's per-user revenues to `[0, cap]`. The cap is None if no user has paid.

    The cap is the highest revenue outside the top 1% of paying users, rounded up to one user. It
    comes from the pooled variants, so it does not depend on the assignment.
    """
    revenues = [values.round(_REVENUE_DECIMALS) for values in revenues]
    paid = np.sort(np.concatenate([values[values > 0] for values in revenues]))
    if not len(paid):
        return [np.zeros_like(values) for values in revenues], None
    cap = float(paid[max(0, len(paid) - 1 - math.ceil(WINSORIZED_FRACTION * len(paid)))])
    return [values.clip(0, cap) for values in revenues], cap


def estimate_mean(sample: Sample, all_samples: Sequence[Sample]) -> ConfidenceInterval | None:
    """Estimate the mean of `sample`, one of `all_samples`. Returns None if it has no users."""
    if not sample.user_count:
        return None
    critical_value = compute_critical_value(sample.user_count, 1 - CONFIDENCE)
    return _compute_score_interval(sample, _pool_samples(all_samples), critical_value)


def estimate_lift(
    control: Sample, variant: Sample, comparison_count: int
) -> ConfidenceInterval | None:
    """Estimate `variant mean / control mean - 1`, or return None if the samples are too small.

    The interval has a Bonferroni correction for the `comparison_count` variants that are compared
    with the control, so that the confidence level holds for all of them together.
    """
    pooled = _pool_samples([control, variant])
    min_user_count = min(control.user_count, variant.user_count)
    if (
        min_user_count < MIN_USERS
        or pooled.positive_count * min_user_count < MIN_POSITIVE_USERS * pooled.user_count
    ):
        return None
    # The size of an evenly split test with the same precision.
    effective_count = 4 * control.user_count * variant.user_count / pooled.user_count
    critical_value = compute_critical_value(effective_count, (1 - CONFIDENCE) / comparison_count)
    # Half of an average positive user stands in for a total of 0, so that the ratio is finite.
    min_total = pooled.total / pooled.positive_count / 2
    denominator, numerator = (
        _compute_score_interval(
            sample._replace(total=sample.total or min_total), pooled, critical_value
        )
        for sample in (control, variant)
    )
    low = _compute_ratio_lower_bound(numerator, denominator)
    high = 1 / _compute_ratio_lower_bound(denominator, numerator)
    ratio = variant.total / variant.user_count / denominator.estimate
    return ConfidenceInterval(ratio - 1, min(low, ratio) - 1, high - 1)


def get_verdict(lift: ConfidenceInterval | None) -> Verdict:
    if lift is None:
        return "too_early"
    return "better" if lift.low > 0 else "worse" if lift.high < 0 else "no_clear_difference"


def compute_critical_value(user_count: float, significance: float) -> float:
    """Return the half-width of the normal-mixture confidence sequence, in standard errors."""
    information = user_count * _MIXTURE_VARIANCE
    return math.sqrt((1 + 1 / information) * math.log((1 + information) / significance**2))


def compute_sample_ratio_p_value(user_counts: Sequence[int], shares: Sequence[float]) -> float:
    """Test whether users are split by `shares`, which sum to 1. The p-value is always valid.

    It is the reciprocal of the Bayes factor of a Dirichlet-multinomial model against the shares.
    """
    concentration = _DIRICHLET_CONCENTRATION
    log_factor = math.lgamma(concentration) - math.lgamma(concentration + sum(user_counts))
    for count, share in zip(user_counts, shares, strict=True):
        if count and not share:
            return 0.0
        if count:
            prior = concentration * share
            log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(0.0, log_factor))


def _pool_samples(samples: Sequence[Sample]) -> Sample:
    return Sample._make(map(sum, zip(*samples, strict=True)))


def _compute_score_interval(
    sample: Sample, pooled: Sample, critical_value: float
) -> ConfidenceInterval:
    """Return Wilson's score interval, extended from 0 and 1 to any non-negative values.

    Values with mean `m` have variance `m * (scale - m)`, where `scale` is `E[x^2] / E[x]`. A sample
    that happens to lack large values understates both, so `scale` is at least that of `pooled`.
    """
    mean = sample.total / sample.user_count
    scales = [group.squared_total / group.total for group in (sample, pooled) if group.total]
    scale = max(mean, *scales) if scales else 1.0
    weight = critical_value**2 / sample.user_count
    margin = math.sqrt(weight * mean * (scale - mean) + (weight * scale / 2) ** 2)
    high = (mean + weight * scale / 2 + margin) / (1 + weight)
    low = mean**2 / ((1 + weight) * high)  # from the product of the roots, to avoid cancellation
    return ConfidenceInterval(mean, min(low, mean), max(min(high, scale), mean))


def _compute_ratio_lower_bound(
    numerator: ConfidenceInterval, denominator: ConfidenceInterval
) -> float:
    """Combine the intervals of two independent, positive means by the MOVER-R method.

    It solves `(n - r * d)^2 = (n - n_low)^2 + r^2 * (d_high - d)^2` for the smaller `r`.
    """
    low, high = numerator.low / numerator.estimate, denominator.high / denominator.estimate
    constant, quadratic = low * (2 - low), high * (2 - high)
    factor = constant / (1 + math.sqrt(max(0.0, 1 - constant * quadratic)))
    return factor * numerator.estimate / denominator.estimate
