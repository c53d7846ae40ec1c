"""Keyset pagination. A page starts after a sort key, so concurrent writes cannot shift rows."""

from collections.abc import Callable

import sqlalchemy as sa

from app.storage.engine.database import Database
from app.storage.engine.transaction import Row
from app.storage.records import Page


def read_page[Entry](
    database: Database,
    query: sa.Select[*Row],
    sort_key: sa.ColumnElement[int],
    limit: int,
    to_entry: Callable[[Row], Entry],
    *,
    descending: bool = False,
) -> Page[Entry]:
    """Return the first `limit` rows of `query`. The last row's `sort_key` is the next cursor."""
    label = sort_key.label("sort_key")
    query = query.add_columns(label).order_by(label.desc() if descending else label)
    with database.begin_read() as tx:
        rows = tx.connection.execute(query.limit(limit + 1)).all()
    next_cursor = rows[limit - 1].sort_key if len(rows) > limit else None
    return Page([to_entry(tuple(columns)) for *columns, _ in rows[:limit]], next_cursor)
