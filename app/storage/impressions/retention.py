"""When shown lists expire. The clock is the data's own, so a replayed log keeps its impressions."""

import sqlalchemy as sa

from app.storage.engine.transaction import Transaction
from app.storage.impressions.annotation import DAY
from app.storage.schema.impression_tables import shown_lists

RETENTION_DAYS = 30
# The clock is the latest time from which on there are lists of this many users, or this many
# lists. A stray timestamp therefore does not expire a replayed log.
CLOCK_USER_COUNT, CLOCK_LIST_COUNT = 3, 1_000

_LATEST_LISTS = (
    sa.select(shown_lists.c.user_key, shown_lists.c.time)
    .order_by(shown_lists.c.time.desc())
    .limit(sa.literal_column(str(CLOCK_LIST_COUNT)))
)


def read_first_retained_time(tx: Transaction) -> int:
    """Return the start of the UTC day that is RETENTION_DAYS before the clock, or 0."""
    rows, user_keys = tx.fetch_rows(_LATEST_LISTS), set()
    clock: int = rows[0][1] if rows else 0  # in a store that has too few users and lists
    for count, (user_key, time) in enumerate(rows, 1):
        user_keys.add(user_key)
        if len(user_keys) == CLOCK_USER_COUNT or count == CLOCK_LIST_COUNT:
            clock = time
            break
    return max(clock // DAY - RETENTION_DAYS, 0) * DAY
