"""Each metric against values that are computed by hand from its definition."""

from math import log2, sqrt

import numpy as np
import pytest

from app import metrics

TWELVE_ROWS = list(range(12))


def to_arrays(*lists):
    return [np.array(rows, np.int32) for rows in lists]


@pytest.mark.parametrize(
    ("recommended", "relevant", "expected_ndcg", "expected_recall"),
    [
        pytest.param([7, 3, 5], [3, 7], 1, 1, id="ideal"),
        pytest.param([1, 2, 3], [4], 0, 0, id="no-hit"),
        pytest.param([], [4], 0, 0, id="empty-list"),
        pytest.param([1, 2, 3], [3], 1 / 2, 1, id="rank-3"),
        # DCG = 1/log2(3) + 1/log2(5) = 1.06161, and the ideal is 1 + 1/log2(3) + 1/2 = 2.13093.
        pytest.param([1, 2, 3, 4], [2, 4, 9], 0.498189, 2 / 3, id="ranks-2-and-4"),
        pytest.param([1], [1, 2], 1 / (1 + 1 / log2(3)), 1 / 2, id="list-shorter-than-ideal"),
        pytest.param(TWELVE_ROWS, [9], 1 / log2(11), 1, id="rank-10"),
        pytest.param(TWELVE_ROWS, [10], 0, 0, id="rank-11"),
        pytest.param(TWELVE_ROWS, range(20), 1, 1 / 2, id="more-than-10-relevant"),
    ],
)
def test_ndcg_and_recall_of_one_list(recommended, relevant, expected_ndcg, expected_recall):
    arguments = to_arrays(recommended), to_arrays(relevant)

    assert metrics.compute_ndcg(*arguments) == pytest.approx(expected_ndcg, abs=1e-6)
    assert metrics.compute_recall(*arguments) == pytest.approx(expected_recall)


def test_ranking_metrics_weight_each_list_equally():
    lists, relevant = to_arrays([1, 2, 3], [3, 4]), to_arrays([3], [5, 6, 7])

    assert metrics.compute_ndcg_per_list(lists, relevant).tolist() == [0.5, 0]
    assert metrics.compute_recall_per_list(lists, relevant).tolist() == [1, 0]
    expected = {"ndcg": 0.25, "recall": 0.5, "coverage": 4 / 10}
    assert metrics.compute_ranking_metrics(lists, relevant, item_count=10) == expected


def test_ndcg_and_recall_reject_unequal_list_counts():
    for compute_metric in (metrics.compute_ndcg, metrics.compute_recall):
        with pytest.raises(ValueError, match="shorter"):
            compute_metric(to_arrays([1], [2]), to_arrays([1]))


def test_coverage_counts_distinct_items_in_the_top_10():
    assert metrics.compute_coverage(to_arrays(TWELVE_ROWS, [0, 1, 30]), 44) == 11 / 44


def test_ndcg_gain_is_the_inverse_of_the_ideal_dcg():
    rows, relevant, empty = to_arrays([5, 6, 7], [7, 5], [])
    gain = 1 / (1 + 1 / log2(3))

    assert metrics.compute_ndcg_gains(rows, relevant) == pytest.approx([gain, 0, gain])
    assert metrics.compute_ndcg_gains(rows, empty).tolist() == [0, 0, 0]


def test_rmse_and_mae():
    actual, predicted = np.array([1.0, 2, 5, 4]), np.array([2.0, 2, 2, 6])  # errors: 1, 0, 3, 2

    expected = {"rmse": sqrt((1 + 0 + 9 + 4) / 4), "mae": (1 + 0 + 3 + 2) / 4}
    assert metrics.compute_rating_metrics(actual, predicted) == pytest.approx(expected)


def test_paired_t_statistic():
    # The differences 1, 2 and 3 have mean 2 and sample standard deviation 1.
    first, second = np.array([2.0, 7, 3]), np.array([1.0, 5, 0])

    assert metrics.compute_paired_t_statistic(first, second) == pytest.approx(2 * sqrt(3))
    assert metrics.compute_paired_t_statistic(second, first) == pytest.approx(-2 * sqrt(3))
    assert metrics.compute_paired_t_statistic(first, first) == 0


@pytest.mark.parametrize(
    ("clusters", "expected"),
    [([0, 1, 2, 3], sqrt(4 * 0.5**2) / 4), ([0, 0, 5, 5], sqrt(1 + 1) / 4), ([0, 1, 0, 1], 0)],
)
def test_clustered_standard_error_sums_residuals_within_clusters(clusters, expected):
    values = np.array([1.0, 1, 0, 0])

    actual = metrics.compute_clustered_standard_error(values, np.array(clusters))

    assert actual == pytest.approx(expected)
