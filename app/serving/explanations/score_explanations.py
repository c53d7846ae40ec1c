"""Explains ranked entries by the terms of their scores, with negative terms listed separately.

A share is a term's magnitude divided by the sum of the entry's positive terms.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from app.model.clicks.query import ClickQuery
from app.model.ranking.explanation import add_reason_terms, mark_converted
from app.model.ranking.explanation import explain_scores as explain_terms
from app.model.ranking.query import RankingQuery
from app.model.ranking.signals.base import NON_PERSONAL_REASONS, REASONS, Reason
from app.numerics.jit.kernels import kernel
from app.numerics.scratch_index import find_positions
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints
from app.serving.catalogue.vocabulary import flatten_attributes
from app.serving.context import UserContext
from app.serving.schemas.responses import AttributeReason, Explanation, KindOfReason, RatingReason
from app.storage.records import RATING_CODE

MAX_REASONS = 10
MIN_SHARE = 0.005

type SignedReasons[T] = tuple[list[T], list[T]]  # one entry's positive and negative reasons


def explain_scores(
    context: UserContext,
    query: RankingQuery,
    rows: Ints,
    interest_offsets: Floats | None = None,
    promotion: tuple[int, float] | None = None,
) -> list[Explanation]:
    """Explain each of `rows`. `interest_offsets` `[row_count]` were added to the log scores.

    So was the amount of `promotion`, for its row: see `Explorer`.
    """
    reason_terms, history_terms, feature_terms = explain_terms(
        context.view.ranker, query, np.asarray(rows, np.int32)
    )
    interest_terms = reason_terms[:, REASONS.index("interests")]  # a view of `reason_terms`
    if interest_offsets is not None:
        interest_terms += interest_offsets[rows]
    if promotion:
        reason_terms[rows == promotion[0], REASONS.index("exploration")] += promotion[1]
    totals = np.maximum(reason_terms, 0).sum(axis=1)
    totals[totals == 0] = 1
    # A low rating is never a positive reason. It is evidence of what the user watches, but it
    # lowers the predicted rating by more.
    scale_midpoint = sum(context.live_statistics.scale) / 2
    if len(low_rated_rows := context.history_rows[context.history.ratings < scale_midpoint]):
        is_low_rated = find_positions(low_rated_rows, query.rows, query.scratch_index) >= 0
        np.minimum(history_terms, 0, out=history_terms, where=is_low_rated)
    feature_shares = feature_terms._replace(
        data=feature_terms.data / totals[feature_terms.get_entry_rows()]
    )
    reason_shares = _select_top_shares(reason_terms, totals, len(REASONS), 0.0)
    history_shares = _select_top_shares(history_terms, totals, MAX_REASONS, MIN_SHARE)
    reasons_by_entry = zip(
        _build_kind_reasons(reason_shares),
        _build_history_reasons(context, query, history_shares),
        _build_attribute_reasons(context, query, rows, feature_shares, interest_terms / totals),
        strict=True,
    )
    return [
        {
            "reasons": kinds[0],
            "ratings": ratings[0],
            "attributes": attributes[0],
            "baseline": sum(
                [kind["share"] for kind in kinds[0] if kind["kind"] in NON_PERSONAL_REASONS], 0.0
            ),
            "against": {"reasons": kinds[1], "ratings": ratings[1], "attributes": attributes[1]},
        }
        for kinds, ratings, attributes in reasons_by_entry
    ]


def build_single_reason_explanations(kind: Reason, rows: Ints) -> Iterator[Explanation]:
    """Yield a new explanation for each row, which attributes the whole score to `kind`."""
    for _ in rows:
        yield {
            "reasons": [{"kind": kind, "share": 1.0}],
            "ratings": [],
            "attributes": [],
            "baseline": float(kind in NON_PERSONAL_REASONS),
            "against": {"reasons": [], "ratings": [], "attributes": []},
        }


def explain_fallback_scores(
    clicks: ClickQuery, log_popularity: Floats, rows: Ints
) -> Iterator[Explanation]:
    """Explain the sum of `log_popularity` `[row_count]` and the click model's terms."""
    terms = np.zeros((len(rows), len(REASONS)), np.float32)
    add_reason_terms(terms, clicks, rows)
    # An entry needs one positive term for its shares to sum to 1.
    terms[:, REASONS.index("popular")] = np.maximum(log_popularity[rows], MIN_SHARE)
    shares = _select_top_shares(terms, np.maximum(terms, 0).sum(axis=1), len(REASONS), 0.0)
    for positive, negative in _build_kind_reasons(shares):
        yield {
            "reasons": positive,
            "ratings": [],
            "attributes": [],
            "baseline": 1.0,
            "against": {"reasons": negative, "ratings": [], "attributes": []},
        }


def explain_repeats(context: UserContext, rows: Ints) -> Iterator[Explanation]:
    """Attribute each row's whole score to the user's earlier interactions with that item."""
    for index, is_converted in enumerate(mark_converted(context.history, rows).tolist()):
        kind: Reason = "bought_before" if is_converted else "seen_before"
        yield from build_single_reason_explanations(kind, rows[index : index + 1])


@kernel
def _select_top_shares(
    terms: Floats, totals: Floats, max_count: int, min_share: float
) -> CsrMatrix:
    """Select the largest shares of `terms` `[entry_count, column_count]` by insertion sort.

    Returns `[2 * entry_count, column_count]`. Row `2 * i` has the shares of entry i's positive
    terms and row `2 * i + 1` those of its negative terms, each in descending order.
    """
    entry_count, column_count = terms.shape
    capacity = 2 * entry_count * max_count
    indptr, end = np.zeros(2 * entry_count + 1, np.int32), 0
    columns, shares = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    for row in range(2 * entry_count):
        start, signed_total = end, totals[row // 2] * (-1 if row % 2 else 1)
        for column in range(column_count):
            share = np.float32(terms[row // 2, column] / signed_total)
            if share > (min_share if end < start + max_count else shares[end - 1]):
                end = min(end + 1, start + max_count)
                index = end - 1
                while index > start and shares[index - 1] < share:
                    columns[index], shares[index] = columns[index - 1], shares[index - 1]
                    index -= 1
                columns[index], shares[index] = column, share
        indptr[row + 1] = end
    return CsrMatrix(indptr, columns[:end], shares[:end])


def _group_by_entry[T](shares: CsrMatrix, reasons: list[T]) -> Iterable[SignedReasons[T]]:
    """Split `reasons`, which has one element for each stored value of `shares`."""
    groups = [reasons[start:end] for start, end in pairwise(shares.indptr.tolist())]
    return zip(groups[::2], groups[1::2], strict=True)


def _build_kind_reasons(shares: CsrMatrix) -> Iterable[SignedReasons[KindOfReason]]:
    pairs = zip(shares.indices.tolist(), shares.data.tolist(), strict=True)
    reasons: list[KindOfReason] = [
        {"kind": REASONS[index], "share": share} for index, share in pairs
    ]
    return _group_by_entry(shares, reasons)


def _build_history_reasons(
    context: UserContext, query: RankingQuery, shares: CsrMatrix
) -> Iterable[SignedReasons[RatingReason]]:
    rows, catalogue = query.rows[shares.indices], context.view.catalogue
    ids, titles = catalogue.ids, catalogue.titles
    keys, ratings, type_names = _find_last_interactions(context, query, rows)
    reasons: list[RatingReason] = [
        {"item_id": ids[key], "title": titles[key], "rating": rating, "type": name, "share": share}
        for key, rating, name, share in zip(
            keys, ratings, type_names, shares.data.tolist(), strict=True
        )
    ]
    return _group_by_entry(shares, reasons)


def _find_last_interactions(
    context: UserContext, query: RankingQuery, rows: Ints
) -> tuple[Iterable[int], Iterable[float | None], Iterable[str | None]]:
    """Return the item key, rating and type of each row's rating, or else of its last event."""
    if query.is_cart:
        return context.view.keys[rows].tolist(), [None] * len(rows), ["cart"] * len(rows)
    order = (context.history.types == RATING_CODE).argsort(
        kind="stable"
    )  # ratings last, so they win
    indices = order[find_positions(context.history_rows[order], rows, query.scratch_index)]
    # Infinity replaces NaN, which is unusable as a cache key because it does not equal itself.
    ratings = np.fmin(context.history.ratings[indices], np.inf).tolist()
    type_names = [*context.type_names, None]  # RATING_CODE is -1, so it selects None
    types = context.history.types[indices].tolist()
    keys = context.history_keys[indices].tolist()
    return keys, map(_round_rating, ratings), map(type_names.__getitem__, types)


@lru_cache(maxsize=1024)
def _round_rating(rating: float) -> float | None:
    """Return the shortest decimal with the same float32 value: 3.7, not 3.70000005."""
    return None if rating == np.inf else float(str(np.float32(rating)))


def _build_attribute_reasons(
    context: UserContext,
    query: RankingQuery,
    rows: Ints,
    feature_shares: CsrMatrix,
    interest_shares: Floats,
) -> Iterator[SignedReasons[AttributeReason]]:
    """Sum `feature_shares` `[len(rows), feature_count]` by attribute value.

    An entry's interest share is divided equally among the interests that the item matches.
    """
    view, schema = context.view, query.model.schema
    significant = feature_shares.filter_entries(abs(feature_shares.data) > MIN_SHARE)
    indptr, features, shares = (array.tolist() for array in significant)
    get_attributes = lru_cache(1)(view.catalogue.get_attributes)
    entries = zip(view.keys[rows].tolist(), pairwise(indptr), interest_shares.tolist(), strict=True)
    for key, (start, end), interest_share in entries:
        by_label = schema.sum_by_label(zip(features[start:end], shares[start:end], strict=True))
        if interest_share > MIN_SHARE:
            item_labels = flatten_attributes(get_attributes(key))
            interests = flatten_attributes(context.interests)
            matched_labels = [label for label in interests if label in item_labels]
            for label in matched_labels:
                by_label[label] += interest_share / len(matched_labels)
        reasons: SignedReasons[AttributeReason] = [], []
        for (name, value), share in sorted(by_label.items(), key=lambda pair: -abs(pair[1])):
            if len(group := reasons[share < 0]) < MAX_REASONS:
                item_value = get_attributes(key).get(name) if value is None else value
                group.append({"name": name, "value": item_value, "share": abs(share)})
        yield reasons
