"""The filter that applies to every list. It is stored as JSON text, or as null if there is none."""

import json

import sqlalchemy as sa

from app.etags import compute_etag
from app.storage.engine.database import Database
from app.storage.engine.transaction import Transaction
from app.storage.records import Json
from app.storage.repositories.scenarios import Precondition
from app.storage.schema.tables import state

SELECT_DEFAULT_FILTER = sa.select(state.c.default_filter)


class DefaultFilterRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_definition(self) -> Json:
        with self._database.begin_read() as tx:
            return read_default_filter(tx)

    def save_definition(self, definition: Json, precondition: Precondition | None = None) -> None:
        """An empty `definition` removes the filter."""
        with self._database.begin_write() as tx:
            if precondition:
                precondition(compute_etag(read_default_filter(tx)))
            text = json.dumps(definition) if definition else None
            revision = state.c.default_filter_revision + 1
            tx.connection.execute(
                state.update().values(default_filter=text, default_filter_revision=revision)
            )


def read_default_filter(tx: Transaction) -> Json:
    [(text,)] = tx.fetch_rows(SELECT_DEFAULT_FILTER)
    definition: Json = json.loads(text or "{}")
    return definition
