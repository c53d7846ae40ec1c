"""Similarities from 0 to 1 between one source item and other items, with their explanations."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.model.features import FieldKind
from app.model.features.field_weights import compute_field_cosines
from app.model.live_model import LiveModel
from app.model.parameters.item_similarities import (
    FACTOR_TERM,
    FIRST_FIELD_TERM,
    INTERACTION_TERM,
    MIN_COMMON_USERS,
)
from app.model.similarity.live_similarity import Neighbours
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.types import Floats, Ints

# Not `type` statements, for which pydantic would add named schemas to the OpenAPI document.
SimilarityMeasure = Literal["blend", "coupling", "factors", "ratings"]
SimilarityReason = Literal["chosen_together", "rated_alike", "taste", "attributes"]

RELIABILITY_SHRINKAGE = 10  # the interaction count at which the squared reliability is 1/2


class SimilarityExplanation(NamedTuple):
    """A decomposition of the similarity of each compared item."""

    reasons: dict[SimilarityReason, Floats]  # contributions that sum to the similarity
    features: list[dict[int, float]]  # for each item, the contribution of each common feature
    user_counts: Ints  # the number of common users; 0 if unknown


class SimilarityQuery:
    """A source item, and the measure by which other items are compared with it."""

    def __init__(
        self, model: LiveModel, row: int, measure: SimilarityMeasure, live: Neighbours | None = None
    ) -> None:
        """`live` are the item's neighbours from after the model's training."""
        self.model, self.row, self.measure = model, row, measure
        self.features = gather_sparse_rows(model.features, np.array([row], np.int32))
        similarities = model.trained.similarities
        self.relation = similarities.by_interactions
        self._neighbour_reason: SimilarityReason = "chosen_together"
        if measure == "ratings" and len(similarities.by_ratings.get_neighbours(row)[0]):
            self.relation, self._neighbour_reason = similarities.by_ratings, "rated_alike"
        self.neighbours = Neighbours(*self.relation.get_neighbours(row))
        self._live_user_count = 0
        if live and len(live.rows):
            if model.interaction_counts[row]:
                # These cold neighbours have no factor term, so their counts take its weight too.
                weights = similarities.blend_weights
                ratio = 1 + weights[FACTOR_TERM] / weights[INTERACTION_TERM]
                live = live._replace(similarities=live.similarities * ratio)
            self.neighbours = Neighbours._make(map(np.append, self.neighbours, live, strict=True))
            self._live_user_count = int(live.user_counts.max())

    @property
    def has_evidence(self) -> bool:
        """Whether the source item has the data that the measure needs."""
        model, row = self.model, self.row
        if self.measure == "ratings":
            is_supported = bool((self.neighbours.user_counts >= MIN_COMMON_USERS).any())
            return is_supported or self._neighbour_reason == "rated_alike"
        has_factors = model.interaction_counts[row] and self.measure != "coupling"
        return bool(model.coupling.inverse_norms[row] or has_factors or self._live_user_count)

    @cached_property
    def field_weights(self) -> Floats:
        """`[field_count]`. With fewer interactions, the blend tends to the coupling's weights."""
        model, coupling_weights = self.model, self.model.coupling.field_weights
        if self.measure != "blend":
            return coupling_weights
        reliability = _compute_reliability(model.interaction_counts[self.row])
        learned = model.trained.similarities.blend_weights[FIRST_FIELD_TERM:]
        return np.asarray(reliability * learned + (1 - reliability) * coupling_weights, np.float32)

    @cached_property
    def term_weights(self) -> Floats:
        """The blend's weights, which sum to 1 over the terms that the source item can match."""
        model, fields, field_weights = self.model, self.model.schema.fields, self.field_weights
        learned = model.trained.similarities.blend_weights
        weights = np.append(learned[:FIRST_FIELD_TERM], field_weights)
        counts = np.full(FIRST_FIELD_TERM, model.interaction_counts[self.row])
        counts[INTERACTION_TERM] = counts[INTERACTION_TERM] or self._live_user_count
        weights[:FIRST_FIELD_TERM] *= _compute_reliability(counts)
        feature_fields = model.schema.column_fields[self.features.indices]
        has_field = np.bincount(feature_fields, minlength=len(fields)) > 0
        max_terms = has_field * [1 + (field.kind == FieldKind.EMBEDDING) for field in fields]
        field_total = max(field_weights @ max_terms, field_weights.sum() / 2)
        total = weights[:FIRST_FIELD_TERM].sum() + field_total
        return np.asarray(weights / (total or 1), np.float32)

    def compute_terms(self, rows: Ints) -> Floats:
        """Return the blend's unweighted terms `[len(rows), term_count]`."""
        model, source_rows = self.model, np.full(len(rows), self.row)
        by_field = compute_field_cosines(model.coupling.features, source_rows, rows)
        reliability = _compute_reliability(model.interaction_counts[rows])
        by_factors = self._compute_factor_cosines(rows) * reliability
        by_interactions, _ = self._get_neighbour_similarities(rows)
        return np.column_stack([by_interactions, by_factors, by_field.clip(0)])

    def compute_similarities(self, rows: Ints) -> Floats:
        model = self.model
        if self.measure == "blend":
            # BLAS rounding depends on the other rows, which would make pages inconsistent.
            return (self.compute_terms(rows) * self.term_weights).sum(axis=1)
        if self.measure == "coupling":
            return model.coupling.compute_similarity(np.array([self.row]), rows[None]).ravel()
        if self.measure == "factors":
            reliability = _compute_reliability(model.interaction_counts[rows] + 1)
            return self._compute_factor_cosines(rows) * reliability
        return self._get_neighbour_similarities(rows)[0]

    def explain_similarities(self, rows: Ints) -> SimilarityExplanation:
        _, user_counts = self._get_neighbour_similarities(rows)
        if self.measure == "blend":
            terms = self.compute_terms(rows) * self.term_weights
            by_field = terms[:, FIRST_FIELD_TERM:]
            reasons: dict[SimilarityReason, Floats] = {
                "chosen_together": terms[:, INTERACTION_TERM],
                "taste": terms[:, FACTOR_TERM],
                "attributes": by_field.sum(axis=1),
            }
            features = self._split_by_feature(rows, by_field)
            return SimilarityExplanation(reasons, features, user_counts)
        similarities = self.compute_similarities(rows)
        if self.measure == "coupling":
            # This covers equal values. The remainder comes from different but coupled values.
            inverse_norms = self.model.coupling.inverse_norms
            by_field = self.compute_terms(rows)[:, FIRST_FIELD_TERM:] * self.field_weights
            by_field *= inverse_norms[self.row] * inverse_norms[rows, None]
            by_field /= np.maximum(by_field.sum(axis=1, keepdims=True), 1)
            features = self._split_by_feature(rows, by_field)
            return SimilarityExplanation({"attributes": similarities}, features, 0 * user_counts)
        reason: SimilarityReason = "taste" if self.measure == "factors" else self._neighbour_reason
        return SimilarityExplanation({reason: similarities}, [{} for _ in rows], user_counts)

    def _get_neighbour_similarities(self, rows: Ints) -> tuple[Floats, Ints]:
        """Return similarities and common user counts `[len(rows)]`: 0 for a non-neighbour."""
        is_match = rows[:, None] == self.neighbours.rows
        return is_match @ self.neighbours.similarities, is_match @ self.neighbours.user_counts

    def _compute_factor_cosines(self, rows: Ints) -> Floats:
        rows = np.append(self.row, rows)
        factors, norms = self.model.get_factors(rows), self.model.factor_norms[rows]
        products = np.einsum("ik,k->i", factors[1:], factors[0])
        return np.asarray((products / (norms[1:] * norms[0])).clip(0, 1))

    def _split_by_feature(self, rows: Ints, by_field: Floats) -> list[dict[int, float]]:
        """Divide `by_field` `[len(rows), field_count]` among each field's common features."""
        _, source_features, source_values = self.features
        common = gather_sparse_rows(self.model.features, rows)
        common = common.filter_entries(np.isin(common.indices, source_features))
        positions, fields = common.get_entry_rows(), self.model.schema.column_fields[common.indices]
        products = common.data * source_values[source_features.searchsorted(common.indices)]
        groups = positions * by_field.shape[1] + fields
        group_totals = np.bincount(groups, products)[groups]
        contributions = by_field[positions, fields] * products / (group_totals + 1e-12)
        by_item: list[dict[int, float]] = [{} for _ in rows]
        entries = zip(positions, common.indices.tolist(), contributions.tolist(), strict=True)
        for position, feature, contribution in entries:
            by_item[position][feature] = contribution
        return by_item


def _compute_reliability(interaction_counts: Ints) -> Floats:
    """Return the weight, from 0 to 1, of collaborative evidence about an item."""
    shrunk = interaction_counts / (interaction_counts + RELIABILITY_SHRINKAGE)
    return np.sqrt(shrunk, dtype=np.float32)
