"""The kernels that retrieve and score candidates by the click model."""

import numpy as np

from app.model.clicks import features
from app.model.clicks.features import compute_log_ratio, multiply_columns
from app.model.clicks.item_statistics import EXPOSURE_UNIT, gather_counts
from app.model.clicks.user_terms import KernelClickQuery
from app.numerics.jit.kernels import kernel
from app.numerics.scratch_index import find_positions
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.top_k import find_true_indices, select_top_k
from app.numerics.types import Floats, Ints, Mask

# The reason that explanations give for each row of `compute_terms`.
TERM_REASONS = ("click_rate", "exploration", "new", "already_shown", "attributes")
# Small, because an item's prior is already optimistic: the average of the items that were shown.
EXPLORATION_WEIGHT = 0.3
TESTED_EXPECTED_CLICKS = 1.0  # an item is untested until it has this many expected clicks
CANDIDATE_COUNT, MAX_UNTESTED_CANDIDATES = 60, 100


@kernel
def score_rows(query: KernelClickQuery, rows: Ints) -> Floats:
    terms, scores = compute_terms(query, rows)[0], np.zeros(len(rows))
    for reason in range(len(terms)):
        for index in range(len(rows)):
            scores[index] += terms[reason, index]
    return scores


@kernel
def compute_terms(query: KernelClickQuery, rows: Ints) -> tuple[Floats, Floats]:
    """Return the terms `[len(TERM_REASONS), len(rows)]`, and the last row's by item feature.

    They are divided by the gain of the score from interactions, so that the sum keeps its scale.
    """
    model, terms = query.model, np.zeros((len(TERM_REASONS), len(rows)))
    weights, age_terms, gain = model.item_weights, model.age_terms, model.score_gain
    clicks, expected = gather_counts(query.counts, rows)
    columns = features.compute_item_columns(clicks, expected, _sum_neighbour_ratios(query, rows))
    click_terms, (shown_rows, fatigue_terms) = multiply_columns(columns, weights), query.fatigue
    # The bonus is an item's standard error, so it follows the weight of the estimate.
    exploration_weight = EXPLORATION_WEIGHT * model.coverage * (weights[0] + weights[1])
    for index, position in enumerate(find_positions(shown_rows, rows, query.scratch_index)):
        terms[0, index] = click_terms[index] / gain
        terms[1, index] = exploration_weight / np.sqrt(1 + clicks[index]) / gain
        terms[2, index] = age_terms[rows[index]] / gain
        terms[3, index] = fatigue_terms[position] / gain if position >= 0 else 0

    shown_features, feature_terms = query.feature_terms
    indptr, indices, data = gather_sparse_rows(model.features, rows)
    positions = find_positions(shown_features, indices, query.scratch_index)
    entry_terms = np.zeros(len(indices))
    for index in range(len(rows)):
        for entry in range(indptr[index], indptr[index + 1]):
            if positions[entry] >= 0:
                entry_terms[entry] = feature_terms[positions[entry]] * data[entry] ** 2 / gain
                terms[4, index] += entry_terms[entry]
    return terms, entry_terms


@kernel
def _sum_neighbour_ratios(query: KernelClickQuery, rows: Ints) -> Floats:
    """Return a cold item's log click ratio as its coupled neighbours predict it, or else 0."""
    indptr, neighbours, weights = gather_sparse_rows(query.model.reconstruction, rows)
    (clicks, expected), sums = gather_counts(query.counts, neighbours), np.zeros(len(rows))
    for index in range(len(rows)):
        for entry in range(indptr[index], indptr[index + 1]):
            sums[index] += weights[entry] * compute_log_ratio(clicks[entry], expected[entry], 1.0)
    return sums


@kernel
def retrieve_candidates(query: KernelClickQuery, eligible: Mask, depth: int, rows: Ints) -> Ints:
    """Add to `rows` the untested ones, and those with the best optimistic ratio for their age."""
    (clicks, exposure, indices, click_rate), age_factors = query.counts, query.model.age_factors
    scores, rate = np.empty(len(eligible), np.float32), EXPOSURE_UNIT * click_rate
    for row, item in enumerate(indices):
        optimistic_clicks = clicks[item] + 1 + np.sqrt(clicks[item] + 1)
        scores[row] = optimistic_clicks / (exposure[item] * rate + 1) * age_factors[row]
    retrieved = np.zeros(len(eligible), np.bool_)
    top_rows = select_top_k(scores, eligible, CANDIDATE_COUNT * depth)
    for part in (rows, top_rows, find_untested_rows(query, eligible)):
        for row in part:
            retrieved[row] = True
    return find_true_indices(retrieved)


@kernel
def find_untested_rows(query: KernelClickQuery, eligible: Mask) -> Ints:
    new_rows = query.model.new_rows
    (_, expected), rows, count = gather_counts(query.counts, new_rows), np.empty_like(new_rows), 0
    for index, row in enumerate(new_rows):
        rows[count] = row
        count += eligible[row] and expected[index] < TESTED_EXPECTED_CLICKS
    return rows[max(count - MAX_UNTESTED_CANDIDATES, 0) : count]
