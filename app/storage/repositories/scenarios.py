"""Scenarios: named, versioned list settings. Each version is one comparison of its variants."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from app.etags import compute_etag
from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Row, Transaction
from app.storage.errors import LimitExceededError, NotFoundError
from app.storage.records import to_datetime
from app.storage.repositories.buckets import Buckets, save_inherited_buckets
from app.storage.repositories.list_ids import generate_comparison_key
from app.storage.repositories.served_lists import build_expiry_condition
from app.storage.schema.scenario_tables import comparisons

MAX_SCENARIOS = 1_000
MAX_LISTED_PERIODS = 1_000

# This appears in the OpenAPI document, where a `type` alias would become a named schema.
Goal = Literal["click_through", "conversion_rate", "revenue_per_user"]
DEFAULT_GOAL: Goal = "click_through"

type ScenarioDefinition = dict[str, Any]
type Period = tuple[int, datetime, datetime | None]  # a version's number, start and end
# Takes the current ETag, or None if there is no such scenario. It raises to cancel the write.
type Precondition = Callable[[str | None], None]

_IS_CURRENT = comparisons.c.ended_at.is_(None)
_CURRENT_VERSION = sa.select(*comparisons.c["key", "number", "definition", "started_at"]).where(
    comparisons.c.scenario == sa.bindparam("name"), _IS_CURRENT
)
_SCENARIO_COUNT = sa.select(sa.func.count()).where(_IS_CURRENT)


class ScenarioVersion(NamedTuple):
    key: int  # the comparison's key, which starts each of its list ids
    scenario: str
    number: int
    definition: ScenarioDefinition
    started_at: datetime
    ended_at: datetime | None  # None for the current version

    @property
    def variants(self) -> dict[str, dict[str, Any]]:
        variants: dict[str, dict[str, Any]] = self.definition["variants"]
        return variants

    @property
    def goal(self) -> Goal:
        goal: Goal = self.definition.get("goal", DEFAULT_GOAL)
        return goal

    @property
    def control(self) -> str:
        return self.definition.get("control") or next(iter(self.variants))

    @property
    def is_public(self) -> bool:
        return bool(self.definition.get("public"))

    @property
    def etag(self) -> str:
        """A strong entity tag. It differs if the scenario is deleted and created again."""
        return compute_etag([self.key, self.definition])


class ScenarioRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_current(self) -> list[ScenarioVersion]:
        with self._database.begin_read() as tx:
            return read_current_versions(tx)

    def get_current(self, name: str) -> ScenarioVersion:
        # List requests call this, so it avoids the pool that long read transactions use.
        return _to_current_version(name, self._database.fetch_rows(_CURRENT_VERSION, name=name))

    async def get_current_async(self, name: str) -> ScenarioVersion:
        rows = await self._database.fetch_rows_async(_CURRENT_VERSION, name=name)
        return _to_current_version(name, rows)

    def get_with_periods(
        self, name: str, number: int | None
    ) -> tuple[ScenarioVersion, list[Period]]:
        """Return the version with this `number`, or the current one, and the latest periods."""
        is_selected = _IS_CURRENT if number is None else comparisons.c.number == number
        with self._database.begin_read() as tx:
            is_retained = sa.and_(comparisons.c.scenario == name, ~build_expiry_condition(tx))
            query = sa.select(
                comparisons.c.number, comparisons.c.started_at, comparisons.c.ended_at
            )
            query = query.where(is_retained).order_by(comparisons.c.number.desc())
            periods = tx.connection.execute(query.limit(MAX_LISTED_PERIODS)).all()
            if not periods:
                raise _make_not_found_error(name)
            for version in _read_versions(tx, is_retained, is_selected):
                return version, [(number, start, end) for number, start, end in periods]
        raise NotFoundError(f"the scenario {name!r} has no comparison {number}")

    def save_definition(
        self, name: str, definition: ScenarioDefinition, precondition: Precondition | None = None
    ) -> ScenarioVersion:
        """Start a new version if the variants differ. Any other change keeps the results."""
        text = json.dumps(definition)
        with self._database.begin_write() as tx:
            execute, current = tx.connection.execute, _find_current_version(tx, name)
            if precondition:
                precondition(current.etag if current else None)
            if current and json.dumps(current.definition) == text:
                return current
            tx.mark_settings_changed()
            update = comparisons.update().where(comparisons.c.scenario == name, _IS_CURRENT)
            if current and json.dumps(current.variants) == json.dumps(definition["variants"]):
                execute(update.values(definition=text))
                return current._replace(definition=definition)
            if not current and execute(_SCENARIO_COUNT).scalar_one() >= MAX_SCENARIOS:
                raise LimitExceededError(f"there can be at most {MAX_SCENARIOS:,} scenarios")
            number = current.number + 1 if current else 1
            execute(update.values(ended_at=tx.now))
            version = ScenarioVersion(_find_unused_key(tx), name, number, definition, tx.now, None)
            execute(comparisons.insert(), version._asdict() | {"definition": text})
        return version

    def delete_by_name(self, name: str, precondition: Precondition | None = None) -> None:
        """Delete all versions. Their served lists become unreachable, and are pruned on expiry."""
        with self._database.begin_write() as tx:
            if not (current := _find_current_version(tx, name)):
                raise _make_not_found_error(name)
            if precondition:
                precondition(current.etag)
            tx.connection.execute(comparisons.delete().where(comparisons.c.scenario == name))
            tx.mark_settings_changed()

    def restore_inherited_buckets(self, buckets_by_user: Mapping[str, Buckets]) -> None:
        """Store an export's inherited buckets. Its users must be stored first."""
        if buckets_by_user:
            with self._database.begin_write(LockMode.EXCLUSIVE) as tx:
                for user_id, buckets in buckets_by_user.items():
                    save_inherited_buckets(tx, user_id, buckets)


def read_current_versions(tx: Transaction) -> list[ScenarioVersion]:
    """Return the current version of every scenario, sorted by name."""
    return sorted(_read_versions(tx, _IS_CURRENT), key=lambda version: version.scenario)


def _to_current_version(name: str, rows: list[Row]) -> ScenarioVersion:
    for key, number, text, started_at in rows:
        return ScenarioVersion(key, name, number, json.loads(text), to_datetime(started_at), None)
    raise _make_not_found_error(name)


def _find_current_version(tx: Transaction, name: str) -> ScenarioVersion | None:
    return next(iter(_read_versions(tx, comparisons.c.scenario == name, _IS_CURRENT)), None)


def _read_versions(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> list[ScenarioVersion]:
    query = sa.select(comparisons).where(*conditions).order_by(comparisons.c.number.desc())
    return [
        ScenarioVersion(**{**row, "definition": json.loads(row["definition"])})
        for row in tx.connection.execute(query).mappings()
    ]


def _find_unused_key(tx: Transaction) -> int:
    key = generate_comparison_key()
    return _find_unused_key(tx) if _read_versions(tx, comparisons.c.key == key) else key


def _make_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(f"no scenario has the name {name!r}")
