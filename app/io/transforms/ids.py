"""Resolution of a column's ids: cleaning, translation to a catalogue's ids, and fallback."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from app.io.transforms.join import KeyIndex
from app.io.values.cells import clean_cells, normalize_integer_ids

TARGET_ID = "id"  # the column of an alias index that holds the user's or item's own id
GUEST_MARKERS = tuple(
    change_case(marker)
    for marker in ("0", "-1", "guest", "anonymous", "unknown")
    for change_case in (str.lower, str.title, str.upper)
)
_VARIANT_NAME_SUFFIX = " - [^-]+$"  # an order line is named `Jug - White`


@dataclass(frozen=True)
class IdColumn:
    name: str
    is_integer: bool = False
    aliases: KeyIndex | None = None  # by lower-case key, such as an email or a SKU
    placeholders: tuple[str, ...] = ()  # texts that stand for no user or item
    prefix: str = ""  # keeps session 7 apart from user 7

    def resolve_ids(self, texts: pl.Series) -> pl.Series:
        """Return the id of each text, or "" if it has none."""
        ids = clean_cells(texts)
        if self.is_integer:
            ids = normalize_integer_ids(ids)
        if self.placeholders:
            ids = ids.set(ids.is_in(self.placeholders), "")
        own_ids = (self.prefix + ids).zip_with(ids != "", ids) if self.prefix else ids
        if self.aliases:
            own_ids = find_aliased_ids(self.aliases, ids).fill_null(own_ids)
        return own_ids.alias(texts.name)


def find_aliased_ids(aliases: KeyIndex, keys: pl.Series) -> pl.Series:
    """Return the id that each key denotes, or null."""
    keys = keys.str.to_lowercase()
    ids = aliases.find_rows(keys)[TARGET_ID]
    if ids.has_nulls() and keys.str.contains(" - ", literal=True).any():
        ids = ids.fill_null(
            aliases.find_rows(keys.str.replace(_VARIANT_NAME_SUFFIX, ""))[TARGET_ID]
        )
    return ids


def coalesce_ids(columns: Sequence[IdColumn], texts: Sequence[pl.Series]) -> pl.Series:
    """Return each row's id from the first of `columns` that has one."""
    ids = columns[0].resolve_ids(texts[0])
    for column, fallback_texts in zip(columns[1:], texts[1:], strict=True):
        if (is_missing := ids.fill_null("") == "").any():
            ids = ids.zip_with(~is_missing, column.resolve_ids(fallback_texts))
    return ids
