"""Reserves one position of a personal list for a new item that has had too few impressions.

The score of such an item rests on no evidence, and in a large catalogue no bonus of a fixed size
would reliably bring it into a list.
"""

from collections.abc import Callable

import numpy as np

from app.model.clicks.query import ClickQuery
from app.numerics.types import Floats, Ints, Mask

EXPLORATION_INDEX = 4  # in the list, from 0


class Explorer:
    """Promotes at most one item for a request. `score_rows` returns log scores."""

    def __init__(self, clicks: ClickQuery, score_rows: Callable[[Ints], Floats]) -> None:
        self._clicks, self._score_rows = clicks, score_rows
        self._has_run = False
        self.promotion: tuple[int, float] | None = None  # the row, and the rise of its log score

    def promote_new_item(
        self, rows: Ints, scores: Floats, eligible: Mask, offsets: Floats | None
    ) -> tuple[Ints, Floats]:
        """Return as many `rows`, with the best untested item no lower than `EXPLORATION_INDEX`.

        `scores` are descending log scores, which include `offsets` `[row_count]`. A later call
        continues the same list, and changes nothing.
        """
        has_run, self._has_run, index = self._has_run, True, EXPLORATION_INDEX
        if has_run or len(rows) <= index:
            return rows, scores
        untested = self._clicks.find_untested_rows(eligible)
        if not len(untested) or (untested[:, None] == rows[: index + 1]).any():
            return rows, scores
        untested_scores = self._score_rows(untested) + (0 if offsets is None else offsets[untested])
        row, score = untested[untested_scores.argmax()], (scores[index - 1] + scores[index]) / 2
        self.promotion = int(row), float(score - untested_scores.max())
        is_kept = rows != row
        return (
            np.insert(rows[is_kept], index, row)[: len(rows)],
            np.insert(scores[is_kept], index, score)[: len(rows)],
        )
