"""Keyed viewer hashes, the time of a user's first list, inherited buckets and batch numbers."""

import secrets
from hashlib import blake2b

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ROWS_PER_UPDATE = 10_000


def upgrade() -> None:
    secret = secrets.token_bytes()
    op.add_column("state", sa.Column("viewer_secret", sa.Text))
    op.execute(sa.text("UPDATE state SET viewer_secret = :value").bindparams(value=secret.hex()))
    op.add_column("users", sa.Column("buckets", sa.Text))
    op.add_column(
        "impressions", sa.Column("first_time", sa.BigInteger, nullable=False, server_default="0")
    )
    op.drop_index("impressions_by_viewer", "impressions")  # rebuilding it is faster than updating
    convert_impressions(secret)
    op.create_index("impressions_by_viewer", "impressions", ["viewer"])

    op.drop_table("departures")  # `retired_users` has the times of deletions
    op.create_table(
        "impression_writers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("batch_number", sa.BigInteger, nullable=False),
        sa.Column("day", sa.Integer, nullable=False),
    )


def convert_impressions(secret: bytes) -> None:
    """Key each viewer with `secret`, and set `first_time` to its earliest possible value.

    The stems stay as they are, so that the list ids that were already issued still match them.
    """
    execute = op.get_bind().execute
    start_times = {
        str(key): time for key, time in execute(sa.text("SELECT key, started_at FROM comparisons"))
    }
    select = sa.text(
        "SELECT stem, day, viewer FROM impressions WHERE stem > :after ORDER BY stem LIMIT :limit"
    ).bindparams(limit=ROWS_PER_UPDATE)
    update = sa.text(
        "UPDATE impressions SET viewer = :viewer, first_time = :time WHERE stem = :stem"
    )
    last_stem = ""
    while rows := execute(select, {"after": last_stem}).all():
        changes = [
            {
                "stem": stem,
                "viewer": viewer
                and blake2b(bytes.fromhex(viewer), digest_size=8, key=secret).hexdigest(),
                "time": max(day * 86_400 * 10**6, start_times.get(stem[:9], 0)),
            }
            for stem, day, viewer in rows
        ]
        execute(update, changes)
        last_stem = rows[-1].stem
