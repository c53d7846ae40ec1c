"""Cursor pagination and search, which work alike on every collection."""

from collections.abc import Callable
from typing import TypedDict

from pydantic import Field, field_validator

from app import storage
from app.api.schemas.validators import replace_error_message
from app.api.server.routing import QueryParameters
from app.field_types import Title

MAX_PAGE_SIZE = 1_000
MAX_CURSOR = 2**53
CURSOR_DESCRIPTION = "The `next_cursor` of the page before."


class LimitQuery(QueryParameters):
    """The base of every paginated query. Each subclass declares a `cursor` of its own type."""

    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)

    _validate_cursor = field_validator("cursor", mode="wrap", check_fields=False)(
        replace_error_message("must be the `next_cursor` of an earlier page of this route")
    )


class PageQuery(LimitQuery):
    cursor: int | None = Field(None, ge=0, le=MAX_CURSOR, description=CURSOR_DESCRIPTION)


class SearchQuery(PageQuery):
    search: Title | None = Field(
        None,
        description="Words of an id or a title, in any order and case. The closest come first.",
    )


class Page[T](TypedDict):
    """`next_cursor` is null on the last page."""

    items: list[T]
    next_cursor: int | None


def serialize_page[Record, T](
    page: storage.Page[Record], serialize: Callable[[Record], T]
) -> Page[T]:
    return {"items": [serialize(entry) for entry in page.entries], "next_cursor": page.next_cursor}
