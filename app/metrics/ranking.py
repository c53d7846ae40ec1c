"""Top-10 ranking metrics.

`lists[i]` holds the recommended rows of query `i`, best first, and `relevant_items[i]` its
distinct relevant rows, of which there must be at least one. `gains[i]`, where given, holds the
positive gain of each relevant row. Relevance is otherwise binary.
"""

from collections.abc import Sequence

import numpy as np

from app.numerics.types import Floats, Ints

LIST_LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


def compute_ranking_metrics(
    lists: Sequence[Ints], relevant_items: Sequence[Ints], item_count: int
) -> dict[str, float]:
    """Return NDCG, recall and coverage, under the keys that reports use."""
    return {
        "ndcg": compute_ndcg(lists, relevant_items),
        "recall": compute_recall(lists, relevant_items),
        "coverage": compute_coverage(lists, item_count),
    }


def compute_ndcg(lists: Sequence[Ints], relevant_items: Sequence[Ints]) -> float:
    return float(compute_ndcg_per_list(lists, relevant_items).mean())


def compute_ndcg_per_list(
    lists: Sequence[Ints], relevant_items: Sequence[Ints], gains: Sequence[Floats] | None = None
) -> Floats:
    """Return NDCG@10, `[list_count]` in float64. The ideal list has at most 10 relevant items."""
    gains = gains or [np.ones(len(items)) for items in relevant_items]
    queries = zip(lists, relevant_items, gains, strict=True)
    terms = (_normalize_gains(rows[:LIST_LENGTH], items, graded) for rows, items, graded in queries)
    return np.array([values @ DISCOUNTS[: len(values)] for values in terms])


def compute_recall(lists: Sequence[Ints], relevant_items: Sequence[Ints]) -> float:
    return float(compute_recall_per_list(lists, relevant_items).mean())


def compute_recall_per_list(lists: Sequence[Ints], relevant_items: Sequence[Ints]) -> Floats:
    """Return recall@10, `[list_count]` in float64. The denominator is not capped at 10."""
    values = [
        np.count_nonzero(rows[:LIST_LENGTH, None] == relevant) / len(relevant)
        for rows, relevant in zip(lists, relevant_items, strict=True)
    ]
    return np.array(values)


def compute_coverage(lists: Sequence[Ints], item_count: int) -> float:
    """Return the share of `item_count` items that is in the top 10 of any list."""
    return len(np.unique(np.concatenate([rows[:LIST_LENGTH] for rows in lists]))) / item_count


def compute_ndcg_gains(rows: Ints, relevant: Ints, gains: Floats | None = None) -> Floats:
    """Return what each of `rows` would add to one query's NDCG if it were ranked first."""
    gains = np.ones(len(relevant)) if gains is None else gains
    return _normalize_gains(rows, relevant, gains).astype(np.float32)


def _normalize_gains(rows: Ints, relevant: Ints, gains: Floats) -> Floats:
    """Return each row's gain divided by the ideal list's DCG, in float64."""
    ideal_gains = np.sort(gains)[::-1][:LIST_LENGTH]
    ideal_dcg = ideal_gains @ DISCOUNTS[: len(ideal_gains)]
    return np.asarray((rows[:, None] == relevant) @ (gains / ideal_dcg))
