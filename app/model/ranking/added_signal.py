"""The interface of a signal that belongs to one query, and whose weights are already applied."""

from typing import Protocol

from app.numerics.types import Floats, Ints, Mask


class AddedSignal(Protocol):
    """Its terms are added to the score as they are, because `ScoreWeights` does not cover them."""

    def retrieve_candidates(self, eligible: Mask, depth: int, rows: Ints) -> Ints:
        """Return the union of `rows` and this signal's top `eligible` rows, ascending."""

    def score_rows(self, rows: Ints) -> Floats:
        """Return the sum of the terms, `[len(rows)]`."""

    def explain_by_reason(self, rows: Ints) -> dict[str, Floats]:
        """Return the terms `[len(rows)]`, by their `Reason`."""

    def explain_by_feature(self, rows: Ints) -> Floats | float:
        """Return the term of each entry in the `rows` of `model.features`."""
