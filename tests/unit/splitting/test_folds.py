"""Cross-validation folds keep test data out of the train split."""

import numpy as np
import pytest

from app.splitting.folds import split_by_group, split_by_time
from tests.support.planted_ratings import generate_planted_ratings

RATINGS, _ = generate_planted_ratings()
TIMES = np.random.default_rng(0).integers(0, 200, len(RATINGS))
SPLITTERS = {
    "kfold": lambda seed: split_by_group(np.arange(len(RATINGS)), 5, seed),
    "cold-item": lambda seed: split_by_group(RATINGS.items, 5, seed),
    "cold-user": lambda seed: split_by_group(RATINGS.users, 5, seed, given_count=3),
    "time": lambda _: split_by_time(TIMES, 5),
}


@pytest.mark.parametrize("kind", SPLITTERS)
def test_test_splits_are_disjoint_from_train_and_from_each_other(kind):
    splits = SPLITTERS[kind](0)
    all_splits = [*splits.folds, splits.validation]

    assert len(splits.folds) == 5
    assert all(test.any() and not (train & test).any() for train, test in all_splits)
    assert sum(split.test.astype(int) for split in all_splits).max() == 1
    assert splits.folds[0].train[splits.validation.train | splits.validation.test].all()


def test_kfold_trains_on_four_fifths_and_depends_on_seed():
    folds = SPLITTERS["kfold"](0).folds

    assert [fold.train.mean() for fold in folds] == pytest.approx([0.8] * 5, abs=1e-3)
    assert np.array_equal(folds, SPLITTERS["kfold"](0).folds)
    assert not np.array_equal(folds, SPLITTERS["kfold"](1).folds)


@pytest.mark.parametrize(
    ("kind", "groups", "given_count"),
    [("cold-item", RATINGS.items, 0), ("cold-user", RATINGS.users, 3)],
)
def test_cold_group_has_exactly_given_count_in_train(kind, groups, given_count):
    splits = SPLITTERS[kind](0)

    for train, test in [*splits.folds, splits.validation]:
        train_counts = np.bincount(groups[train], minlength=groups.max() + 1)
        assert set(train_counts[groups[test]]) == {given_count}


def test_time_split_trains_on_all_strictly_earlier_interactions():
    splits = SPLITTERS["time"](0)

    for train, test in [*splits.folds, splits.validation]:
        assert np.array_equal(train, TIMES[test].min() > TIMES)
    assert splits.folds[-1].test[TIMES.argmax()]
