"""Sampling error of a metric that is a mean over queries or ratings."""

import numpy as np

from app.numerics.types import Floats, Ints


def compute_paired_t_statistic(first: Floats, second: Floats) -> float:
    """Return the mean of `first - second` in standard errors. It is finite at zero variance."""
    differences = first - second
    return float(differences.mean() * np.sqrt(len(differences) - 1) / (differences.std() + 1e-12))


def compute_clustered_standard_error(values: Floats, clusters: Ints) -> float:
    """Return the standard error of the mean, where values of one cluster may be correlated.

    `clusters` holds a non-negative index, such as the user's, for each of `values`.
    """
    cluster_residuals = np.bincount(clusters, values - values.mean())
    return float(np.linalg.norm(cluster_residuals)) / len(values)
