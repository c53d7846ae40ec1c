"""The list of a user's facets: the values of one attribute that the eligible items have.

The values of their history and interests come first, then those of their recommendations, and
then the rest by item count.
"""

import zlib
from itertools import islice

import numpy as np

from app.numerics.types import Ints
from app.serving.catalogue.vocabulary import NormalizedValue
from app.serving.context import UserContext
from app.serving.filtering import facets
from app.serving.filtering.eligibility import compute_eligible_items
from app.serving.page_selection import PageSelection, select_page
from app.serving.page_serialization import serialize_metadata
from app.serving.ranking.strategies import rank_personal
from app.serving.request_loader import ResolvedPage
from app.serving.schemas.cursor import FIRST_PAGE, encode_cursor
from app.serving.schemas.list_request import ListRequest
from app.serving.schemas.list_response import Facet, FacetList

RECOMMENDATION_COUNT = 100
MAX_EXPLAINING_ITEMS = 5


def compute_facet_list(attribute: str, page: ResolvedPage) -> FacetList:
    [resolved] = page
    context, request = resolved.context, resolved.request
    scope, served_keys = request.check_cursor(0, attribute), request.cursor.served_keys
    # A user who has bought a brand's every item still prefers that brand.
    include_rated = request.include_rated or "include_rated" not in request.model_fields_set
    item_request = request.model_copy(
        update={"kind": "recommendations", "include_rated": include_rated}
        | {"n": RECOMMENDATION_COUNT, "offset": 0, "cursor": FIRST_PAGE}
    )
    ranking = rank_personal(context)
    selection = select_page(context, ranking, item_request)
    preferred = facets.score_preferred_values(context, attribute, selection.multipliers)
    leading = preferred or facets.score_popular_values(context, attribute, selection.multipliers)
    scores = _score_eligible_values(context, item_request, attribute, leading, selection)

    offset = 0 if served_keys else request.offset
    end = offset + request.n
    new_values = (value for value in scores if _hash_value(value) not in served_keys)
    values = list(islice(new_values, end + 1))
    entries: list[Facet] = [
        {"value": value, "score": scores[value]} for value in values[offset:end]
    ]
    if request.explain:
        keys = np.append(context.history_keys[::-1], selection.row_keys[selection.rows])
        _add_item_ids(entries, context, attribute, keys)

    metadata = serialize_metadata(context, ranking, item_request, selection, resolved.variant)
    response: FacetList = {"values": entries, **metadata}
    response["strategy"] = "personal" if preferred else "fallback_no_history"
    if len(entries) == request.n:
        response["short"] = None
    if attribute not in (*context.view.catalogue.columns, *response["unknown_attributes"]):
        response["unknown_attributes"].append(attribute)
    if len(values) > end:
        next_cursor = request.cursor.add_served(scope, map(_hash_value, values[:end]))
        response["next_cursor"] = encode_cursor(next_cursor)
    return response


def _score_eligible_values(
    context: UserContext,
    request: ListRequest,
    attribute: str,
    leading: facets.ValueScores,
    selection: PageSelection,
) -> facets.ValueScores:
    """Return each value of an eligible item in list order, with scores that sum to at most 1."""
    view = context.view
    keys = compute_eligible_items(context, request).get_member_keys()
    item_counts = facets.sum_by_value(view, attribute, keys, np.ones(len(keys), np.float32))
    recommended_keys = selection.row_keys[selection.rows]
    recommended = facets.sum_by_value(view, attribute, recommended_keys, selection.scores)
    recommended = facets.sort_positive_scores(recommended)
    # Together, the recommendations weigh less than the last leading value, so that scores descend.
    scale = min(leading.values(), default=1) / 2 / (sum(recommended.values()) or 1)
    weights = dict(leading)
    for value, score in recommended.items():
        weights.setdefault(value, scale * score)
    for value in facets.sort_positive_scores(item_counts):
        weights.setdefault(value, 0)
    total = sum(weights.values()) or 1
    return {value: weight / total for value, weight in weights.items() if value in item_counts}


def _add_item_ids(entries: list[Facet], context: UserContext, attribute: str, keys: Ints) -> None:
    """Give each entry the first items of `keys` that have its value."""
    catalogue = context.view.catalogue
    keys = np.fromiter(dict.fromkeys(keys.tolist()), np.int32)
    for entry in entries:
        column = catalogue.columns[attribute]
        matches = keys[column.match_items(column.vocabulary.build_code_mask(entry["value"]), keys)]
        entry["item_ids"] = [catalogue.ids[key] for key in matches[:MAX_EXPLAINING_ITEMS]]


def _hash_value(value: NormalizedValue) -> int:
    """Return the value's key in a cursor. Its code would differ between workers."""
    return zlib.crc32(repr(value).encode())
