"""Record and verify small databases of each release, which every later release must open.

Run `python -m tests.support.release [VERSION]` once for each release, and commit its output.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from unittest.mock import patch
from urllib.parse import quote

import pytest

from app.io.exporting.exporter import export_store
from tests.support.impression_counts import read_counts
from tests.support.postgres import Postgres, find_programs
from tests.support.release_data import (
    DELETED_USER_ID,
    GUEST_ID,
    TIMESTAMP,
    USER_ID,
    populate_store,
    run_experiment,
    sign_lasting_token,
)
from tests.support.rows import assert_projections_match
from tests.support.service import assert_ok, open_client, open_store, train_in_process
from tests.support.tokens import make_bearer

RELEASED_DIRECTORY = Path(__file__).parents[1] / "integration/storage/released"
DUMP_FILENAMES = {"sqlite": "cimf.db.gz", "postgresql": "postgresql.sql.gz"}
RESPONSE_FILENAMES = {"sqlite": "answers.json", "postgresql": "postgresql.json"}
RECORDED_LIST_COUNT = 8


def collect_responses(client, store):
    """Return the database's contents. A release's fixture has the keys that existed then."""

    def get_json(path, **query):
        return assert_ok(client.get(path, params=query))

    def get_fields(path, *names):
        return [[entry[name] for name in names] for entry in get_json(path, limit=1000)["items"]]

    def get_results(scenario_name, *fields):
        variants = get_json(f"/admin/scenarios/{scenario_name}/results")["variants"]
        return {name: [variant[field] for field in fields] for name, variant in variants.items()}

    items, stats = get_json("/items", limit=1000)["items"], get_json("/admin/stats")
    pairs = [{"user_id": USER_ID, "item_id": item["id"]} for item in items]
    predictions = assert_ok(client.post("/predictions", json={"pairs": pairs}))["predictions"]
    models, user_path = get_json("/admin/models")["items"], f"/users/{quote(USER_ID, safe='')}"
    event_types = get_json("/admin/event-types")
    weights = {name: {"weight": fields["weight"]} for name, fields in event_types.items()}
    scenarios = {scenario["name"]: scenario for scenario in get_json("/admin/scenarios")["items"]}
    with store.open_snapshot() as snapshot:
        creation_times = snapshot.get_creation_times()
        inherited_buckets = snapshot.get_inherited_buckets()
    return {
        "items": get_fields("/items", "id", "title", "attributes", "hidden"),
        "embeddings": [item.get("embedding") for item in items],
        "users": [user_id for [user_id] in get_fields("/users", "id")],
        "user": [get_json(user_path)[name] for name in ("attributes", "interests", "events")],
        "ratings": get_fields(f"{user_path}/ratings", "item_id", "rating", "timestamp"),
        "events": get_fields(
            f"{user_path}/events", "item_id", "type", "value", "timestamp", "id", "list_id"
        ),
        "event_types": [weights, stats["event_types"]],
        "event_roles": {name: fields["role"] for name, fields in event_types.items()},
        "new_event_types": stats["new_event_types"],
        "revenues": get_fields(f"{user_path}/events", "revenue"),
        "parents": [item.get("parent_id") for item in items],
        "unposted_items": stats["unposted_items"],
        "creation_times": creation_times,
        "impressions": [stats[name] for name in ("shown_lists", "impressions", "clicks")],
        "impression_counts": sorted([*key, count] for key, count in read_counts(store).items()),
        "default_filter": get_json("/admin/default-filter"),
        "inherited_buckets": inherited_buckets,
        "scenario_settings": {
            name: [scenario[field] for field in ("variants", "goal", "control", "public")]
            for name, scenario in scenarios.items()
        },
        "scenarios": {
            name: [scenario["variants"], get_results(name, "lists", "users", "clicks")]
            for name, scenario in scenarios.items()
        },
        "scenario_revenues": {name: get_results(name, "revenue") for name in scenarios},
        "imports": get_json("/admin/imports")["imports"],
        "stats": {name: stats[name] for name in ("ratings", "interactions", "scale", "histogram")},
        "runs": get_fields("/admin/runs", "id", "status"),
        "models": [[model["version"], model["serving"], model["damaged"]] for model in models],
        "pinned": [model["version"] for model in models if model["pinned"]],
        "predictions": [round(prediction["predicted_rating"], 3) for prediction in predictions],
    }


def get_recommendations(client, user_id, **query):
    return assert_ok(client.get(f"/users/{quote(user_id, safe='')}/recommendations", params=query))


def get_item_ids(recommendations):
    return [entry["item_id"] for entry in recommendations["items"]]


def build_database(url):
    """Fill an empty database, and return the responses that later releases must reproduce."""
    with open_store(url) as store:
        deleted_id = populate_store(store)
    for _ in range(2):
        run = train_in_process(url)
        assert run.status == "succeeded", run
    assert run.report["impressions"], "the model has no click terms"
    with open_client(url) as client, open_store(url) as store:
        assert_ok(client.post("/admin/models/1/activate"))
        run_experiment(client)
        responses = collect_responses(client, store)
        lists = {
            user_id: get_item_ids(get_recommendations(client, user_id))
            for user_id in [*responses["users"][: RECORDED_LIST_COUNT - 1], USER_ID]
        }
        token = sign_lasting_token(store)
    return responses | {"deleted": deleted_id, "lists": lists, "token": token}


def record_database(url, backend, release_directory):
    responses = build_database(url)
    if backend == "sqlite":
        dump = Path(url.removeprefix("sqlite:///")).read_bytes()
    else:
        command = [find_programs() / "pg_dump", "--no-owner", "--no-privileges", url]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines(True)
        unsupported = b"\\restrict", b"\\unrestrict"  # in older builds of psql
        dump = b"".join(line for line in lines if not line.startswith(unsupported))
    release_directory.mkdir(parents=True, exist_ok=True)
    (release_directory / DUMP_FILENAMES[backend]).write_bytes(gzip.compress(dump, mtime=0))
    (release_directory / RESPONSE_FILENAMES[backend]).write_text(json.dumps(responses) + "\n")


def read_responses(release_directory, backend):
    return json.loads((release_directory / RESPONSE_FILENAMES[backend]).read_text())


def restore_database(release_directory, backend, url):
    """Load a release's dump into an empty database, and return its recorded responses."""
    dump = gzip.decompress((release_directory / DUMP_FILENAMES[backend]).read_bytes())
    if backend == "sqlite":
        Path(url.removeprefix("sqlite:///")).write_bytes(dump)
    else:
        command = [find_programs() / "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", url]
        subprocess.run(command, input=dump, capture_output=True, check=True)
    return read_responses(release_directory, backend)


# A fixture's scenario results would otherwise expire 90 days after its release.
@patch("app.storage.repositories.served_lists.RETENTION_DAYS", 10_000)
def assert_database_matches(url, responses):
    """Assert that the database reproduces the recorded responses, and accepts new ratings."""
    expected = dict(responses, predictions=pytest.approx(responses["predictions"], abs=0.05))
    deleted_id, expected_lists = expected.pop("deleted"), expected.pop("lists")
    token = expected.pop("token", None)  # since 0.3.0
    with open_client(url) as client, open_store(url) as store:
        actual = collect_responses(client, store)
        assert {name: actual[name] for name in expected} == expected
        assert_projections_match(store)

        overlaps = []
        for user_id, expected_ids in expected_lists.items():
            recommendations = get_recommendations(client, user_id)
            assert recommendations["strategy"] == "personal"
            overlaps.append(len(set(get_item_ids(recommendations)) & set(expected_ids)))
        assert len(overlaps) == RECORDED_LIST_COUNT
        assert mean(overlaps) >= 8, overlaps  # of 10 entries

        ratings = [{"user_id": "late", "item_id": i, "rating": 3} for i in (deleted_id, "new")]
        counts = assert_ok(client.post("/ratings", json=ratings))
        assert (counts["ignored"], counts["users_created"], counts["items_created"]) == (1, 1, 1)
        item_id, title, *_ = actual["items"][0]
        matches = assert_ok(client.get("/items", params={"search": title.upper()}))["items"]
        assert item_id in [item["id"] for item in matches]
        if token:
            query, headers = {"scenario": "home"}, make_bearer(token)
            assert_ok(client.get("/popular", params=query, headers=headers))
            assert_retired_users_are_known(client)


def assert_retired_users_are_known(client):
    event = {"item_id": "dvd", "type": "view", "timestamp": TIMESTAMP // 1_000_000}
    events = [event | {"user_id": user_id} for user_id in (GUEST_ID, DELETED_USER_ID)]
    counts = assert_ok(client.post("/events", json=events))
    assert (counts["created"], counts["ignored"], counts["users_created"]) == (1, 1, 0)


def main():
    release_directory = RELEASED_DIRECTORY / (sys.argv[1] if sys.argv[1:] else version("cimf"))
    if release_directory.exists():
        sys.exit(f"{release_directory} exists: raise the version and reinstall, or pass VERSION")
    with tempfile.TemporaryDirectory() as temporary_directory, Postgres() as postgres:
        record_database(postgres.create_database(), "postgresql", release_directory)
        url = f"sqlite:///{temporary_directory}/cimf.db"
        record_database(url, "sqlite", release_directory)
        with open_store(url) as store:
            export_store(store, release_directory / "export")


if __name__ == "__main__":
    main()
