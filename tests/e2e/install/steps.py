"""A new user's first steps, with a `cimf` that is installed away from this checkout."""

import os
import subprocess
from pathlib import Path

from app.demo import generate_films_and_ratings
from tests.support.processes import Command, Server, wait_until
from tests.support.service import assert_ok

CHECKOUT = Path(__file__).parents[3]


def run_checked(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def get_ratings_file(directory):
    """Return published MovieLens if the public data sets are available, else generated ratings."""
    if data := os.environ.get("CIMF_TEST_DATA"):
        return Path(data, "published/ml-latest-small.zip")
    _, rows = generate_films_and_ratings(100)
    lines = map("{},{},{}\n".format, rows.user_ids, rows.item_ids, rows.ratings, strict=False)
    (file := directory / "ratings.csv").write_text("user_id,item_id,rating\n" + "".join(lines))
    return file


def import_serve_and_restart(file, database_url, serve=("serve",), probe=None, **command_options):
    """Assert that training starts automatically, and a restarted server returns the same list."""
    with Command("import", file, database_url=database_url, **command_options) as importing:
        assert importing.process.wait(600) == 0
    lists = []
    for _ in range(2):
        with Server(database_url, arguments=serve, train_early=True, **command_options) as server:
            assert wait_until(lambda: _list_finished_runs(server), 600) == ["succeeded"]
            user = assert_ok(server.client.get("/users", params={"limit": 1}))["items"][0]["id"]
            listed = assert_ok(server.client.get(f"/users/{user}/recommendations"))
            assert listed["model_version"] == 1 and "fallback" not in listed["strategy"]
            lists.append([entry["item_id"] for entry in listed["items"]])
            for page in ("/", "/docs"):
                assert "<html" in server.client.get(page, follow_redirects=True).text
            if probe:
                probe(server)
            assert server.terminate() == 0
    assert len(lists[0]) == 10 and lists[0] == lists[1]


def _list_finished_runs(server):
    runs = assert_ok(server.client.get("/admin/runs"))["items"]
    return [run["error"] or run["status"] for run in runs if run["finished_at"]]
