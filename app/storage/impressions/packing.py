"""The stored form of a shown list: an 8-byte header with its time, then 8 bytes for each item.

A header is negative as an int64 and an entry is not, so concatenated lists can be decoded. From its
lowest bits up, an entry has the item key (4 bytes), position, repeats, is_clicked and is_counted.
"""

import struct
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.model.impression_log import NO_IMPRESSIONS, Impressions
from app.numerics.jit.kernels import kernel
from app.numerics.types import Ints
from app.storage.schema.impression_tables import shown_lists

ENTRY_BYTES = 8
_POSITION_SHIFT, _REPEATS_SHIFT, _CLICKED_SHIFT, _COUNTED_SHIFT = 32, 40, 48, 56
MAX_POSITION = 255  # later positions are stored as this one


class ShownList(NamedTuple):
    """A row of `shown_lists`. The first three fields are its primary key and its sort order."""

    user_key: int
    time: int
    digest: int
    list_id: str | None
    is_event: bool
    entries: bytes

    @property
    def item_count(self) -> int:
        return len(self.entries) // ENTRY_BYTES - 1

    @property
    def item_keys(self) -> tuple[int, ...]:
        return struct.unpack(f"<{2 * self.item_count + 2}i", self.entries)[2::2]


LIST_COLUMNS = tuple(shown_lists.c[*ShownList._fields])
SELECT_LISTS = sa.select(*LIST_COLUMNS)


def compute_digest(*fields: object) -> int:
    """Hash strings, numbers and lists of them to a signed 64-bit integer."""
    return int.from_bytes(blake2b(ascii(fields).encode(), digest_size=8).digest(), signed=True)


def pack_entries(time: int, entries: Iterable[tuple[int, int]]) -> bytes:
    """`entries` are pairs of item key and position. The derived fields are zero."""
    words = [key | min(position, MAX_POSITION) << _POSITION_SHIFT for key, position in entries]
    return struct.pack(f"<{len(words) + 1}q", ~time, *words)


def to_words(packed_lists: Iterable[bytes]) -> Ints:
    """Concatenate lists into a writable array of their headers and entries."""
    return np.frombuffer(bytearray().join(packed_lists), np.int64)


def unpack_entries(words: Ints) -> tuple[Impressions, Ints]:
    """Return the entries of concatenated lists, and the index of each entry's list."""
    *columns, list_indices = _split_words(words, False)
    return Impressions._make(columns), list_indices


def decode_recent_lists(hexadecimal: str | None) -> Impressions:
    """Decode one user's concatenated lists, which may be in any order, in order of time."""
    if not hexadecimal:
        return NO_IMPRESSIONS
    words = np.frombuffer(bytearray.fromhex(hexadecimal), np.int64)
    return Impressions._make(_split_words(words, True)[:-1])


@kernel
def replace_derived_fields(entry: int, repeats: int, is_clicked: bool, is_counted: bool) -> int:
    return (
        entry & (1 << _REPEATS_SHIFT) - 1
        | min(repeats, 255) << _REPEATS_SHIFT
        | is_clicked << _CLICKED_SHIFT
        | is_counted << _COUNTED_SHIFT
    )


@kernel
def _split_words(words: Ints, sort_by_time: bool) -> tuple[Any, ...]:
    headers, list_count = np.empty_like(words), 0
    for header, word in enumerate(words):
        if word < 0:
            slot = list_count  # a stable insertion sort, for the few lists of a request
            while sort_by_time and slot and ~words[headers[slot - 1]] > ~word:
                headers[slot], slot = headers[slot - 1], slot - 1
            headers[slot], list_count = header, list_count + 1
    count, index = len(words) - list_count, 0
    items, times = np.empty(count, np.int32), np.empty(count, np.int64)
    positions, repeats = np.empty(count, np.uint8), np.empty(count, np.uint8)
    is_clicked, is_counted = np.empty(count, np.bool_), np.empty(count, np.bool_)
    list_indices = np.empty(count, np.int64)
    for list_index, header in enumerate(headers[:list_count]):
        for word in words[header + 1 :]:
            if word < 0:
                break
            items[index], times[index], list_indices[index] = word, ~words[header], list_index
            positions[index], repeats[index] = word >> _POSITION_SHIFT, word >> _REPEATS_SHIFT
            is_clicked[index] = word >> _CLICKED_SHIFT & 1
            is_counted[index] = word >> _COUNTED_SHIFT
            index += 1
    return items, times, positions, repeats, is_clicked, is_counted, list_indices
