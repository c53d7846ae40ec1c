"""Ratings and events as rows, with event types, user attributes and embeddings.

This migration fills only the source tables. The store then rebuilds the projections in the same
transaction, so a crash at any point leaves the database unchanged.
"""

from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"

ROWS_PER_READ = 250_000
POSTGRESQL_SHARD_COUNT = 16
DEFAULT_EVENT_TYPES = {
    "interaction": 1.0,
    "view": 1.0,
    "click": 1.0,
    "play": 1.0,
    "cart": 2.0,
    "like": 3.0,
    "purchase": 4.0,
    "dislike": -3.0,
    "return": -4.0,
}
TIMESTAMP_TEMPLATES = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f', {} / 1e6, 'unixepoch')",
    "postgresql": "timestamptz 'epoch' + {} * interval '1 microsecond'",
}
ROW_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def make_keys(sql_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type, primary_key=True, autoincrement=False) for name in names]


def make_required(sql_type: Any, *names: str, default: Any = None) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type, nullable=False, server_default=default) for name in names]


def make_nullable(sql_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type) for name in names]


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    old_state = op.get_bind().execute(sa.text("SELECT * FROM state")).one()
    op.drop_table("tallies")
    op.drop_table("histogram")
    unpack_histories(*create_interaction_tables())
    create_projection_tables(old_state, POSTGRESQL_SHARD_COUNT if dialect == "postgresql" else 1)
    update_existing_tables()
    create_views(TIMESTAMP_TEMPLATES[dialect])
    if dialect == "postgresql":
        op.execute(sa.schema.CreateSequence(sa.Sequence("user_keys", old_state.last_user_key + 1)))
        # Compressing packed arrays would take longer than the rest of a write.
        for table, column in (("histories", "entries"), ("activity", "cells")):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STORAGE EXTERNAL")


def create_interaction_tables() -> tuple[sa.Table, sa.Table]:
    ratings = op.create_table(
        "ratings",
        *make_keys(sa.BigInteger, "user_key", "item_key"),
        *make_required(sa.Double, "rating"),
        *make_required(sa.BigInteger, "time"),
        sqlite_with_rowid=False,
    )
    events = op.create_table(
        "events",
        *make_keys(sa.BigInteger, "user_key", "item_key"),
        *make_keys(sa.SmallInteger, "type"),
        *make_keys(sa.BigInteger, "stated_time", "serial"),
        *make_required(sa.BigInteger, "time"),
        *make_nullable(sa.Double, "value"),
        *make_nullable(sa.Text, "id", "list_id"),
        sqlite_with_rowid=False,
    )
    create_partial_index("events_by_event_id", "events", "id", "id", unique=True)
    create_partial_index("events_by_list_id", "events", "list_id", "list_id")
    types = op.create_table(
        "event_types",
        *make_keys(sa.SmallInteger, "code"),
        *make_required(sa.Text, "name"),
        *make_required(sa.Double, "weight"),
    )
    rows = [
        {"code": code, "name": name, "weight": weight}
        for code, (name, weight) in enumerate(DEFAULT_EVENT_TYPES.items())
    ]
    op.bulk_insert(types, rows)
    return ratings, events


def create_partial_index(
    name: str, table: str, indexed: str, column: str, unique: bool = False
) -> None:
    where = sa.text(f"{column} IS NOT NULL")
    op.create_index(
        name, table, [indexed], unique=unique, sqlite_where=where, postgresql_where=where
    )


def unpack_histories(ratings: sa.Table, events: sa.Table) -> None:
    """Convert each user's three packed arrays to rows. A NaN rating becomes an `interaction`."""
    insert, execute = context.config.attributes["transaction"].insert_rows, op.get_bind().execute
    sizes_query = sa.text(
        "SELECT key, length(item_keys) / 4 FROM users WHERE key > :after ORDER BY key LIMIT 20000"
    )
    arrays_query = sa.text(
        "SELECT item_keys, ratings, times FROM users "
        "WHERE key > :after AND key <= :last ORDER BY key"
    )
    after = 0
    while rows := execute(sizes_query, {"after": after}).all():
        user_keys, sizes = np.array([*map(tuple, rows)]).T
        count = max(1, int(sizes.cumsum().searchsorted(ROWS_PER_READ)))
        last = int(user_keys[count - 1])
        arrays = zip(*execute(arrays_query, {"after": after, "last": last}), strict=True)
        items, values, times = map(
            np.frombuffer, map(b"".join, arrays), ("<i4", "<f8", "<i8"), strict=True
        )
        shared = {"user_key": user_keys[:count].repeat(sizes[:count]), "item_key": items}
        shared["time"], is_unrated = times, np.isnan(values)
        interactions = {"type": np.zeros_like(items), "stated_time": times, "serial": items}
        for table, columns, mask in (
            (ratings, shared | {"rating": values}, ~is_unrated),
            (events, shared | interactions, is_unrated),
        ):
            insert(table, {name: column[mask].tolist() for name, column in columns.items()})
        after = last


def create_projection_tables(old_state: Any, shard_count: int) -> None:
    op.create_table(
        "histories",
        *make_keys(sa.BigInteger, "user_key", "position"),
        *make_required(sa.LargeBinary, "entries"),
    )
    shards = op.create_table(
        "ledgers",
        *make_keys(ROW_ID, "id"),
        *make_required(sa.BigInteger, "revision", "written_at", default="0"),
        *make_required(sa.BigInteger, "users", "ratings", "events", default="0"),
    )
    op.bulk_insert(shards, [{"id": shard} for shard in range(shard_count)])
    update = shards.update().where(shards.c.id == 0)
    op.execute(update.values(revision=old_state.data_revision, written_at=old_state.written_at))
    op.create_table(
        "histogram",
        *make_keys(sa.SmallInteger, "type"),
        *make_keys(sa.Double, "rating"),
        *make_keys(sa.BigInteger, "ledger"),
        *make_required(sa.BigInteger, "count"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "activity",
        *make_keys(sa.BigInteger, "ledger", "revision"),
        *make_required(sa.Boolean, "merged"),
        *make_required(sa.LargeBinary, "cells"),
    )


def update_existing_tables() -> None:
    dropped = {
        "state": ("data_revision", "written_at", "last_user_key", "users", "events", "ratings"),
        "users": ("item_keys", "ratings", "times"),
    }
    added = {
        "state": [
            *make_required(sa.BigInteger, "settings_revision", default="0"),
            *make_nullable(sa.BigInteger, "schedule_started_at", "early_since"),
        ],
        "users": [
            *make_required(
                sa.BigInteger, "serial", "ratings", "events", "interactions", default="0"
            ),
            *make_nullable(sa.Text, "search"),
            *make_required(sa.Text, "attributes", "interests", default="{}"),
            *make_nullable(sa.LargeBinary, "recent"),
        ],
        "items": [
            *make_nullable(sa.Text, "search", "words"),
            *make_nullable(sa.LargeBinary, "embedding"),
        ],
        "runs": make_required(sa.Boolean, "lifts_pin", default=sa.false()),
        "models": make_required(sa.Integer, "format", default="1"),
    }
    for table, names in dropped.items():
        with op.batch_alter_table(table) as batch:
            for name in names:
                batch.drop_column(name)
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    create_partial_index("items_with_embedding", "items", "key", "embedding")


def create_views(timestamp: str) -> None:
    """Create views for SQL clients, with ids instead of keys and with readable timestamps."""
    timestamp = timestamp.format("CASE WHEN time >= 0 THEN time END")
    joins = "JOIN users ON users.key = user_key JOIN items ON items.key = item_key"
    for view in (
        f"""ratings_by_id AS
        SELECT users.id AS user_id, items.id AS item_id, rating, {timestamp} AS timestamp
        FROM ratings {joins}""",
        f"""events_by_id AS
        SELECT users.id AS user_id, items.id AS item_id, event_types.name AS type, value,
            {timestamp} AS timestamp, events.id AS id, list_id
        FROM events {joins} JOIN event_types ON code = events.type""",
    ):
        op.execute(sa.text(f"CREATE VIEW {view}".replace(":", r"\:")))
