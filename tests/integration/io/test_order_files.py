"""Order exports: statuses, revenue, guests, and joins down a file and between files."""

import random

import pytest

from app.io.readers import text as text_reader
from app.io.report import ImportValidationError

SHOPIFY_HEADER = (
    "Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,"
    "Lineitem price,Lineitem sku,Cancelled at,Refunded Amount,Device ID\n"
)


def test_statuses_skip_orders_or_make_returns(harness):
    expected = {
        **dict.fromkeys(("paid", "wc-on-hold", "partially_refunded", "Shipped", ""), "purchase"),
        **dict.fromkeys(("Refunded", "wc-refunded", "CHARGEBACK", "returned"), "return"),
    }
    skipped = ["wc-cancelled", "Canceled", "payment_failed", "VOIDED", "expired", "checkout-draft"]
    rows = "".join(f"u,<{status}>,{status}\n" for status in [*expected, *skipped])
    report = harness.import_files({"orders.csv": f"customer,sku,order_status\n{rows}"})
    assert {event[1][1:-1]: event[2] for event in harness.get_events()} == expected
    assert "Skipped 6 rows whose status" in report.notes[0]


@pytest.mark.parametrize(
    ("column", "cells", "types"),
    [
        ("cancelled_at", ["", "2024-02-01"], ["purchase"]),
        ("is_refunded", ["false", "true"], ["purchase", "return"]),
        ("fulfillment_status", ["restocked", "cancelled"], ["purchase"]),
        ("state", ["complete", "canceled"], ["purchase"]),
        ("state", ["NV", "OK"], ["purchase", "purchase"]),
        ("label", ["1", "0"], ["purchase"]),
    ],
)
def test_flags_and_secondary_statuses_are_read(harness, column, cells, types):
    rows = "".join(f"{index},u,{index},{cell}\n" for index, cell in enumerate(cells))
    harness.import_files({"orders.csv": f"order_id,customer,sku,{column}\n{rows}"})
    assert [event[2] for event in harness.get_events()] == types


@pytest.mark.parametrize(
    ("columns", "rows", "revenues"),
    [
        ("qty,price", ["3,0.10", "1,$4"], [0.3, 4]),
        ("qty,unit_price,line_total", ["2,5,9", "1,4,4"], [9, 4]),
        ("qty,price,total", ["2,5,14", "1,4,14"], [10, 4]),
        ("qty,total", ["2,10", "1,4"], [10, 4]),
        ("qty,total", ["2,14", "1,14"], [None, None]),
        ("event,qty,price", ["purchase,1,5", ",1,5"], [5, None]),
        ("event,price", ["purchase,5", "view,on request"], [5, None]),
    ],
)
def test_revenue_is_each_lines_own(harness, columns, rows, revenues):
    body = "".join(f"o1,u,{index},{row}\n" for index, row in enumerate(rows))
    harness.import_files({"a.csv": f"order_id,customer,sku,{columns}\n{body}"})
    assert [sale[3] for sale in sorted(harness.get_sales())] == revenues


@pytest.mark.parametrize("layout", ["in order", "shuffled", "merged cells"])
def test_lines_take_their_orders_fields_across_blocks(harness, monkeypatch, layout):
    monkeypatch.setattr(text_reader, "BLOCK_SIZE", 300)
    rng, rows, expected = random.Random(0), [], set()
    for order in range(12):
        status, cancelled = rng.choice([("paid", ""), ("refunded", ""), ("paid", "2024-02-01")])
        for line in range(rng.randint(1, 4)):
            sku, email = f"k{order}-{line}", f"u{order}@example.com"
            name = "" if line and layout == "merged cells" else f"#{order}"
            fields = ",,," if line else f"{email},{status},99,2024-01-31"
            rows.append(f"{name},{fields},2,Jug,5,{sku},{'' if line else cancelled},0.00,7\n")
            if not cancelled:
                event_type = "return" if status == "refunded" else "purchase"
                expected.add((email, sku, event_type, 2, "2024-01-31 00:00:00"))
    if layout == "shuffled":
        rng.shuffle(rows)
    harness.import_files({"export.csv": SHOPIFY_HEADER + "".join(rows)})
    assert set(harness.get_events()) == expected


def test_returned_line_does_not_return_its_whole_order(harness):
    content = "order_id,customer,sku,status\n1,u,a,returned\n1,u,b,\n2,v,c,\n"
    harness.import_files({"orders.csv": content})
    assert [event[2] for event in harness.get_events()] == ["return", "purchase", "purchase"]


@pytest.mark.parametrize(
    ("content", "users"),
    [
        (
            "user_id,email,sku\n7,a@x.org,a\n0,b@x.org,a\nguest,c@x.org,a",
            ["7", "b@x.org", "c@x.org"],
        ),
        ("user_id,session_id,sku\n2,1,a\nNA,2,a", ["2", "session-2"]),
        ("user_id,anonymous_id,session_id,sku\n,k1,s1,a\n,,s2,a", ["k1", "s2"]),
        ("order_id,customer_id,sku\n1,0,a\n2,5,a", ["5"]),
        ("user_id,sku\n0,a\n1,a", ["0", "1"]),
    ],
)
def test_guests_fall_back_to_another_id(harness, content, users):
    harness.import_files({"a.csv": content})
    assert [event[0] for event in harness.get_events()] == users
    assert not any(harness.get_users().values())


def test_lines_join_orders_customers_and_products(harness):
    orders = "id,email,status,created_at,total\n1,ANN@x.org,paid,2024-01-31,99\n"
    report = harness.import_files(
        {
            "orders_1.csv": orders + "2,bob@x.org,cancelled,2024-01-31,99\n",
            "orders_2.csv": orders.replace("1,ANN", "3,guest"),
            "order_lines.jsonl": [
                {"id": index, "order_id": order, "sku": sku, "quantity": 2, "price": 3}
                for index, (order, sku) in enumerate([(1, "K1"), (1, "K2"), (2, "K1"), (3, "K2")])
            ],
            "customers.csv": "customer_id,email,city\nc1,ann@x.org,Lima\nc2,bob@x.org,Oslo\n",
            "products.csv": "product_id,sku,name\np1,K1,Jug\np2,K2,Cup\n",
        }
    )
    pairs = [("c1", "p1"), ("c1", "p2"), ("guest@x.org", "p2")]
    assert harness.get_sales() == {(*pair, "purchase", 6) for pair in pairs}
    assert {event[4] for event in harness.get_events()} == {"2024-01-31 00:00:00"}
    assert harness.get_users()["c1"] == {"city": "Lima"}
    assert (report.items.created, report.not_read) == (2, [])


def test_line_of_unknown_order_is_a_bad_row(harness):
    files = {"orders.csv": "order_id,user\n1,u", "lines.csv": "order_id,sku\n1,a\n9,b"}
    with pytest.raises(ImportValidationError) as raised:
        harness.import_files(files)
    [row] = raised.value.bad_rows.first
    assert (row.file, row.line) == ("lines.csv", 3) and "order '9'" in row.reason


def test_log_uses_the_column_that_matches_the_catalogue(harness):
    harness.import_files(
        {
            "products.csv": "sku,title\nA1,Jug\nB2,Cup",
            "views.csv": "user,product_id,sku\nu,901,A1\nu,902,B2",
        }
    )
    assert [event[1] for event in harness.get_events()] == ["A1", "B2"]


def test_shopify_lines_join_by_sku_or_else_by_name(harness):
    lines = [("Jug - White", "'0042"), ("Cup - Red", ""), ("Cup", "")]
    harness.import_files(
        {
            "products.csv": "Title,URL handle,Vendor,SKU,Option1 value,Price\n"
            "Jug,jug,Acme,'0042,White,18\n,jug,,J2,Grey,19\n,jug,,,,\nCup,cup,Acme,,Red,5\n",
            "orders.csv": SHOPIFY_HEADER
            + "".join(
                f"#{day},u@x.org,paid,5,2024-01-1{day},1,{name},5,{sku},,,\n"
                for day, (name, sku) in enumerate(lines)
            ),
        }
    )
    assert [event[1] for event in harness.get_events()] == ["0042", "cup", "cup"]
    assert harness.get_parents() == {"0042": "jug", "J2": "jug"}
    assert harness.get_items()["J2"] == (None, {"option1_value": ["Grey"], "price": 19})


def test_square_times_are_converted_from_their_zone(harness):
    harness.import_files(
        {
            "items.csv": "Date,Time,Time Zone,Item,Qty,Price Point Name,SKU,Net Sales,Customer ID\n"
            "2024-07-01,08:00:00,Pacific Time (US & Canada),Bun,1,Regular,,$3.00,u\n"
            "2024-01-01,08:00:00,Paris,Tea,-1,Regular,T1,-$2.00,u\n"
        }
    )
    assert harness.get_sales() == {("u", "Bun", "purchase", 3), ("u", "T1", "return", 2)}
    times = [event[4] for event in harness.get_events()]
    assert times == ["2024-07-01 15:00:00", "2024-01-01 07:00:00"]


def test_square_custom_amounts_are_not_items(harness):
    harness.import_files(
        {
            "items.csv": "Date,Item,Qty,Price Point Name,SKU,Net Sales,Customer ID\n"
            "2024-07-01,Bun,1,Regular,,$3.00,u\n"
            "2024-07-01,Custom Amount,1,,,$9.00,u\n"
        }
    )
    assert harness.get_sales() == {("u", "Bun", "purchase", 3)}
    assert list(harness.get_items()) == ["Bun"]


def test_line_numbers_are_not_read_as_items(harness):
    files = {
        "sales_order.csv": "entity_id,status,customer_id\n1,paid,u\n2,canceled,v\n3,paid,w\n",
        "sales_order_item.csv": "item_id,order_id,product_id\n1,1,10\n2,2,11\n3,3,10\n",
    }
    with pytest.raises(ImportValidationError, match="--item-column 'product_id'"):
        harness.import_files(files)
    harness.import_files(files, item_column="product_id")
    assert [event[:2] for event in harness.get_events()] == [("u", "10"), ("w", "10")]
