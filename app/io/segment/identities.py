"""Segment's `identify` and `alias` messages, which set a user's attributes and merge a guest."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from app import segment_spec
from app.field_types import AttributeName, AttributeValue
from app.io.segment.message_fields import ID, InvalidMessageError, JsonObject, MessageFields
from app.personal_data import is_personal_data
from app.storage import UNDATED, InvalidRecordError, LimitExceededError, Store, UserChange

IDENTITY_TYPES = "identify", "alias"
MAX_TRAIT_DEPTH = 3
_EMAIL_ADDRESS = re.compile(r"[^\s@]@[\w-]+\.\w")
_TRAIT = TypeAdapter[Any](tuple[AttributeName, AttributeValue | None])


class Identity(NamedTuple):
    change: UserChange
    previous_id: str | None  # to be merged into the user
    time: int  # microseconds since the epoch, or UNDATED
    path: str  # of the message, for errors


def read_identity(message: MessageFields) -> Identity:
    """Read a message of one of IDENTITY_TYPES. Raises InvalidMessageError."""
    change: UserChange
    previous_id: str | None
    if message.values["type"] == "alias":
        change = {"id": message.require_value(ID, "userId")}
        previous_id = message.require_value(ID, "previousId")
    else:
        user_id = message.require_value(ID, *segment_spec.USER_ID_KEYS)
        traits = message.get_object("context").get_object("traits").values  # RudderStack's
        attributes = dict(_iter_attributes(traits | message.get_object("traits").values))
        change = {"id": user_id, "attributes": attributes}
        previous_id = message.find_value(ID, "anonymousId")
    return Identity(change, previous_id, message.read_time(), message.path)


def write_identities(store: Store, identities: Sequence[Identity]) -> list[InvalidMessageError]:
    """Apply the merges and save the traits, in order. Returns the errors of rejected messages."""
    errors = []
    retirements = store.users.get_retirements({identity.change["id"] for identity in identities})
    for change, previous_id, time, path in identities:
        user_id = change["id"]
        if user_id in retirements and UNDATED < time < retirements[user_id].deleted_at:
            continue  # a late retry must not restore a deleted user
        try:
            if previous_id and previous_id != user_id:
                store.users.ensure_merged(user_id, previous_id)
            if "attributes" in change:
                store.users.upsert_many([change], merge=True)
        except InvalidRecordError as error:
            errors.append(InvalidMessageError(f"{path}.traits", str(error)))
        except LimitExceededError as error:
            errors.append(InvalidMessageError(path, str(error)))
    return errors


def _iter_attributes(traits: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten traits to names such as `address.city`, omitting personal data and invalid values."""
    for key, value in traits.items():
        name = prefix + key
        if isinstance(value, dict):
            if name.count(".") + 1 < MAX_TRAIT_DEPTH:
                yield from _iter_attributes(value, f"{name}.")
            continue
        with suppress(ValidationError):
            attribute = _TRAIT.validate_python((name, value))
            if not (name == "id" or is_personal_data(name) or _EMAIL_ADDRESS.search(str(value))):
                yield attribute
