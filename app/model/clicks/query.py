"""The click model's terms of one user's ranking score, and the candidates that it retrieves."""

import numpy as np

from app.model.clicks import kernels
from app.model.clicks.features import MAX_USER_IMPRESSIONS
from app.model.clicks.item_statistics import ItemClickStatistics
from app.model.clicks.user_terms import build_kernel_click_query
from app.model.data import HOUR
from app.model.impression_log import Impressions
from app.numerics.scratch_index import get_scratch_index
from app.numerics.types import Floats, Ints, Mask


class ClickQuery:
    """An `AddedSignal`: one user's impressions with the live item statistics."""

    def __init__(self, statistics: ItemClickStatistics, impressions: Impressions, now: int) -> None:
        model, counts = statistics
        self.parameters = model.parameters
        if len(impressions.items) > MAX_USER_IMPRESSIONS:
            impressions = impressions.select_impressions(slice(-MAX_USER_IMPRESSIONS, None))
        scratch = get_scratch_index(model.scratch_size)
        self._query = build_kernel_click_query(
            model.kernel_model, counts, (*impressions,), now / HOUR, scratch
        )

    def retrieve_candidates(self, eligible: Mask, depth: int, rows: Ints) -> Ints:
        return kernels.retrieve_candidates(self._query, eligible, depth, rows)

    def score_rows(self, rows: Ints) -> Floats:
        return kernels.score_rows(self._query, np.ascontiguousarray(rows, np.int32))

    def explain_by_reason(self, rows: Ints) -> dict[str, Floats]:
        return dict(zip(kernels.TERM_REASONS, self._compute_terms(rows)[0], strict=True))

    def explain_by_feature(self, rows: Ints) -> Floats:
        return self._compute_terms(rows)[1]

    def find_untested_rows(self, eligible: Mask) -> Ints:
        """Return the latest `eligible` new items that have had too few impressions to judge."""
        return kernels.find_untested_rows(self._query, eligible)

    def _compute_terms(self, rows: Ints) -> tuple[Floats, Floats]:
        return kernels.compute_terms(self._query, np.ascontiguousarray(rows, np.int32))
