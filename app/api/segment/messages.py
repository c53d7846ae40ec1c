"""Translates one Segment message into records, following `app.segment_spec`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from app import event_roles, field_types
from app import segment_spec as spec
from app.api.schemas.events import NewEvent
from app.io.segment.identities import IDENTITY_TYPES, Identity, read_identity
from app.io.segment.message_fields import (
    ID,
    TIMESTAMP,
    InvalidMessageError,
    JsonObject,
    MessageFields,
)
from app.storage import UNDATED, ReportedList
from app.storage.impressions.packing import compute_digest

MAX_PRODUCTS = 1_000  # in one message

_TYPES_WITHOUT_RECORDS = "page", "screen", "group"
_EVENT_NAME = TypeAdapter[str](Annotated[str, Field(pattern=r"^[^\x00]*$")])
_PRODUCTS = TypeAdapter[list[JsonObject]](
    Annotated[list[dict[Any, Any]], Field(max_length=MAX_PRODUCTS, fail_fast=True)]
)
# These are not strict, because sites often send a number as text.
_QUANTITY = TypeAdapter[float](Annotated[float, Field(ge=0, le=field_types.MAX_MAGNITUDE)])
_AMOUNT = TypeAdapter[float](
    Annotated[float, Field(ge=-field_types.MAX_MAGNITUDE, le=field_types.MAX_MAGNITUDE)]
)


@dataclass(frozen=True)
class Tracking:
    """The records of a `track` message."""

    events: list[NewEvent] = field(default_factory=list)
    shown_lists: list[ReportedList] = field(default_factory=list)


def translate_message(
    values: Any, path: str, event_types: Mapping[str, event_roles.EventType]
) -> Tracking | Identity | None:
    """Return None if the message has nothing to store. Raises InvalidMessageError."""
    if not isinstance(values, dict):
        raise InvalidMessageError(path, "must be an object")
    message = MessageFields(values, path)
    match values.get("type"):
        case "track":
            return _translate_track(message, event_types)
        case message_type if message_type in IDENTITY_TYPES:
            return read_identity(message)
        case message_type if message_type in _TYPES_WITHOUT_RECORDS:
            return None
    detail = "must be track, identify, alias, page, screen or group"
    raise InvalidMessageError(f"{path}.type", detail)


def _translate_track(
    message: MessageFields, event_types: Mapping[str, event_roles.EventType]
) -> Tracking | None:
    user_id = message.require_value(ID, *spec.USER_ID_KEYS)
    event_type = spec.to_event_type(message.require_value(_EVENT_NAME, "event"))
    if not event_type:
        raise InvalidMessageError(f"{message.path}.event", "is blank")
    properties = message.get_object("properties")
    if not (products := _read_products(properties)):
        return None
    message_id = message.find_value(ID, spec.EVENT_ID_KEY)
    list_id = properties.find_value(ID, *spec.LIST_ID_KEYS)
    if list_id and not re.fullmatch(spec.LIST_ID_PATTERN, list_id):
        list_id = None
    role = event_roles.infer_event_type(event_type, event_types).role
    if role == "impression":
        item_ids, time = _sort_by_position(products), message.read_time()
        # Without a time, only the message's id can tell a retry from another view of the list.
        is_undated = time == UNDATED and message_id is not None
        digest = compute_digest(time, message_id, item_ids) if is_undated else None
        return Tracking(shown_lists=[ReportedList(user_id, item_ids, list_id, time, None, digest)])

    timestamp = message.find_value(TIMESTAMP, *spec.TIMESTAMP_KEYS)
    quantities = [product.find_value(_QUANTITY, spec.QUANTITY_KEY) for _, product in products]
    revenues: Sequence[float | None] = [None] * len(products)
    if role in spec.REVENUE_ROLES:
        revenues = _compute_revenues(properties, [product for _, product in products], quantities)
    events: dict[str, NewEvent] = {}
    for (item_id, _), quantity, revenue in zip(products, quantities, revenues, strict=True):
        if earlier := events.get(item_id):  # lines of one product would have the same identity
            quantity = _clip_amount((earlier["value"] or 1) + (quantity or 1))
            revenue = _add_revenues(earlier["revenue"], revenue)
        events[item_id] = {
            "user_id": user_id,
            "item_id": item_id,
            "type": event_type,
            "value": quantity,
            "timestamp": timestamp,
            "id": message_id,
            "list_id": list_id,
            "revenue": revenue,
        }
    return Tracking(events=list(events.values()))


def _read_products(properties: MessageFields) -> list[tuple[str, MessageFields]]:
    """Return the id and the fields of each product that has an id."""
    products, id_keys = [properties], list(spec.PRODUCT_ID_KEYS)
    if listed := properties.find_value(_PRODUCTS, spec.PRODUCT_LIST_KEY):
        path, id_keys = f"{properties.path}.{spec.PRODUCT_LIST_KEY}", [*spec.LISTED_PRODUCT_ID_KEYS]
        products = [
            MessageFields(values, f"{path}[{index}]") for index, values in enumerate(listed)
        ]
    return [
        (item_id, product) for product in products if (item_id := product.find_value(ID, *id_keys))
    ]


def _sort_by_position(products: list[tuple[str, MessageFields]]) -> list[str]:
    """Return the ids in displayed order, which is the order given unless all have a position."""
    positions = [product.find_value(_AMOUNT, spec.POSITION_KEY) for _, product in products]
    indices = list(range(len(products)))
    if None not in positions:
        indices.sort(key=lambda index: positions[index] or 0)
    return [products[index][0] for index in indices]


def _compute_revenues(
    properties: MessageFields, products: list[MessageFields], quantities: list[float | None]
) -> list[float | None]:
    prices = [product.find_value(_AMOUNT, spec.PRICE_KEY) for product in products]
    if all(price is None for price in prices):
        total = properties.find_value(_AMOUNT, *spec.ORDER_REVENUE_KEYS)
        return [None if total is None else total / len(products)] * len(products)
    return [
        None if price is None else _clip_amount(price * (1 if quantity is None else quantity))
        for price, quantity in zip(prices, quantities, strict=True)
    ]


def _add_revenues(first: float | None, second: float | None) -> float | None:
    return None if first is second is None else _clip_amount((first or 0) + (second or 0))


def _clip_amount(amount: float) -> float:
    return min(max(amount, -field_types.MAX_MAGNITUDE), field_types.MAX_MAGNITUDE)
