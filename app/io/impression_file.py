"""The file of an export that holds the reported lists, one JSON object on each line."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator
from pydantic_core import to_json

from app.field_types import Id
from app.io.report import ImportValidationError
from app.storage import ReportedList, to_datetime, to_microseconds
from app.storage.records import UNIX_EPOCH

IMPRESSIONS_FILENAME = "cimf-impressions.jsonl"
LISTS_PER_WRITE = 2_000


class _ListRecord(BaseModel):
    """The fields of `POST /impressions`, with the positions and the digest that were stored."""

    user_id: Id | None
    item_ids: list[Id]
    list_id: Id | None
    timestamp: AwareDatetime
    positions: list[Annotated[int, Field(ge=1)]]
    digest: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]

    @model_validator(mode="after")
    def _validate_record(self) -> Self:
        if len(self.positions) != len(self.item_ids):
            raise ValueError("positions and item_ids must have the same length")
        if self.timestamp < UNIX_EPOCH:
            raise ValueError("timestamp is before 1970")
        return self


def serialize_lists(lists: Sequence[ReportedList]) -> bytes:
    records = (
        shown._asdict()
        | {
            "timestamp": to_datetime(shown.time),
            "digest": (shown.digest or 0).to_bytes(8, signed=True).hex(),
        }
        for shown in lists
    )
    return b"".join(to_json(record, exclude={"time"}) + b"\n" for record in records)


def read_lists(path: Path) -> Iterator[Sequence[ReportedList]]:
    """Yield batches. An invalid line raises ImportValidationError."""
    with path.open("rb") as file:
        lists = (_parse_line(line, number) for number, line in enumerate(file, 1))
        yield from batched(lists, LISTS_PER_WRITE, strict=False)


def _parse_line(line: bytes, line_number: int) -> ReportedList:
    try:
        record = _ListRecord.model_validate_json(line)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = ": ".join([*map(str, detail["loc"][:1]), detail["msg"]])
        raise ImportValidationError(
            f"Line {line_number:,} of {IMPRESSIONS_FILENAME} is invalid: {cause}."
        ) from None
    return ReportedList(
        record.user_id,
        record.item_ids,
        record.list_id,
        to_microseconds(record.timestamp),
        record.positions,
        int.from_bytes(bytes.fromhex(record.digest), signed=True),
    )
