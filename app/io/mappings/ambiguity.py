"""Refusal of a log whose mapping leaves out a column that may change what its rows mean."""

from collections.abc import Sequence

import polars as pl

from app.io.columns import vocabulary
from app.io.columns.matching import (
    format_columns,
    get_explicit_columns,
    normalize_name,
    split_words,
)
from app.io.columns.vocabulary import Role
from app.io.mappings.sample import FileSample, is_event_name
from app.io.report import ImportValidationError
from app.io.transforms.status import classify_status
from app.io.values.timestamps import NUMERIC_DATE_PATTERNS, expand_numeric_dates, is_timestamp_like

_BOOLEAN = r"(?i)^(true|false|yes|no)$"
_PACKED_FIELDS = r"^\w+[:=].*[|;,]\s*\w+[:=]|^[\[{].*[\]}]$"
_MIN_EVENT_NAME_FRACTION = 0.25
_MAX_DISTINCT_TYPES = 50


def reject_ambiguous_log(
    sample: FileSample, roles: dict[Role, str], unused_columns: Sequence[str], has_status: bool
) -> None:
    options = sample.options
    if sample.is_mostly_matching(roles["item"], _PACKED_FIELDS):
        raise ImportValidationError(
            f"The column {roles['item']!r} holds several fields in a cell, not an item id. "
            "Leave --item-column out, or give it one field, such as line_item.sku."
        )
    if "order" in roles and not sample.is_declared("item"):
        _reject_line_number_as_item(sample, roles["item"])
    is_type_known = options.event_type or options.interactions or sample.export.event_type
    checks = (
        ("type", is_type_known or roles.keys() & {"type", "rating"}, _is_possible_type),
        ("status", has_status or sample.export.name, _is_possible_status),
        ("time", "time" in roles, _is_possible_time),
    )
    for role, is_known, predicate in checks:
        if not is_known and (columns := [*filter(lambda c: predicate(sample, c), unused_columns)]):
            ignore_options = " ".join(f"--ignore {column!r}" for column in columns)
            option = f"--{role}-column {columns[0]!r}"
            for date_format, pattern in NUMERIC_DATE_PATTERNS.items():
                if role == "time" and sample.is_mostly_matching(columns[0], pattern):
                    option += f" --dates {date_format!r}"
            raise ImportValidationError(
                f"{format_columns(columns)} may hold the {role} of each row. "
                f"Give {option}, or else {ignore_options}."
            )
    if not roles.keys() & {"rating", "type", "value", "label"}:
        _reject_unmapped_rating_column(sample, roles, unused_columns)
    elif "value" in roles:
        _reject_ambiguous_value_column(sample, roles)


def _reject_line_number_as_item(sample: FileSample, column: str) -> None:
    """In many shops' tables, `item_id` is the primary key of an order's line."""
    if not sample.is_integer(column) or sample.has_duplicates(column):
        return
    if repeating := [*filter(sample.has_duplicates, sample.list_key_columns("item"))]:
        raise ImportValidationError(
            f"The column {column!r} never repeats, so it may number the order lines. "
            f"Give --item-column {repeating[0]!r}, or else --item-column {column!r}."
        )


def _is_possible_type(sample: FileSample, column: str) -> bool:
    words, values = split_words(column), sample.get_values(column)
    if not 0 < values.n_unique() <= _MAX_DISTINCT_TYPES or sample.is_temporal(column):
        return False
    if "type" in words:
        words -= {"id"}
    if words & vocabulary.ACTION_WORDS and words <= vocabulary.ACTION_WORDS | vocabulary.TYPE_WORDS:
        return True
    if words & (vocabulary.DESCRIPTIVE_WORDS | vocabulary.STATUS_WORDS) - vocabulary.TYPE_WORDS:
        return False
    if words & (vocabulary.FILE_WORDS["items"] | {"page", "payment", "source", "channel"}):
        return False
    names = [*filter(is_event_name, values.unique())]
    return values.is_in(names).sum() >= _MIN_EVENT_NAME_FRACTION * len(values)


def _is_possible_status(sample: FileSample, column: str) -> bool:
    values = sample.get_values(column)
    if not 0 < values.n_unique() <= _MAX_DISTINCT_TYPES or sample.is_temporal(column):
        return False
    words = split_words(column) - vocabulary.STATUS_QUALIFIER_WORDS - vocabulary.CODE_WORDS
    if words and words <= vocabulary.POSSIBLE_STATUS_WORDS:
        return True
    outcomes = [*map(classify_status, values.filter(values.str.len_chars() < 30).unique())]
    changes_rows = bool({"cancelled", "refunded"} & set(outcomes))
    return changes_rows and 2 * outcomes.count(None) <= len(outcomes)


def _is_possible_time(sample: FileSample, column: str) -> bool:
    words, values = split_words(column), sample.get_values(column)
    if words & vocabulary.NOT_EVENT_TIME_WORDS or values.is_empty():
        return False
    if words & vocabulary.TIME_WORDS:
        values = expand_numeric_dates(values)
        if words & {"date", "timestamp", "datetime"} and not sample.is_numeric(column):
            return True
    return 2 * is_timestamp_like(values).sum() > len(values)


def _reject_unmapped_rating_column(
    sample: FileSample, roles: dict[Role, str], unused_columns: Sequence[str]
) -> None:
    """Raise if a log with no feedback column has an unknown column that could hold ratings."""
    options = sample.options
    if options.interactions or options.event_type or options.kind == "events":
        return
    known_words = (vocabulary.KEY_WORDS | vocabulary.DESCRIPTIVE_WORDS) - {"label"}
    columns = [
        column
        for column in unused_columns
        if not split_words(column) & known_words
        and (sample.is_numeric(column) or sample.is_mostly_matching(column, _BOOLEAN))
    ]
    is_orders = "order" in roles or split_words(roles["user"]) & vocabulary.ORDER_WORDS
    if options.kind == "ratings" or (columns and not is_orders):
        raise ImportValidationError(
            f"No rating or amount column is among {format_columns(columns or sample.columns)}. "
            "Name it with --rating-column or --value-column, "
            "or give --interactions if there is none."
        )


def _reject_ambiguous_value_column(sample: FileSample, roles: dict[Role, str]) -> None:
    options, column = sample.options, roles["value"]
    is_declared_events = options.kind == "events" or options.event_type or options.interactions
    if is_declared_events or "type" in roles or "value" in get_explicit_columns(options):
        return
    has_generic_name = normalize_name(column) in ("value", "weight")
    if has_generic_name and _is_rating_like(sample.parse_numbers(column)):
        raise ImportValidationError(
            f"The column {column!r} could hold ratings or amounts. "
            "Name it with --rating-column or --value-column."
        )


def _is_rating_like(numbers: pl.Series) -> bool:
    """Unlike ratings, event values are mostly 1, or else large."""
    is_small_range = numbers.n_unique() > 2 and numbers.is_between(0, 10).all()
    return is_small_range and (numbers <= 1).sum() < 0.4 * len(numbers)
