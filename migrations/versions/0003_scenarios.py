"""Scenarios, their impression counts, and model announcements."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "comparisons",
        sa.Column("key", Key, primary_key=True, autoincrement=False),
        sa.Column("scenario", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
    )
    op.create_index("comparisons_by_scenario", "comparisons", ["scenario", "number"], unique=True)
    op.create_table(
        "impressions",
        sa.Column("stem", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, nullable=False),
        sa.Column("variant", sa.Integer, nullable=False),
        sa.Column("viewer", sa.Text),
        sa.Column("lists", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("impressions_by_day", "impressions", ["day"])
    op.create_index("impressions_by_viewer", "impressions", ["viewer"])
    op.create_table(
        "departures",
        sa.Column("viewer", sa.Text, nullable=False),
        sa.Column("left_at", sa.BigInteger, nullable=False),
    )
    op.create_index("departures_by_time", "departures", ["left_at"])
    op.create_table(
        "announcements",
        sa.Column("run_id", Key, primary_key=True, autoincrement=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("catalogue_revision", sa.BigInteger, nullable=False),
        sa.Column("loading", sa.Integer, nullable=False),
    )
