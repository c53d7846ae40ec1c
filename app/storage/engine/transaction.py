"""A database transaction that runs SQLAlchemy Core statements.

`connection.execute` runs any statement. Frequent statements are module constants, which
`fetch_rows` and `execute` compile once and pass straight to the driver, because SQLAlchemy's
execution overhead exceeds the cost of such a query.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, cast

import sqlalchemy as sa

from app.model.data import Scale
from app.numerics.types import Ints
from app.storage.records import to_datetime
from app.storage.schema import tables

DEFAULT_SCALE = Scale(1.0, 5.0)

Row = tuple[Any, ...]
# Restricts a statement to the rows that match one of several keys, given column by column.
# The statement must not repeat a partial index's condition: with stale statistics, PostgreSQL would
# scan that index and compare each of its rows with every key.
type KeyFilter = Mapping[sa.Column[Any], Sequence[Any]]
type Statement = sa.Select[*Row] | sa.Update | sa.Delete
type JoinBuilder = Callable[[sa.Subquery], sa.Select[*Row]]


def get_scale_or_default(low: float | None, high: float | None) -> Scale:
    return DEFAULT_SCALE if low is None or high is None else Scale(low, high)


@dataclass(slots=True)
class StoreState:
    """The catalogue and settings columns of the single `state` row."""

    catalogue_revision: int
    settings_revision: int
    last_item_key: int
    items: int
    scale_low: float | None
    scale_high: float | None

    @property
    def scale(self) -> Scale:
        return get_scale_or_default(self.scale_low, self.scale_high)


@dataclass(slots=True)
class PendingChange:
    """A transaction's effect on the data, which is appended to a change log at commit."""

    user_count_delta: int = 0
    # Keyed by (type code, rating).
    histogram_deltas: Counter[tuple[int, float]] = field(default_factory=Counter)
    count_deltas: list[bytes] = field(default_factory=list)
    signed_pairs: list[Ints] = field(default_factory=list)  # see projections/item_users.py


@dataclass(slots=True)
class PendingImpressionChange:
    """A transaction's effect on the impression totals and counts, which is written at commit."""

    lists: int = 0
    impressions: int = 0
    # The packed lists that have a user, whose entries are counted by item.
    added: list[bytes] = field(default_factory=list)
    removed: list[bytes] = field(default_factory=list)


_STATE_COLUMNS = [state_field.name for state_field in fields(StoreState)]
_SELECT_STATE = sa.select(*tables.state.c[*_STATE_COLUMNS])
_UPDATE_STATE = tables.state.update().values({name: sa.bindparam(name) for name in _STATE_COLUMNS})


@dataclass(frozen=True)
class CompiledStatement:
    sql: str
    parameter_names: Sequence[str]  # in placeholder order
    constants: Mapping[str, Any]

    def bind_parameters(self, parameters: Mapping[str, Any]) -> list[Any]:
        return [
            parameters[name] if name in parameters else self.constants[name]
            for name in self.parameter_names
        ]


class RowWrite(NamedTuple):
    """The shape of an INSERT or UPDATE statement, and its key in the compilation cache."""

    table: sa.Table
    column_names: tuple[str, ...]
    replace: tuple[str, ...]
    add: tuple[str, ...] = ()
    is_update: bool = False  # every row exists, and the columns outside `replace` identify it


class Transaction(ABC):
    dialect: ClassVar[sa.Dialect]
    insert_into: ClassVar[Any]  # the dialect's `insert`, which supports ON CONFLICT

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._pooled_connection = engine, engine.raw_connection()
        self.driver: Any = self._pooled_connection.driver_connection
        self.change: PendingChange | None = None
        self.impression_change: PendingImpressionChange | None = None
        self._connection: sa.Connection | None = None
        self._state: StoreState | None = None
        self._changed_scopes: set[str] = set()

    @abstractmethod
    def send_sql(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Run SQL that returns no rows. It may run, and fail, at the next query or `flush`."""

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def query_sql(self, sql: str, parameters: Sequence[Any]) -> list[Row]: ...

    @staticmethod
    @abstractmethod
    def build_values_query(columns: Sequence[sa.Column[Any]]) -> sa.Select[*Row]:
        """Return a query that yields any number of rows, typed as `columns`, from parameters."""

    @staticmethod
    @abstractmethod
    def encode_values(columns: KeyFilter) -> dict[str, Any]:
        """Return the parameters for a query from `build_values_query`."""

    @abstractmethod
    def write_rows(self, write: RowWrite, columns: Mapping[str, Sequence[Any]]) -> None: ...

    @abstractmethod
    def allocate_user_keys(self, count: int) -> Sequence[int]: ...

    @abstractmethod
    def read_clock(self) -> int:
        """Return Unix time in microseconds, from the one clock that all replicas share."""

    @abstractmethod
    def lock_state(self) -> None:
        """Lock the catalogue and the settings until this transaction ends. It is reentrant."""

    @classmethod
    @cache
    def compile_statement(
        cls,
        statement: Any,
        key_columns: tuple[sa.Column[Any], ...] = (),
        is_single_key: bool = False,
    ) -> CompiledStatement:
        if key_columns and is_single_key:
            statement = statement.where(
                *(column == sa.bindparam(f"is_{column.name}") for column in key_columns)
            )
        elif key_columns:
            keys = cls.build_values_query(key_columns)
            statement = statement.where(sa.tuple_(*key_columns).in_(keys))
        compiled = statement.compile(dialect=cls.dialect)
        return CompiledStatement(str(compiled), compiled.positiontup, compiled.params)

    @classmethod
    @cache
    def compile_write(cls, write: RowWrite, *, is_multi_row: bool) -> CompiledStatement:
        table, names = write.table, write.column_names
        rows = cls.build_values_query([*table.c[*names]])
        values: Any = rows.subquery().c if is_multi_row else {n: sa.bindparam(n) for n in names}
        if write.is_update:
            keys = [table.c[name] == values[name] for name in names if name not in write.replace]
            update = table.update().values({name: values[name] for name in write.replace})
            return cls.compile_statement(update.where(*keys))
        statement = cls.insert_into(table).inline()
        statement = statement.from_select(names, rows) if is_multi_row else statement.values(values)
        updates = {name: statement.excluded[name] for name in write.replace}
        updates |= {name: table.c[name] + statement.excluded[name] for name in write.add}
        if updates:
            statement = statement.on_conflict_do_update(
                index_elements=table.primary_key, set_=updates
            )
        return cls.compile_statement(statement)

    @classmethod
    @cache
    def compile_join(
        cls, build_query: JoinBuilder, columns: tuple[sa.Column[Any], ...], is_single_row: bool
    ) -> CompiledStatement:
        row = (sa.bindparam(f"is_{c.name}").cast(c.type).label(c.name) for c in columns)
        rows = sa.select(*row) if is_single_row else cls.build_values_query(columns)
        return cls.compile_statement(build_query(rows.subquery()))

    def fetch_joined(self, build_query: JoinBuilder, rows: KeyFilter) -> list[Row]:
        """Run the query that a module-level function builds from a subquery that yields `rows`."""
        if not (row_count := _count_rows(rows)):
            return []
        compiled = self.compile_join(build_query, tuple(rows), row_count == 1)
        return self.query_sql(compiled.sql, compiled.bind_parameters(self._encode_keys(rows)))

    def fetch_rows(
        self, query: sa.Select[*Row], key_filter: KeyFilter | None = None, **parameters: Any
    ) -> list[Row]:
        """Run a constant SELECT."""
        bound = self._bind_statement(query, key_filter, parameters)
        return self.query_sql(*bound) if bound else []

    def execute(
        self,
        statement: sa.Update | sa.Delete,
        key_filter: KeyFilter | None = None,
        **parameters: Any,
    ) -> None:
        """Run a constant UPDATE or DELETE. Its error may be deferred, as with `send_sql`."""
        if bound := self._bind_statement(statement, key_filter, parameters):
            self.send_sql(*bound)

    def delete_returning(
        self, query: sa.Select[*Row], key_filter: KeyFilter | None = None, **parameters: Any
    ) -> list[Row]:
        """Delete and return the rows that a single-table query selects.

        It takes two statements, because SQLite supports RETURNING only from version 3.35.
        """
        if rows := self.fetch_rows(query, key_filter, **parameters):
            self.execute(_to_delete_statement(query), key_filter, **parameters)
        return rows

    def insert_rows(
        self,
        table: sa.Table,
        columns: Mapping[str, Sequence[Any]],
        *,
        replace: tuple[str, ...] = (),
        add: tuple[str, ...] = (),
    ) -> None:
        """Insert rows with distinct primary keys.

        Where a key exists, the `replace` columns are overwritten and the `add` columns incremented.
        """
        if _count_rows(columns):
            self.write_rows(RowWrite(table, tuple(columns), replace, add), columns)

    def update_rows(self, table: sa.Table, columns: Mapping[str, Sequence[Any]]) -> None:
        """Set the other `columns` of the stored rows that the primary key's columns identify."""
        replace = tuple(name for name in columns if not table.c[name].primary_key)
        if replace and len(columns[replace[0]]):
            self.write_rows(RowWrite(table, tuple(columns), replace, is_update=True), columns)

    def _bind_statement(
        self, statement: Statement, key_filter: KeyFilter | None, parameters: dict[str, Any]
    ) -> tuple[str, list[Any]] | None:
        """Return the SQL and its positional parameters, or None if `key_filter` has no keys."""
        key_count = _count_rows(key_filter) if key_filter else None
        if key_count == 0:
            return None
        if key_filter:
            parameters |= self._encode_keys(key_filter)
        compiled = self.compile_statement(statement, tuple(key_filter or ()), key_count == 1)
        return compiled.sql, compiled.bind_parameters(parameters)

    def _encode_keys(self, keys: KeyFilter) -> dict[str, Any]:
        """A single key is passed as scalars, which both databases read faster than an array."""
        if _count_rows(keys) == 1:
            return {f"is_{column.name}": values[0] for column, values in keys.items()}
        return self.encode_values(keys)

    @property
    def connection(self) -> sa.Connection:
        if self._connection is None:
            self._connection = sa.Connection(self._engine, self._pooled_connection)
        return self._connection

    @cached_property
    def timestamp(self) -> int:
        """This transaction's Unix time in microseconds, read on first use."""
        return self.read_clock()

    @property
    def now(self) -> datetime:
        return to_datetime(self.timestamp)

    @property
    def state(self) -> StoreState:
        if self._state is None:
            self._state = StoreState(*self.fetch_rows(_SELECT_STATE)[0])
        return self._state

    def mark_data_changed(self) -> PendingChange:
        """Record that this transaction changes the training data."""
        if self.change is None:
            self.change = PendingChange()
        return self.change

    def mark_impressions_changed(self) -> PendingImpressionChange:
        if self.impression_change is None:
            self.impression_change = PendingImpressionChange()
        return self.impression_change

    def mark_catalogue_changed(self) -> int:
        """Record a change to items, and return the new catalogue revision."""
        if "catalogue" not in self._changed_scopes:
            self._changed_scopes.add("catalogue")
            self.mark_data_changed()
            self.state.catalogue_revision += 1
        return self.state.catalogue_revision

    def mark_settings_changed(self) -> None:
        """Record a change to the rating scale, event types or scenarios."""
        if "settings" not in self._changed_scopes:
            self._changed_scopes.add("settings")
            self.state.settings_revision += 1

    def commit(self) -> None:
        if self._changed_scopes:
            self.execute(_UPDATE_STATE, **asdict(self.state))
        self.send_sql("COMMIT")
        self.flush()

    def close(self) -> None:
        (self._connection or self._pooled_connection).close()


def _count_rows(columns: Mapping[Any, Sequence[Any]]) -> int:
    return len(next(iter(columns.values())))


@cache
def _to_delete_statement(query: sa.Select[*Row]) -> sa.Delete:
    [table] = query.get_final_froms()
    statement = sa.delete(cast(sa.Table, table))
    return statement if query.whereclause is None else statement.where(query.whereclause)


def to_columns[Name](names: Sequence[Name], rows: Sequence[Row]) -> dict[Name, Sequence[Any]]:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return dict(zip(names, columns, strict=True))
