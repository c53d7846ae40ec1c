"""A lookup by many keys uses its index, even if the statistics predate the column's values."""

import psycopg
import pytest

from app.storage.engine.database import LockMode
from app.storage.ingestion import event_rules, variant_rules
from app.storage.schema.tables import events, items
from tests.support.rows import write_events


@pytest.mark.parametrize(
    ("query", "column"),
    [
        (event_rules._STORED_IDS, events.c.id),
        (variant_rules._PARENT_IDS, items.c.id),
        (variant_rules._PARENT_IDS, items.c.parent_id),
    ],
    ids=["event ids", "parents", "variants"],
)
def test_lookup_searches_an_index_for_each_key(store, backend, database_url, query, column):
    write_events(store, [(f"u{i % 50}", f"i{i}", "view", None, None) for i in range(5000)])
    if backend == "postgresql":
        with psycopg.connect(database_url) as connection:
            connection.execute("ANALYZE")
    explain, expected = {
        "sqlite": ("EXPLAIN QUERY PLAN", f"({column.name}=?)"),
        "postgresql": ("EXPLAIN", "Index Cond"),
    }[backend]
    with store._database.begin_write(LockMode.ROWS) as tx:
        sql, parameters = tx._bind_statement(query, {column: ["a", "b", "c"]}, {})
        plan = str(tx.query_sql(f"{explain} {sql}", parameters))
    assert expected in plan
