"""Random splits by a hash of the external ids, which ignore row order and database keys."""

import hashlib

import numpy as np

from app.numerics.types import Ints, Mask
from app.splitting.dataset import EvaluationDataset

HOLDOUT_ONE_IN = 5


def hash_keys(*keys: object) -> int:
    """Return a 64-bit hash that is the same in every process."""
    digest = hashlib.blake2b("\x1f".join(str(key) for key in keys).encode(), digest_size=8)
    return int(digest.hexdigest(), 16)


def select_cold_items(dataset: EvaluationDataset, seed: int) -> Ints:
    """Return the rows of about a fifth of the items that have interactions."""
    rows = np.unique(dataset.interactions.items)
    return rows[[_is_held_out(seed, item_id) for item_id in dataset.item_ids[rows]]]


def select_test_pairs(dataset: EvaluationDataset, seed: int) -> Mask:
    """Return a mask `[interaction_count]` that covers about a fifth of the user-item pairs."""
    interactions = dataset.interactions
    user_ids, item_ids = dataset.user_ids[interactions.users], dataset.item_ids[interactions.items]
    return np.array([_is_held_out(seed, *pair) for pair in zip(user_ids, item_ids, strict=True)])


def _is_held_out(*keys: object) -> bool:
    return hash_keys(*keys) % HOLDOUT_ONE_IN == 0
