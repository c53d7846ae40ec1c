"""The rules that derive an impression's `is_clicked`, `repeats` and `is_counted`.

An impression is clicked if its user has a click on its item that either

- has the same list id, and is within LIST_ID_WINDOW of it; or
- follows it within CLICK_WINDOW and before the item's next impression, unless both have list ids.

A click that matches no impression counts nowhere, so pages that report no impressions do not
inflate an item's click-through rate.

An impression is counted unless the user's previous RECENT_LIST_COUNT lists have a click on the item
or more than MAX_COUNTED_REPEATS impressions of it, or all of them are from the same UTC day. A user
therefore adds at most one click and MAX_COUNTED_REPEATS + 1 impressions to an item each day.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.event_roles import ROLES, Role, RoleName
from app.model.data import HOUR
from app.model.impression_log import MAX_COUNTED_REPEATS, RECENT_LIST_COUNT
from app.numerics.jit.kernels import kernel
from app.numerics.top_k import find_lower_bound
from app.numerics.types import Ints, Mask
from app.storage.impressions.packing import (
    ShownList,
    replace_derived_fields,
    to_words,
    unpack_entries,
)

DAY = 24 * HOUR
CLICK_WINDOW = HOUR // 2
LIST_ID_WINDOW = DAY
CLICK_ROLES: tuple[RoleName, ...] = ("browse", "engagement", "conversion")
IS_CLICK_ROLE = np.isin(sorted(Role), [ROLES[name] for name in CLICK_ROLES])  # by role

# The kernels receive list ids as positive codes. Every click also has a copy under _ANY_LIST_ID.
_ANY_LIST_ID, _NO_LIST_ID = -1, 0
_USER_KEY, _TIME, _LIST_CODE, _IS_MUTABLE = range(4)  # the columns of the kernels' `lists`


class ItemEvent(NamedTuple):
    """A click, or an event with the `impression` role."""

    user_key: int
    item_key: int
    time: int
    list_id: str | None


def annotate_lists(
    lists: Sequence[ShownList],
    start_times: Mapping[int, int],
    clicks: Sequence[ItemEvent],
    reset_pairs: Collection[int],
    parent_keys: Mapping[int, int],
) -> list[ShownList]:
    """Return those of the sorted `lists` whose derived fields change, with the new values.

    A list before its user's start time is only context. An impression stays clicked unless its
    pair key is in `reset_pairs`. `parent_keys` maps the items that are variants to their groups.
    """
    codes: dict[str | None, int] = {None: _NO_LIST_ID}
    list_rows = [
        (user_key, time, codes.setdefault(list_id, len(codes)), time >= start_times[user_key])
        for user_key, time, _, list_id, _, _ in lists
    ]
    click_rows = [
        (user_key << 32 | parent_keys.get(item_key, item_key), code, time)
        for user_key, item_key, time, list_id in clicks
        for code in (_ANY_LIST_ID, codes.get(list_id, len(codes)))
    ]
    words, list_table = to_words([row.entries for row in lists]), np.array(list_rows)
    entries, list_indices = unpack_entries(words)
    if parent_keys:
        entries.items[:] = [parent_keys.get(key, key) for key in entries.items.tolist()]
    pair_keys = _compute_pair_keys(list_table, list_indices, entries.items)
    order = pair_keys.argsort(stable=True)
    arrays = list_table, list_indices, pair_keys, order, entries.is_clicked
    click_table = np.array(sorted(click_rows), np.int64).reshape(-1, 3)
    _match_clicks(*arrays, click_table, np.array(sorted(reset_pairs), np.int64))
    _store_derived_fields(*arrays, words)

    packed, stop, changed = words.tobytes(), 0, []
    for row in lists:
        start, stop = stop, stop + len(row.entries)
        if packed[start:stop] != row.entries:
            changed.append(row._replace(entries=packed[start:stop]))
    return changed


@kernel
def _compute_pair_keys(lists: Ints, list_indices: Ints, group_keys: Ints) -> Ints:
    pair_keys = np.empty_like(list_indices)
    for index, list_index in enumerate(list_indices):
        pair_keys[index] = lists[list_index, _USER_KEY] << 32 | group_keys[index]
    return pair_keys


@kernel
def _match_clicks(
    lists: Ints,
    list_indices: Ints,
    pair_keys: Ints,
    order: Ints,
    is_clicked: Mask,
    clicks: Ints,
    reset_pairs: Ints,
) -> None:
    """Update `is_clicked`. `order` sorts the entries by pair key, and then by list."""
    for rank, index in enumerate(order):
        row, pair_key = lists[list_indices[index]], pair_keys[index]
        if not row[_IS_MUTABLE]:
            continue
        reset_index = find_lower_bound(reset_pairs, pair_key, 0, len(reset_pairs))
        if reset_index < len(reset_pairs) and reset_pairs[reset_index] == pair_key:
            is_clicked[index] = False
        time, code, stop = row[_TIME], row[_LIST_CODE], row[_TIME] + CLICK_WINDOW
        if rank + 1 < len(order) and pair_keys[order[rank + 1]] == pair_key:
            stop = min(stop, lists[list_indices[order[rank + 1]], _TIME])
        if code == _NO_LIST_ID:
            is_clicked[index] |= _has_click(clicks, pair_key, _ANY_LIST_ID, time, stop)
        else:
            is_clicked[index] |= _has_click(clicks, pair_key, _NO_LIST_ID, time, stop)
            start, stop = time - LIST_ID_WINDOW, time + LIST_ID_WINDOW
            is_clicked[index] |= _has_click(clicks, pair_key, code, start, stop)


@kernel
def _has_click(clicks: Ints, pair_key: int, code: int, start: int, stop: int) -> bool:
    """`clicks` is `[click_count, 3]`: sorted rows of pair key, list code and time."""
    low, high = 0, len(clicks)
    for column, first, limit in (
        (0, pair_key, pair_key + 1),
        (1, code, code + 1),
        (2, start, stop),
    ):
        low = find_lower_bound(clicks[:, column], first, low, high)
        high = find_lower_bound(clicks[:, column], limit, low, high)
    return low < high


@kernel
def _store_derived_fields(
    lists: Ints, list_indices: Ints, pair_keys: Ints, order: Ints, is_clicked: Mask, words: Ints
) -> None:
    """Count each entry's repeats, and write its fields to `words` if its list is mutable."""
    # The ranks from `start` to `stop` are the pair's impressions in the previous lists.
    start = stop = click_count = 0
    for rank, index in enumerate(order):
        list_index = list_indices[index]
        if pair_keys[order[stop]] != pair_keys[index]:
            start, stop, click_count = rank, rank, 0
        while list_indices[order[stop]] < list_index:
            stop, click_count = stop + 1, click_count + is_clicked[order[stop]]
        while list_indices[order[start]] < list_index - RECENT_LIST_COUNT:
            start, click_count = start + 1, click_count - is_clicked[order[start]]
        row, oldest = lists[list_index], lists[max(list_index - RECENT_LIST_COUNT, 0)]
        is_day_full = (
            list_index >= RECENT_LIST_COUNT
            and oldest[_USER_KEY] == row[_USER_KEY]
            and oldest[_TIME] // DAY == row[_TIME] // DAY
        )
        if row[_IS_MUTABLE]:
            offset, repeats = index + list_index + 1, stop - start  # each list has a header
            is_counted = repeats <= MAX_COUNTED_REPEATS and not (click_count or is_day_full)
            words[offset] = replace_derived_fields(
                words[offset], repeats, is_clicked[index], is_counted
            )
