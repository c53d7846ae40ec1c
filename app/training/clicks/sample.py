"""The bounded sample of users whose impressions the click model is fitted on."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from app.model.clicks.features import MAX_USER_IMPRESSIONS
from app.model.impression_log import NO_IMPRESSIONS, ImpressionChunk, Impressions
from app.numerics.types import Floats, Ints, Mask

MAX_IMPRESSIONS = 1_000_000
SHARE_STEP = 0.75  # multiplies the share of users whenever the sample is too large


class ImpressionSample(NamedTuple):
    """The latest impressions of each sampled user, sorted by user and then by time."""

    user_keys: Ints  # [impression_count]
    impressions: Impressions
    user_share: float  # the probability with which a user was sampled
    first_times: Ints  # [item_count]: each item's first impression by any user, or the int64 limit

    @classmethod
    def from_chunks(cls, chunks: Iterable[ImpressionChunk], item_count: int, seed: int) -> Self:
        rng, share = np.random.default_rng([seed, 5]), 1.0
        first_times = np.full(item_count, np.iinfo(np.int64).max)
        # The user keys, each user's random draw, and the columns of the impressions.
        batches: list[list[Ints | Floats | Mask]] = [
            [np.zeros(0, np.int64), np.zeros(0), *NO_IMPRESSIONS]
        ]
        for users, impressions in chunks:
            np.minimum.at(first_times, impressions.items, impressions.times)
            counts = np.unique(users, return_counts=True)[1]
            draws = rng.random(len(counts)).repeat(counts)
            is_kept = counts.cumsum().repeat(counts) - np.arange(len(users)) <= MAX_USER_IMPRESSIONS
            is_kept &= draws < share
            batches.append([column[is_kept] for column in (users, draws, *impressions)])
            while sum(len(batch[0]) for batch in batches) > MAX_IMPRESSIONS:
                share *= SHARE_STEP
                batches = [[column[batch[1] < share] for column in batch] for batch in batches]
        user_keys, _, *columns = map(np.concatenate, zip(*batches, strict=True))
        return cls(user_keys, Impressions(*columns), share, first_times)
