"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def make_key(name: str) -> sa.Column[int]:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    return sa.Column(name, row_id, primary_key=True, autoincrement=False)


def make_required(sql_type: Any, *names: str, default: Any = None) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type, nullable=False, server_default=default) for name in names]


def make_nullable(sql_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type) for name in names]


def upgrade() -> None:
    state = op.create_table(
        "state",
        make_key("id"),
        *make_required(
            sa.BigInteger, "data_revision", "catalogue_revision", "written_at", default="0"
        ),
        *make_required(sa.BigInteger, "last_user_key", "last_item_key", default="0"),
        *make_required(sa.BigInteger, "users", "items", "events", "ratings", default="0"),
        *make_nullable(sa.Double, "scale_low", "scale_high"),
        *make_nullable(sa.BigInteger, "model_version"),
        *make_required(sa.Boolean, "pinned", default=sa.false()),
    )
    op.create_table(
        "users",
        make_key("key"),
        *make_required(sa.Text, "id"),
        *make_required(sa.BigInteger, "latest"),
        *make_required(sa.LargeBinary, "item_keys", "ratings", "times"),
        sa.Index("users_by_id", "id", unique=True),
    )
    op.create_table(
        "items",
        make_key("key"),
        *make_nullable(sa.Text, "id"),
        *make_required(sa.Boolean, "deleted", "hidden"),
        *make_required(sa.BigInteger, "revision"),
        *make_nullable(sa.Text, "title"),
        *make_required(sa.Text, "attributes"),
        sa.Index("items_by_id", "id", unique=True),
        sa.Index("items_by_revision", "revision"),
    )
    op.create_table(
        "tallies",
        make_key("key"),
        *make_required(sa.BigInteger, "revision", "events", "ratings"),
        *make_required(sa.Double, "total"),
    )
    op.create_table(
        "histogram",
        sa.Column("key", sa.Double, primary_key=True),
        *make_required(sa.BigInteger, "ratings"),
    )
    op.create_table(
        "runs",
        make_key("id"),
        *make_required(sa.Text, "status", "trigger"),
        *make_nullable(sa.Text, "stage"),
        *make_required(sa.Double, "progress", default="0"),
        *make_nullable(sa.BigInteger, "model_version"),
        *make_required(sa.BigInteger, "queued_at"),
        *make_nullable(sa.BigInteger, "started_at", "finished_at", "lease_until", "data_revision"),
        *make_nullable(sa.Text, "reason", "error"),
        *make_nullable(sa.JSON, "counts", "report"),
        sa.Index("runs_by_status", "status"),
    )
    outcomes = op.create_table(
        "run_outcomes",
        sa.Column("status", sa.Text, primary_key=True),
        *make_required(sa.BigInteger, "runs"),
    )
    op.create_table(
        "models",
        make_key("version"),
        *make_required(
            sa.BigInteger, "run_id", "created_at", "catalogue_revision", "data_revision"
        ),
        *make_required(sa.BigInteger, "events", "size_bytes"),
        *make_required(sa.Text, "checksum"),
        *make_required(sa.Boolean, "damaged", default=sa.false()),
        *make_required(sa.JSON, "report", "choices"),
    )
    op.create_table(
        "model_chunks",
        sa.Column("run_id", sa.BigInteger, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *make_required(sa.LargeBinary, "data"),
    )
    op.bulk_insert(state, [{"id": 1}])
    op.bulk_insert(outcomes, [{"status": s, "runs": 0} for s in ("succeeded", "skipped", "failed")])

    if op.get_bind().dialect.name == "postgresql":
        # Compressing packed arrays would take longer than the rest of a write.
        for column in ("item_keys", "ratings", "times"):
            op.execute(f"ALTER TABLE users ALTER COLUMN {column} SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE model_chunks ALTER COLUMN data SET STORAGE EXTERNAL")
