"""The tables of the lists that users were shown, and of their counts: see `impressions/`."""

import sqlalchemy as sa

from app.storage.schema.tables import Key, metadata

ANONYMOUS_KEY = 0  # the `user_key` of a list that has no user

shown_lists = sa.Table(
    "shown_lists",
    metadata,
    sa.Column("user_key", sa.BigInteger, primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True),  # microseconds since the epoch
    sa.Column("digest", sa.BigInteger, primary_key=True),  # identifies a retry
    sa.Column("list_id", sa.Text),
    # True for a row that is a projection of events with the `impression` role.
    sa.Column("is_event", sa.Boolean, nullable=False),
    sa.Column("item_count", sa.Integer, nullable=False),
    sa.Column("entries", sa.LargeBinary, nullable=False),  # see impressions/packing.py
    sa.Index("shown_lists_by_digest", "user_key", "digest", unique=True),
    sa.Index("shown_lists_by_time", "time"),
    sqlite_with_rowid=False,
)
_HAS_LIST_ID = shown_lists.c.list_id.is_not(None)
sa.Index(
    "shown_lists_by_list_id",
    shown_lists.c.list_id,
    sqlite_where=_HAS_LIST_ID,
    postgresql_where=_HAS_LIST_ID,
)

# The other tables are projections: see impressions/count_log.py.

# A single row.
impression_totals = sa.Table(
    "impression_totals",
    metadata,
    sa.Column("id", Key, primary_key=True, autoincrement=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("lists", sa.BigInteger, nullable=False),
    sa.Column("impressions", sa.BigInteger, nullable=False),
    sa.Column("clicks", sa.BigInteger, nullable=False),
)

impression_deltas = sa.Table(
    "impression_deltas",
    metadata,
    sa.Column("revision", Key, primary_key=True, autoincrement=False),
    sa.Column("deltas", sa.LargeBinary, nullable=False),
)

impression_counts = sa.Table(
    "impression_counts",
    metadata,
    sa.Column("hour", Key, primary_key=True, autoincrement=False),
    sa.Column("deltas", sa.LargeBinary, nullable=False),
)
