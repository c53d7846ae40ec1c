"""The interface that the reader of every file format implements."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import polars as pl

# Metadata columns of a frame: the row's 1-based line number, and its error (null if it is valid).
LINE = "line"
ROW_ERROR = "row_error"
# In these columns of a frame, a boolean, a list or an object makes its row invalid.
SCALAR_ALIASES = {"user", "item", "rating", "type", "value", "revenue", "time", "list"}
_MAX_EXACT_FLOAT = 2**53
_TEXT_CONVERTIBLE_TYPES = {str, int, float, type(None)}

type ReadProgress = Callable[[float], None]  # receives the fraction of the file read so far


class Record(NamedTuple):
    line: int
    values: dict[str, Any]
    error: str | None = None


class TableReader(Protocol):
    format: str  # a description for the import report
    columns: list[str]
    is_typed: bool  # whether the format distinguishes the number 1 from the string "1"
    decimal_comma_likely: bool

    def iter_records(self) -> Iterator[Record]:
        """Yield every row from the start of the file, with values of JSON types."""

    def iter_frames(self, columns: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        """Yield frames with LINE, ROW_ERROR and a string column for each alias in `columns`.

        An empty or absent cell is "". A cell is null only if the file has an explicit null.
        """


def make_null_error_column() -> pl.Expr:
    return pl.lit(None, pl.String).alias(ROW_ERROR)


def iter_text_records(reader: TableReader) -> Iterator[Record]:
    """Implement `iter_records` by `iter_frames`."""
    aliases = {f"_{index}": column for index, column in enumerate(reader.columns)}
    for frame in reader.iter_frames(aliases):
        for line, error, *cells in frame.select(LINE, ROW_ERROR, *aliases).iter_rows():
            yield Record(line, dict(zip(reader.columns, cells, strict=True)), error)


def to_frame(
    lines: Sequence[int],
    objects: Sequence[dict[str, Any]],
    errors: Sequence[str | None],
    columns: Mapping[str, str],
) -> pl.DataFrame:
    """Build a frame of `iter_frames` from the fields of records."""
    errors, series = list(errors), []
    for alias, key in columns.items():
        values = [fields.get(key, "") for fields in objects]
        types = set(map(type, values))
        if alias in SCALAR_ALIASES and types - _TEXT_CONVERTIBLE_TYPES:
            for index, value in enumerate(values):
                if type(value) not in _TEXT_CONVERTIBLE_TYPES:
                    errors[index] = f"{key} must be a string or a number"
        texts = list(map(str if types <= {str, int} else to_text, values))
        series.append(pl.Series(alias, texts, pl.String))
    return pl.DataFrame([pl.Series(LINE, lines), pl.Series(ROW_ERROR, errors, pl.String), *series])


def convert_records(records: Sequence[Record], columns: Mapping[str, str]) -> pl.DataFrame:
    lines, objects, errors = zip(*records, strict=True)
    return to_frame(lines, objects, errors, columns)


def normalize_number(value: Any) -> Any:
    """Convert 7.0 to 7, because data frame libraries and spreadsheets write integers as floats."""
    is_integer = type(value) is float and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT
    return int(value) if is_integer else value


def to_text(value: Any) -> str | None:
    """Return a scalar as a string, and None for a null, a list or an object."""
    if type(value) is str:
        return value
    return None if value is None or isinstance(value, list | dict) else str(normalize_number(value))
