"""The personal score of a cart's owner, as a small part of the cart's score."""

from typing import NamedTuple

from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.numerics.types import Floats, Ints, Mask

SHOPPER_WEIGHT = 0.15


class ShopperScore(NamedTuple):
    """An `AddedSignal` that only reorders the cart's candidates."""

    ranker: Ranker
    query: RankingQuery

    def retrieve_candidates(self, eligible: Mask, depth: int, rows: Ints) -> Ints:
        return rows

    def score_rows(self, rows: Ints) -> Floats:
        return SHOPPER_WEIGHT * self.ranker.score_items(self.query, rows)

    def explain_by_reason(self, rows: Ints) -> dict[str, Floats]:
        return {"taste": self.score_rows(rows)}

    def explain_by_feature(self, rows: Ints) -> float:
        return 0.0
