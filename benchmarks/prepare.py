"""Converts published data sets for the benchmarks: `python -m benchmarks.prepare FROM TO`.

Missing sources are skipped. docs/evaluation.md says where each comes from.
"""

import argparse
import csv
import gzip
import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import polars as pl

type Item = dict[str, Any]
# A name, the interactions, the items, and then the users if they have attributes.
type ConvertedDataset = tuple[str, pl.DataFrame, *tuple[Iterable[Item], ...]]

RATING_COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
BEAUTY_END_TIME = 1_400_000_000  # its reviews have an order and no dates: they are put a day apart
MIN_PURCHASES = 10  # of a grocery


def convert_movielens_100k(archive: Path) -> Iterator[ConvertedDataset]:
    genres = [row[0] for row in _read_rows(archive, "u.genre", "|")]
    movies = _read_rows(archive, "u.item", "|")
    items = [
        _make_item(
            item_id,
            title,
            genre=[genre for genre, flag in zip(genres, flags, strict=True) if flag == "1"],
            year=int(released[-4:]) if released else None,
        )
        for item_id, title, released, _, _, *flags in movies
    ]
    ratings = pl.DataFrame(_read_rows(archive, "u.data", "\t"), RATING_COLUMNS, orient="row")
    yield "ml-100k", ratings, items
    events = ratings.drop("rating").with_columns(value=1)
    yield "events/ml-100k", events, items
    dates = [row[2] and str(date.strptime(row[2], "%d-%b-%Y")) for row in movies]
    dated_items = [
        _make_item(item["id"], item["title"], genre=item["attributes"]["genre"], released=released)
        for item, released in zip(items, dates, strict=True)
    ]
    users = [
        _make_item(user_id, None, age=int(age), gender=gender, occupation=occupation)
        for user_id, age, gender, occupation, _ in _read_rows(archive, "u.user", "|")
    ]
    yield "events/ml-100k-profiles", events, dated_items, users
    yield "ml-100k-profiles", ratings, dated_items, users


def convert_movielens_1m(archive: Path) -> Iterator[ConvertedDataset]:
    items = [
        _make_item(item_id, title, genre=genres.split("|"), year=int(title[-5:-1]))
        for item_id, title, genres in _read_rows(archive, "movies.dat", "::")
    ]
    ratings = pl.DataFrame(_read_rows(archive, "ratings.dat", "::"), RATING_COLUMNS, orient="row")
    yield "ml-1m", ratings.drop("timestamp"), items


def convert_book_crossing(archive: Path) -> Iterator[ConvertedDataset]:
    """The explicit ratings of listed books."""

    def read_table(name: str) -> list[list[str]]:
        lines = _read_lines(archive, name)[1:]
        return list(csv.reader(lines, delimiter=";", escapechar="\\", doublequote=False))

    books = {
        isbn.strip(): _make_item(
            isbn.strip(),
            title,
            author=author,
            year=int(year) if year.isdigit() and int(year) else None,
            publisher=publisher,
        )
        for isbn, title, author, year, publisher, *_ in read_table("BX-Books.csv")
        if isbn.strip().isalnum()
    }
    rows = [row for row in read_table("BX-Book-Ratings.csv") if row[1] in books and row[2] != "0"]
    yield "book-crossing", pl.DataFrame(rows, RATING_COLUMNS[:3], orient="row"), books.values()


def convert_beauty(sequences: Path) -> Iterator[ConvertedDataset]:
    rows = []
    for line in sequences.read_text().splitlines():
        user, *items = line.split()
        times = range(BEAUTY_END_TIME - 86_400 * len(items), BEAUTY_END_TIME, 86_400)
        rows += [(user, item, time, 1) for item, time in zip(items, times, strict=True)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "value"], orient="row")
    tags = json.loads(sequences.with_name("Beauty_item2attributes.json").read_text())
    described = [_make_item(item, None, tag=[f"t{tag}" for tag in tags[item]]) for item in tags]
    yield "events/beauty", events, described


def convert_gifts(workbook: Path) -> Iterator[ConvertedDataset]:
    """Known customers' orders of goods, without cancellations, postage and fees."""
    sheet = openpyxl.load_workbook(workbook, read_only=True).worksheets[0]
    header, *lines = sheet.iter_rows(values_only=True)
    # Codes and descriptions are text in some rows and numbers in others.
    table = pl.DataFrame(
        lines, list(map(str, header)), orient="row", strict=False, infer_schema_length=None
    )
    orders = table.cast({"StockCode": pl.String}).filter(
        pl.col("CustomerID").is_not_null(),
        pl.col("Quantity") > 0,
        pl.col("StockCode").str.contains(r"^\d{5}"),
    )
    events = orders.select(
        user_id=pl.col("CustomerID").cast(pl.Int64),
        item_id="StockCode",
        timestamp=pl.col("InvoiceDate").dt.epoch("s"),
        value="Quantity",
    )
    goods = orders.group_by("StockCode").agg(
        pl.col("Description").str.strip_chars().mode().sort().first(), pl.median("UnitPrice")
    )
    items = [_make_item(code, title, price=price) for code, title, price in sorted(goods.rows())]
    yield "events/gifts", events, items


def convert_groceries(transactions: Path) -> Iterator[ConvertedDataset]:
    products = pl.read_parquet(transactions.with_name("products.parquet"))
    bought = pl.read_parquet(transactions).filter(
        pl.col("quantity").is_between(1, 100),  # petrol is sold by the thousand
        pl.col("product_id").is_in(products["product_id"].implode()),
    )
    events = bought.filter(pl.len().over("product_id") >= MIN_PURCHASES).select(
        user_id="household_id",
        item_id="product_id",
        timestamp=pl.col("transaction_timestamp").dt.epoch("s"),
        value="quantity",
    )
    products = products.filter(pl.col("product_id").is_in(events["item_id"].implode()))
    rows = products.cast(pl.String).iter_rows(named=True)
    yield (
        "events/groceries",
        events,
        (_make_item(row.pop("product_id"), None, **row) for row in rows),
    )


SOURCES: dict[str, Callable[[Path], Iterator[ConvertedDataset]]] = {
    "ml-100k.zip": convert_movielens_100k,
    "ml-1m.zip": convert_movielens_1m,
    "BX-CSV-Dump.zip": convert_book_crossing,
    "Beauty.txt": convert_beauty,
    "Online Retail.xlsx": convert_gifts,
    "transactions.parquet": convert_groceries,
}


def prepare_datasets(published: Path, data: Path) -> None:
    for source, convert in SOURCES.items():
        if not (published / source).exists():
            print(f"{source}: not found")
            continue
        for name, rows, *tables in convert(published / source):
            (directory := data / name).mkdir(parents=True, exist_ok=True)
            kind = "ratings" if "rating" in rows else "events"
            (directory / f"{kind}.csv.gz").write_bytes(gzip.compress(rows.write_csv().encode(), 6))
            for stem, records in zip(("items", "users"), tables, strict=False):
                with gzip.open(directory / f"{stem}.jsonl.gz", "wt", 6, encoding="utf-8") as file:
                    file.writelines(json.dumps(record) + "\n" for record in records)
            print(f"{source}: {len(rows):,} {kind} in {directory}")


def _make_item(item_id: str, title: str | None, **attributes: object) -> Item:
    present = {name: value for name, value in attributes.items() if value not in (None, "", [])}
    return {"id": item_id, **({"title": title} if title else {}), "attributes": present}


def _read_lines(archive: Path, name: str) -> list[str]:
    with ZipFile(archive) as files:
        path = next(path for path in files.namelist() if Path(path).name == name)
        return re.findall(r"[^\r\n]+", files.read(path).decode("latin-1"))


def _read_rows(archive: Path, name: str, separator: str) -> list[list[str]]:
    return [line.split(separator) for line in _read_lines(archive, name)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("benchmarks.prepare", description=__doc__)
    parser.add_argument("published", type=Path, help=f"holds any of {', '.join(SOURCES)}")
    parser.add_argument("data", type=Path, help="the directory to give as --data")
    prepare_datasets(**vars(parser.parse_args()))
