"""Validated field types and their limits, shared by the HTTP API and the importer."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema, PlainValidator
from pydantic_core import CoreSchema, core_schema

MAX_BATCH = 50_000
MAX_ID_LENGTH = 256
MAX_TITLE_LENGTH = 2_000
MAX_ATTRIBUTES = 200
MAX_NAME_LENGTH = 128
MAX_VALUE_LENGTH = 10_000
MAX_VALUES = 1_000
MAX_EMBEDDING_LENGTH = 4_096
# An event creates its type while the store has fewer types than the first limit, or than the
# second for a standard name. An operator can create types up to the third.
MAX_EVENT_TYPES = 1_000
MAX_EVENT_TYPES_WITH_STANDARD_NAMES = 1_500
MAX_STORED_EVENT_TYPES = 2_000
MAX_TYPE_LENGTH = 64
MAX_MAGNITUDE = 1e15  # of a value, a revenue or an embedding's number: sums still fit in float32
MAX_WEIGHT = 1_000
MAX_INTEGER = 2**63 - 1
MAX_SECONDS_AHEAD = 86_400

TIMESTAMP_FORMS = (
    "use ISO 8601 (2024-03-01, 2024-03-01T10:00:00Z or 2024-03-01T12:00:00+02:00) "
    "or a number of seconds since 1970"
)

VALIDATION_MESSAGES = {
    "extra_forbidden": "is not a known field or parameter",
    "missing": "is required",
    "string_pattern_mismatch": "must not contain NUL",
}
_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store NUL
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")  # 20240101 could as well be epoch seconds


def describe_error(detail: Mapping[str, Any]) -> str:
    """Return the message of one entry of a pydantic `ValidationError.errors()`."""
    message: str = detail["msg"].removeprefix("Value error, ")
    return VALIDATION_MESSAGES.get(detail["type"], message)


def format_location(root: str, *path: str | int) -> str:
    """Return a field's path, such as `body[1].rating`."""
    return root + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)


def _make_string_schema(min_length: int, max_length: int) -> CoreSchema:
    return core_schema.str_schema(
        min_length=min_length, max_length=max_length, pattern=_NO_NUL, strict=True
    )


def _make_union_schema(*choices: CoreSchema, expected: str) -> GetPydanticSchema:
    """Build a union that fails with one message, `must be {expected}`, not one per choice."""
    schema = core_schema.union_schema(
        list(choices),
        mode="left_to_right",
        auto_collapse=False,
        custom_error_type="invalid",
        custom_error_message=f"must be {expected}",
    )
    return GetPydanticSchema(lambda _source, _handler: schema.copy())


def parse_timestamp(value: Any) -> float:
    """Return seconds since the Unix epoch. A time with no offset is UTC."""
    if type(value) is float and 0.0 <= value <= time.time():  # a batch has thousands of these
        return value
    if type(value) is str and _ISO_DATE.match(value):
        try:
            parsed = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"is not a real date and time: {TIMESTAMP_FORMS}") from None
        value = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    elif not (type(value) is int or (type(value) is float and value == value)):
        raise ValueError(f"is ambiguous or not a timestamp: {TIMESTAMP_FORMS}")
    if value < 0:
        raise ValueError("is before 1970")
    if value > time.time() + MAX_SECONDS_AHEAD:
        raise ValueError("is more than a day ahead (a number counts seconds, not milliseconds)")
    return float(value)


_SCALAR_SCHEMAS = (
    _make_string_schema(0, MAX_VALUE_LENGTH),
    core_schema.bool_schema(strict=True),
    core_schema.int_schema(strict=True, ge=-MAX_INTEGER, le=MAX_INTEGER),
    core_schema.float_schema(strict=True, allow_inf_nan=False),
)
_SCALAR_DESCRIPTION = (
    f"a string of at most {MAX_VALUE_LENGTH} characters with no NUL, a finite number or a boolean"
)

Id = Annotated[
    str,
    _make_union_schema(
        _make_string_schema(1, MAX_ID_LENGTH),
        core_schema.no_info_after_validator_function(
            str,  # so it may have as many digits as a string has characters
            core_schema.int_schema(
                strict=True, gt=-(10 ** (MAX_ID_LENGTH - 1)), lt=10**MAX_ID_LENGTH
            ),
        ),
        expected=f"a string of 1 to {MAX_ID_LENGTH} characters with no NUL, or an integer",
    ),
]
Title = Annotated[
    str,
    _make_union_schema(
        _make_string_schema(0, MAX_TITLE_LENGTH),
        expected=f"a string of at most {MAX_TITLE_LENGTH} characters with no NUL",
    ),
]
AttributeName = Annotated[
    str,
    _make_union_schema(
        _make_string_schema(1, MAX_NAME_LENGTH),
        expected=f"a name of 1 to {MAX_NAME_LENGTH} characters with no NUL",
    ),
]
Value = Annotated[
    str | bool | int | float, _make_union_schema(*_SCALAR_SCHEMAS, expected=_SCALAR_DESCRIPTION)
]
AttributeValue = Annotated[
    Value | list[Value],
    _make_union_schema(
        *_SCALAR_SCHEMAS,
        core_schema.list_schema(
            core_schema.union_schema(list(_SCALAR_SCHEMAS), mode="left_to_right"),
            max_length=MAX_VALUES,
            fail_fast=True,
            strict=True,
        ),
        expected=f"{_SCALAR_DESCRIPTION}, or a list of at most {MAX_VALUES} of them",
    ),
]
Attributes = Annotated[
    dict[AttributeName, AttributeValue], Field(max_length=MAX_ATTRIBUTES, fail_fast=True)
]
Interests = Attributes  # values of the items' attributes
AttributePatch = Annotated[
    dict[AttributeName, AttributeValue | None], Field(max_length=2 * MAX_ATTRIBUTES, fail_fast=True)
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Embedding = Annotated[
    list[Annotated[Number, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]],
    Field(min_length=1, max_length=MAX_EMBEDDING_LENGTH, fail_fast=True),
]
EventType = Annotated[
    str,
    _make_union_schema(
        _make_string_schema(1, MAX_TYPE_LENGTH),
        expected=f"a word of 1 to {MAX_TYPE_LENGTH} characters with no NUL",
    ),
]
EventValue = Annotated[Number, Field(ge=0, le=MAX_MAGNITUDE)]
Revenue = Annotated[Number, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Weight = Annotated[Number, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
Timestamp = Annotated[float, PlainValidator(parse_timestamp, json_schema_input_type=str | float)]
