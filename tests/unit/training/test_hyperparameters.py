"""Reading the hyperparameters that an earlier run, perhaps of another release, stored."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from app.training import tuning
from app.training.hyperparameters import Hyperparameters
from tests.support.synthetic_shop import fit_shop, generate_shop

DEFAULTS = Hyperparameters()


@pytest.fixture(scope="module")
def small_shop():
    return generate_shop(user_count=90, item_count=96, ratings_per_user=15)


@pytest.mark.parametrize("valid", [DEFAULTS, Hyperparameters(0.3202, 14, 4.3, 1.0)])
def test_valid_values_are_unchanged_and_unknown_fields_ignored(valid, caplog):
    assert Hyperparameters.from_stored(asdict(valid) | {"rating_rank": 4, "unknown": "x"}) == valid
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("factor_regularization", 2.0, 2.1),
        ("factor_regularization", -3, 0.5),
        ("factor_regularization", 1e300, 5.4),
        pytest.param("factor_regularization", 10**400, 5.4, id="too-large-for-float"),
        ("factor_coupling", 0.6, 0.7),
        ("rating_coupling", 1e9, 0.5),
        ("rating_coupling", 0, 0.1),
        ("rating_sweeps", 9.7, 10),
        ("rating_sweeps", 0, 8),
        ("rating_sweeps", 10**6, 18),
    ],
)
def test_disallowed_number_becomes_nearest_allowed_value(name, stored, expected, caplog):
    actual = Hyperparameters.from_stored({name: stored})

    assert actual == replace(DEFAULTS, **{name: expected})
    assert type(getattr(actual, name)) is type(expected)
    assert name in caplog.text


@pytest.mark.parametrize("name", asdict(DEFAULTS))
@pytest.mark.parametrize("stored", [None, "0.7", True, [1], {"value": 1}, np.nan, np.inf])
def test_value_that_is_not_finite_number_becomes_default(name, stored):
    assert Hyperparameters.from_stored({name: stored}) == DEFAULTS


@pytest.mark.parametrize("stored", [None, {}, 7, "rating_sweeps", ["rating_sweeps"]])
def test_record_without_fields_gives_defaults(stored):
    assert Hyperparameters.from_stored(stored) == DEFAULTS


@pytest.mark.parametrize(("regularization", "coupling"), [(4.3, 1.0), (4.1, 0.95)])
def test_search_starts_from_grid_point_nearest_to_stored_values(
    small_shop, monkeypatch, regularization, coupling
):
    monkeypatch.setattr(tuning, "MIN_STEP_IMPROVEMENT", np.inf)  # the search never takes a step
    stored = {"factor_regularization": regularization, "factor_coupling": coupling, "unknown": 1}

    first = fit_shop(small_shop).hyperparameters
    resumed = fit_shop(small_shop, stored_hyperparameters=stored).hyperparameters

    for name, expected in {"factor_regularization": 4.3, "factor_coupling": 1.0}.items():
        assert first[name] != resumed[name] == expected
