"""Apply changes to attributes, which are stored as canonical JSON text."""

import json

from pydantic_core import from_json

from app.field_types import MAX_ATTRIBUTES
from app.storage.errors import InvalidRecordError
from app.storage.records import AttributeChanges

EMPTY_JSON = "{}"
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def apply_attribute_changes(
    stored_json: str, changes: AttributeChanges | None, position: int, field: str, *, merge: bool
) -> str:
    """Replace the attributes or, with `merge`, apply `changes` as a JSON merge patch (RFC 7396).

    `position` and `field` identify the record in an `InvalidRecordError`.
    """
    if changes is None:
        return EMPTY_JSON
    if merge and stored_json != EMPTY_JSON:
        changes = {**from_json(stored_json), **changes}
    attributes = {name: value for name, value in changes.items() if value is not None}
    if len(attributes) > MAX_ATTRIBUTES:
        message = f"would hold {len(attributes)} names, over {MAX_ATTRIBUTES}"
        raise InvalidRecordError(position, field, message)
    return _encode_json(attributes)
