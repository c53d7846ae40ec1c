"""Ratings and events in one columnar form, which the write path and the projections share."""

from typing import NamedTuple, Self

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.numerics.types import Ints, Mask
from app.storage.engine.transaction import Row
from app.storage.records import RATING_CODE
from app.storage.schema.tables import events, ratings

# The outcome of writing one row, in the order of the fields of `IngestionCounts`.
CREATED, UPDATED, UNCHANGED, IGNORED = range(4)

# Both column lists produce rows of ROW_DTYPE.
ROW_DTYPE = np.dtype(
    [("user_key", "i8"), ("item_key", "i8"), ("type", "i2"), ("value", "f8"), ("time", "i8")]
)
RATING_COLUMNS = (
    *ratings.c["user_key", "item_key"],
    sa.literal_column(str(RATING_CODE), sa.Integer),
    *ratings.c["rating", "time"],
)
EVENT_COLUMNS = (
    *events.c["user_key", "item_key", "type"],
    sa.func.coalesce(events.c.value, 1.0),
    events.c.time,
)


class InteractionColumns(NamedTuple):
    """Parallel arrays, each `[row_count]`."""

    user_keys: NDArray[np.int64]
    item_keys: NDArray[np.int64]
    types: NDArray[np.int16]  # an event type's code, or RATING_CODE
    values: NDArray[np.float64]  # the rating, or the event's value
    times: NDArray[np.int64]  # microseconds since the epoch, or UNDATED

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Self:
        """Convert rows of RATING_COLUMNS or EVENT_COLUMNS."""
        return cls.from_records(np.array(rows, ROW_DTYPE))

    @classmethod
    def from_records(cls, records: np.ndarray) -> Self:
        """Return views of a structured array that has the fields of ROW_DTYPE."""
        return cls(*(records[name] for name in ROW_DTYPE.names or ()))

    @classmethod
    def concatenate(cls, *parts: InteractionColumns) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def row_count(self) -> int:
        return len(self.user_keys)

    @property
    def pair_keys(self) -> NDArray[np.int64]:
        """One integer for each row, which sorts by user key and then by item key."""
        return self.user_keys << 32 | self.item_keys

    def take_rows(self, index: Mask | Ints) -> InteractionColumns:
        """Return a copy of the selected rows."""
        user_keys, item_keys, types, values, times = self
        return InteractionColumns(
            user_keys[index], item_keys[index], types[index], values[index], times[index]
        )

    def filter_rows(self, mask: Mask) -> InteractionColumns:
        """Like `take_rows`, but without a copy in the common case that `mask` is all true."""
        return self if np.count_nonzero(mask) == len(mask) else self.take_rows(mask)


NO_INTERACTIONS = InteractionColumns.from_rows([])


def match_pair_key(table: sa.Table, pair_key: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Select a user and an item by one parameter, which SQLite decodes in half the time of two."""
    return sa.and_(
        table.c.user_key == pair_key.bitwise_rshift(sa.literal_column("32")),
        table.c.item_key == pair_key.bitwise_and(sa.literal_column(str(2**32 - 1))),
    )


def mark_run_starts(*columns: np.ndarray) -> Mask:
    """Return a mask of the rows of sorted `columns` that differ from the preceding row."""
    is_start = np.zeros(len(columns[0]), np.bool_)
    is_start[:1] = True
    for column in columns:
        is_start[1:] |= column[1:] != column[:-1]
    return is_start
