"""Validated access to the fields of a Segment message."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from app import field_types, segment_spec
from app.storage import UNDATED

type JsonObject = dict[str, Any]

ID = TypeAdapter[str](field_types.Id)
TIMESTAMP = TypeAdapter[float](field_types.Timestamp)
_OBJECT = TypeAdapter[JsonObject](dict[Any, Any])


class InvalidMessageError(Exception):
    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field, self.reason = field, reason


@dataclass(frozen=True)
class MessageFields:
    """A JSON object, and the path by which errors name it."""

    values: JsonObject
    path: str

    def find_value[Value](self, adapter: TypeAdapter[Value], *keys: str) -> Value | None:
        """Validate the value of the first of `keys` that has one."""
        for key in keys:
            if (value := self.values.get(key)) not in (None, ""):
                try:
                    return adapter.validate_python(value)
                except ValidationError as error:
                    detail = error.errors()[0]
                    field = field_types.format_location(self.path, key, *detail["loc"])
                    raise InvalidMessageError(field, field_types.describe_error(detail)) from None
        return None

    def require_value[Value](self, adapter: TypeAdapter[Value], *keys: str) -> Value:
        if (value := self.find_value(adapter, *keys)) is None:
            raise InvalidMessageError(f"{self.path}.{' or '.join(keys)}", "is required")
        return value

    def get_object(self, key: str) -> MessageFields:
        # PHP encodes an empty object as [].
        values = self.find_value(_OBJECT, key) if self.values.get(key) else None
        return MessageFields(values or {}, f"{self.path}.{key}")

    def read_time(self) -> int:
        """Return the message's time in microseconds since the epoch, or UNDATED."""
        seconds = self.find_value(TIMESTAMP, *segment_spec.TIMESTAMP_KEYS)
        return UNDATED if seconds is None else round(seconds * 1e6)
