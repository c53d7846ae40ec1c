"""Ratings, events and models for tests that use the store directly."""

from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np

from app.model.data import HOUR
from app.model.history import compute_log_amounts
from app.model.ranking.user_activity import USER_GROUP_COUNT, hash_user_id
from app.storage import RATING_CODE, UNDATED, EventRows, Provenance, RatingRows
from app.storage.repositories import user_ranges
lazy from app.demo import generate_films_and_ratings

LEASE = timedelta(minutes=5)


def _get_times(rows, index):
    return np.array([UNDATED if row[index] is None else row[index] for row in rows], np.int64)


def make_rating_rows(rows):
    """Rows are (user, item, rating or None) and, if dated, the time in microseconds."""
    rows = [(*row, None) for row in rows]
    users, items, ratings = ([row[index] for row in rows] for index in range(3))
    return RatingRows(users, items, np.array(ratings, float), _get_times(rows, 3))


def make_event_rows(rows):
    """Rows are (user, item, type) and then any of value, time, id and list id."""
    rows = [(*row, *[None] * 4) for row in rows]
    users, items, types, values, _, ids, lists = (
        [row[index] for row in rows] for index in range(7)
    )
    return EventRows(users, items, types, np.array(values, float), _get_times(rows, 4), ids, lists)


def write_ratings(store, rows, *, stamp_undated=True):
    return store.ratings.write_batch(make_rating_rows(rows), stamp_undated=stamp_undated)


def write_events(store, rows, *, stamp_undated=True):
    return store.events.write_batch(make_event_rows(rows), stamp_undated=stamp_undated)


def _to_optional_lists(values, times):
    numbers = [None if np.isnan(value) else value for value in values.tolist()]
    return numbers, [None if time == UNDATED else time for time in times.tolist()]


def _iter_ratings(snapshot):
    for rows in snapshot.iter_ratings():
        yield from zip(
            rows.user_ids, rows.item_ids, *_to_optional_lists(rows.ratings, rows.times), strict=True
        )


def _iter_events(snapshot):
    for rows in snapshot.iter_events():
        id_columns = rows.user_ids, rows.item_ids, rows.types
        yield from zip(
            *id_columns, *_to_optional_lists(rows.values, rows.times), rows.ids, strict=True
        )


def read_events(store):
    """[(user, item, type, value, time, id)] of the whole store, by user and then oldest first."""
    with store.open_snapshot() as snapshot:
        return list(_iter_events(snapshot))


def read_ratings(store):
    """{(user, item): (rating or None, time or None)}, as `/users/{id}/ratings` would show them."""
    with store.open_snapshot() as snapshot:
        seen = [
            (u, i, None, t)
            for u, i, event_type, _, t, _ in _iter_events(snapshot)
            if event_type == "interaction"
        ]
        return {(u, i): (rating, time) for u, i, rating, time in [*seen, *_iter_ratings(snapshot)]}


def select_effective_rows(rows, roles):
    """A reference for `mark_effective`. Rows are (user, item, type or None, value, time)."""
    rows = [(*row[:4], UNDATED if row[4] is None else row[4]) for row in rows]
    undo_times = defaultdict(list)
    for user, item, event_type, _, time in rows:
        if roles.get(event_type) == "undo":
            undo_times[user, item].append(time)
    return [
        (user, item, event_type, value, time)
        for user, item, event_type, value, time in rows
        if (role := roles.get(event_type)) not in ("impression", "undo")
        and (role in (None, "conversion") or all(time > t for t in undo_times[user, item]))
    ]


def select_counted_rows(rows, roles):
    """Return the effective rows, with one for each user, item, type and day."""
    days = defaultdict(list)
    for user, item, event_type, value, time in select_effective_rows(rows, roles):
        days[user, item, event_type, time // (24 * HOUR)].append((value, time))
    return [(*key[:3], max(day)[0], min(time for _, time in day)) for key, day in days.items()]


def _get_clock_key(group, hour):
    """The clock reads only the total of undated interactions, so a merge drops their groups."""
    return hour if hour == UNDATED else (group, hour)


def _assert_packed_reads_match(tx):
    for key_range in user_ranges.iter_user_ranges(tx):
        source = user_ranges.read_interactions(tx, key_range)
        packed = user_ranges.read_packed_interactions(tx, key_range)
        assert [column.dtype for column in packed] == [column.dtype for column in source]
        np.testing.assert_array_equal(packed.user_keys, source.user_keys)
        np.testing.assert_array_equal(packed.times, source.times)
        assert _count_rows(packed) == _count_rows(source)


def _count_rows(columns):
    return Counter(zip(*columns._replace(values=columns.values.astype(np.float32)), strict=True))


def assert_projections_match(store):
    """Assert that every count, packed history and count delta agrees with the source rows."""
    with store.open_snapshot() as snapshot:
        rows = [
            (user, item, None, value, time) for user, item, value, time in _iter_ratings(snapshot)
        ]
        rows += [
            (u, i, event_type, 1 if v is None else v, t)
            for u, i, event_type, v, t, _ in _iter_events(snapshot)
        ]
        users, stats = list(snapshot.iter_users()), snapshot.statistics
        ids = {item.key: item.id for item in snapshot.iter_items()}
        names = dict(enumerate(snapshot.event_types.names))
        roles = {name: role for name, (role, _) in snapshot.event_types.by_name.items()}
        _assert_packed_reads_match(snapshot._tx)
    type_counts = Counter(row[2] for row in rows)
    rated = type_counts.pop(None, 0)
    assert stats[:5] == (
        len(users),
        len(ids),
        rated,
        type_counts["interaction"],
        type_counts.total(),
    )
    assert store.statistics.count_events_by_type() == type_counts
    rating_counts = Counter(value for _, _, event_type, value, _ in rows if event_type is None)
    assert store.statistics.get_rating_histogram() == sorted(rating_counts.items())

    by_user = defaultdict(Counter)
    for user, item, event_type, value, time in select_effective_rows(rows, roles):
        by_user[user][item, event_type, np.float32(value), time] += 1
    row_counts = Counter((user, event_type is None) for user, _, event_type, *_ in rows)
    null_rating_counts = Counter(row[0] for row in rows if row[2] == "interaction")
    records = store.histories.get_user_records([user.id for user in users])[1]
    for user in users:
        history = records[user.id].history
        types = history.types
        values = np.where(types == RATING_CODE, history.ratings, history.values)
        columns = map(ids.get, history.items), map(names.get, types), values, history.times
        assert Counter(zip(*columns, strict=True)) == by_user[user.id]
        assert (history.times[1:] >= history.times[:-1]).all()
        assert user.ratings == row_counts[user.id, True]
        assert user.events == row_counts[user.id, False]
        assert user.interactions == null_rating_counts[user.id]

    counts, totals, group_counts, recent = Counter(), Counter(), Counter(), Counter()
    for user, item, event_type, value, time in select_counted_rows(rows, roles):
        hour = UNDATED if time == UNDATED else time - time % HOUR
        counts[item, event_type, hour] += 1
        totals[item, event_type, hour] += compute_log_amounts(value) if event_type else value
        group_counts[_get_clock_key(hash_user_id(user) % USER_GROUP_COUNT, hour)] += 1
        if time != UNDATED:
            recent[time, value, item, hash_user_id(user), event_type] += 1
    _, *item_deltas, user_activity, recent_deltas, recent_since = store.activity.read_all()
    for time, value, key, user_hash, code, count in recent_deltas.tolist():
        recent[time, value, ids.get(key), user_hash, names.get(code)] -= count
    assert not any(count for (time, *_), count in recent.items() if time >= recent_since)
    for group, time, count in zip(*(column.tolist() for column in user_activity), strict=True):
        group_counts[_get_clock_key(group, time)] -= count
    assert not any(group_counts.values())
    deltas = (column.tolist() for column in item_deltas)
    for key, time, code, count, total in zip(*deltas, strict=True):
        counts[ids.get(key), names.get(code), time] -= count
        totals[ids.get(key), names.get(code), time] -= total
    assert not any(counts.values()) and all(abs(total) < 1e-6 for total in totals.values())


def fill_with_demo(store, viewers=60):
    films, ratings = generate_films_and_ratings(viewers)
    store.items.upsert_many(films)
    store.ratings.write_batch(ratings, stamp_undated=False)
    return films, ratings


def start_run(store, trigger="manual", lease=LEASE):
    return store.runs.claim_run(lease, lambda _: trigger)


def publish_model(store, arrays=None, *, run=None, keep=3):
    """Publish any arrays as a model of the store's present data."""
    stats = store.statistics.get_totals()
    origin = Provenance(0, stats.data_revision, stats.ratings + stats.events, {}, {})
    run = run or start_run(store)
    return store.models.publish_model(
        run.id, arrays or {"run": np.array(run.id)}, origin, keep_count=keep
    )
