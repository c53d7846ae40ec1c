"""Parsing and validation of the rows of a ratings or events file."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from app.event_roles import find_prototype, infer_event_type
from app.field_types import MAX_MAGNITUDE, MAX_SECONDS_AHEAD, MAX_TYPE_LENGTH
from app.io.columns.matching import split_words
from app.io.columns.vocabulary import RATING_EVENT_TYPES, SALE_TYPES, Role
from app.io.importing.spool import prefetch_batches
from app.io.importing.validation.role_frames import MONEY_ROLES, OUTCOME, read_role_frames
from app.io.mappings.column_mapping import ColumnMapping
from app.io.readers.base import LINE, ROW_ERROR, TableReader
from app.io.values.cells import (
    ValidationRule,
    build_id_rules,
    build_required_id_rules,
    select_first_error,
)
from app.io.values.parsers import make_number_parser, parse_distinct
from app.io.values.time_zones import convert_to_utc
from app.io.values.timestamps import MICROSECONDS_PER_SECOND, TIMESTAMP_HINT, make_timestamp_parser

EVENT_ROLES = "type", "value", "revenue", "id", "list"
TYPE_SPELLING = "type_spelling"  # the frame column of each type as the file wrote it
SKIP_REASON = "skip_reason"  # the frame column that is null for a row to be stored
# Each completes "Skipped 3 rows ...".
NO_USER, NO_ITEM, NO_TYPE = "with no user", "with no item", "with no event name"
_SKIP_REASON_BY_OUTCOME = {
    "cancelled": "whose status is cancelled, failed or the like",
    "negative": "whose label is 0",
}
_AMOUNT_ROLES: tuple[Role, ...] = ("value", *MONEY_ROLES)
_VALID_EVENT_TYPE = rf"^[^\x00]{{1,{MAX_TYPE_LENGTH}}}$"
_BOOLEAN_RATINGS = {
    change_case(word): number
    for word, number in {"true": "1", "false": "0", "yes": "1", "no": "0"}.items()
    for change_case in (str.lower, str.title, str.upper)
}


def parse_interactions(reader: TableReader, mapping: ColumnMapping) -> Iterator[pl.DataFrame]:
    """Yield frames of user, item, rating, time, EVENT_ROLES and this module's metadata columns.

    A row is an event if it has a type, and a rating if it has a rating or no type; it can be both.
    Times are in microseconds.
    """
    options, comma_likely = mapping.options, reader.decimal_comma_likely

    def scan_role(role: Role) -> Iterator[tuple[pl.Series, pl.Series]]:
        return ((frame[LINE], frame[role]) for frame in read_role_frames(reader, mapping))

    number_parsers = {
        role: make_number_parser(options.decimal, partial(scan_role, role), comma_likely)
        for role in ("rating", *_AMOUNT_ROLES)
        if role in mapping.roles
    }
    parse_times = make_timestamp_parser(options.dates, partial(scan_role, "time"))
    unrated_values = [0.0] if options.zeros == "interactions" else []
    if options.unrated is not None:
        unrated_values.append(options.unrated)
    rating = pl.when(~pl.col("parsed_rating").is_in(unrated_values)).then("parsed_rating")
    value = pl.col("parsed_value").abs()
    if "type" in mapping.roles and not mapping.verbatim:  # Gorse and others write 0 for no value
        value = value.replace(0, None)

    def parse_numbers(role: Role, texts: pl.Series) -> pl.Series | pl.Expr:
        if role not in number_parsers:
            return pl.lit(None, pl.Float64)
        words = _BOOLEAN_RATINGS if role == "rating" else {}
        return parse_distinct(lambda distinct: number_parsers[role](distinct.replace(words)), texts)

    for frame in prefetch_batches(read_role_frames(reader, mapping)):
        times = parse_times(frame["time"])
        frame = frame.with_columns(
            pl.col("type").alias(TYPE_SPELLING),
            parsed_rating=parse_numbers("rating", frame["rating"]),
            parsed_value=parse_numbers("value", frame["value"]),
            parsed_type=parse_distinct(_normalize_event_types, frame["type"]),
            parsed_time=convert_to_utc(frame, times) if "zone" in mapping.roles else times,
        )
        frame = _clear_unsold_prices(
            frame.with_columns(type=_select_event_type(frame, mapping, rating)), mapping
        )
        frame = frame.with_columns(
            _select_skip_reason(frame, mapping).alias(SKIP_REASON),
            **{f"parsed_{role}": parse_numbers(role, frame[role]) for role in MONEY_ROLES},
        )
        is_kept = pl.col(SKIP_REASON).is_null()
        first_error = select_first_error(frame, _build_rules(mapping))
        revenue = _select_revenue(frame, mapping)
        frame = frame.select(
            LINE,
            pl.when(is_kept).then(first_error).otherwise(ROW_ERROR).alias(ROW_ERROR),
            *(SKIP_REASON, TYPE_SPELLING, "user", "item"),
            rating=rating,
            time="parsed_time",
            type="type",
            value=value,
            revenue=revenue,
            **{role: pl.col(role).replace("", None) for role in ("id", "list")},
        )
        if mapping.has_optional_items and "id" in mapping.roles:
            frame = frame.with_columns(map(_sum_repeated_lines, ("value", "revenue")))
        yield frame


def _match_types(frame: pl.DataFrame, predicate: Callable[[str], bool]) -> pl.Expr:
    """Return whether each row's type, as the file or else the mapping spells it, is accepted."""
    spellings = frame.select("type", TYPE_SPELLING).unique().drop_nulls("type").iter_rows()
    types = [
        name
        for name, spelling in spellings
        if predicate(spelling if spelling and spelling.lower() == name else name)
    ]
    return pl.col("type").is_in(types).fill_null(False)


def _clear_unsold_prices(frame: pl.DataFrame, mapping: ColumnMapping) -> pl.DataFrame:
    """The price of an item that was only viewed is not revenue."""
    if not (roles := mapping.roles.keys() & {"price", "order_total"}):
        return frame
    is_sale = _match_types(frame, lambda name: find_prototype(name) in SALE_TYPES)
    return frame.with_columns(
        pl.when(is_sale).then(role).otherwise(pl.lit("")).alias(role) for role in roles
    )


def _select_revenue(frame: pl.DataFrame, mapping: ColumnMapping) -> pl.Expr:
    """Use the line's revenue, its price times its quantity, or its share of the order's total."""
    revenue = pl.col("parsed_revenue")
    if mapping.verbatim or not mapping.roles.keys() & MONEY_ROLES:
        return revenue
    line_total = pl.col("parsed_price") * pl.col("parsed_value").fill_null(1)
    revenue = pl.coalesce(revenue, line_total.round(9).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))
    if "order_total" in mapping.roles:
        share = pl.col("parsed_order_total") / (pl.col("item") != "").sum().over(LINE)
        revenue = pl.when(revenue.is_null().all().over(LINE)).then(share).otherwise(revenue)
    # A return's revenue is stored as the amount that it takes back.
    is_return = _match_types(frame, lambda name: find_prototype(name) == "return")
    return pl.when(is_return | (pl.col("parsed_value") < 0)).then(revenue.abs()).otherwise(revenue)


def _sum_repeated_lines(role: str) -> pl.Expr:
    """The store keeps one event for an id and an item, so it must carry all of their lines."""
    amount = pl.col(role)
    is_summed = amount.is_not_null() & pl.col("id").is_not_null()
    return pl.when(is_summed).then(amount.sum().over(LINE, "id", "item")).otherwise(amount)


def _select_skip_reason(frame: pl.DataFrame, mapping: ColumnMapping) -> pl.Expr:
    """A rating that lacks an id is invalid instead, as is a purchase or a view of no item."""
    is_unrated = pl.col("type").is_not_null() | (
        (pl.col("rating") == "") & mapping.options.interactions
    )
    reasons = []
    if mapping.statuses:
        reasons.append(pl.col(OUTCOME).replace_strict(_SKIP_REASON_BY_OUTCOME, default=None))
    lacks_item = pl.col("item").fill_null("") == ""
    if mapping.has_optional_items:
        reasons.append(pl.when(lacks_item).then(pl.lit(NO_ITEM)))
    elif "type" in mapping.roles and len(rows := frame.filter(lacks_item)):
        is_page_event = _match_types(rows, _is_site_event)
        reasons.append(pl.when(lacks_item & is_page_event).then(pl.lit(NO_ITEM)))
    if mapping.export.requires_type:
        reasons.append(pl.when(pl.col("parsed_type").is_null()).then(pl.lit(NO_TYPE)))
    is_anonymous = (pl.col("user").fill_null("") == "") & is_unrated
    return pl.coalesce(*reasons, pl.when(is_anonymous).then(pl.lit(NO_USER)))


def _is_site_event(event_type: str) -> bool:
    is_site_wide = split_words(event_type) & {"page", "pageview", "screen", "checkout", "visit"}
    return bool(is_site_wide) or find_prototype(event_type) in ("", "impression")


def _normalize_event_types(texts: pl.Series) -> pl.Series:
    """Convert `Add to cart` to add_to_cart."""
    types = texts.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    return types.str.replace_all(r"\s+", "_").replace("", None)


def _select_event_type(frame: pl.DataFrame, mapping: ColumnMapping, rating: pl.Expr) -> pl.Expr:
    """Return an expression for each row's event type, which is null for a plain rating."""
    is_refunded = pl.col(OUTCOME) == "refunded"
    if mapping.default_event_type is None:
        return pl.when(is_refunded & rating.is_null()).then(pl.lit("return"))
    if mapping.verbatim:
        return pl.col("type")
    event_type = pl.col("parsed_type").fill_null(mapping.default_event_type)
    is_plain_rating = rating.is_not_null() & event_type.is_in(RATING_EVENT_TYPES)
    # A negative quantity is a return, unless the row's type only takes the item out of a cart.
    is_negative = pl.col("parsed_value") < 0
    spellings = frame.filter(is_negative)["type"].drop_nulls().unique()
    undo_types = [name for name in spellings if infer_event_type(name, {}).role == "undo"]
    is_return = is_negative & ~pl.col("type").is_in(undo_types).fill_null(False)
    return (
        pl.when(is_return | is_refunded)
        .then(pl.lit("return"))
        .when(~is_plain_rating)
        .then(event_type)
    )


def _build_rules(mapping: ColumnMapping) -> list[ValidationRule]:
    def make_rule(is_violated: pl.Expr, role: Role, reason: str) -> ValidationRule:
        message = pl.lit(f"the {role} '") + pl.col(role).str.head(40) + pl.lit(f"' {reason}")
        return ValidationRule(is_violated, message)

    def make_amount_rules(role: Role) -> Iterator[ValidationRule]:
        amount = pl.col(f"parsed_{role}")
        yield make_rule((pl.col(role) != "") & amount.is_null(), role, "is not a number")
        yield make_rule(amount.abs() > MAX_MAGNITUDE, role, f"is over {MAX_MAGNITUDE:g}")

    rating, parsed_rating = pl.col("rating"), pl.col("parsed_rating")
    parsed_time = pl.col("parsed_time")
    requires_rating = mapping.default_event_type is None and not mapping.options.interactions
    rules = [
        *build_required_id_rules("user", verbatim=mapping.verbatim),
        *build_required_id_rules("item", verbatim=mapping.verbatim),
        ValidationRule(
            (rating == "") & requires_rating,
            pl.lit("has no rating; give --interactions if such rows are views or the like"),
        ),
        make_rule((rating != "") & parsed_rating.is_null(), "rating", "is not a number"),
        *(
            rule
            for role in _AMOUNT_ROLES
            if role in mapping.roles
            for rule in make_amount_rules(role)
        ),
        make_rule(~pl.col("type").str.contains(_VALID_EVENT_TYPE), "type", "is not a short word"),
        make_rule(
            pl.col("time").is_not_null() & parsed_time.is_null(),
            "time",
            f"is ambiguous or not a real date: {TIMESTAMP_HINT}",
        ),
        make_rule(parsed_time < 0, "time", "is before 1970"),
    ]
    if mapping.verbatim:  # an export from 0.1.0 can contain future timestamps
        return rules
    max_time = int(time.time() + MAX_SECONDS_AHEAD) * MICROSECONDS_PER_SECOND
    return [
        *rules,
        make_rule(parsed_time > max_time, "time", "is more than a day ahead"),
        *build_id_rules("id", "event id"),
        *build_id_rules("list", "list id"),
    ]
