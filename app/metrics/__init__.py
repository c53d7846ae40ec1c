"""Accuracy metrics, shared by training, `cimf evaluate` and the benchmarks."""

from app.metrics.ranking import (
    LIST_LENGTH,
    compute_coverage,
    compute_ndcg,
    compute_ndcg_gains,
    compute_ndcg_per_list,
    compute_ranking_metrics,
    compute_recall,
    compute_recall_per_list,
)
from app.metrics.rating import compute_mae, compute_rating_metrics, compute_rmse
from app.metrics.significance import compute_clustered_standard_error, compute_paired_t_statistic

__all__ = [
    "LIST_LENGTH",
    "compute_clustered_standard_error",
    "compute_coverage",
    "compute_mae",
    "compute_ndcg",
    "compute_ndcg_gains",
    "compute_ndcg_per_list",
    "compute_paired_t_statistic",
    "compute_ranking_metrics",
    "compute_rating_metrics",
    "compute_recall",
    "compute_recall_per_list",
    "compute_rmse",
]
