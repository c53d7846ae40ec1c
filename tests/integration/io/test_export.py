"""Export of a store, and its restoration by import."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from app.io.exporting.exporter import export_store
from app.io.manifest import MANIFEST_FILENAME
from app.io.report import ImportValidationError
from app.model.data import Scale
from app.storage import UNDATED, EventRows, RatingRows
from tests.support.service import open_store

IDS = [
    "a+b",
    "x & [y]",
    "50%",
    "日本",
    "AC/DC",
    "007",
    "7",
    " 7 ",
    "7.0",
    "=1+1",
    'a"\r\n,',
    "NULL",
]
IDS += ["é", "e\u0301", "\u2028", "1E+10", "total", "user_id"]
ATTRIBUTES = {"a|b": "c|d", "Year": 1999, "n": "1", "x": 1.0, "big": 2**63 - 1, "tiny": 1e-300}
ATTRIBUTES |= {"empty": "", "none": [], "mixed": [1, "a", True], "id": False, "attributes": "x"}


def populate_store(store):
    store.scale.set_scale(Scale(-2, 2.5))
    store.event_types.upsert_many({"view": {"weight": 0.25}, "Wish List": {"weight": 2}})
    user = {"id": "did nothing", "attributes": ATTRIBUTES | {"email": "a@b.c"}}
    store.users.upsert_many([user | {"interests": {"genre": ["a|b"]}}])
    store.items.upsert_many(
        [{"id": "hidden", "hidden": True, "title": "", "embedding": [0.1, -2]}, {"id": "deleted"}]
        + [{"id": item_id, "title": item_id, "attributes": ATTRIBUTES} for item_id in IDS[1:]]
    )
    row_count = len(IDS)
    ratings = np.resize([0, 0.1 + 0.2, -2, 1.234], row_count)
    times = np.resize([UNDATED, 0, 1, 1_706_688_000_123_456], row_count)
    store.ratings.write_batch(RatingRows(IDS, IDS[::-1], ratings, times), stamp_undated=False)
    types = np.resize(["Wish List", "interaction", "rating", "NULL"], row_count).tolist()
    values, ids = np.resize([np.nan, 0, 1.234], row_count), [None, None, *IDS[2:]]
    store.events.write_batch(
        EventRows(IDS, IDS, types, values, times, ids, ids[::-1]), stamp_undated=False
    )
    duplicate_events = EventRows(
        ["7"] * 2, ["7"] * 2, ["view"] * 2, np.ones(2), np.full(2, UNDATED)
    )
    store.events.write_batch(duplicate_events, stamp_undated=True)
    store.items.delete_by_id("deleted")


def read_store_contents(store):
    with store.open_snapshot() as snapshot:
        logs = [*snapshot.iter_ratings(), *snapshot.iter_events()]
        return (
            snapshot.scale,
            snapshot.scale_is_set,
            snapshot.event_types.by_name,
            snapshot.get_unposted_item_ids(),
            snapshot.get_retired_users(),
            [json.dumps(user) for user in snapshot.iter_users()],
            [repr((item[1:5], item.embedding)) for item in snapshot.iter_items()],
            list(snapshot.iter_deleted_item_ids()),
            [
                repr(list(column))
                for rows in logs
                for column in vars(rows).values()
                if column is not False
            ],
        )


def test_sqlite_export_round_trips_exactly(any_database_harness, new_database):
    harness = any_database_harness
    first, second = harness.directory / "1", harness.directory / "2"
    with open_store(new_database("sqlite")) as source:
        populate_store(source)
        export_store(source, first)
        harness.import_path(first)
        assert read_store_contents(harness.store) == read_store_contents(source)
    export_store(harness.store, second)
    for file in first.iterdir():
        assert file.read_bytes() == (second / file.name).read_bytes()

    revision = harness.store.statistics.get_totals().data_revision
    assert harness.import_path(first).ratings.unchanged == len(IDS)
    assert harness.store.statistics.get_totals().data_revision == revision


def test_export_from_first_release_is_restored(any_database_harness):
    harness = any_database_harness
    directory = Path(__file__).parents[1] / "storage/released/0.1.0/export"
    harness.import_path(directory)
    ratings, items = (
        [json.loads(line) for line in (directory / name).read_text().splitlines()]
        for name in ("ratings.jsonl", "items.jsonl")
    )
    assert harness.get_ratings() == {
        (row["user_id"], row["item_id"]): (
            row["rating"],
            row["timestamp"] and str(datetime.fromisoformat(row["timestamp"]))[:-6],
        )
        for row in ratings
    }
    assert harness.get_items() == {
        item["id"]: (item["title"], item["attributes"]) for item in items
    }
    assert harness.get_hidden_item_ids() == {item["id"] for item in items if item["hidden"]}
    assert (len(harness.get_users()), harness.store.scale.get_scale()) == (88, (0.5, 5))


def test_empty_store_round_trips(harness):
    export_store(harness.store, harness.directory / "out")
    harness.import_path(harness.directory / "out")
    assert harness.is_store_unmodified()


def test_export_does_not_overwrite_existing_files(harness):
    existing_file = harness.write_file("out/ratings.jsonl", "mine")
    for target in (existing_file, existing_file.parent):
        with pytest.raises(ImportValidationError, match="new or empty directory"):
            export_store(harness.store, target)
    assert existing_file.read_text() == "mine"


def test_truncated_or_newer_export_is_rejected(harness, new_database):
    directory = harness.directory / "out"
    with open_store(new_database("sqlite")) as source:
        populate_store(source)
        export_store(source, directory)
    ratings, manifest = directory / "ratings.jsonl", directory / MANIFEST_FILENAME
    ratings.write_bytes(ratings.read_bytes().split(b"\n", 1)[1])
    with pytest.raises(
        ImportValidationError, match=f"should have {len(IDS)} ratings, and has {len(IDS) - 1}"
    ):
        harness.import_path(directory)
    manifest.write_text(manifest.read_text().replace('"format": 3', '"format": 4'))
    with pytest.raises(ImportValidationError, match="newer release"):
        harness.import_path(directory)
    assert harness.is_store_unmodified()
