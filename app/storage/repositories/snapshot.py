"""A consistent view of the whole store, read in bounded chunks for training and export."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic_core import from_json

from app.model.data import UNDATED, Attributes, Dataset, Interactions, ItemDescription
from app.storage.engine.transaction import Row, Transaction, to_columns
from app.storage.event_types import mark_effective
from app.storage.impressions.item_groups import has_variants
from app.storage.impressions.scanning import (
    count_reported_lists,
    iter_impression_chunks,
    iter_reported_lists,
)
from app.storage.ingestion.attributes import EMPTY_JSON
from app.storage.ingestion.event_type_codes import SELECT_EVENT_TYPES, to_event_types
from app.storage.ingestion.retired_users import read_retired_users
from app.storage.interaction_columns import (
    InteractionColumns,
)
from app.storage.projections import change_log
from app.storage.records import (
    RATING_CODE,
    EventRows,
    Item,
    Json,
    RatingRows,
    ReportedList,
    RetiredUsers,
    User,
)
from app.storage.repositories.buckets import read_inherited_buckets
from app.storage.repositories.creation_times import read_creation_times
from app.storage.repositories.default_filter import read_default_filter
from app.storage.repositories.items import scan_items, scan_resolved_items
from app.storage.repositories.scenarios import read_current_versions
from app.storage.repositories.user_ranges import (
    SELECT_RATINGS,
    UserKeyRange,
    is_in_range,
    iter_user_ranges,
    read_packed_interactions,
)
from app.storage.repositories.users import SELECT_USERS, to_user
from app.storage.schema.tables import events, items, retired_users, users
from app.storage.variant_groups import mark_superseded_ratings

_USERS = SELECT_USERS.where(is_in_range(users.c.key)).order_by(users.c.key)
_USER_IDS = sa.select(users.c.key, users.c.id).where(is_in_range(users.c.key))
_USER_ATTRIBUTES = sa.select(users.c.key, users.c.attributes).where(
    users.c.attributes != EMPTY_JSON, is_in_range(users.c.key)
)
_ITEM_IDS = sa.select(*items.c["key", "id", "deleted"]).order_by(items.c.key)
_UNPOSTED_ITEM_IDS = (
    sa.select(items.c.id).where(~items.c.posted, ~items.c.deleted).order_by(items.c.key)
)
_DELETIONS = sa.select(sa.func.count(), sa.func.max(retired_users.c.deleted_at)).where(
    retired_users.c.deleted_at != UNDATED
)
# The first three columns are the sort order of an export.
_EXPORT_COLUMNS = (
    "user_key", "time", "serial", "item_key", "type", "value", "id", "list_id", "revenue",
)  # fmt: skip
_EXPORTED_EVENTS = sa.select(*events.c[*_EXPORT_COLUMNS]).where(is_in_range(events.c.user_key))


class Snapshot:
    """Times are clamped to the present, as a clock that ran fast may have stored later ones."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.timestamp = tx.timestamp
        self.statistics = change_log.read_statistics(tx)
        self.scale = tx.state.scale
        self.scale_is_set = tx.state.scale_low is not None
        self.catalogue_revision = tx.state.catalogue_revision
        self.event_types = to_event_types(tx.fetch_rows(SELECT_EVENT_TYPES))

    def build_dataset(self) -> Dataset:
        """Return the training data, in which a group is one item. It includes hidden items."""
        descriptions: dict[int, ItemDescription] = {}
        rows_by_key = np.full(self._tx.state.last_item_key + 1, -1, np.int32)
        for item in self.iter_resolved_items():
            if not item.parent_key:
                descriptions[item.key] = ItemDescription(
                    item.title, item.attributes, item.embedding
                )
            rows_by_key[item.key] = len(descriptions) - 1
        item_keys = np.array(list(descriptions), np.int64)
        return Dataset(
            item_keys,
            list(descriptions.values()),
            self.scale,
            self._iter_interactions(rows_by_key),
            self._read_user_attributes,
            iter_impression_chunks(self._tx, rows_by_key),
        )

    def iter_items(self) -> Iterator[Item]:
        return scan_items(self._tx)

    def iter_resolved_items(self) -> Iterator[Item]:
        """Yield each ordinary item, and each group followed by its variants."""
        return scan_resolved_items(self._tx)

    def get_scenarios(self) -> dict[str, Json]:
        """Return each scenario's current definition, by name."""
        return {version.scenario: version.definition for version in read_current_versions(self._tx)}

    def get_default_filter(self) -> Json:
        return read_default_filter(self._tx)

    def get_creation_times(self) -> dict[str, int]:
        return read_creation_times(self._tx)

    def iter_deleted_item_ids(self) -> Iterator[str]:
        rows = self._tx.fetch_rows(_ITEM_IDS)
        return (item_id for _, item_id, deleted in rows if deleted and item_id)

    def get_unposted_item_ids(self) -> list[str]:
        return [item_id for (item_id,) in self._tx.fetch_rows(_UNPOSTED_ITEM_IDS)]

    def get_inherited_buckets(self) -> dict[str, dict[str, int]]:
        return read_inherited_buckets(self._tx)

    def get_retired_users(self) -> RetiredUsers:
        return read_retired_users(self._tx)

    def summarize_deletions(self) -> Row:
        """Return the number of deleted users, and the time of the latest deletion."""
        return tuple(self._tx.connection.execute(_DELETIONS).one())

    def iter_users(self) -> Iterator[User]:
        for key_range in iter_user_ranges(self._tx):
            yield from map(to_user, key_range.fetch_rows(self._tx, _USERS))

    def iter_ratings(self) -> Iterator[RatingRows]:
        """Yield batches sorted by user and item. `rating: null` rows come from `iter_events`."""
        for key_range in iter_user_ranges(self._tx):
            batch = InteractionColumns.from_rows(key_range.fetch_rows(self._tx, SELECT_RATINGS))
            if not batch.row_count:
                continue
            batch = batch.take_rows(batch.pair_keys.argsort())
            yield RatingRows(
                self._read_user_ids(key_range, batch.user_keys.tolist()),
                [self._item_ids[key] for key in batch.item_keys.tolist()],
                batch.values,
                np.minimum(batch.times, self._tx.timestamp),
            )

    def iter_events(self) -> Iterator[EventRows]:
        """Yield batches sorted by user and time."""
        for key_range in iter_user_ranges(self._tx):
            if not (rows := sorted(key_range.fetch_rows(self._tx, _EXPORTED_EVENTS))):
                continue
            columns = to_columns(_EXPORT_COLUMNS, rows)
            times = np.array(columns["time"], np.int64)
            [future] = (times > self._tx.timestamp).nonzero()
            # Clamped times stay distinct, so that an import does not merge their events.
            times[future] = self._tx.timestamp - np.arange(len(future))[::-1]
            yield EventRows(
                self._read_user_ids(key_range, columns["user_key"]),
                [self._item_ids[key] for key in columns["item_key"]],
                [self.event_types.names[code] for code in columns["type"]],
                np.array(columns["value"], np.float64),
                times,
                columns["id"],
                columns["list_id"],
                np.array(columns["revenue"], np.float64),
            )

    def count_reported_lists(self) -> int:
        return count_reported_lists(self._tx)

    def iter_reported_lists(self) -> Iterator[list[ReportedList]]:
        return iter_reported_lists(self._tx)

    def _iter_interactions(self, rows_by_key: NDArray[np.int32]) -> Iterator[Interactions]:
        """Yield chunks of effective histories, with rows as their items."""
        has_groups = has_variants(self._tx)
        for key_range in iter_user_ranges(self._tx):
            chunk = read_packed_interactions(self._tx, key_range)
            roles = self.event_types.roles.take(chunk.types)
            chunk = chunk.filter_rows(mark_effective(chunk.pair_keys, chunk.times, roles))
            if has_groups:
                pair_keys = chunk.user_keys << 32 | rows_by_key[chunk.item_keys]
                is_rating = chunk.types == RATING_CODE
                chunk = chunk.filter_rows(
                    ~mark_superseded_ratings(pair_keys, chunk.times, is_rating)
                )
            if chunk.row_count:
                is_rating, values = chunk.types == RATING_CODE, chunk.values.astype(np.float32)
                yield Interactions(
                    chunk.user_keys,
                    rows_by_key[chunk.item_keys],
                    np.where(is_rating, values, np.nan),
                    np.minimum(chunk.times, self._tx.timestamp),
                    self.event_types.weights.take(chunk.types),
                    np.where(is_rating, 1, values),
                    self.event_types.roles.take(chunk.types),
                    chunk.types,
                )

    def _read_user_attributes(self, first: int, last: int) -> dict[int, Attributes]:
        rows = self._tx.fetch_rows(_USER_ATTRIBUTES, first=first, last=last)
        return {key: from_json(text) for key, text in rows}

    def _read_user_ids(self, key_range: UserKeyRange, user_keys: Sequence[int]) -> list[str]:
        ids_by_key: dict[int, str] = dict(key_range.fetch_rows(self._tx, _USER_IDS))
        return [ids_by_key[key] for key in user_keys]

    @cached_property
    def _item_ids(self) -> dict[int, str]:
        return {key: item_id for key, item_id, _ in self._tx.fetch_rows(_ITEM_IDS)}
