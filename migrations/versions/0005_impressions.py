"""The lists that users were shown, and their counts."""

import sqlalchemy as sa
from alembic import op

from app.model.data import UNDATED

revision = "0005"
down_revision = "0004"

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column(
        "users", sa.Column("shown_at", sa.BigInteger, nullable=False, server_default=str(UNDATED))
    )
    op.create_table(
        "shown_lists",
        sa.Column("user_key", sa.BigInteger, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("digest", sa.BigInteger, primary_key=True),
        sa.Column("list_id", sa.Text),
        sa.Column("is_event", sa.Boolean, nullable=False),
        sa.Column("item_count", sa.Integer, nullable=False),
        sa.Column("entries", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("shown_lists_by_digest", "shown_lists", ["user_key", "digest"], unique=True)
    op.create_index("shown_lists_by_time", "shown_lists", ["time"])
    has_list_id = sa.text("list_id IS NOT NULL")
    op.create_index(
        "shown_lists_by_list_id",
        "shown_lists",
        ["list_id"],
        sqlite_where=has_list_id,
        postgresql_where=has_list_id,
    )

    op.create_table(
        "impression_totals",
        sa.Column("id", Key, primary_key=True, autoincrement=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("lists", sa.BigInteger, nullable=False),
        sa.Column("impressions", sa.BigInteger, nullable=False),
        sa.Column("clicks", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO impression_totals VALUES (1, 0, 0, 0, 0)")
    for table, key in (("impression_deltas", "revision"), ("impression_counts", "hour")):
        op.create_table(
            table,
            sa.Column(key, Key, primary_key=True, autoincrement=False),
            sa.Column("deltas", sa.LargeBinary, nullable=False),
        )
