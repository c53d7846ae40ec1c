"""Revenue columns, the roles of imported types, and rows that exceed a limit."""

import math

import pytest

from app.field_types import MAX_EVENT_TYPES
from app.io.report import ImportValidationError


def get_amounts(harness):
    """Return {item id: (type, value, revenue)}, with None for a missing number."""
    with harness.store.open_snapshot() as snapshot:
        return {
            item_id: (name, *(None if math.isnan(amount) else amount for amount in amounts))
            for rows in snapshot.iter_events()
            for item_id, name, *amounts in zip(
                rows.item_ids, rows.types, rows.values, rows.revenues, strict=True
            )
        }


@pytest.mark.parametrize("header", ["revenue", "Revenue", "REVENUE"])
def test_revenue_column_is_not_the_value(any_database_harness, header):
    content = f"user,item,type,price,{header}\nu,a,purchase,5,19.5\nu,b,view,5,\nu,c,purchase,5,0\n"
    report = any_database_harness.import_content(content)
    assert report.files[0].columns[header] == "revenue"
    assert report.files[0].columns["price"] == "left out"
    assert get_amounts(any_database_harness) == {
        "a": ("purchase", None, 19.5),
        "b": ("view", None, None),
        "c": ("purchase", None, 0),
    }


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("user,item,revenue\nu,a,8\n", {}, ("purchase", None, 8)),
        ("user,item,amount\nu,a,8\n", {"revenue_column": "amount"}, ("purchase", None, 8)),
        ('user,item,qty,revenue\nu,a,2,"$1,250.50"\n', {}, ("purchase", 2, 1250.5)),
        ("user;item;qty;revenue\nu;a;2;12,50 €\n", {}, ("purchase", 2, 12.5)),
        ("user,item,qty,revenue\nu,a,-1,-£8\n", {}, ("return", 1, 8)),
        ("user,item,type,qty\nu,a,remove_from_cart,-1\n", {}, ("remove_from_cart", 1, None)),
    ],
)
def test_amounts_are_parsed(harness, content, options, expected):
    harness.import_content(content, **options)
    assert get_amounts(harness) == {"a": expected}


def test_sparse_revenue_does_not_make_every_row_a_purchase(harness):
    harness.import_content("user,item,revenue\nu,a,8\nu,b,\n")
    assert get_amounts(harness) == {"a": ("interaction", None, 8), "b": ("interaction", None, None)}


def test_revenue_that_is_not_a_number_is_a_bad_row(harness):
    with pytest.raises(ImportValidationError) as raised:
        harness.import_content("user,item,revenue\nu,a,8\nu,b,free\n")
    assert raised.value.bad_rows.first[0].reason == "the revenue 'free' is not a number"


def test_revenue_of_an_item_is_not_event_revenue(harness):
    harness.import_content("id,title,revenue\na,Heat,187\n", "movies.csv")
    report = harness.import_content("user,item,rating,revenue\nu,a,4,187\n")
    assert harness.get_items() == {"a": ("Heat", {"revenue": 187})}
    assert report.files[0].columns["revenue"] == "left out" and not harness.get_events()


def test_file_name_implies_type(harness):
    expected = {
        "thumbs_down": "dislike",
        "remove_from_cart": "undo",
        "impressions": "impression",
        "order_details": "purchase",
        "invoices": "purchase",
        "product_views": "view",
        "interactions": "interaction",
    }
    for stem in expected:
        harness.import_content(f"user,item\nu,{stem}\n", f"{stem}.csv")
    assert {stem: amounts[0] for stem, amounts in get_amounts(harness).items()} == expected


def test_unnamed_type_column_is_found_and_types_get_roles(harness):
    roles = {"thumbs_down": "negative", "Order Completed": "conversion", "shown": "impression"}
    rows = "".join(f"u,{index},{name},paid\n" for index, name in enumerate(roles))
    harness.import_content(f"user,item,what,status\n{rows}")
    harness.import_content("user,item,event\nu,3,ItemPurchased\n")
    stored = harness.store.event_types.get_all()
    actual = [stored[name].role for name, _, _ in get_amounts(harness).values()]
    assert actual == [*roles.values(), "conversion"]


def test_user_at_row_limit_does_not_block_other_rows(any_database_harness, monkeypatch):
    monkeypatch.setattr("app.storage.ingestion.user_limit.MAX_ROWS_PER_USER", 5)
    monkeypatch.setattr("app.io.importing.chunks.ROWS_PER_CHUNK", 3)
    rows = "".join(f"anonymous,{index},view\n" for index in range(12))
    report = any_database_harness.import_content(f"user,item,type\n{rows}ana,0,purchase\n")
    assert (report.events.created, report.events.ignored) == (6, 7)
    [note] = [note for note in report.notes if note.startswith("Ignored")]
    assert note.startswith("Ignored 7 rows") and "'anonymous'" in note
    assert ("ana", "0", "purchase", None, None) in any_database_harness.get_events()


def test_full_event_types_do_not_block_other_rows(any_database_harness):
    harness = any_database_harness
    free_count = MAX_EVENT_TYPES - len(harness.store.event_types.get_all())
    rows = "".join(f"bot,a,junk{index}\n" for index in range(MAX_EVENT_TYPES + 1))
    purchases = "".join(f"ana,{index},purchase\n" for index in range(20))
    report = harness.import_content(f"user,item,type\n{rows}{purchases}")
    ignored_count = MAX_EVENT_TYPES + 1 - free_count
    assert (report.events.created, report.events.ignored) == (free_count + 20, ignored_count)
    assert any(note.startswith(f"Ignored {ignored_count} rows") for note in report.notes)


def test_report_explains_rows_of_deleted_items(harness):
    harness.store.items.restore_tombstones(["gone"])
    report = harness.import_content("user,item,type\nu,gone,view\n")
    assert any(note.startswith("Ignored 1 row whose item was deleted") for note in report.notes)
