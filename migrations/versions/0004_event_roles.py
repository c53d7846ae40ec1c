"""Event roles and revenue, retired user ids, and which items were posted."""

import secrets

import sqlalchemy as sa
from alembic import op

from app.event_roles import upgrade_event_types
from app.model.data import UNDATED

revision = "0004"
down_revision = "0003"

TIMESTAMP_TEMPLATES = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f', {} / 1e6, 'unixepoch')",
    "postgresql": "timestamptz 'epoch' + {} * interval '1 microsecond'",
}


def upgrade() -> None:
    assign_roles()
    add_revenue()

    op.drop_index("events_by_event_id", "events")
    has_id = sa.text("id IS NOT NULL")
    op.create_index(
        "events_by_event_id",
        "events",
        ["id", "item_key", "type"],
        unique=True,
        sqlite_where=has_id,
        postgresql_where=has_id,
    )

    op.add_column(
        "items", sa.Column("posted", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.execute(
        "UPDATE items SET posted = false "
        "WHERE title IS NULL AND attributes = '{}' AND embedding IS NULL AND NOT hidden"
    )
    is_unposted = sa.and_(~sa.column("posted", sa.Boolean), ~sa.column("deleted", sa.Boolean))
    op.create_index(
        "items_unposted", "items", ["key"], sqlite_where=is_unposted, postgresql_where=is_unposted
    )

    op.add_column("state", sa.Column("secret", sa.Text))
    op.execute(sa.text("UPDATE state SET secret = :value").bindparams(value=secrets.token_hex()))
    op.add_column(
        "users", sa.Column("deleted_at", sa.BigInteger, nullable=False, server_default=str(UNDATED))
    )
    op.create_table(
        "retired_users",
        sa.Column("id_hash", sa.Text, primary_key=True),
        sa.Column("merged_into", sa.BigInteger),
        sa.Column("deleted_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("retired_users_by_account", "retired_users", ["merged_into"])


def assign_roles() -> None:
    """Infer each type's role and weight, but keep a weight that an operator set."""
    op.add_column(
        "event_types", sa.Column("role", sa.Text, nullable=False, server_default="engagement")
    )
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT name, weight FROM event_types"))
    for name, event_type in upgrade_event_types({row.name: row.weight for row in rows}).items():
        connection.execute(
            sa.text("UPDATE event_types SET role = :role, weight = :weight WHERE name = :name"),
            {"name": name, **event_type._asdict()},
        )


def add_revenue() -> None:
    op.add_column("events", sa.Column("revenue", sa.Double))
    timestamp = TIMESTAMP_TEMPLATES[op.get_bind().dialect.name]
    timestamp = timestamp.format("CASE WHEN time >= 0 THEN time END").replace(":", r"\:")
    if op.get_bind().dialect.name == "postgresql":
        create = "CREATE OR REPLACE"  # keeps the grants on the view, and views that depend on it
    else:
        create = "CREATE"
        op.execute("DROP VIEW events_by_id")
    op.execute(
        f"""{create} VIEW events_by_id AS
        SELECT users.id AS user_id, items.id AS item_id, event_types.name AS type, value,
            {timestamp} AS timestamp, events.id AS id, list_id, revenue, role
        FROM events JOIN users ON users.key = user_key JOIN items ON items.key = item_key
            JOIN event_types ON code = events.type"""
    )
