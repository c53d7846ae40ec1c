"""Applies every control that excludes items from a list."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from app.numerics.types import Ints
from app.serving.catalogue.view import CatalogueView
from app.serving.context import UserContext
from app.serving.filtering.attribute_filters import get_default_filter, match_items
from app.serving.filtering.eligible_items import EligibleItems
from app.serving.filtering.history_rules import (
    find_excluded_rows,
    select_consumed_keys,
    select_history_keys,
)
from app.serving.schemas.list_request import ListRequest
from app.serving.schemas.list_response import OmissionCause

_NO_CONTROLS = ListRequest()
_NON_FILTER_FIELDS = {
    *("kind", "user_id", "scenario", "n", "offset", "cursor"),
    *("explain", "include_attributes", "record_impressions"),
}


def get_unfiltered_items(context: UserContext) -> EligibleItems:
    """Return the items of a list without controls. The result is shared, so do not modify it."""
    items: EligibleItems | None = context.cache.get("unfiltered_items")
    if items is None:
        items = context.cache["unfiltered_items"] = _filter_items(context, _NO_CONTROLS)
    return items


def compute_eligible_items(context: UserContext, request: ListRequest) -> EligibleItems:
    """The caller may modify the result only if `request` has pins or caps, or another kind."""
    if (
        request.kind == "recommendations"
        and request.model_fields_set <= _NON_FILTER_FIELDS
        and not request.cursor.duplicate_keys
    ):
        return get_unfiltered_items(context)
    return _filter_items(context, request)


def _filter_items(context: UserContext, request: ListRequest) -> EligibleItems:
    """A list of the user's own items shows the variants that they chose, where those pass."""
    eligible = EligibleItems(context)
    for _ in apply_filters(eligible, context, request):
        pass
    if request.kind == "recent":
        eligible.prefer_variants(select_history_keys(context, request.types))
    elif request.kind == "again":
        eligible.prefer_variants(select_consumed_keys(context))
    return eligible


def apply_filters(
    items: EligibleItems, context: UserContext, request: ListRequest
) -> Iterator[OmissionCause]:
    """Remove the excluded ones from `items`, one control at a time.

    It yields after each control, so that a caller can count the items which that control excluded.
    """
    view, eligible = context.view, items.rows
    if len(view.unposted_rows) and _has_catalogue(context):
        eligible[view.unposted_rows] = False
        yield "unposted"
    if default_filter := get_default_filter(context):
        items.keep_members(match_items(context, request, default_filter))
        yield "default_filter"
    if request.filter:
        items.keep_members(match_items(context, request, request.filter))
        yield "filter"
    if request.candidates is not None:
        items.keep_keys(view.catalogue.get_keys(request.candidates))
        yield "candidates"
    if request.max_ratings is not None:
        if view.model:
            eligible &= view.model.interaction_counts <= request.max_ratings
        else:
            eligible &= context.counts.get_interaction_counts(view.keys) <= request.max_ratings
        yield "max_ratings"
    if request.exclude:
        eligible[_get_known_rows(view, request.exclude)] = False
        yield "exclude"
    excluded = find_excluded_rows(context, *_get_history_rules(request))
    if len(excluded.negative):
        eligible[excluded.negative] = False
        yield "negative"
    eligible.put(excluded.seen, False)  # `put` has less overhead than indexing
    yield "seen"
    if request.source_item_ids:
        eligible[_get_known_rows(view, request.source_item_ids)] = False
        yield "source"
    if duplicate_keys := request.cursor.duplicate_keys:
        eligible[find_rows_by_key(view, duplicate_keys)] = False
        yield "duplicate"


def find_rows_by_key(view: CatalogueView, keys: Collection[int]) -> Ints:
    """Return the rows of the items that still exist."""
    rows = view.get_rows_by_key(np.fromiter(keys, np.int64, len(keys)))
    return rows[rows >= 0]


def _get_history_rules(request: ListRequest) -> tuple[bool, Mapping[str, str]]:
    """Return `include_rated` and `exclude_events`, with the defaults of the request's kind."""
    if request.kind != "recent":
        return request.include_rated or request.kind == "again", request.exclude_events
    include_rated = request.include_rated or "include_rated" not in request.model_fields_set
    # A list of the user's dislikes or returns must not exclude them.
    periods = dict.fromkeys(request.types or (), "never") if include_rated else {}
    return include_rated, {**periods, **request.exclude_events}


def _has_catalogue(context: UserContext) -> bool:
    """Return whether most of the store's interactions, if it has any, are with posted items."""
    view, counts = context.view, context.counts
    # Only the smaller group is summed, which is tiny in most stores.
    if len(view.posted_rows) < len(view.unposted_rows):
        posted_count = np.sum(counts.get_interaction_counts(view.keys[view.posted_rows]))
    else:
        unposted_count = np.sum(counts.get_interaction_counts(view.keys[view.unposted_rows]))
        posted_count = counts.interaction_count - unposted_count
    return bool(2 * posted_count > counts.interaction_count or not counts.interaction_count)


def _get_known_rows(view: CatalogueView, item_ids: Sequence[str]) -> Ints:
    rows = view.get_rows_by_id(item_ids)
    return rows[rows >= 0]
