"""Change users' shown lists, and keep their derived fields and the counts up to date.

Every change has the same steps: load the lists that it can affect, edit them in memory, derive
their fields again, and write the difference. The result does not depend on the order of changes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby, islice

import sqlalchemy as sa

from app.model.impression_log import RECENT_LIST_COUNT, UNKNOWN_POSITION
from app.storage.engine.transaction import Row, Transaction, to_columns
from app.storage.impressions.annotation import (
    CLICK_ROLES,
    CLICK_WINDOW,
    DAY,
    LIST_ID_WINDOW,
    ItemEvent,
    annotate_lists,
)
from app.storage.impressions.count_log import record_lists
from app.storage.impressions.item_groups import ItemGroups
from app.storage.impressions.packing import (
    LIST_COLUMNS,
    ShownList,
    compute_digest,
    pack_entries,
)
from app.storage.schema.impression_tables import shown_lists
from app.storage.schema.tables import event_types, events

MAX_ITEMS_PER_LIST = 100
MAX_LISTS_PER_DAY = 1_000  # of one user; the earliest are kept. It bounds the cost of a write.

type ListKey = tuple[int, int, int]  # the primary key

EVENT_FIELDS = tuple(events.c[*ItemEvent._fields])
_PRIMARY_KEY = LIST_COLUMNS[:3]
_RANGE_COLUMNS = LIST_COLUMNS[:2]
_PAIR_COLUMNS = EVENT_FIELDS[:3]
_DELETE_LISTS = shown_lists.delete()


class UserLists:
    """Some users' lists from a given time on. The caller must have locked the users."""

    def __init__(self, tx: Transaction, change_times: Iterable[tuple[int, int]]) -> None:
        """`change_times` has the user key and time of at least each user's earliest change."""
        self._tx = tx
        # By user key. The lists before it are loaded only as context, and never change.
        self._start_times: dict[int, int] = {}
        for user_key, time in change_times:
            start = max(time - CLICK_WINDOW, 0) // DAY * DAY
            self._start_times[user_key] = min(start, self._start_times.get(user_key, start))
        columns = to_columns(_RANGE_COLUMNS, [*self._start_times.items()])
        rows = tx.fetch_joined(_build_lists_query, columns)
        self._stored: dict[ListKey, ShownList] = {row[:3]: ShownList._make(row) for row in rows}
        self._lists = self._stored.copy()
        self._edited: list[ShownList] = []  # the clicks of their items must be matched again

    def add_lists(self, lists: Iterable[ShownList]) -> None:
        for row in lists:
            self._lists[row[:3]] = row
            self._edited.append(row)

    def add_events(self, impression_events: Iterable[ItemEvent]) -> None:
        """Events with the same user, time and list id form one list, without positions."""
        groups: dict[tuple[int, int, str | None], set[int]] = {}
        for user_key, item_key, time, list_id in impression_events:
            groups.setdefault((user_key, time, list_id), set()).add(item_key)
        for (user_key, time, list_id), item_keys in groups.items():
            key = user_key, time, compute_digest("events", time, list_id)
            if stored := self._lists.get(key):
                item_keys.update(stored.item_keys)
                self._edited.append(stored)
            entries = [(item, UNKNOWN_POSITION) for item in sorted(item_keys)[:MAX_ITEMS_PER_LIST]]
            self.add_lists([ShownList(*key, list_id, True, pack_entries(time, entries))])

    def remove_lists(self, predicate: Callable[[ShownList], bool]) -> list[ShownList]:
        removed = [*filter(predicate, self._lists.values())]
        for row in removed:
            del self._lists[row[:3]]
        self._edited += removed
        return removed

    def has_list(self, row: ShownList) -> bool:
        """After `save_changes`, it is False for a list that exceeded MAX_LISTS_PER_DAY."""
        return row[:3] in self._lists

    def get_latest_times(self) -> dict[int, int]:
        """Return the time of each user's latest list, by user key."""
        return {user_key: time for user_key, time, _ in sorted(self._lists)}

    def save_changes(self, new_clicks: Sequence[ItemEvent] = ()) -> None:
        """Call this once, after the transaction's events are in their table."""
        if len(self._lists) > MAX_LISTS_PER_DAY:
            self._remove_excess_lists()
        if self._lists:
            self._annotate_lists(new_clicks)
        stored, lists = self._stored, self._lists
        old = [row for key, row in stored.items() if lists.get(key) != row]
        new = [row for key, row in lists.items() if stored.get(key) != row]
        deleted_keys = [row[:3] for row in old if row[:3] not in lists]
        self._tx.execute(_DELETE_LISTS, to_columns(_PRIMARY_KEY, deleted_keys))
        insert_lists(self._tx, new, replace=len(deleted_keys) < len(old))
        for rows, sign in ((old, -1), (new, 1)):
            record_lists(self._tx, [row.entries for row in rows], sign, has_user=True)

    def _remove_excess_lists(self) -> None:
        for _, keys in groupby(sorted(self._lists), lambda key: (key[0], key[1] // DAY)):
            self._edited += map(self._lists.pop, islice(keys, MAX_LISTS_PER_DAY, None))

    def _annotate_lists(self, new_clicks: Sequence[ItemEvent]) -> None:
        lists, groups = sorted(self._lists.values()), ItemGroups(self._tx)
        item_keys = chain.from_iterable(row.item_keys for row in chain(lists, self._edited))
        clicked_keys = [click.item_key for click in new_clicks]
        parent_keys = groups.fetch_parent_keys(chain(item_keys, clicked_keys))
        edited_pairs = {
            row.user_key << 32 | parent_keys.get(item_key, item_key)
            for row in self._edited
            for item_key in row.item_keys
        }
        variant_keys = groups.fetch_variant_keys({key % 2**32 for key in edited_pairs})
        parent_keys |= {key: parent for parent, keys in variant_keys.items() for key in keys}
        clicks = [*new_clicks, *self._fetch_clicks(edited_pairs, variant_keys)]
        for row in annotate_lists(lists, self._start_times, clicks, edited_pairs, parent_keys):
            self._lists[row[:3]] = row

    def _fetch_clicks(
        self, pair_keys: set[int], variant_keys: Mapping[int, list[int]]
    ) -> Iterable[ItemEvent]:
        # The extra CLICK_WINDOW covers an event whose `time` is slightly after its `stated_time`.
        margin = LIST_ID_WINDOW + CLICK_WINDOW
        pairs = [
            (user_key, item_key, self._start_times[user_key] - margin)
            for user_key, group_key in (divmod(key, 2**32) for key in pair_keys)
            for item_key in (group_key, *variant_keys.get(group_key, ()))
        ]
        rows = self._tx.fetch_joined(_build_clicks_query, to_columns(_PAIR_COLUMNS, pairs))
        return map(ItemEvent._make, rows)


def insert_lists(tx: Transaction, lists: Sequence[ShownList], *, replace: bool = False) -> None:
    columns = to_columns(ShownList._fields, lists)
    columns["is_event"] = [*map(bool, columns["is_event"])]
    columns["item_count"] = [row.item_count for row in lists]
    tx.insert_rows(shown_lists, columns, replace=("item_count", "entries") if replace else ())


def has_role(roles: Sequence[str]) -> sa.ColumnElement[bool]:
    """Filter events by role, with a scalar subquery, which does not change the query's plan."""
    role = sa.select(event_types.c.role).where(event_types.c.code == events.c.type)
    return role.scalar_subquery().in_([sa.literal_column(f"'{name}'") for name in roles])


def _build_lists_query(ranges: sa.Subquery) -> sa.Select[*Row]:
    """Select each user's lists from a start time on, and RECENT_LIST_COUNT before it."""
    user_key, start_time = ranges.c
    earlier = shown_lists.alias()
    first_time = (
        sa.select(earlier.c.time)
        .where(earlier.c.user_key == user_key, earlier.c.time < start_time)
        .order_by(earlier.c.time.desc())
        .limit(sa.literal_column("1"))
        .offset(sa.literal_column(str(RECENT_LIST_COUNT - 1)))
        .correlate(ranges)
        .scalar_subquery()
    )
    is_needed = sa.and_(
        shown_lists.c.user_key == user_key,
        shown_lists.c.time >= sa.func.coalesce(first_time, sa.literal_column("0")),
    )
    return sa.select(*LIST_COLUMNS).select_from(ranges.join(shown_lists, is_needed))


def _build_clicks_query(pairs: sa.Subquery) -> sa.Select[*Row]:
    user_key, item_key, first_time = pairs.c
    is_related = sa.and_(
        events.c.user_key == user_key,
        events.c.item_key == item_key,
        events.c.stated_time >= first_time,
    )
    query = sa.select(*EVENT_FIELDS).select_from(pairs.join(events, is_related))
    return query.where(has_role(CLICK_ROLES))
