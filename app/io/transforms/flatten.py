"""Nested fields as columns with dotted names, and one list expanded into rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from app.io.readers.base import Record, TableReader, convert_records
from app.io.readers.header import MAX_COLUMNS
from app.io.values.nested import parse_nested

_RECORDS_PER_FRAME = 50_000
_MAX_DEPTH = 6
# A spreadsheet's form of a list of objects: `line_item_1` holds `sku:A|quantity:2`, and so on.
_NUMBERED_COLUMN = re.compile(r"(.+?)[ _]?[0-9]+")
_KEY_VALUE_CELL = re.compile(r"\w+:[^|]*(\|\w+:[^|]*)+(\|.*)?", re.DOTALL)
_LIST_SEPARATOR = re.compile(r"[\s,;|]+")
_ABSENT = object()


class FieldTree:
    """The dotted names of the fields in some records, in order of first occurrence."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.leaves: dict[str, None] = {}
        self.object_lists: dict[str, None] = {}
        self.lists_by_leaf: dict[str, tuple[str, ...]] = {}  # the lists that enclose a leaf
        for record in records:
            for name, value in _gather_numbered_columns(record.values).items():
                self._add_field(name, value, (), 0)

    def list_columns(self, list_path: str) -> list[str]:
        """Return the leaves that have one value in a row, once `list_path` is expanded."""
        parents = {leaf.rpartition(".")[0] for leaf in self.leaves}
        return [
            leaf
            for leaf in self.leaves
            if self.lists_by_leaf[leaf] in ((), (list_path,)) and leaf not in parents
        ]

    def _add_field(self, name: str, value: Any, lists: tuple[str, ...], depth: int) -> None:
        value = parse_nested(value)
        if type(value) is dict and depth < _MAX_DEPTH:
            for key, child in value.items():
                self._add_field(f"{name}.{key}", child, lists, depth + 1)
        elif type(value) is list and value and type(value[0]) is dict and not lists:
            self.object_lists[name] = None
            for element in value:
                self._add_field(name, element, (name,), depth)
        elif name not in self.leaves and len(self.leaves) < MAX_COLUMNS:
            self.leaves[name], self.lists_by_leaf[name] = None, lists


class FlattenedReader:
    """Reads `columns`, which may be nested, with a row for each element of `list_path`.

    A record whose list is empty gives one row. A list of ids may also be text, such as `a1 b2`.
    """

    def __init__(self, reader: TableReader, columns: Sequence[str], list_path: str = "") -> None:
        self._reader, self._list_path = reader, list_path
        self._has_numbered_list = bool(list_path) and list_path.split(".")[0] not in reader.columns
        self.columns = list(columns)
        self.format = reader.format + (f", a row for each of {list_path}" if list_path else "")
        self.is_typed, self.decimal_comma_likely = reader.is_typed, reader.decimal_comma_likely

    def iter_records(self) -> Iterator[Record]:
        return self._iter_rows(self.columns)

    def iter_frames(self, columns: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        rows: list[Record] = []
        for row in self._iter_rows(list(columns.values())):
            if len(rows) >= _RECORDS_PER_FRAME and row.line != rows[-1].line:
                yield convert_records(rows, columns)
                rows = []
            rows.append(row)
        if rows:
            yield convert_records(rows, columns)

    def _iter_rows(self, columns: Sequence[str]) -> Iterator[Record]:
        path, prefix = self._list_path, f"{self._list_path}."
        inner = {
            column: column.removeprefix(prefix) for column in columns if column.startswith(prefix)
        }
        outer = [column for column in columns if column not in inner]
        for line, values, error in self._reader.iter_records():
            if self._has_numbered_list:
                values = _gather_numbered_columns(values)
            row = {column: _get_field(values, column) for column in outer}
            for element in _to_elements(_get_field(values, path)) if path else [None]:
                fields = {column: _get_field(element, name) for column, name in inner.items()}
                if path in row:
                    fields[path] = element
                fields = {
                    name: value for name, value in (row | fields).items() if value is not _ABSENT
                }
                yield Record(line, fields, error)


def _get_field(parent: Any, name: str) -> Any:
    """Return the value at a dotted name. A key may itself contain dots."""
    if type(parent) is not dict:
        return _ABSENT
    if name in parent:
        return parent[name]
    key, separator, rest = name.partition(".")
    while separator and key not in parent:
        next_key, separator, rest = rest.partition(".")
        key = f"{key}.{next_key}"
    return _get_field(parse_nested(parent[key]), rest) if separator else _ABSENT


def _to_elements(value: Any) -> list[Any]:
    value = parse_nested(value)
    if type(value) is str:
        value = [*filter(None, _LIST_SEPARATOR.split(value))]
    return (value if type(value) is list else [value]) or [_ABSENT]


def _gather_numbered_columns(values: dict[str, Any]) -> dict[str, Any]:
    gathered = dict(values)
    for name, value in values.items():
        is_object = type(value) is str and "|" in value and _KEY_VALUE_CELL.fullmatch(value)
        if is_object and (match := _NUMBERED_COLUMN.fullmatch(name)) and match[1] not in values:
            pairs = (pair.partition(":") for pair in value.split("|"))
            gathered.setdefault(match[1], []).append({key: text for key, _, text in pairs})
    return gathered
