"""`cimf recommend` writes what HTTP gives."""

import csv
import json

import polars as pl
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.io.exporting import user_batches
from tests.support.sample_store import SPACE_USER, USERS_PER_GROUP, get_json
from tests.support.service import assert_ok

READERS = {"parquet": pl.read_parquet, "csv": pl.read_csv, "jsonl": pl.read_ndjson}
JSON_COLUMNS = "attributes", "explanation", "boost_factors"
USERS = 2 * USERS_PER_GROUP


@pytest.fixture
def run(trained_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(user_batches, "MAX_USERS_PER_BATCH", 64)
    variables = {"CIMF_DATABASE_URL": trained_url, "COLUMNS": "200"}
    return lambda *arguments: CliRunner().invoke(cli, ["recommend", *arguments], env=variables)


def assert_as_served(rows, get_list):
    by_user = rows.partition_by("user_id", as_dict=True)
    assert len(by_user) == USERS == rows["list_id"].n_unique()
    for (user_id,), user_rows in list(by_user.items())[::9]:
        response = get_list(user_id)
        for position, (row, entry) in enumerate(
            zip(user_rows.to_dicts(), response["items"], strict=True), 1
        ):
            nested = {n: json.loads(row[n]) for n in JSON_COLUMNS if row[n]}
            assert {name: (row | nested)[name] for name in entry} == entry
            assert (row["position"], row["variant"]) == (position, response["variant"])


@pytest.mark.parametrize("suffix", READERS)
def test_each_format_holds_what_http_gives(trained_client, run, suffix):
    rules = {
        "boost": [{"filter": {"year": {"gte": 2005}}, "by": 3}],
        "pin": [{"item_id": "lucky", "position": 2}],
    }
    options = ["-n", "4", "--filter", "year>1975", "--max-per", "director:1", "--explain"]
    result = run(f"out.{suffix}", *options, "--controls", json.dumps(rules))
    assert result.output == f"Wrote {4 * USERS} entries for {USERS} users to out.{suffix}\n"
    body = rules | {"n": 4, "filter": {"year": {"gt": 1975}}, "max_per": "director:1"}
    assert_as_served(
        READERS[suffix](f"out.{suffix}"),
        lambda user: assert_ok(
            trained_client.post("/recommendations", json=body | {"user_id": user, "explain": True})
        ),
    )


def test_a_scenario_is_exported_by_several_processes_and_its_clicks_count(
    trained_client, run, monkeypatch
):
    monkeypatch.setattr(user_batches, "MIN_USERS_PER_PROCESS", 100)
    variants = {"new": {"n": 3}, "old": {"list": "again", "n": 2, "include_attributes": True}}
    assert_ok(trained_client.put("/admin/scenarios/mail", json={"variants": variants}))
    assert run("trial.csv", "--scenario", "mail", "--no-record", "--workers", "1").exit_code == 0
    assert run("out.parquet", "--scenario", "mail", "--workers", "2").exit_code == 0
    rows = pl.read_parquet("out.parquet")
    click = rows.select("user_id", "item_id", "list_id").row(0, named=True)
    results = get_json(trained_client, "/admin/scenarios/mail/results")["variants"].values()
    assert sum(variant["lists"] for variant in results) == USERS
    assert_as_served(
        rows, lambda u: get_json(trained_client, f"/users/{u}/recommendations", scenario="mail")
    )
    assert_ok(trained_client.post("/events", json=click | {"type": "click"}))
    assert get_json(trained_client, "/admin/scenarios/mail/results")["variants"][
        rows["variant"][0]
    ]["clicks"]


def test_text_in_a_csv_stays_text(trained_client, run, tmp_path):
    titles = ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", " =1", 'a,"b"\n=c']
    assert_ok(
        trained_client.post(
            "/items", json=[{"id": f"={n}", "title": t} for n, t in enumerate(titles)]
        )
    )
    assert_ok(trained_client.post("/users", json={"id": "@ana"}))
    options = [part for n in range(len(titles)) for part in ("--candidates", f"={n}")]
    assert run("out.csv", "--list", "popular", *options).exit_code == 0
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["user_id"] == "'@ana"]
    expected = [f"'{title}" for title in titles[:-1]] + titles[-1:]
    assert {row["item_id"]: row["title"] for row in rows} == {
        f"'={n}": title for n, title in enumerate(expected)
    }


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_an_error_names_its_cause_and_keeps_the_old_file(trained_client, run, tmp_path):
    assert_ok(
        trained_client.put("/admin/scenarios/page", json={"variants": {"a": {"list": "similar"}}})
    )
    (tmp_path / "out.csv").write_text(SPACE_USER)
    for arguments, cause in (
        (["out.txt"], ".parquet"),
        (["missing/out.csv"], "missing"),
        (["out.csv", "-n", "0"], "--n"),
        (["out.csv", "--filter", "year>=soon"], "--filter"),
        (["out.csv", "--controls", '{"pin": 3}'], "pin"),
        (["out.csv", "--scenario", "nowhere"], "'nowhere'"),
        (["out.csv", "--scenario", "page"], "needs an item"),
    ):
        result = run(*arguments)
        assert result.exit_code and cause in result.output + str(result.exception)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out.csv", SPACE_USER)
    ]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_a_filter_that_matches_nothing_is_reported(run):
    assert "No item has the value 'drama'" in run("out.parquet", "--filter", "genre:drama").output
    assert pl.read_parquet("out.parquet").select("user_id", "item_id").is_empty()
