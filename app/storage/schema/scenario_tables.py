"""The tables of scenarios and their impressions."""

import sqlalchemy as sa

from app.storage.schema.tables import Key, Timestamp, metadata

# One row for each version of a scenario. The current version has a null `ended_at`.
comparisons = sa.Table(
    "comparisons",
    metadata,
    sa.Column("key", Key, primary_key=True, autoincrement=False),
    sa.Column("scenario", sa.Text, nullable=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),  # JSON as text, to preserve key order
    sa.Column("started_at", Timestamp, nullable=False),
    sa.Column("ended_at", Timestamp),
    sa.Index("comparisons_by_scenario", "scenario", "number", unique=True),
)

# The number of lists for each user, variant and day. `stem` is the prefix of their list ids.
impressions = sa.Table(
    "impressions",
    metadata,
    sa.Column("stem", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, nullable=False),  # since 1970
    sa.Column("variant", sa.Integer, nullable=False),
    sa.Column("viewer", sa.Text),  # a keyed hash of the user's id, or of their account's
    sa.Column("lists", sa.BigInteger, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False, server_default="0"),  # microseconds
    sa.Index("impressions_by_day", "day"),
    sa.Index("impressions_by_viewer", "viewer"),
    sqlite_with_rowid=False,
)

# The last batch that each worker added to `impressions`, so that a retried batch counts once.
impression_writers = sa.Table(
    "impression_writers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("batch_number", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),  # of that batch, since 1970
)
