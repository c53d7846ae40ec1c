"""Score offsets for a user's declared interests.

Interests and the history share a list in proportion to their weights: each distinct history item
weighs 1, and each interest `INTEREST_WEIGHT`. The interests divide their share equally.
"""

from collections.abc import Callable
from math import ceil

import numpy as np

from app.numerics.types import Floats, Ints, Mask
from app.serving.catalogue.vocabulary import flatten_attributes
from app.serving.context import UserContext
from app.serving.filtering.eligibility import get_unfiltered_items
from app.serving.filtering.facets import INTEREST_WEIGHT

MAX_TOTAL_WEIGHT = 3 * INTEREST_WEIGHT  # so that a long history outweighs any number of interests
MAX_INTERESTS = 20
MAX_SPACING = 10  # interests have no effect once more other entries than this precede each match
INTERLEAVED_LIST_LENGTH = 100
RANK_MARGIN = 0.25  # keeps a matching item from tying with the other item of the same rank
LOG_ODDS_MARGIN = 1.0  # how far a matching item can be raised above the best unadjusted score


def compute_interest_offsets(
    context: UserContext, select_top: Callable[[Mask, int], tuple[Ints, Floats]]
) -> Floats | None:
    """Return log-odds offsets `[row_count]`, or None if no interest applies.

    They interleave each interest's best items with the other items, and never lower a score.
    `select_top(mask, count)` returns the best rows within a mask, and their log odds.
    """
    if not context.interests:
        return None
    history_item_count = len(np.unique(context.history_rows))
    interest_count = len([*flatten_attributes(context.interests)])
    if _compute_spacing(history_item_count, interest_count) > MAX_SPACING:
        return None
    eligible = get_unfiltered_items(context).rows
    masks = _match_interests(context, eligible)
    if (spacing := _compute_spacing(history_item_count, len(masks))) > MAX_SPACING:
        return None

    match_count = ceil(INTERLEAVED_LIST_LENGTH / (1 + spacing) / len(masks))  # for each interest
    top_matches = [select_top(mask, match_count) for mask in masks]
    other_count = ceil(INTERLEAVED_LIST_LENGTH * spacing / (1 + spacing)) + 1
    _, other_scores = select_top(eligible & ~np.logical_or.reduce(masks), other_count)
    best_score = max([*other_scores[:1], *(scores[0] for _, scores in top_matches)])
    # A score for each fractional rank among the other items, whose own ranks are 1, 2 and so on.
    knot_ranks = np.append([0, 0.5], np.arange(1, len(other_scores) + 1))
    knot_scores = np.append([best_score + LOG_ODDS_MARGIN, best_score], other_scores)
    min_spacing = 0.5 / INTERLEAVED_LIST_LENGTH

    offsets = np.zeros(len(eligible), np.float32)
    top_offsets = np.full_like(offsets, -np.inf)
    for index, (mask, (rows, scores)) in enumerate(zip(masks, top_matches, strict=True)):
        # Every interest's best item comes first, then every second best, whatever its popularity.
        ordinals = 1 + index + len(masks) * np.arange(len(rows))
        ranks = ordinals * max(spacing, min_spacing) - RANK_MARGIN * min(spacing, 1)
        required = np.maximum(np.interp(ranks, knot_ranks, knot_scores) - scores, 0)
        top_offsets[rows] = np.maximum(top_offsets[rows], required)
        np.maximum(offsets, np.float32(required[-1]) * mask, out=offsets)
    return np.where(np.isinf(top_offsets), offsets, top_offsets)


def _compute_spacing(history_item_count: int, interest_count: int) -> float:
    """Return the number of other entries for each entry that matches an interest."""
    total_weight = min(INTEREST_WEIGHT * interest_count, MAX_TOTAL_WEIGHT)
    return history_item_count / total_weight if total_weight else np.inf


def _match_interests(context: UserContext, eligible: Mask) -> list[Mask]:
    """Return a mask `[row_count]` for each interest that matches any eligible item."""
    keys, columns = context.view.keys, context.view.catalogue.columns
    interests = [
        (columns[name], value)
        for name, value in flatten_attributes(context.interests)
        if name in columns
    ]
    masks = (
        column.match_items(column.vocabulary.build_code_mask(value), keys) & eligible
        for column, value in interests[:MAX_INTERESTS]
    )
    return [mask for mask in masks if mask.any()]
