"""Optimised kernels against plain NumPy implementations."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from app.numerics.jit.kernels import asinh
from app.numerics.linalg.solver import solve_ridge_rows
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.top_k import select_top_k_unordered


@given(st.integers(0, 10**6))
@settings(max_examples=30)
def test_ridge_solver_matches_normal_equations(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count, rank = rng.integers(1, 12, 3)

    def sample_matrix(height, low):
        return rng.uniform(low, 1, (height, rank)).astype(np.float32)

    targets = CsrMatrix.from_scipy(sp.random_array((row_count, column_count), density=0.5, rng=rng))
    weights = rng.uniform(0.1, 2, len(targets.data)).astype(np.float32)
    factors, variance = sample_matrix(column_count, -1), sample_matrix(column_count, 0)
    prior, precision = sample_matrix(row_count, -1), sample_matrix(row_count, 0.3)
    actual = solve_ridge_rows(targets, weights, factors, variance, prior, precision, 0 * prior, 40)
    for row in range(row_count):
        entries = slice(*targets.indptr[row : row + 2])
        columns = targets.indices[entries]
        y, w = factors[columns], weights[entries]
        matrix = (y.T * w) @ y + np.diag(precision[row] + w @ variance[columns])
        right_side = (w * targets.data[entries]) @ y + precision[row] * prior[row]
        assert actual.means[row] == pytest.approx(np.linalg.solve(matrix, right_side), abs=0.02)


@given(st.lists(st.integers(-50, 50), max_size=80), st.integers(1, 40))
def test_unordered_top_k_matches_stable_sort(values, count):
    scores = np.array(values, np.float32)
    expected = np.argsort(-scores, kind="stable")[:count]
    assert sorted(select_top_k_unordered(scores, count)) == sorted(expected)


@given(st.floats(-(2.0**50), 2.0**50, width=32))
def test_asinh_kernel_matches_numpy(value):
    assert asinh(np.float32(value)) == pytest.approx(np.arcsinh(value), rel=1e-6, abs=1e-6)
