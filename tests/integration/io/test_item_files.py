"""Import of item files: attribute types, merging, visibility flags and limits."""

import json
from datetime import date

import polars as pl
import pytest

from app.io.importing.validation import entities
from app.io.report import ImportValidationError, Written

CLEAN = """sku,name,genre,year,price,in_stock,zip,released
007,"Good, the ""Bad"" one",Crime|Drama,1966,1234.5,true,01234,2024-01-31
7,Amélie,Comedy,,9,false,90210,2024-02-01
"""
EXPECTED = {
    "007": (
        'Good, the "Bad" one',
        {"genre": ["Crime", "Drama"], "year": 1966, "price": 1234.5, "in_stock": True}
        | {"zip": "01234", "released": "2024-01-31"},
    ),
    "7": (
        "Amélie",
        {"genre": ["Comedy"], "price": 9, "in_stock": False}
        | {"zip": "90210", "released": "2024-02-01"},
    ),
}
FORMAT_VARIANTS = {
    "clean": {},
    "column names": {"sku,name,genre,year,price,in_stock": "SKU,Name,GENRE,Year ,Price,In Stock"},
    "spaces in a list": {"Crime|Drama": "Crime | Drama|"},
    "capital booleans": {"true": "TRUE", "false": "False"},
    "thousands": {"1234.5": '"1,234.5"'},
    "european": {"1234.5": '"1.234,5"', "2024-01-31": "31.01.2024", "2024-02-01": "1.2.2024"},
    "spaced thousands": {"1234.5": '"1\u00a0234,5"'},
    "currency": {"1234.5": "$1234.5", ",9,": ",$9,"},
    "full-width": {"1966": "\uff11\uff19\uff16\uff16"},
    "integer with a decimal point": {"1966": "1966.0"},
    "numeric dates": {"2024-01-31": "45322", "2024-02-01": "20240201"},
    "missing marker": {"Comedy,": "Comedy,#N/A"},
    "combining accent": {"é": "e\u0301"},
}


def import_column(harness, *cells, **options):
    rows = "".join(f"{index};{cell}\n" for index, cell in enumerate(cells))
    harness.import_content(f"id;x\n{rows}", **options)
    return [attributes.get("x") for _, attributes in harness.get_items().values()]


@pytest.mark.parametrize("replacements", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_unmapped_columns_become_typed_attributes(harness, replacements):
    content = CLEAN
    for old, new in replacements.items():
        content = content.replace(old, new)
    harness.import_content(content)
    assert json.dumps(harness.get_items(), sort_keys=True) == json.dumps(EXPECTED, sort_keys=True)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["38", "40", "XL", "-"], [38, 40, "XL", None]),
        (["38|40", "42"], [[38, 40], [42]]),
        (["NA", "DE", "FR"], ["NA", "DE", "FR"]),
        (["NA", "-", "\u2014", "red"], [None, None, None, "red"]),
        (["$1,040", "22", "-$5.50"], [1040, 22, -5.5]),
        (["14,50 €", "1.040,00 €"], [14.5, 1040]),
        (["1", "2", "\u22123", "(4.5)", "5-"], [1, 2, -3, -4.5, -5]),
        (["(1995)", "(2001)"], ["(1995)", "(2001)"]),
        (["USD 5", "USD 7.25"], [5, 7.25]),
        (["$5", "€5"], ["$5", "€5"]),
        (['="0191"', '="9780439023480"', '=""'], ["0191", "9780439023480", None]),
        (["31.01.2024 09:30", "2024-02-01", "TBA"], ["2024-01-31T09:30:00Z", "2024-02-01", "TBA"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (
            ["Drama, Space", "Crime, Drama", "War"],
            [["Drama", "Space"], ["Crime", "Drama"], ["War"]],
        ),
        (["1 High St, Northby", "2 Low Rd, Northby"], ["1 High St, Northby", "2 Low Rd, Northby"]),
        (["Vale, Ann", "Moor, Ann", "Vale, Bo"], ["Vale, Ann", "Moor, Ann", "Vale, Bo"]),
        (["Slow, but kind.", "Long, and sad."], ["Slow, but kind.", "Long, and sad."]),
        (['["a", "b"]', "['c']", "[]", "[REC]"], [["a", "b"], ["c"], [], "[REC]"]),
        (["[{'id': 1, 'name': 'Drama'}]", '[["a"], ["a", "b"]]'], [["Drama"], ["a", "b"]]),
        (["5 kg", "500 g"], ["5 kg", "500 g"]),
        (["3D", "2D"], ["3D", "2D"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (['5" disk', "x"], ['5" disk', "x"]),
    ],
)
def test_type_inference_preserves_every_value(harness, cells, values):
    assert import_column(harness, *cells) == values


def test_ambiguous_number_is_rejected_until_decimal_option_is_given(harness):
    with pytest.raises(
        ImportValidationError, match=r"'1.234' on line 3 .* --decimal point or --decimal comma"
    ):
        import_column(harness, "5", "1.234")
    assert import_column(harness, "5", "1.234", decimal="comma") == [5, 1234]


def test_report_shows_column_types_and_duplicate_ids(harness):
    report = harness.import_content(
        "id,Size,url,note\na,38,x,\nb,40,y,\nb,40,y,\nc,XL,z,\n", ignore=["URL"]
    )
    assert report.files[0].columns == {
        "id": "item id",
        "Size": "attribute size (number in 2, text in 1)",
        "url": "left out",
        "note": "no values",
    }
    assert "repeated in 1 row" in report.notes[0]
    assert harness.get_items() == {
        "a": (None, {"size": 38}),
        "b": (None, {"size": 40}),
        "c": (None, {"size": "XL"}),
    }


def test_jsonl_attributes_are_verbatim_and_top_level_keys_are_inferred(harness):
    rows = [
        {"id": 1, "title": "A", "attributes": {"Pipe": "a|b", "n": "1", "gone": None}},
        {"id": 2, "title": 1984, "genre": "a|b", "tags": ["x"], "hidden": True},
    ]
    harness.import_content("\n".join(map(json.dumps, rows)), "a.ndjson")
    assert harness.get_items() == {
        "1": ("A", {"Pipe": "a|b", "n": "1"}),
        "2": ("1984", {"genre": ["a", "b"], "tags": ["x"]}),
    }
    assert harness.store.items.get_by_id("2").hidden


def test_parquet_items_keep_lists_and_dates(harness):
    frame = {"id": [1], "tags": [["a"]], "day": [date(2024, 1, 31)], "price": [float("nan")]}
    pl.DataFrame(frame).write_parquet(harness.directory / "a.parquet")
    harness.import_path(harness.directory / "a.parquet")
    assert harness.get_items() == {"1": (None, {"tags": ["a"], "day": "2024-01-31"})}


def test_fields_absent_from_file_are_preserved(harness):
    harness.import_content("id,title,year\na,Old,1999")
    harness.import_content("id,title,hidden\na,New,yes")
    assert harness.get_items() == {"a": ("New", {"year": 1999})}
    assert harness.store.items.get_by_id("a").hidden


def test_item_import_enforces_api_limits(harness):
    rows = [
        {"id": "x" * 257},
        {"id": "a", "title": "\0"},
        {"id": "b", "attributes": {"long": "x" * 10_001}},
        {"id": "c", "attributes": {"price": float("inf")}},
        {"title": "no id"},
        {"id": "good"},
    ]
    report = harness.import_content("\n".join(map(json.dumps, rows)), "a.jsonl", skip_bad_rows=True)
    fields = [row.reason.split(":")[0] for row in report.skipped.first]
    assert fields == [
        "the item id is longer than 256 characters",
        "title",
        "attributes.long",
        "attributes.price",
        "has no item id",
    ]
    assert list(harness.get_items()) == ["good"]


def test_totals_row_is_rejected(harness):
    with pytest.raises(ImportValidationError) as error_info:
        harness.import_content("id,price\na,1\nb,2\nTotal,3\n")
    assert [(row.line, row.reason) for row in error_info.value.bad_rows.first] == [
        (4, "is a row of totals")
    ]


@pytest.mark.parametrize("content", ["ref,type\nA7,book\nA8,film", "7,book\n8,film"])
def test_data_row_is_not_detected_as_header(harness, content):
    with pytest.raises(ImportValidationError, match="No header"):
        harness.import_content(content)


def test_file_named_items_can_have_user_id_column(harness):
    harness.import_content("item_id,user_id\na,ann", "items.csv")
    assert harness.get_items() == {"a": (None, {"user_id": "ann"})}
    with pytest.raises(ImportValidationError, match="no user column"):
        harness.import_content("item_id,who\na,ann", interactions=True)


def test_columns_merge_and_empty_cell_clears_only_that_attribute(any_database_harness):
    harness = any_database_harness
    harness.import_content("sku,name,colour,price\nk1,Kettle,steel,39.9\nk2,Teapot,blue,18")
    harness.import_content("sku,in_stock,price\nk1,false,\nk2,true,20")
    harness.import_content('{"id": "k2", "attributes": {"colour": null}}', "a.jsonl")
    assert harness.get_items() == {
        "k1": ("Kettle", {"colour": "steel", "in_stock": False}),
        "k2": ("Teapot", {"in_stock": True, "price": 20}),
    }
    harness.import_content("sku,size,price\nk1,2,", replace=True)
    assert harness.get_items()["k1"] == ("Kettle", {"size": 2})


def test_item_rows_merge_across_files(harness):
    harness.write_file("all/1.csv", "sku,name,price\nk1,Kettle,39.9\nk2,Teapot,18")
    harness.write_file("all/2.csv", "sku,price,in_stock\nk1,35,true")
    assert harness.import_path(harness.directory / "all", replace=True).items == Written(created=2)
    assert harness.get_items()["k1"] == ("Kettle", {"price": 35, "in_stock": True})


def test_rows_with_same_id_produce_list_attribute(harness, monkeypatch):
    monkeypatch.setattr(entities, "ROWS_PER_BATCH", 2)
    harness.import_content("item_id,mood\na,calm\nb,loud\nc,calm\na,dark\na,calm")
    assert {key: attributes["mood"] for key, (_, attributes) in harness.get_items().items()} == {
        "a": ["calm", "dark"],
        "b": ["loud"],
        "c": ["calm"],
    }


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, ["a", "b, c"]) for cell in ("['a' 'b, c']", "('a', 'b, c')", "{'b, c', 'a'}")),
        ('{a,"b, c"}', ["a", "b, c"]),
        ("{a}", ["a"]),
        ("""["it's", ' ', 'x']""", ["it's", " ", "x"]),
        *(
            (cell, cell)
            for cell in ("[deleted]", "(red)", "{6f9619ff-8b86-d011-b42d-00c04fc964ff}")
        ),
    ],
)
def test_python_numpy_and_sql_list_literals_are_parsed(harness, cell, value):
    harness.import_content(f"id\tmood\n1\t{cell}")
    assert harness.get_items()["1"][1] == {"mood": value}


def test_shopify_variant_rows_merge_into_products(harness):
    harness.import_content(
        "Handle,Title,Tags,Published,Option1 Value,Variant SKU,Variant Price,Status\n"
        'jug,Jug,"clay, gift",true,White,J1,18.00,active\njug,,,,Grey,J2,18.00,\njug,,,,,,,\n'
        "cup,Cup,clay,true,Red,C1,5.00,draft\n"
    )
    title, jug = harness.get_items()["jug"]
    assert (title, jug["tags"], jug["variant_price"]) == ("Jug", ["clay", "gift"], 18)
    assert jug["option1_value"] == ["White", "Grey"]
    assert harness.get_hidden_item_ids() == {"cup"}


@pytest.mark.parametrize(
    ("content", "hidden"),
    [
        (
            "ID,Type,SKU,Name,Published,Visibility in catalog\n"
            "1,simple,a,A,1,visible\n2,simple,b,B,-1,visible\n3,simple,,C,1,hidden",
            {"2", "3"},
        ),
        ("item_id,is_hidden,time_stamp,labels\n1,false,2024-01-31,a|b\n2,true,2024-01-31,a", {"2"}),
        ("id,title,published,status\n1,A,1999,Released\n2,B,0,pending", set()),
    ],
    ids=["WooCommerce", "Gorse", "no flags"],
)
def test_visibility_columns_hide_items(harness, content, hidden):
    harness.import_content(content)
    assert harness.get_hidden_item_ids() == hidden


def test_declared_types_and_unix_timestamps_are_parsed(harness):
    harness.import_content(
        "item_id:token\ttitle:token_seq\tclass:token_seq\tshop:token\tCREATION_TIMESTAMP\n"
        "1\tPaper Comet\tDrama Space\t12\t1706688000\n",
        "shop.item",
    )
    attributes = {"class": ["Drama", "Space"], "shop": "12"}
    attributes["creation_timestamp"] = "2024-01-31T08:00:00Z"
    assert harness.get_items() == {"1": ("Paper Comet", attributes)}


def test_json_nested_objects_prices_and_missing_values_are_parsed(harness):
    rows = [
        {"asin": "a", "price": "$1,040.00", "brand": "", "hours": {"Mon": "8-16"}, "code": "12"},
        {"asin": "b", "price": "N/A", "hours": None, "offers": [{"size": 1}, {"size": 2}]},
    ]
    harness.import_content("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert harness.get_items() == {
        "a": (None, {"price": 1040, "hours.Mon": "8-16", "code": "12"}),
        "b": (None, {"offers.size": [1, 2]}),
    }


def test_embeddings_of_different_lengths_are_rejected(harness):
    harness.import_content('id,embedding\na,"[0.5, 1]"')
    assert harness.store.items.get_by_id("a").embedding.tolist() == [0.5, 1]
    with pytest.raises(ImportValidationError, match="2 and 3 numbers"):
        harness.import_content('id,embedding\nb,"[1, 2, 3]"')
    assert list(harness.get_items()) == ["a"]
