"""Reads and checks a store's impression counts."""

from collections import Counter

from app.storage import open_temporary_store


class DeltaSums:
    """A substitute for ClickCounts that keeps the exact sums."""

    def __init__(self, model=None):
        self.model, self.sums = model, Counter()

    def is_valid_for(self, model):
        return model == self.model

    def apply_deltas(self, deltas):
        for *key, impression_count, click_count in zip(*(c.tolist() for c in deltas), strict=True):
            self.sums[*key, "impressions"] += impression_count
            self.sums[*key, "clicks"] += click_count


def key_by_item_id(store, counts):
    with store.open_snapshot() as snapshot:
        item_ids = {item.key: item.id for item in snapshot.iter_items()}
    return {(item_ids[key], *rest): count for (key, *rest), count in counts.sums.items() if count}


def read_counts(store):
    counts = DeltaSums()
    store.impression_counts.read_all(counts.apply_deltas)
    return key_by_item_id(store, counts)


def assert_impression_counts_match(store):
    """Assert that the counts equal those of a new store that gets the same lists and events."""
    with store.open_snapshot() as snapshot, open_temporary_store() as copy:
        copy.items.upsert_many([{"id": item.id} for item in snapshot.iter_items()])
        for events in snapshot.iter_events():
            copy.events.write_batch(events, stamp_undated=False)
        for lists in snapshot.iter_reported_lists():
            copy.shown_lists.write_batch(lists)
        expected, actual = copy.statistics.get_totals(), snapshot.statistics
        for name in ("shown_lists", "impressions", "clicks"):
            assert getattr(actual, name) == getattr(expected, name), name
        assert read_counts(store) == read_counts(copy)
