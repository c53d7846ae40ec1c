"""The stages of a list that follow the load step. They perform no I/O and store nothing.

    filter -> retrieve -> features -> score -> rerank -> serialize

A page is several lists for one user, with no item in two of them. A single list is a page of one.
"""

from collections.abc import Callable, Sequence

from app.serving.context import UserContext
from app.serving.page_selection import select_page
from app.serving.page_serialization import serialize_page
from app.serving.ranking import strategies
from app.serving.ranking.recent_items import rank_recent
from app.serving.ranking.similar_items import rank_similar
from app.serving.request_loader import ResolvedPage
from app.serving.schemas.cursor import Cursor, encode_cursor
from app.serving.schemas.list_request import InvalidFieldError, ListRequest
from app.serving.schemas.list_response import ItemList
from app.serving.source_items import resolve_sources
from app.storage.repositories.list_ids import generate_list_id


def prepare_kernel_work(page: ResolvedPage) -> Callable[[], object] | None:
    """Return the part of `compute_lists` that another thread can run beforehand, if any."""
    for resolved in page:
        request = resolved.request
        adds_items = request.include_rated or request.exclude_events
        if request.kind == "recommendations" and not adds_items:
            return strategies.prepare_first_round(page[0].context)
    return None


def compute_lists(page: ResolvedPage) -> list[ItemList]:
    """Compute a page's rows in order. They share one context, so the user is solved once."""
    context, requests = page[0].context, [resolved.request for resolved in page]
    scopes = [request.check_cursor(index) for index, request in enumerate(requests)]
    requests = resolve_sources(context, requests)
    page_keys = set[int]().union(*[request.cursor.served_keys for request in requests])
    results: list[tuple[ItemList, Cursor | None]] = []
    for index, resolved in enumerate(page):
        request = requests[index]
        cursor, next_cursor = request.cursor, None
        if len(page) > 1:
            other_keys = page_keys | _find_reserved_keys(context, request, requests[index + 1 :])
            request = request.model_copy(update={"cursor": cursor.add_duplicates(other_keys)})
        ranking = select_strategy(context, request, index)
        # Filters the items, has `ranking` retrieve and score candidates among them, and reranks.
        selection = select_page(context, ranking, request)
        list_id = generate_list_id(resolved.list_id_prefix)
        response = serialize_page(context, ranking, request, selection, list_id, resolved.variant)
        served_keys = context.view.keys.take(selection.served_rows).tolist()
        page_keys.update(served_keys[len(served_keys) - len(selection.rows) :])
        if selection.has_next_page:
            next_cursor = cursor.add_served(scopes[index], served_keys)
        results.append((response, next_cursor))
    for response, next_cursor in results:
        if next_cursor:
            cursor = next_cursor.add_duplicates(page_keys) if len(page) > 1 else next_cursor
            response["next_cursor"] = encode_cursor(cursor)
    return [response for response, _ in results]


def select_strategy(
    context: UserContext, request: ListRequest, row_index: int = 0
) -> strategies.Ranking:
    match request.kind:
        case "recommendations":
            return strategies.rank_personal(context)
        case "again":
            return strategies.rank_again(context)
        case "recent":
            return rank_recent(context, request.types)
        case "popular":
            return strategies.rank_popular(context)
        case "trending":
            return strategies.rank_trending(context, request.days)
        case "together" if request.source_item_ids or "items" in request.model_fields_set:
            return strategies.rank_together(context, request.source_item_ids)
        case "similar" if request.source_item_ids:
            return rank_similar(context, request.source_item_ids[-1], request.by)
    raise InvalidFieldError(
        "scenario" if request.scenario else "list",
        f"a list of the kind `{request.kind}` needs an item, and this request has none",
        row_index,
    )


def _find_reserved_keys(
    context: UserContext, request: ListRequest, later_requests: Sequence[ListRequest]
) -> set[int]:
    """Return the items that `request` must leave to the later rows that pin them."""
    item_ids = {
        pin.item_id
        for later in later_requests
        for pin in later.pin
        if pin.position <= later.start_index + later.n
    }
    if not (item_ids := item_ids.difference([pin.item_id for pin in request.pin])):
        return set()
    rows = context.view.get_rows_by_id(item_ids)
    return set(context.view.keys[rows[rows >= 0]].tolist())
