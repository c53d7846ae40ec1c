"""A file's name, column names and first rows: the evidence from which its mapping is inferred."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import PurePosixPath

import polars as pl

from app.event_roles import is_standard_name
from app.field_types import MAX_TYPE_LENGTH
from app.io.columns import vocabulary
from app.io.columns.known_exports import find_export
from app.io.columns.matching import (
    get_explicit_columns,
    is_ignored,
    is_named,
    match_columns,
    match_tiers,
    normalize_name,
    split_words,
)
from app.io.columns.vocabulary import Role
from app.io.options import FileKind, ReadOptions
from app.io.readers.base import TableReader, to_text
from app.io.values.cells import clean_cells, has_only_integers
from app.io.values.timestamps import is_timestamp_like

_SAMPLE_ROW_COUNT = 2_000
_MIN_MATCH_FRACTION = 0.9
_MIN_UNIQUE_FRACTION = 0.95
_FIRST_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
_ESSENTIAL_ROLES = "user", "item", "type", "time"  # inferred if an export lacks its usual column


class FileSample:
    def __init__(
        self,
        name: str,
        reader: TableReader,
        options: ReadOptions,
        *,
        is_alone: bool,
        list_path: str = "",
        order_columns: Collection[str] = (),
    ) -> None:
        """`list_path` is the list that `reader` expands, and `order_columns` those it joins."""
        self.name, self.reader, self.options, self.is_alone = name, reader, options, is_alone
        self.list_path, self._order_columns = list_path, order_columns
        self.columns = [column for column in reader.columns if not is_ignored(column, options)]
        self.export = find_export(reader.columns)
        path = PurePosixPath(re.sub(r"\.(gz|zst)$", "", name.lower()))
        self.stem_words = re.findall("[a-z]+", path.stem)
        self.filename_words = split_words(path.stem) | split_words(path.suffix)
        records = list(islice(reader.iter_records(), _SAMPLE_ROW_COUNT))
        self.records = [record for record in records if not record.error]
        self._rows = [record.values for record in self.records]
        self.is_tabular = 2 * len(self._rows) >= len(records)
        self._values_by_column: dict[str, pl.Series] = {}

    def derive(
        self, reader: TableReader, list_path: str = "", order_columns: Collection[str] = ()
    ) -> FileSample:
        """Return a sample of the same file, read through `reader`."""
        return FileSample(
            self.name,
            reader,
            self.options,
            is_alone=self.is_alone,
            list_path=list_path,
            order_columns=order_columns,
        )

    @property
    def filename_kind(self) -> FileKind | None:
        """The kind that the file name implies. Event words take precedence: `product_views`."""
        kinds = [
            kind for kind, words in vocabulary.FILE_WORDS.items() if words & self.filename_words
        ]
        return kinds[0] if len(kinds) == 1 or "events" in kinds else None

    @property
    def has_orders(self) -> bool:
        return bool(self.find_column("order") or self.filename_words & vocabulary.ORDER_WORDS)

    def match_columns(
        self, role: Role, columns: Sequence[str], *, fallback: bool = True, bare_id: bool = False
    ) -> list[str]:
        """Return the best of `columns` for `role`: by option, by known export, or else by name."""
        if role in self.export.roles and not self._has_option_column(role):
            declared = [column for column in self._list_export_columns(role) if column in columns]
            if declared or role not in _ESSENTIAL_ROLES:
                return declared[:1]
        return match_columns(
            role,
            columns,
            self.options,
            fallback=fallback,
            bare_id=bare_id,
            list_path=self.list_path,
        )

    def find_column(
        self, role: Role, *, fallback: bool = True, bare_id: bool = False
    ) -> str | None:
        matches = self.match_columns(role, self.columns, fallback=fallback, bare_id=bare_id)
        return matches[0] if matches else None

    def is_declared(self, role: Role) -> bool:
        """Return whether an option or a known export names the column of `role`."""
        return self._has_option_column(role) or bool(self._list_export_columns(role))

    def list_fallback_columns(self, role: Role, column: str) -> list[str]:
        """Return the columns that stand in for `column` in a row where it is empty."""
        others = [name for name in self.columns if name != column]
        if column in (declared := self._list_export_columns(role)):
            return declared[declared.index(column) + 1 :]
        if role == "user":
            return self._match_each_tier(vocabulary.GUEST_ID_NAMES, others)
        if role in ("item", "value", "price") and self.is_listed(column):
            unlisted = [name for name in others if not self.is_listed(name)]
            return match_tiers(vocabulary.PRIMARY_NAMES[role], unlisted, "")[:1]
        return []

    def list_key_columns(self, role: Role) -> list[str]:
        """Return every column whose name suggests that it identifies a user, or an item."""
        tiers = vocabulary.PRIMARY_NAMES[role] + vocabulary.FALLBACK_NAMES[role]
        return self._match_each_tier(tiers, self.columns)

    def _match_each_tier(self, tiers: Sequence[set[str]], columns: Sequence[str]) -> list[str]:
        matches = (match_tiers([tier], columns, self.list_path) for tier in tiers)
        return list(dict.fromkeys(column for names in matches for column in names))

    def _has_option_column(self, role: Role) -> bool:
        name = get_explicit_columns(self.options).get(role)
        return name is not None and any(is_named(column, name) for column in self.columns)

    def _list_export_columns(self, role: Role) -> list[str]:
        names = dict.fromkeys(map(normalize_name, self.export.roles.get(role, ())))
        return [
            column for name in names for column in self.columns if normalize_name(column) == name
        ]

    def is_listed(self, column: str) -> bool:
        """Return whether `column` belongs to the elements of the expanded list."""
        return bool(self.list_path) and f"{column}.".startswith(f"{self.list_path}.")

    def is_line_column(self, column: str) -> bool:
        """Return false for a column of the order, whose amounts are not those of each line."""
        return self.is_listed(column) if self.list_path else column not in self._order_columns

    def is_repeated_in_orders(self, column: str) -> bool:
        """Return whether the lines of an order never differ in `column`, as in its total."""
        order_column = self.find_column("order") or ""
        keys, texts = (
            pl.Series([to_text(row.get(name)) or None for row in self._rows], dtype=pl.String)
            for name in (order_column, column)
        )
        orders = pl.DataFrame({"key": keys, "text": texts}).drop_nulls("key").group_by("key")
        counts = orders.agg(pl.len(), pl.col("text").drop_nulls().n_unique()).filter(
            pl.col("len") > 1
        )
        return len(counts) > 0 and (counts["text"] <= 1).all()

    def has_column_word(self, words: set[str]) -> bool:
        """Return whether `words` contains any column's normalised name or one of its words."""
        return any(
            words & {*split_words(column), normalize_name(column)} for column in self.columns
        )

    def is_before(self, column: str, other_column: str) -> bool:
        return self.columns.index(column) < self.columns.index(other_column)

    def get_values(self, column: str) -> pl.Series:
        """Return the column's non-missing cells as strings."""
        if column not in self._values_by_column:
            texts = pl.Series([to_text(row.get(column)) for row in self._rows], dtype=pl.String)
            cells = clean_cells(texts)
            self._values_by_column[column] = cells.filter(cells != "")
        return self._values_by_column[column]

    def contains_objects(self, column: str) -> bool:
        return any(isinstance(row.get(column), dict) for row in self._rows)

    def has_duplicates(self, column: str) -> bool:
        """Return whether values repeat often. A few accidental duplicates do not count."""
        values = self.get_values(column)
        return values.n_unique() < _MIN_UNIQUE_FRACTION * len(values)

    def parse_numbers(self, column: str) -> pl.Series:
        """Return the column's numbers, or an empty series if it is not mostly numeric."""
        numbers = self.get_values(column).str.replace(",", ".").cast(pl.Float64, strict=False)
        return numbers.drop_nulls() if _is_mostly_true(numbers.is_not_null()) else numbers.clear()

    def is_mostly_filled(self, column: str) -> bool:
        return len(self.get_values(column)) >= _MIN_MATCH_FRACTION * len(self._rows)

    def is_numeric(self, column: str) -> bool:
        return len(self.parse_numbers(column)) > 0

    def is_temporal(self, column: str) -> bool:
        return _is_mostly_true(is_timestamp_like(self.get_values(column)))

    def is_integer(self, column: str) -> bool:
        return has_only_integers(self.get_values(column))

    def is_mostly_matching(self, column: str, pattern: str) -> bool:
        return _is_mostly_true(self.get_values(column).str.contains(pattern))

    def is_mostly_accepted(self, column: str, predicate: Callable[[str], bool]) -> bool:
        values = self.get_values(column)
        return _is_mostly_true(values.is_in([*filter(predicate, values.unique())]))


def is_event_name(text: str) -> bool:
    """Return whether `text`, or else its first word, is a known name of an event type."""
    first_word = _FIRST_WORD.match(text)
    names = [text, first_word[0].lower()] if first_word and len(text) <= MAX_TYPE_LENGTH else []
    return any(name in vocabulary.EXTRA_EVENT_WORDS or is_standard_name(name) for name in names)


def _is_mostly_true(mask: pl.Series) -> bool:
    return len(mask) > 0 and mask.sum() >= _MIN_MATCH_FRACTION * len(mask)
