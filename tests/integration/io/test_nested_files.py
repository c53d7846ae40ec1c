"""Logs with nested fields, and with a list that expands into rows."""

import csv
import io
import json

import polars as pl
import pytest

from app.io.report import BadRow
from tests.support.service import assert_ok, open_client, open_store

ORDERS = [
    {
        "order_id": order_id,
        "customer": {"id": 7, "email": "a@x.org", "created_at": "2020-01-01"},
        "created_at": "2024-01-31",
        "status": status,
        "total": 99,
        "items": [
            {"id": 50, "product_id": f"{status}-a", "quantity": 2, "price": 3},
            {"id": 51, "product_id": f"{status}-b", "quantity": 1, "price": 4},
        ],
    }
    for order_id, status in enumerate(("paid", "cancelled"))
]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_list_of_lines_expands_in_every_format(harness, suffix):
    buffer = io.BytesIO()
    pl.DataFrame(ORDERS).write_parquet(buffer)
    text = io.StringIO()
    rows = [
        [json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in order.values()]
        for order in ORDERS
    ]
    csv.writer(text).writerows([ORDERS[0], *rows])
    content = {"jsonl": ORDERS, "parquet": buffer.getvalue(), "csv": text.getvalue()}[suffix]
    harness.import_files({f"a.{suffix}": content})
    assert harness.get_sales() == {("7", "paid-a", "purchase", 6), ("7", "paid-b", "purchase", 4)}
    assert {event[4] for event in harness.get_events()} == {"2024-01-31 00:00:00"}


def test_every_option_accepts_dotted_names(harness):
    log = [{"who": {"ref": "u"}, "did": {"what": "like", "things": [{"ref": "a", "n": 2}]}}]
    items = [{"key": {"ref": "a"}, "info": {"label": "Jug", "size": 2, "cost": 1}}]
    columns = {"user_column": "who.ref", "type_column": "did.what", "value_column": "did.things.n"}
    harness.import_files({"a.jsonl": log}, item_column="did.things.ref", **columns)
    options = {"item_column": "key.ref", "title_column": "info.label", "ignore": ["info.cost"]}
    harness.import_content(json.dumps(items), "b.json", **options)
    assert harness.get_events() == [("u", "a", "like", 2, None)]
    assert harness.get_items() == {"a": ("Jug", {"info.size": 2})}


def test_ga4_item_events_may_start_after_the_sample(harness):
    def make_event(name, items, user_id=None):
        ids = {"user_id": user_id, "user_pseudo_id": "17.1"}
        parameters = [{"key": "page_title", "value": {"string_value": "Home"}}]
        fields = {"event_timestamp": 1706659200000000, "event_params": parameters, "items": items}
        return {"event_name": name, **ids, **fields}

    item = {"item_id": "a", "price": 5, "quantity": 2, "item_params": [{"key": "size"}]}
    events = [make_event("page_view", [])] * 2_001
    events += [make_event("view_item", [item]), make_event("purchase", [item], "u")]
    events.append(make_event("refund", [item | {"item_refund": 9}], "u"))
    report = harness.import_files({"a.jsonl": events})
    sales = {("17.1", "a", "view_item", None), ("u", "a", "purchase", 10), ("u", "a", "refund", 9)}
    assert harness.get_sales() == sales
    assert "Skipped 2,001 rows with no item." in report.notes


def test_segment_archive_matches_the_tracking_api(harness, new_database):
    products = [{"product_id": "a", "price": 3, "quantity": 2}, {"sku": "b", "price": 4}]
    tracks = [
        ("Product Viewed", {"product_id": "a", "price": 3, "value": 3, "list_id": "hot_deals"}),
        ("Order Completed", {"total": 99, "products": [*products, products[0]]}),
        ("Order Refunded", {"total": 8, "products": [{"id": "c"}, {"id": "d"}]}),
        ("Signed Up", {}),
    ]
    messages = [
        {"type": "track", "event": event, "properties": properties, "messageId": f"m{index}"}
        | {
            "userId": "u" if index else None,
            "anonymousId": "g",
            "timestamp": "2024-01-31T00:00:00Z",
        }
        for index, (event, properties) in enumerate(tracks)
    ]
    for message in messages[1:]:
        del message["anonymousId"]
    messages.append(messages[0] | {"type": "page", "event": None, "messageId": "page"})
    harness.import_files({"a.jsonl": messages})
    url = new_database("sqlite")
    with open_client(url) as client:
        assert_ok(client.post("/segment/v1/batch", json={"batch": messages}))
    with open_store(url) as store:
        streamed = type(harness)(store, harness.directory)
        assert harness.get_sales() == streamed.get_sales()
        assert streamed.import_files({}).events.created == 0
    assert ("u", "a", "order_completed", 12) in harness.get_sales()


def make_segment_message(day, message_type, **fields):
    timestamp = f"2024-01-{day:02}T00:00:00Z"
    return {"type": message_type, "messageId": f"m{day}", "timestamp": timestamp, **fields}


def make_segment_view(day, guest_id):
    fields = {"event": "Product Viewed", "properties": {"product_id": f"item-{day}"}}
    return make_segment_message(day, "track", anonymousId=guest_id, **fields)


def test_segment_archive_merges_guests_and_keeps_the_latest_traits(harness):
    def make_identify(day, plan):
        traits = {"plan": plan, "email": "u@shop.example"}
        return make_segment_message(day, "identify", userId="u", anonymousId="g", traits=traits)

    files = {
        "a.jsonl": [make_identify(6, "pro"), make_segment_view(1, "g"), make_identify(3, "pro")],
        "b.jsonl": [
            make_segment_view(2, "h"),
            make_identify(4, "free"),
            make_segment_message(5, "alias", userId="u", previousId="h"),
            make_segment_message(7, "page", userId="u"),
        ],
    }
    harness.import_files(files, dry_run=True)
    assert harness.is_store_unmodified()
    for expected_count in (2, 0):
        report = harness.import_files(files)
        assert report.events.created == expected_count
        assert harness.get_users() == {"u": {"plan": "pro"}}
        assert [event[:2] for event in harness.get_events()] == [("u", "item-1"), ("u", "item-2")]
    assert "Skipped 1 row with no item." in report.notes

    harness.store.users.delete_by_id("u")
    harness.import_files(files)
    assert harness.get_users() == {}


def test_invalid_segment_alias_is_a_bad_row(harness):
    files = {"a.jsonl": [make_segment_view(1, "g"), make_segment_message(2, "alias", userId="u")]}
    report = harness.import_files(files, skip_bad_rows=True)
    assert report.skipped.first == [BadRow("a.jsonl", 2, "alias.previousId: is required")]


def test_variant_column_name_is_not_a_pattern(harness):
    harness.import_content("item_id,title,size (eu.sku,colour\n1,A,a1,red\n1,A,a2,red\n")
    assert harness.get_parents() == {"a1": "1", "a2": "1"}


def test_numbered_key_value_columns_are_order_lines(harness):
    harness.import_files(
        {
            "a.csv": "order_id,customer_id,line_item_1,line_item_2\n"
            "1,u,sku:a|quantity:2|total:9,name:Tea: green|sku:b|quantity:1|total:3\n"
            "2,v,sku:a|quantity:1|total:4,\n"
        }
    )
    sales = [("u", "a", 9), ("u", "b", 3), ("v", "a", 4)]
    assert harness.get_sales() == {(user, sku, "purchase", total) for user, sku, total in sales}


def test_item_with_nested_ids_stays_an_item(harness):
    item = {"id": "a", "title": "Jug", "seller": {"user_id": 5}, "details": {"isbn": "x1"}}
    harness.import_files({"a.jsonl": [item | {"labels": {"embedding": [0.5, 1]}}]})
    assert harness.get_items() == {"a": ("Jug", {"seller.user_id": 5, "details.isbn": "x1"})}
    assert harness.store.items.get_by_id("a").embedding.tolist() == [0.5, 1]


def test_nested_contact_details_are_not_attributes(harness):
    user = {"user_id": "u", "traits": {"email": "a@x.org", "name": "Ann", "plan": "pro"}}
    harness.import_files({"users.jsonl": [user]})
    assert harness.get_users() == {"u": {"traits.plan": "pro"}}
