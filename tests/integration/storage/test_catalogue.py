"""Items and users: ids, upserts, tombstones, pagination and snapshots."""

import pytest

from app.storage import NotFoundError
from app.storage.repositories import user_ranges
from tests.support.rows import read_ratings, write_ratings
from tests.support.service import open_store

SPECIAL_IDS = [
    *["a+b", "x & [y]", "50%", "日本", "AC/DC", "007", "7"],
    *['q"\\', "?", "%s", "😀", "NULL", "{a,b}"],
]


@pytest.mark.parametrize("copy_count", [1, 10])
def test_ids_with_special_characters_stay_distinct(store, copy_count):
    ids = [name + "'" * copy for name in SPECIAL_IDS for copy in range(copy_count)]
    counts = write_ratings(store, [(name, name, 3) for name in ids])
    assert counts == (len(ids), 0, 0, 0, len(ids), len(ids), {}, {})
    assert write_ratings(store, [(name, name, 4) for name in ids]).updated == len(ids)
    assert set(read_ratings(store)) == {(name, name) for name in ids}
    for name in SPECIAL_IDS:
        user = store.users.delete_by_id(name)
        assert (user.id, user.ratings, user.interactions) == (name, 1, 0)
        assert store.items.delete_by_id(name).id == name


def test_upsert_preserves_omitted_fields_and_counts_outcomes(store):
    items = store.items
    first = {"id": "a", "title": "A", "attributes": {"new": 1, "tags": ["x"], "size": 1e300}}
    assert items.upsert_many([first, {"id": "b"}, {"id": "b", "hidden": True}]) == (2, 0, 1)
    assert items.upsert_many([first, {"id": "b", "title": "B"}]) == (0, 1, 1)
    assert items.get_by_id("a").attributes == first["attributes"]
    second = items.get_by_id("b")
    assert (second.title, second.attributes, second.hidden) == ("B", {}, True)
    with_boolean = first["attributes"] | {"new": True}
    assert items.upsert_many([{"id": "a", "attributes": with_boolean}]).updated == 1
    patched = items.apply_change({"id": "a", "title": None}, create=False)
    assert (patched.title, patched.attributes) == (None, with_boolean)
    with pytest.raises(NotFoundError):
        items.patch_many([{"id": "absent"}])


def test_deleted_item_is_ignored_until_upsert_gives_it_new_key(store):
    write_ratings(store, [("u", "a", 5), ("u", "b", 4)])
    revision = store.items.get_changes(0).revision
    deleted = store.items.delete_by_id("a")
    assert write_ratings(store, [("late", "a", 5)])[:6] == (0, 0, 0, 1, 0, 0)
    with pytest.raises(NotFoundError):
        store.items.get_by_id("a")
    assert store.items.upsert_many([{"id": "a"}]).created == 1
    changes = store.items.get_changes(revision)
    assert changes.deleted_keys == [deleted.key]
    assert [(item.key, item.id) for item in changes.items] == [(3, "a")]
    assert list(read_ratings(store)) == [("u", "b")]
    assert store.items.get_changes(changes.revision) == (changes.revision, [], [])


def test_restoring_tombstones_does_not_delete_existing_item(store):
    write_ratings(store, [("u", "live", 5)])
    store.items.restore_tombstones(["live", "deleted", "deleted"])
    with store.open_snapshot() as snapshot:
        assert [item.id for item in snapshot.iter_items()] == ["live"]
        assert list(snapshot.iter_deleted_item_ids()) == ["deleted"]
    assert write_ratings(store, [("u", "deleted", 1)]).ignored == 1


def test_search_escapes_wildcards_and_pages_return_each_match_once(store):
    ids = [f"n{number}" for number in range(7)] + ["50%", "a_b", "École[*]"]
    store.users.upsert_many([{"id": name} for name in ids])
    store.items.upsert_many([{"id": name, "title": f"The {name}"} for name in ids])
    searches = {None: ids, "N": ids[:7], "%": ["50%"], "_": ["a_b"], "?": [], "éCOLE[*]": ids[-1:]}
    for repository in (store.users, store.items):
        for search, expected in searches.items():
            pages = [repository.get_page(None, 3, search)]
            while pages[-1].next_cursor is not None:
                pages.append(repository.get_page(pages[-1].next_cursor, 3, search))
            assert [entry.id for page in pages for entry in page.entries] == expected
    assert [item.id for item in store.items.get_page(None, 3, "the 50").entries] == ["50%"]


def test_snapshot_chunks_hold_complete_histories_and_ignore_later_writes(store, monkeypatch):
    monkeypatch.setattr(user_ranges, "CHUNK_ROWS", 10)
    write_ratings(store, [(f"u{u}", f"i{i}", 1 + i % 5) for u in range(9) for i in range(u + 1)])
    store.items.delete_by_id("i0")
    with store.open_snapshot() as snapshot:
        write_ratings(store, [("u1", "later", 3)])
        store.items.delete_by_id("i1")
        dataset = snapshot.build_dataset()
        chunks = list(dataset.chunks)
        assert [user.id for user in snapshot.iter_users()] == [f"u{u}" for u in range(9)]
    assert dataset.item_keys.tolist() == list(range(2, 10))
    assert len(chunks) > 2 and sum(map(len, chunks)) == snapshot.statistics.ratings == 36
    assert sum(len(set(chunk.users)) for chunk in chunks) == 8
    for chunk in chunks:
        assert (chunk.ratings == 1 + (chunk.items + 1) % 5).all()


def test_rating_uses_new_key_of_item_that_another_store_recreated(store, database_url):
    for rating in (1, 2):
        write_ratings(store, [("u", "a", rating)])
    with open_store(database_url) as other_store:
        other_store.items.delete_by_id("a")
        other_store.items.upsert_many([{"id": "a"}])
    assert write_ratings(store, [("u", "a", 3)]).created == 1
    _, record = store.histories.get_user_record("u")
    assert record.history.items.tolist() == [store.items.get_by_id("a").key]
