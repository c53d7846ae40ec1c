"""Request and response models of the rating routes."""

from datetime import datetime
from typing import NotRequired, TypedDict

from pydantic import with_config

from app.api.server.routing import FORBID_EXTRA
from app.field_types import Id, Number, Timestamp


@with_config(FORBID_EXTRA)
class NewRating(TypedDict):
    """`rating: null` records an event of the type `interaction`."""

    user_id: Id
    item_id: Id
    rating: Number | None
    timestamp: NotRequired[Timestamp | None]


class Rating(TypedDict):
    item_id: str
    title: str | None
    rating: float | None
    timestamp: datetime | None
