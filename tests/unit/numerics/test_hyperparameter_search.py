"""Coordinate descent on hyperparameter grids."""

import numpy as np

from app.numerics.optimization.grid_search import MAX_TRIALS, build_geometric_grid, search_grids

GRID = build_geometric_grid(1, 2)


def test_search_finds_minimum_of_convex_error():
    grids = {"a": GRID, "b": GRID}

    def compute_error(settings):
        return 1 + np.log(settings["a"] / 8) ** 2 + np.log(settings["b"] / 0.25) ** 2

    assert search_grids(grids, compute_error) == {"a": 8, "b": 0.25}
    assert search_grids(grids, compute_error, {"a": 4, "b": 0.5}) == {"a": 8, "b": 0.25}


def test_search_respects_grid_bounds_and_trial_limit():
    trials = []

    def compute_error(settings):
        trials.append(settings)
        return 1 / np.prod(list(settings.values()))

    best = search_grids({"a": [1, 2, 3], "b": GRID, "c": GRID}, compute_error)

    assert len(trials) == MAX_TRIALS
    assert best == trials[-1]
    assert search_grids({"a": [1, 2, 3]}, compute_error) == {"a": 3}
