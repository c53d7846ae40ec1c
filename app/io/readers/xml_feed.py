"""Reader for Google Merchant feeds in RSS or Atom. An entry's number serves as its line."""

from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import polars as pl
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from app.io.readers.base import ReadProgress, Record, convert_records
from app.io.readers.header import MAX_COLUMNS
from app.io.report import ImportValidationError, UnrecognizedFileError

_MERCHANT_NAMESPACE = "://base.google.com/ns/1.0}"
_ENTRY_TAGS = {"item", "entry", "product"}
_MAX_DEPTH = 16
_MAX_ELEMENTS_PER_ENTRY = 100_000
_RECORDS_PER_FRAME = 10_000


class XmlFeedReader:
    format = "XML"
    is_typed = False
    decimal_comma_likely = False

    def __init__(self, path: Path, progress: ReadProgress) -> None:
        self._path, self._progress = path, progress
        names: dict[str, None] = {}
        for entry in self._iter_entries():
            names |= dict.fromkeys(entry)
            if len(names) > MAX_COLUMNS:
                raise ImportValidationError(f"It has more than {MAX_COLUMNS:,} kinds of element.")
        if not names:
            raise UnrecognizedFileError(
                "It is XML, but has no <item> or <entry> of a product feed."
            )
        self.columns = list(names)

    def iter_records(self) -> Iterator[Record]:
        """An element that an entry lacks is an empty cell, so that an ended sale is cleared."""
        empty_row = dict.fromkeys(self.columns)
        return (
            Record(line, empty_row | entry) for line, entry in enumerate(self._iter_entries(), 1)
        )

    def iter_frames(self, columns: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        for records in batched(self.iter_records(), _RECORDS_PER_FRAME, strict=False):
            yield convert_records(records, columns)

    def _iter_entries(self) -> Iterator[dict[str, Any]]:
        ancestors: list[Element] = []
        entry: Element | None = None
        entry_count = element_count = 0
        with self._path.open("rb") as file:
            try:
                for event, element in iterparse(file, ("start", "end")):
                    if event == "start":
                        if entry is None and ancestors and _get_name(element) in _ENTRY_TAGS:
                            entry, element_count = element, 0
                        ancestors.append(element)
                        element_count += entry is not None
                        if len(ancestors) > _MAX_DEPTH or element_count > _MAX_ELEMENTS_PER_ENTRY:
                            raise ImportValidationError(
                                "An entry is too large or too deeply nested."
                            )
                        continue
                    ancestors.pop()
                    if entry is not None and element is entry:
                        yield _read_children(entry)
                        entry, entry_count = None, entry_count + 1
                        if entry_count % _RECORDS_PER_FRAME == 0:
                            self._progress(file.tell() / self._path.stat().st_size)
                    if entry is None and ancestors:
                        ancestors[-1].remove(element)  # so that memory does not grow
            except DefusedXmlException:
                raise ImportValidationError(
                    "It declares XML entities, which are not read."
                ) from None
            except (ParseError, ValueError, LookupError) as error:
                raise ImportValidationError(f"It is not well-formed XML: {error}.") from None


def _get_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _read_children(parent: Element) -> dict[str, Any]:
    """A repeated element becomes a list. `g:id` takes precedence over Atom's own `id`."""
    merchant_names = {_get_name(child) for child in parent if _MERCHANT_NAMESPACE in child.tag}
    values: dict[str, list[Any]] = {}
    for child in parent:
        name = _get_name(child)
        if name not in merchant_names or _MERCHANT_NAMESPACE in child.tag:
            values.setdefault(name, []).append(_read_value(child))
    return {name: group if len(group) > 1 else group[0] for name, group in values.items()}


def _read_value(element: Element) -> Any:
    if len(element) and not (element.text or "").strip():
        return _read_children(element)
    return "".join(element.itertext()).strip() or element.get("href", "")
