"""Reading of a log as one text column for each role, after filling, fallback and status."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from app.io.columns.vocabulary import Role
from app.io.mappings.column_mapping import ColumnMapping
from app.io.readers.base import LINE, ROW_ERROR, TableReader
from app.io.transforms.ids import coalesce_ids
from app.io.transforms.join import fill_order_fields
from app.io.values.cells import clean_cells
from app.io.values.parsers import strip_currency

OUTCOME = "outcome"  # the frame column of each row's `status.Outcome`, or null if the row stands
MONEY_ROLES: tuple[Role, ...] = ("revenue", "price", "order_total")
_OPTIONAL_ROLES: tuple[Role, ...] = (
    "rating", "type", "value", *MONEY_ROLES, "time", "clock", "zone", "id", "list",
)  # fmt: skip
_ORDER_ROLES = "user", "time", "clock", "zone"
_MISSING_TIMES = ["", "0", "0.0", "0000-00-00", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z"]


def read_role_frames(reader: TableReader, mapping: ColumnMapping) -> Iterator[pl.DataFrame]:
    """Yield frames with OUTCOME and a string column for every role. A missing time is null."""
    columns_by_role: dict[str, Sequence[str]] = {
        **{role: [column.name for column in columns] for role, columns in mapping.ids.items()},
        **{
            role: [mapping.roles[role], *mapping.fallbacks[role]]
            for role in _OPTIONAL_ROLES
            if role in mapping.roles
        },
        "status": [status.name for status in mapping.statuses],
    }
    # A role's first column has the role's name, and its fallbacks are `user 1` and so on.
    aliases = {
        role: [f"{role} {index}" if index else role for index in range(len(columns))]
        for role, columns in columns_by_role.items()
    }
    column_by_alias = {
        alias: column
        for role, columns in columns_by_role.items()
        for alias, column in zip(aliases[role], columns, strict=True)
    }
    timestamp = pl.col("time")
    if "clock" in aliases:
        timestamp = (timestamp + " " + pl.col("clock").fill_null("")).str.strip_chars()
    timestamp = pl.when(~pl.col("time").is_in(_MISSING_TIMES)).then(timestamp)
    for frame in _read_filled_frames(reader, mapping, aliases, column_by_alias):
        texts = {role: [frame[alias] for alias in names] for role, names in aliases.items()}
        columns = {
            role: _merge_texts(mapping, role, texts[role]) if role in texts else pl.lit("")
            for role in ("user", "item", *_OPTIONAL_ROLES)
        }
        outcome = _select_outcome(mapping, texts["status"]).alias(OUTCOME)
        yield frame.select(LINE, ROW_ERROR, outcome, **columns).with_columns(time=timestamp)


def _read_filled_frames(
    reader: TableReader,
    mapping: ColumnMapping,
    aliases: dict[str, list[str]],
    column_by_alias: dict[str, str],
) -> Iterator[pl.DataFrame]:
    if "order" not in mapping.roles:
        return reader.iter_frames(column_by_alias)
    statuses = dict(zip(aliases["status"], mapping.statuses, strict=True))
    fields = [alias for role in _ORDER_ROLES for alias in aliases.get(role, [])]
    fields += [alias for alias, status in statuses.items() if status.is_order_column]
    required = {"time", *(alias for alias, status in statuses.items() if status.rejects_unknown)}
    read_frames = partial(reader.iter_frames, column_by_alias | {"order": mapping.roles["order"]})
    return fill_order_fields(read_frames, fields, required)


def _merge_texts(mapping: ColumnMapping, role: Role, columns: list[pl.Series]) -> pl.Series:
    """Return each row's first value among `columns`."""
    if mapping.verbatim:
        return columns[0]
    if role in mapping.ids:
        return coalesce_ids(mapping.ids[role], columns)
    texts, *fallbacks = map(_clean_texts, columns)
    for fallback in fallbacks:
        texts = texts.zip_with(texts.fill_null("") != "", fallback)
    if role == "list" and mapping.export.list_id_pattern:
        return texts.str.extract(mapping.export.list_id_pattern, 0)
    return strip_currency(texts) if role in MONEY_ROLES else texts


def _clean_texts(texts: pl.Series) -> pl.Series:
    return clean_cells(texts.str.strip_chars())


def _select_outcome(mapping: ColumnMapping, columns: list[pl.Series]) -> pl.Expr:
    outcomes = [
        pl.lit(status.read_outcomes(_clean_texts(texts)))
        for status, texts in zip(mapping.statuses, columns, strict=True)
    ]
    # In alphabetical order, an order that is both cancelled and refunded counts as cancelled.
    return pl.min_horizontal(outcomes) if outcomes else pl.lit(None, pl.String)
