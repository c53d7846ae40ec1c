"""Invalid input stores nothing, and gets a problem document that names the field and the cause."""

import json

import pytest

from app.api.server.request_body import MAX_JSON_VALUES
from app.field_types import MAX_BATCH
from tests.support.sample_store import assert_problem, make_rating, post_json
from tests.support.service import open_client

JSON_HEADERS = {"content-type": "application/json"}


def make_rating_json(value="3", extra_fields=""):
    return f'{{"user_id": "u", "item_id": "new", "rating": {value}{extra_fields}}}'


def make_timestamped_json(timestamp):
    return make_rating_json(extra_fields=f', "timestamp": {timestamp}')


def make_item_json(attributes):
    return json.dumps({"id": "new", "attributes": attributes})


INVALID_BODIES = [
    *(
        ("POST /ratings", make_rating_json(value), "body.rating")
        for value in ("6", "0.99", "true", '"3"', "[3]")
    ),
    *(
        ("POST /ratings", make_rating_json(value), "finite")
        for value in ("NaN", "Infinity", "1e999", "9" * 400)
    ),
    ("POST /ratings", '{"user_id": "u", "item_id": "i"}', "body.rating: is required"),
    (
        "POST /ratings",
        "[" + make_rating_json() + "," + make_rating_json(extra_fields=', "stars": 1') + "]",
        "body[1].stars",
    ),
    *(
        ("POST /ratings", make_timestamped_json(text), "2024-03-01T10:00:00Z")
        for text in ('"01/02/2024"', '"20240101"', '"2024-02-30"', '"2024-W01-1"', "true", "NaN")
    ),
    *(
        ("POST /ratings", make_timestamped_json(text), "ahead")
        for text in ("1709280000000", '"9999-12-31"', "1e999")
    ),
    ("POST /ratings", make_timestamped_json("-1"), "before 1970"),
    *(("POST /ratings", text, "body") for text in ("", "{", "null", "3", "[[]]", "[" * 100_000)),
    ("POST /ratings", b'{"user_id": "\xff"}', "Invalid JSON"),
    *(
        ("POST /users", f'{{"id": {text}}}', "body.id")
        for text in ('""', '"a\\u0000"', "1.5", "true", "null", f'"{"x" * 257}"', "9" * 300)
    ),
    ("POST /users", '{"id": "\\ud800"}', "Invalid JSON"),
    ("POST /users", json.dumps([{"id": 1}] * (MAX_BATCH + 1)), f"at most {MAX_BATCH}"),
    ("POST /users", json.dumps(dict.fromkeys(map(str, range(5000)))), "5,001 unknown or invalid"),
    ("POST /items", '{"id": "new", "title": "\\u0000"}', "body.title"),
    ("POST /items", '{"id": "new", "hidden": "yes"}', "body.hidden"),
    *(
        ("POST /items", make_item_json({"a": value}), "body.attributes.a")
        for value in (None, {}, [[1]], float("nan"), "\0", "x" * 10_001, [0] * 1001)
    ),
    *(
        ("POST /items", make_item_json({name: 1}), "body.attributes")
        for name in ("", "\0", "x" * 129)
    ),
    ("POST /items", make_item_json(dict.fromkeys(map(str, range(201)), 1)), "at most 200"),
    ("PUT /items/i", '{"id": "other"}', "body.id"),
    ("PATCH /items/i", '{"genre": "Crime"}', "body.genre"),
    ("PUT /admin/scale", '{"min": 5, "max": 5}', "body.max"),
    ("PUT /admin/scale", '{"min": 0, "max": 1e300}', "body.max"),
    ("POST /predictions", '{"pairs": [{"user_id": "u"}]}', "body.pairs[0].item_id"),
    ("POST /recommendations", '{"n": true}', "body.n"),
    ("POST /recommendations", '{"filter": {"year": {"after": 1}}}', "body.filter.year.after"),
    ("POST /recommendations", '{"filter": {"year": {"gt": "x"}}}', "body.filter.year.gt"),
    ("POST /recommendations", '{"max_per": {"director": 2}}', "body.max_per"),
    ("POST /recommendations", '{"ratings": [{"item_id": "i", "rating": true}]}', "ratings[0]"),
]

INVALID_URLS = [
    *((f"/popular?n={n}", "query.n") for n in (0, -1, 10_001, "ten", "", "1&n=2")),
    *((f"/popular?diversity={value}", "query.diversity") for value in (2, "nan", "inf")),
    (f"/popular?offset={10**30}", "query.offset"),
    ("/popular?filter=genre", "genre:Crime|Drama"),
    ("/popular?filter=year>soon", "needs a number"),
    ('/popular?filter={"year":1}', "query.filter.year"),
    *((f"/popular?max_per={cap}", "director:2") for cap in ("director", "director:0", ":1")),
    ("/popular?user_id=%ff", "query.user_id: is not UTF-8"),
    ("/trending?days=nan", "query.days"),
    ("/items/i/similar?by=magic", "query.by"),
    ("/users/u/recommendations?count=5", "query.count"),
    ("/items/i?verbose=1", "query.verbose"),
    ("/items?search=%00", "query.search"),
    (f"/items?cursor={2**63}", "query.cursor"),
    ("/items/%00", "path.item_id"),
    ("/items/%ED%A0%80", "UTF-8"),
    (f"/admin/runs/{2**63}", "path.run_id"),
]


@pytest.mark.parametrize(
    ("route", "body", "expected_detail"), INVALID_BODIES, ids=lambda part: str(part)[:40]
)
def test_invalid_body_is_rejected(rejecting_client, route, body, expected_detail):
    response = rejecting_client.request(*route.split(), content=body, headers=JSON_HEADERS)
    assert expected_detail in assert_problem(response, 422)


@pytest.mark.parametrize(("path", "expected_detail"), INVALID_URLS)
def test_invalid_path_or_query_is_rejected(rejecting_client, path, expected_detail):
    assert expected_detail in assert_problem(rejecting_client.get(path), 422)


@pytest.mark.parametrize("filename", ["", ".csv", "a/b.csv", "a\\b.csv", "a\0.csv", "x" * 61])
def test_invalid_upload_filename_is_explained(rejecting_client, filename):
    response = rejecting_client.post("/admin/import", params={"filename": filename}, content=b"")
    assert assert_problem(response, 422).startswith("query.filename: must have 1 to 60 characters")


def test_other_client_errors_return_problem_documents(rejecting_client):
    assert "application/json" in assert_problem(
        rejecting_client.post("/ratings", content=make_rating_json()), 415
    )
    for path in ("/nothing", "/items/a/b", "/admin%2Fstats", "/admin/runs/9"):
        assert_problem(rejecting_client.get(path), 404)
    assert_problem(rejecting_client.post("/admin/models/9/activate"), 404)
    wrong_method = rejecting_client.put("/users/u")
    assert_problem(wrong_method, 405)
    assert wrong_method.headers["allow"] == "GET, PATCH, DELETE"


def test_oversized_body_is_rejected(new_database, rejecting_client):
    too_many_values = "[" + "0," * MAX_JSON_VALUES + "0]"
    assert "values" in assert_problem(
        rejecting_client.post("/items", content=too_many_values, headers=JSON_HEADERS), 413
    )
    with open_client(new_database("sqlite"), max_body_bytes=100) as client:
        post_json(client, "/ratings", make_rating("u", "i", 3))
        for content in (b" " * 101, iter([b" " * 60] * 2)):
            assert "100" in assert_problem(
                client.post("/ratings", content=content, headers=JSON_HEADERS), 413
            )
