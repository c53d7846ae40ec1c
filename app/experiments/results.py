"""The results of an A/B test: each variant's counts, goals and verdict."""

from collections.abc import Iterable
from datetime import date, timedelta

import numpy as np

from app.experiments import statistics
from app.experiments.attribution import ListTotals, VariantOutcomes, attribute_outcomes
from app.experiments.result_schemas import (
    DayResults,
    ExposureCounts,
    ExposureMetrics,
    GoalResult,
    Results,
    VariantResults,
)
from app.experiments.statistics import ConfidenceInterval, Sample, Verdict
from app.storage import Store
from app.storage.repositories.scenarios import Goal, ScenarioVersion
from app.storage.repositories.served_lists import RETENTION_DAYS

# For summaries: each goal's name, and what a user with a positive value did.
_GOAL_TERMS: dict[Goal, tuple[str, str]] = {
    "click_through": ("click-through", "clicked"),
    "conversion_rate": ("conversion rate", "converted"),
    "revenue_per_user": ("revenue per user", "converted with `revenue`"),
}


def compute_results(store: Store, scenario_name: str, comparison: int | None) -> Results:
    """Report on the scenario version with the number `comparison`, or on the latest if None."""
    version, periods = store.scenarios.get_with_periods(scenario_name, comparison)
    report = _Report(version, attribute_outcomes(store, version))
    return {
        "name": scenario_name,
        "comparison": version.number,
        "started_at": version.started_at,
        "ended_at": version.ended_at,
        "goal": version.goal,
        "control": version.control,
        "variants": {
            name: report.build_variant_results(index) for index, name in enumerate(version.variants)
        },
        "sample_ratio": {"p_value": report.ratio_p_value, "mismatch": report.has_ratio_mismatch},
        "revenue_cap": report.revenue_cap,
        "comparisons": [
            {"comparison": number, "started_at": started_at, "ended_at": ended_at}
            for number, started_at, ended_at in periods
        ],
        "confidence": statistics.CONFIDENCE,
        "retention_days": RETENTION_DAYS,
    }


class _Report:
    """Compares each variant with the control. Its lists are indexed by variant."""

    def __init__(self, version: ScenarioVersion, outcomes: list[VariantOutcomes]) -> None:
        self._version, self._outcomes = version, outcomes
        self._control_index = list(version.variants).index(version.control)
        shares = [variant["share"] for variant in version.variants.values()]
        self._shares = [share / sum(shares) for share in shares]
        del shares[self._control_index]
        self._comparison_count = max(1, sum(share > 0 for share in shares))

        groups = [variant.participants for variant in outcomes]
        self.ratio_p_value = statistics.compute_sample_ratio_p_value(
            [*map(len, groups)], self._shares
        )
        self.has_ratio_mismatch = self.ratio_p_value < statistics.SAMPLE_RATIO_SIGNIFICANCE
        revenues, self.revenue_cap = statistics.winsorize_revenues(
            [np.array([user.revenue for user in users]) for users in groups]
        )
        self._samples: dict[Goal, list[Sample]] = {
            "click_through": [
                _to_sample(user.click_count / user.list_count for user in users) for users in groups
            ],
            "conversion_rate": [
                _to_sample(user.conversion_count > 0 for user in users) for users in groups
            ],
            "revenue_per_user": [*map(Sample.from_values, revenues)],
        }

    def build_variant_results(self, index: int) -> VariantResults:
        users, anonymous, days = self._outcomes[index]
        totals = ListTotals()
        for day in days.values():
            totals.add_totals(day.totals)
        converted_count = self._samples["conversion_rate"][index].positive_count
        revenue = sum(user.revenue for user in users)
        lift = self._estimate_lift(self._version.goal, index)
        verdict = statistics.get_verdict(lift)
        if index == self._control_index:
            verdict = "control"
        elif self.has_ratio_mismatch:
            verdict = "sample_ratio_mismatch"
        return {
            **self._build_exposure_metrics(totals, self._samples["click_through"][index]),
            "share": self._shares[index],
            "settings": [*self._version.variants.values()][index],
            "anonymous": _serialize_totals(anonymous),
            "anonymous_lists": anonymous.list_count,
            "conversions": sum(user.conversion_count for user in users),
            "converted_users": converted_count,
            "conversion_rate": converted_count / len(users) if users else None,
            "revenue": revenue,
            "revenue_per_user": revenue / len(users) if users else None,
            "goals": {
                "click_through": self._build_goal_result("click_through", index),
                "conversion_rate": self._build_goal_result("conversion_rate", index),
                "revenue_per_user": self._build_goal_result("revenue_per_user", index),
            },
            "lift": lift and {"estimate": lift.estimate, "low": lift.low, "high": lift.high},
            "verdict": verdict,
            "summary": self._format_summary(index, verdict, lift),
            "days": [self._build_day_results(index, day) for day in days],
        }

    def _estimate_lift(self, goal: Goal, index: int) -> ConfidenceInterval | None:
        if index == self._control_index:
            return None
        control, variant = self._samples[goal][self._control_index], self._samples[goal][index]
        return statistics.estimate_lift(control, variant, self._comparison_count)

    def _build_goal_result(self, goal: Goal, index: int) -> GoalResult | None:
        mean = statistics.estimate_mean(self._samples[goal][index], self._samples[goal])
        if mean is None or (goal == "revenue_per_user" and self.revenue_cap is None):
            return None
        lift = self._estimate_lift(goal, index)
        return {
            "estimate": mean.estimate,
            "low": mean.low,
            "high": mean.high,
            "lift": lift and {"estimate": lift.estimate, "low": lift.low, "high": lift.high},
        }

    def _build_day_results(self, index: int, day: int) -> DayResults:
        totals, click_rates = self._outcomes[index].days[day]
        metrics = self._build_exposure_metrics(totals, click_rates)
        return {"day": date(1970, 1, 1) + timedelta(day), **metrics}

    def _build_exposure_metrics(self, totals: ListTotals, click_rates: Sample) -> ExposureMetrics:
        rate = statistics.estimate_mean(click_rates, self._samples["click_through"])
        return {
            **_serialize_totals(totals),
            "users": click_rates.user_count,
            "click_through": totals.click_count / totals.list_count if totals.list_count else None,
            "per_user": rate
            and {"click_through": rate.estimate, "low": rate.low, "high": rate.high},
        }

    def _format_summary(self, index: int, verdict: Verdict, lift: ConfidenceInterval | None) -> str:
        if verdict == "control":
            return "Other variants are compared with this one."
        if verdict == "sample_ratio_mismatch":
            user_counts = [len(variant.participants) for variant in self._outcomes]
            return (
                "There is no verdict, because the users are not split by the shares. This variant "
                f"has {user_counts[index]:,} of {sum(user_counts):,} users, and a share of "
                f"{self._shares[index]:.1%}. Check whether requests fail in one variant."
            )
        goal_name, action = _GOAL_TERMS[self._version.goal]
        if lift is None:
            return (
                f"It is too early to tell: each variant needs {statistics.MIN_USERS} users, "
                f"and about {statistics.MIN_POSITIVE_USERS} who {action}."
            )
        control = self._version.control
        change = f"{goal_name} is {lift.estimate:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})."
        if verdict == "no_clear_difference":
            return f"It is too early to tell it from {control}, or they do equally well: {change}"
        return f"It does {verdict} than {control}: {change}"


def _serialize_totals(totals: ListTotals) -> ExposureCounts:
    return {
        "lists": totals.list_count,
        "impressions": totals.impression_count,
        "clicks": totals.click_count,
        "events": {
            name: {"count": count, "value": totals.event_values[name]}
            for name, count in sorted(totals.event_counts.items())
        },
    }


def _to_sample(values: Iterable[float]) -> Sample:
    return Sample.from_values(np.fromiter(values, np.float64))
