"""The route for impressions."""

from typing import Annotated, cast

from fastapi import APIRouter, Body

from app.api.event_rows import extract_timestamps
from app.api.problems import make_field_problem
from app.api.routes.writes import GROUP_COMMIT_MAX_ROWS
from app.api.schemas.impressions import ImpressionCounts, NewImpression
from app.api.server.authorization import TokenHolder
from app.api.server.routing import BATCH_LIMIT, Route, as_list, use_fast_path
from app.api.server.service import Service, WriterOrToken
from app.api.tokens.write_access import authorize_writes, sanitize_impressions
from app.storage import ReportedList

router = APIRouter(route_class=Route, tags=["Events"])

MAX_UNKNOWN_ITEMS = 20
GROUP_COMMIT_MAX_ITEMS = 2_000
EXAMPLES = [
    {"user_id": "u1", "item_ids": ["heat"]},
    [{"item_ids": ["heat"], "list_id": "home-17", "timestamp": "2024-03-01T10:00:00Z"}],
]


@router.post("/impressions")
@use_fast_path
async def add_impressions(
    service: WriterOrToken,
    body: Annotated[
        NewImpression | Annotated[list[NewImpression], BATCH_LIMIT], Body(examples=EXAMPLES)
    ],
) -> ImpressionCounts:
    """Store one shown list or several atomically, creating unknown users but no items.

    A list with a `list_id` or a `timestamp` is stored once, however often it is sent.
    """
    lists = as_list(body)
    if service.token:
        authorize_writes(service, service.token, impressions=lists)
    return await write_impressions(service, lists, service.token)


async def write_impressions(
    service: Service, lists: list[NewImpression], token: TokenHolder | None
) -> ImpressionCounts:
    repository = service.store.shown_lists
    if token:
        lists = sanitize_impressions(token, lists)
    if (
        len(lists) <= GROUP_COMMIT_MAX_ROWS
        and sum(len(shown["item_ids"]) for shown in lists) <= GROUP_COMMIT_MAX_ITEMS
    ):
        counts = await repository.submit_batch(_to_reported_lists(lists))
    else:
        counts = await service.executors.run(
            "writing", lambda: repository.write_batch(_to_reported_lists(lists))
        )
    counts = counts._replace(unknown_items=counts.unknown_items[:MAX_UNKNOWN_ITEMS])
    return cast(ImpressionCounts, counts._asdict())


def _to_reported_lists(lists: list[NewImpression]) -> list[ReportedList]:
    reports: list[ReportedList] = []
    for shown, time in zip(lists, extract_timestamps(lists).tolist(), strict=True):
        item_ids, positions = shown["item_ids"], shown.get("positions")
        if positions is not None and len(positions) != len(item_ids):
            record = f"body[{len(reports)}]" if len(lists) > 1 else "body"
            raise make_field_problem(f"{record}.positions", "must be as long as item_ids")
        reports.append(
            ReportedList(shown.get("user_id"), item_ids, shown.get("list_id"), time, positions)
        )
    return reports
