"""The cursor of a list: the keys of the entries that it has already returned.

A cursor that stored a score or an offset would repeat and skip entries, because a click or a new
model reorders the list. It can only remove items from a list, so it needs no signature.

The text is URL-safe Base64 of a CRC-32 and LEB128 integers, with each set of keys delta-encoded.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated

from pydantic import Field, ValidateAs

MAX_CURSOR_KEYS = 20_000
MAX_KEY = 2**32 - 1
MAX_CURSOR_LENGTH = 7 * MAX_CURSOR_KEYS  # a key takes at most 5 bytes
INVALID_CURSOR_MESSAGE = "must be the `next_cursor` of an earlier page of the same list"
_CHECKSUM_BYTES = 4


@dataclass(frozen=True, slots=True)
class Cursor:
    scope: int = 0  # the checksum of what identifies the list
    source_key: int = 0  # the item that `source: recent` selected, or 0
    served_keys: frozenset[int] = frozenset()
    duplicate_keys: frozenset[int] = frozenset()  # the entries of the page's other rows

    @property
    def key_count(self) -> int:
        return len(self.served_keys) + len(self.duplicate_keys)

    def add_served(self, scope: int, keys: Iterable[int]) -> Cursor:
        return Cursor(scope, self.source_key, self.served_keys.union(keys), self.duplicate_keys)

    def add_duplicates(self, keys: Iterable[int]) -> Cursor:
        duplicate_keys = self.duplicate_keys.union(keys) - self.served_keys
        return Cursor(self.scope, self.source_key, self.served_keys, duplicate_keys)


FIRST_PAGE = Cursor()


def encode_cursor(cursor: Cursor) -> str | None:
    """Return None if the cursor has more than `MAX_CURSOR_KEYS` keys."""
    if cursor.key_count > MAX_CURSOR_KEYS:
        return None
    numbers, payload = [cursor.scope, cursor.source_key, len(cursor.served_keys)], bytearray()
    for keys in (cursor.served_keys, cursor.duplicate_keys):
        previous = 0
        for key in sorted(keys):
            numbers.append(key - previous)
            previous = key
    for number in numbers:
        while number >= 0x80:
            payload.append(number & 0x7F | 0x80)
            number >>= 7
        payload.append(number)
    checksum = zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES)
    return base64.urlsafe_b64encode(checksum + payload, padded=False).decode()


def decode_cursor(text: str) -> Cursor:
    try:
        data = base64.b64decode(text, altchars="-_", validate=True, padded=False)
        checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        scope, source_key, served_count, *deltas = _read_varints(payload)
    except ValueError:
        raise ValueError(INVALID_CURSOR_MESSAGE) from None
    if int.from_bytes(checksum) != zlib.crc32(payload) or len(deltas) > MAX_CURSOR_KEYS:
        raise ValueError(INVALID_CURSOR_MESSAGE)
    served, duplicates = accumulate(deltas[:served_count]), accumulate(deltas[served_count:])
    return Cursor(scope, source_key, frozenset(served), frozenset(duplicates))


def _read_varints(payload: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in payload:
        number |= (byte & 0x7F) << shift
        shift += 7
        if number > MAX_KEY:
            raise ValueError(f"a cursor's integer exceeds {MAX_KEY}")
        if byte < 0x80:
            yield number
            number = shift = 0


CursorText = Annotated[
    Cursor,
    ValidateAs(
        Annotated[str, Field(max_length=MAX_CURSOR_LENGTH)] | None,
        lambda text: FIRST_PAGE if text is None else decode_cursor(text),
    ),
]
