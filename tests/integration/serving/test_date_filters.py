"""Range filters on dates and times, both absolute and relative to now."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.sample_store import (
    assert_problem,
    fetch_item_ids,
    get_item_ids,
    get_json,
    post_json,
)
from tests.support.service import assert_ok, open_client

DATES = {
    "old": "1969-07-20",
    "day": "2030-06-01",
    "noon": "2030-06-01T12:00:00Z",
    "abroad": "2030-06-02T08:00:00+09:00",
    "next": "2030-06-02 00:00",
    "several": ["2001-01-01", "2040-01-01"],
    "seconds": 2_000_000_000,  # in 2033
    "word": "soon",
    "unreal": "2030-02-30",
}


def post_dates(client, dates):
    items = [{"id": name, "attributes": {"ends": ends}} for name, ends in dates.items()]
    post_json(client, "/items", items)


def fetch_matching_ids(client, *filters):
    return set(fetch_item_ids(client, "/popular", n=100, filter=list(filters)))


@pytest.fixture(scope="module")
def dated_client(new_database):
    with open_client(new_database("sqlite")) as client:
        post_dates(client, DATES)
        yield client


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["ends>=2030-06-01"], "day noon abroad next several seconds"),
        (["ends>2030-06-01"], "next several seconds"),
        (["ends<=2030-06-01"], "old day noon abroad several"),
        (["ends<2030-06-01"], "old several"),
        (["ends>=2030-06-01T13:00:00Z", "ends<2031-01-01"], "day abroad next"),
        (["ends>=2030-06-01T21:00:00+09:00", "ends<=2030-06-01T12:00:00"], "day noon"),
        (["ends<1970-01-01"], "old"),
        (["ends>2030"], "seconds"),
    ],
)
def test_date_matches_its_whole_day(dated_client, filters, expected):
    assert fetch_matching_ids(dated_client, *filters) == set(expected.split())


def test_body_filter_and_attribute_summary_support_dates(dated_client):
    body = {"filter": {"ends": {"gt": "2030-06-01", "lt": "2031-01-01"}}}
    assert get_item_ids(post_json(dated_client, "/popular", body)) == ["next"]
    (ends,) = get_json(dated_client, "/attributes")["items"]
    assert (ends["earliest"], ends["latest"]) == ("1969-07-20", "2040-01-01")


def test_relative_limits_are_resolved_against_now(client):
    now = datetime.now(UTC)
    hours = {"past": -200, "recent": -48, "coming": 48, "far": 400}
    dates = {name: (now + timedelta(hours=offset)).isoformat() for name, offset in hours.items()}
    post_dates(client, dates | {"today": now.date().isoformat()})
    assert fetch_matching_ids(client, "ends>=now") == {"today", "coming", "far"}
    assert fetch_matching_ids(client, "ends>=now-7d", "ends<today") == {"recent"}
    assert fetch_matching_ids(client, "ends>today", "ends<=now+2w") == {"coming"}
    assert get_item_ids(assert_ok(client.get("/popular?filter=ends>today+1w"))) == ["far"]


def test_relative_filter_result_changes_without_write(client):
    ends = datetime.now(UTC) + timedelta(hours=1)
    post_dates(client, {"offer": ends.isoformat()})
    assert fetch_matching_ids(client, "ends>now") == {"offer"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: ends.timestamp() + 1)
        assert fetch_matching_ids(client, "ends>now") == set()


@pytest.mark.parametrize("limit", ["soon", "2030-02-30", "01/06/2030", "now-7", "now-1y"])
def test_invalid_time_limit_is_rejected(dated_client, limit):
    assert "now-7d" in assert_problem(
        dated_client.get("/popular", params={"filter": f"ends>={limit}"}), 422
    )
    body = {"filter": {"ends": {"gte": limit}}}
    assert "body.filter.ends.gte" in assert_problem(dated_client.post("/popular", json=body), 422)
