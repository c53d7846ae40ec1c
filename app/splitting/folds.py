"""Cross-validation folds: by user-item pair, by item, by user or by time window."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.numerics.types import Ints, Mask
from app.splitting.dataset import EvaluationDataset
from app.splitting.errors import EvaluationError

FoldSplitKind = Literal["kfold", "cold-item", "cold-user", "time"]

VALIDATION_ONE_IN = 10
MIN_TRAIN_SHARE = 0.5  # the earliest interactions, on which every time window trains


class SplitMasks(NamedTuple):
    train: Mask  # [interaction_count]
    test: Mask


@dataclass(frozen=True)
class FoldSplits:
    """`validation` lies inside the first fold's train split. No fold tests its test split."""

    folds: list[SplitMasks]
    validation: SplitMasks

    def __getitem__(self, indices: Ints) -> FoldSplits:
        *folds, validation = (
            SplitMasks(train[indices], test[indices])
            for train, test in (*self.folds, self.validation)
        )
        return FoldSplits(folds, validation)


def build_folds(
    dataset: EvaluationDataset, kind: FoldSplitKind, fold_count: int, seed: int, given_count: int
) -> FoldSplits:
    """Split `dataset`. A cold item or user keeps `given_count` pairs in the train split."""
    if given_count and kind not in ("cold-item", "cold-user"):
        raise EvaluationError("--given needs --split cold-item or cold-user.")
    interactions = dataset.interactions
    if kind == "time":
        splits, unit = split_by_time(interactions.times, fold_count), "distinct timestamps"
    else:
        # All interactions of a pair stay on one side, or the train split would leak the target.
        _, firsts, pair_indices = np.unique(
            dataset.pair_keys, return_index=True, return_inverse=True
        )
        groups, unit = {
            "kfold": (np.arange(len(firsts)), "ratings"),
            "cold-item": (interactions.items[firsts], "items with ratings to hold out"),
            "cold-user": (interactions.users[firsts], "users with ratings to hold out"),
        }[kind]
        splits = split_by_group(groups, fold_count, seed, given_count)[pair_indices]
    masks = (mask for split in (*splits.folds, splits.validation) for mask in split)
    if not all((mask & dataset.is_scored).any() for mask in masks):
        raise EvaluationError(
            f"There are too few {unit} for {fold_count} folds and a validation part."
        )
    return splits


def split_by_group(groups: Ints, fold_count: int, seed: int, given_count: int = 0) -> FoldSplits:
    """Hold out whole groups, except for `given_count` random elements of each."""
    rng = np.random.default_rng(seed)
    distinct, group_indices = np.unique(groups, return_inverse=True)
    positions, folds = np.divmod(rng.permutation(len(distinct))[group_indices], fold_count)
    can_hold_out = _draw_ranks_within_groups(group_indices, rng) >= given_count
    test_masks = [can_hold_out & (folds == fold) for fold in range(fold_count)]
    is_validation = can_hold_out & (folds > 0) & (positions % VALIDATION_ONE_IN == 1)
    return FoldSplits(
        [SplitMasks(~is_test, is_test & ~is_validation) for is_test in test_masks],
        SplitMasks(~test_masks[0] & ~is_validation, is_validation),
    )


def split_by_time(times: Ints, fold_count: int) -> FoldSplits:
    """Divide the later interactions into windows. Each fold trains on all before its window."""
    quantiles = np.searchsorted(np.sort(times), times) / len(times)  # equal times stay together
    edges = np.linspace(MIN_TRAIN_SHARE, 1, fold_count + 1)

    def build_window(start: float, stop: float) -> SplitMasks:
        return SplitMasks(quantiles < start, (quantiles >= start) & (quantiles < stop))

    return FoldSplits(
        [build_window(edges[fold], edges[fold + 1]) for fold in range(fold_count)],
        build_window(MIN_TRAIN_SHARE * (1 - 1 / VALIDATION_ONE_IN), MIN_TRAIN_SHARE),
    )


def _draw_ranks_within_groups(group_indices: Ints, rng: np.random.Generator) -> Ints:
    """Return each element's position in a random order of its group."""
    order = np.argsort(group_indices + rng.random(len(group_indices)) / 2)
    sorted_groups = group_indices[order]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks
