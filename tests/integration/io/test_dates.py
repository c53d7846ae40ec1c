"""Parsing of the timestamp column of a ratings file."""

import pytest

from app.io.readers import text as text_reader
from app.io.report import ImportValidationError


def make_dated_csv(*texts):
    return "user;item;rating;time\n" + "".join(
        f"u;{index};3;{text}\n" for index, text in enumerate(texts)
    )


def get_timestamps(harness):
    return [time for _, (_, time) in sorted(harness.get_ratings().items())]


def test_all_timestamp_formats_parse_to_same_instant(harness):
    timestamps = [
        *("2024-01-31T08:00:00Z", "2024-01-31T10:00+02:00", "2024-01-31 13:30:00+0530"),
        *("2024-01-31 03:00:00.000-05", "2024-01-31T08:00", "2024-01-31 08:00:00 UTC"),
        *("1706688000", "1706688000.0", "1706688000000", "1706688000000000000", "1.706688e9"),
        *("2024/01/31 8:00", "31.01.2024 08:00", "31.1.24 08:00", "31/01/2024 08:00:00"),
        *("1/31/2024 8:00 AM", "1/31/24 3:00 pm +07:00", "31 Jan 2024 08:00", "31-JAN-24 08:00"),
        *("January 31st, 2024 at 8:00 am", "Wed, 31 Jan 2024 08:00:00 GMT"),
    ]
    harness.import_content(make_dated_csv(*timestamps))
    assert get_timestamps(harness) == ["2024-01-31 08:00:00"] * len(timestamps)


def test_midnight_noon_and_missing_timestamps_are_parsed(harness):
    harness.import_content(
        make_dated_csv("1/31/2024 12:00 AM", "1/31/2024 12:00 PM", "", "0", "NULL")
    )
    assert get_timestamps(harness) == [
        "2024-01-31 00:00:00",
        "2024-01-31 12:00:00",
        None,
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("unambiguous_date", "expected"), [("31/01/2024", "2024-02-01"), ("01/31/2024", "2024-01-02")]
)
def test_one_unambiguous_date_determines_column_format(
    harness, monkeypatch, unambiguous_date, expected
):
    monkeypatch.setattr(text_reader, "BLOCK_SIZE", 10)
    harness.import_content(
        make_dated_csv("01/02/2024", "2024-03-01", "2024-03-01", unambiguous_date)
    )
    assert get_timestamps(harness)[0] == f"{expected} 00:00:00"


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["03/03/2024", "01/02/2024"], "'01/02/2024' on line 3 .* nothing .* --dates day-first"),
        (["01-02-03 10:00:00"], "two ways"),
        (["01/02/2024", "31/01/2024", "01/31/2024"], "mixes both"),
    ],
)
def test_ambiguous_date_order_is_rejected_despite_skip_bad_rows(harness, texts, cause):
    with pytest.raises(ImportValidationError, match=cause):
        harness.import_content(make_dated_csv(*texts), skip_bad_rows=True)
    assert harness.is_store_unmodified()


@pytest.mark.parametrize(
    ("text", "dates", "expected"),
    [
        ("01/02/2024", "day-first", "2024-02-01 00:00:00"),
        ("01/02/2024", "month-first", "2024-01-02 00:00:00"),
        ("45322,5", "spreadsheet", "2024-01-31 12:00:00"),
        ("20240131", "%Y%m%d", "2024-01-31 00:00:00"),
        ("86400", "epoch", "1970-01-02 00:00:00"),
    ],
)
def test_dates_option_enables_otherwise_rejected_formats(harness, text, dates, expected):
    with pytest.raises(ImportValidationError):
        harness.import_content(make_dated_csv(text))
    harness.import_content(make_dated_csv(text), dates=dates)
    assert get_timestamps(harness) == [expected]


def test_invalid_timestamps_are_reported_with_cause(harness):
    causes = {
        "20240131": "ISO 8601",
        "2024-02-30": "not a real date",
        "2024-01-31 25:00": "not a real date",
        "1/31/2024 13:00 PM": "not a real date",
        "2024-01-31 08:00 EST": "ambiguous",
        "1969-12-31": "before 1970",
        "2999-01-01": "a day ahead",
    }
    with pytest.raises(ImportValidationError) as error_info:
        harness.import_content(make_dated_csv(*causes))
    for row, (text, cause) in zip(error_info.value.bad_rows.first, causes.items(), strict=True):
        assert text in row.reason and cause in row.reason


@pytest.mark.parametrize("pattern", ["%", "%Q", "%H"])
def test_invalid_date_pattern_is_rejected(harness, pattern):
    with pytest.raises(ImportValidationError):
        harness.import_content(make_dated_csv("10"), dates=pattern)


def test_older_or_undated_row_does_not_replace_newer_rating(any_database_harness):
    harness = any_database_harness
    harness.import_content(
        "user,item,rating,date\nu,a,5,2024-02-01\nu,a,2,2024-01-01\nu,b,1,\nu,b,2,\n"
    )
    report = harness.import_content("user,item,rating,date\nu,a,1,2024-01-15\nu,a,3,\n")
    assert (report.ratings.unchanged, report.ratings.updated) == (2, 0)
    assert harness.get_ratings() == {("u", "a"): (5, "2024-02-01 00:00:00"), ("u", "b"): (2, None)}
