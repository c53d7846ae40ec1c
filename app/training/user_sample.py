"""The bounded random sample of users on which validation and item-to-item relations work.

Both need all their data in one process. That process is a worker: see `TrainingData.run_on_sample`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from app.model.daily_counts import deduplicate_log
from app.model.data import Scale
from app.model.history import is_positive
from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import PreferenceConfig
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.workers import Workers
from app.splitting.bulk_load import find_bulk_load_end
from app.splitting.user_cap import compute_cap_factors

TARGET_INTERACTION_COUNT = 5_000_000  # the sample's expected size, if there is more data


@dataclass(frozen=True)
class UserSample:
    """The complete histories of the sampled users."""

    log: InteractionLog
    preference_config: PreferenceConfig
    browsing_consumes: bool
    item_count: int  # of the whole catalogue
    workers: Workers
    seed: int

    @classmethod
    def from_logs(
        cls,
        logs: list[InteractionLog],
        scale: Scale,
        browsing_consumes: bool,
        item_count: int,
        workers: Workers,
        seed: int,
    ) -> Self:
        """Concatenate the results of `sample_users` for every partition."""
        log = InteractionLog.from_logs(logs)
        ordered_since = find_bulk_load_end(log.user_indices, log.histories.times)
        config = PreferenceConfig(scale, _compute_typical_event_weight(log), ordered_since)
        return cls(log, config, browsing_consumes, item_count, workers, seed)

    def build_positive_matrix(self) -> CsrMatrix:
        """Return `[user_count, item_count]`, with 1 where there is a positive interaction."""
        mask = is_positive(self.log.interactions, self.preference_config.scale)
        positives = self.log.filter_interactions(mask)
        users, items = positives.user_indices, positives.histories.items
        shape = len(positives.users), self.item_count
        matrix = sp.csr_array((np.ones(len(users), np.bool_), (users, items)), shape)
        return CsrMatrix.from_scipy(matrix)


def _compute_typical_event_weight(log: InteractionLog) -> float:
    """Return the mean positive event weight, with each user's share of the mean capped."""
    events = deduplicate_log(log.filter_interactions(log.histories.weights > 0))
    if not len(weights := events.histories.weights):
        return 1.0
    return float(np.average(weights, weights=compute_cap_factors(events.user_indices)))


def sample_users(log: InteractionLog, total_interaction_count: int, seed: int) -> InteractionLog:
    """Return one partition's part of the sample. The total is over all partitions."""
    draws = np.random.default_rng([seed, *log.users[:1]]).random(len(log.users))
    return log.filter_users(draws < TARGET_INTERACTION_COUNT / max(total_interaction_count, 1))
