"""Format variants of a ratings file give the same rows, or an error that names the cause."""

import csv
import io
import json
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.io.readers import text as text_reader
from app.io.report import ImportValidationError

CLEAN = "user_id,item_id,rating,timestamp\nJosé,007,4.5,2024-01-31\nbob,7,2,2024-02-01\n"
EXPECTED = {("José", "007"): (4.5, "2024-01-31 00:00:00"), ("bob", "7"): (2, "2024-02-01 00:00:00")}
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")

FORMAT_VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "only spaces": CLEAN.replace(",", "  "),
    "declared types": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "line break in a column name": CLEAN.replace("user_id", '"User\nID"'),
    "unknown date column name": CLEAN.replace("timestamp", "when"),
    "escaped ids": CLEAN.replace("007", '="007"'),
    "decimal comma": SEMICOLONS.replace("4.5", "4,5"),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": f"Ratings, by user\nUser,ann\n,,,\n{CLEAN}",
    "sep line": f"sep=;\n{SEMICOLONS}",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "joined files": f"{HEADER}\n" + BODY.replace("\n", f"\n{HEADER}\n"),
    "index column": f",{HEADER}\n0," + BODY.replace("\n", "\n1,", 1),
    "shop names": f"Customer,SKU,Stars,Date\n{BODY}",
    "other case": f"User-ID,movieId,RATING,Rated At\n{BODY}",
    "utf-8 with bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("content", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_format_variant_matches_reference_file(harness, content):
    report = harness.import_content(content)
    assert harness.get_ratings() == EXPECTED
    assert (report.files[0].rows, report.ratings.created, report.users.created) == (2, 2, 2)


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (BODY, "--header", {"header": "user,item,rating,time"}),
        (CLEAN.replace("user_id", "who"), "--user-column", {"user_column": "who"}),
        (CLEAN.replace("item_id", "what"), "--item-column", {"item_column": "WHAT"}),
        (CLEAN.replace("rating", "liking"), "--rating-column", {"rating_column": "liking"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (
            "user,movie_id,book_id,rating,date\nJosé,007,x,4.5,2024-01-31\nbob,7,y,2,2024-02-01",
            "'movie_id', 'book_id' could each be",
            {"item_column": "movie_id"},
        ),
    ],
)
def test_error_names_option_that_resolves_it(harness, content, cause, options):
    with pytest.raises(ImportValidationError, match=cause):
        harness.import_content(content)
    assert harness.is_store_unmodified()
    harness.import_content(content, **options)
    assert harness.get_ratings() == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", CLEAN.replace("timestamp", "Rating"), "'rating' more than once"),
        ("a.csv", CLEAN.replace("007", '"007'), "quote that opens on line 2"),
        ("a.csv", bytes(range(256)), "--encoding"),
        ("a.csv", "user,item," + "x" * 2**23, "line is longer"),
        ("a.json", '[{"user_id": 1},', "not a JSON array"),
        ("a.jsonl", '{\n"user_id": 1\n}', "line 1 is not JSON"),
        ("a.jsonl", '{"id": [' + "1," * 2**21 + "1]}", "more than 2,000,000 values"),
        ("a.parquet", CLEAN, "cannot be read"),
        ("a.xlsx", "PK", "cannot be unpacked"),
        ("a.ods", "PK", "Save it as .xlsx or CSV"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_unreadable_file_is_rejected_with_cause(harness, name, content, cause):
    with pytest.raises(ImportValidationError, match=cause):
        harness.import_content(content, name)
    assert harness.is_store_unmodified()


def test_empty_header_option_is_rejected(harness):
    with pytest.raises(ImportValidationError, match="names no column"):
        harness.import_content(BODY, header=",")


def test_misspelt_column_option_is_rejected(harness):
    with pytest.raises(ImportValidationError, match="No file has the column 'wen'"):
        harness.import_content(CLEAN, time_column="wen")


def test_report_describes_role_of_each_column(harness):
    report = harness.import_content("Sales\nCustomer;SKU;Stars;Note\na;b;5;fine")
    [file] = report.files
    assert "Columns left out: 'Note'." in report.notes
    assert file.format == "semicolons, utf-8, header on line 2"
    assert file.columns == {
        "Customer": "user id",
        "SKU": "item id",
        "Stars": "rating",
        "Note": "left out",
    }


def test_jsonl_accepts_numeric_ids_and_null_rating_as_interaction(harness):
    rows = [
        {"userId": 7, "itemId": "007", "rating": 4, "timestamp": 1706659200},
        {"userId": 8.0, "itemId": " 7", "rating": None},
        {"userId": 9, "itemId": "x"},
        {"userId": True, "itemId": "x", "rating": 1},
        {"userId": 9, "itemId": "x", "rating": True},
    ]
    report = harness.import_content(
        "\n\n".join(map(json.dumps, rows)), "a.jsonl", skip_bad_rows=True
    )
    assert harness.get_ratings() == {
        ("7", "007"): (4, "2024-01-31 00:00:00"),
        ("8", " 7"): (None, None),
    }
    assert [row.line for row in report.skipped.first] == [5, 7, 9]


def test_parquet_ids_ratings_and_timestamps_are_converted_exactly(harness):
    timestamps = pl.Series([datetime(2024, 1, 31, 8, tzinfo=UTC), None])
    frame = pl.DataFrame(
        {
            "user_id": [1.0, 2.0],
            "item_id": ["007", "7"],
            "rating": pl.Series([4.1, None], dtype=pl.Float32),
            "timestamp": timestamps.dt.convert_time_zone("Asia/Tokyo"),
        }
    )
    frame.write_parquet(harness.directory / "[a].parquet")
    harness.import_path(harness.directory / "[a].parquet")
    assert harness.get_ratings() == {
        ("1", "007"): (4.1, "2024-01-31 08:00:00"),
        ("2", "7"): (None, None),
    }


def test_float_ids_are_normalized_and_rounded_ids_are_rejected(harness):
    harness.import_content("user,item,rating\n1.0,1.0,5\n20.0,1.5,4")
    assert set(harness.get_ratings()) == {("1", "1.0"), ("20", "1.5")}
    with pytest.raises(ImportValidationError) as error_info:
        harness.import_content("user,isbn,rating\n1,9.78014E+12,5")
    assert "spreadsheet has rounded the item id" in error_info.value.bad_rows.first[0].reason


def test_unrated_rows_require_interactions_option(harness):
    for content in ("user,item,x\na,x,3\n", "user,item,rating\nb,x,\nb,y,3\n"):
        with pytest.raises(ImportValidationError) as error_info:
            harness.import_content(content)
        assert "--interactions" in f"{error_info.value} {error_info.value.bad_rows}"
        harness.import_content(content, interactions=True)
    assert harness.get_ratings() == {
        ("a", "x"): (None, None),
        ("b", "x"): (None, None),
        ("b", "y"): (3, None),
    }


def test_quoted_cells_and_line_numbers_are_independent_of_block_boundaries(harness, monkeypatch):
    monkeypatch.setattr(text_reader, "BLOCK_SIZE", 4)
    ids = st.text('ab,;"\n é', max_size=6).map(lambda inside: f"<{inside}>")

    @settings(max_examples=15)
    @given(st.lists(st.tuples(ids, ids), min_size=1, max_size=6), st.sampled_from(",;\t"))
    def check_import(pairs, separator):
        text = io.StringIO()
        rows = [("user", "item", "rating"), *((*pair, 3) for pair in pairs), ("a", "b", "bad")]
        csv.writer(text, delimiter=separator).writerows(rows)
        report = harness.import_content(text.getvalue(), skip_bad_rows=True)
        assert set(pairs) <= set(harness.get_ratings())
        assert [row.line for row in report.skipped.first] == [text.getvalue().count("\n")]

    check_import()
