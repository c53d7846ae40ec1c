"""Write reported lists. Requests, `record_impressions` and imports all follow these rules.

- A list's user, timestamp, list id and items identify it, so a retry is stored once. A list with
  neither a timestamp nor a list id is always new.
- Unknown, deleted and repeated items are left out, and the others keep their positions.
- An unknown user is created. A list that predates its user's deletion is ignored.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count, islice

import sqlalchemy as sa

from app.model.data import UNDATED
from app.storage.engine.transaction import Transaction, to_columns
from app.storage.impressions.count_log import record_lists
from app.storage.impressions.packing import ShownList, compute_digest, pack_entries
from app.storage.impressions.user_lists import MAX_ITEMS_PER_LIST, UserLists, insert_lists
from app.storage.ingestion.identity import ResolvedUsers
from app.storage.ingestion.item_keys import DELETED_KEY, ItemKeyCache
from app.storage.interaction_columns import CREATED, IGNORED, UNCHANGED
from app.storage.records import ListCounts, ReportedList
from app.storage.schema.impression_tables import ANONYMOUS_KEY, shown_lists

_IDENTITY = shown_lists.c.user_key, shown_lists.c.digest
_STORED_IDENTITIES = sa.select(*_IDENTITY)


def write_reported_lists(
    tx: Transaction,
    batches: Sequence[Sequence[ReportedList]],
    key_cache: ItemKeyCache,
    *,
    lock_first: bool = False,
) -> list[ListCounts]:
    """Write the batches, and return the counts of each. For `lock_first`, see `ResolvedUsers`."""
    reports = [*chain.from_iterable(batches)]
    item_keys = key_cache.fetch_keys(
        tx, [*{item_id for row in reports for item_id in row.item_ids}]
    )
    user_ids = [report.user_id for report in reports if report.user_id is not None]
    users = ResolvedUsers(tx, user_ids, lock_first=lock_first)
    account_ids = users.resolve_ids(user_ids)
    user_keys = users.locked.get_keys(account_ids)
    deletion_times = users.get_deletion_times(user_ids, user_keys)
    owners = zip(user_keys.tolist(), deletion_times.tolist(), strict=True)

    rows: list[ShownList | None] = []
    for report in reports:
        user_key, deleted_at = (ANONYMOUS_KEY, UNDATED) if report.user_id is None else next(owners)
        row = _build_row(report, user_key, item_keys, tx.timestamp)
        # An exported list stays even if its items were deleted, since `repeats` depends on it.
        is_valid = row.time >= deleted_at and (row.item_count or report.digest is not None)
        rows.append(row if is_valid else None)
    outcomes = _store_new_rows(tx, rows)
    created = [
        row for row, outcome in zip(rows, outcomes, strict=True) if row and outcome == CREATED
    ]
    users.locked.save_shown_times(
        [(row.user_key, row.time) for row in created if row.user_key != ANONYMOUS_KEY]
    )
    users.validate_created_users(new_ids := users.locked.created_ids)

    results, remaining = [], zip(outcomes, rows, strict=True)
    for batch in batches:
        batch_rows = [*islice(remaining, len(batch))]
        counts = Counter(outcome for outcome, _ in batch_rows)
        created_ids = new_ids.intersection(users.resolve_ids([row.user_id or "" for row in batch]))
        new_ids = new_ids - created_ids
        item_ids = dict.fromkeys(item_id for report in batch for item_id in report.item_ids)
        results.append(
            ListCounts(
                counts[CREATED],
                counts[UNCHANGED],
                counts[IGNORED],
                impressions=sum(
                    row.item_count for outcome, row in batch_rows if row and outcome == CREATED
                ),
                users_created=len(created_ids),
                unknown_items=[
                    item_id
                    for item_id in item_ids
                    if item_keys.get(item_id, DELETED_KEY) == DELETED_KEY
                ],
            )
        )
    return results


def _build_row(
    report: ReportedList, user_key: int, item_keys: Mapping[str, int], now: int
) -> ShownList:
    positions: dict[int, int] = {}  # by item key
    for item_id, position in zip(report.item_ids, report.positions or count(1), strict=False):
        if (item_key := item_keys.get(item_id, DELETED_KEY)) != DELETED_KEY:
            positions.setdefault(item_key, position)
    if report.digest is not None:
        digest = report.digest
    elif report.time == UNDATED and report.list_id is None:
        digest = random.getrandbits(63)
    else:
        digest = compute_digest(report.time, report.list_id, list(report.item_ids))
    time = now if report.time == UNDATED else min(report.time, now)
    entries = pack_entries(time, islice(positions.items(), MAX_ITEMS_PER_LIST))
    return ShownList(user_key, time, digest, report.list_id, False, entries)


def _store_new_rows(tx: Transaction, rows: Sequence[ShownList | None]) -> list[int]:
    """Return the outcome of each row, which is IGNORED for None."""
    identities = [(row.user_key, row.digest) for row in rows if row]
    seen = set(tx.fetch_rows(_STORED_IDENTITIES, to_columns(_IDENTITY, identities)))
    outcomes = [UNCHANGED if row else IGNORED for row in rows]
    anonymous, owned = [], {}
    for index, row in enumerate(rows):
        if row and (identity := (row.user_key, row.digest)) not in seen:
            seen.add(identity)
            outcomes[index] = CREATED
            if row.user_key == ANONYMOUS_KEY:
                anonymous.append(row)
            else:
                owned[index] = row
    insert_lists(tx, sorted(anonymous))
    record_lists(tx, [row.entries for row in anonymous], 1, has_user=False)
    if owned:
        lists = UserLists(tx, [(row.user_key, row.time) for row in owned.values()])
        lists.add_lists(owned.values())
        lists.save_changes()
        for index, row in owned.items():
            if not lists.has_list(row):
                outcomes[index] = IGNORED
    return outcomes
