"""The file layouts of the published MovieLens and Book-Crossing data sets."""

import re
from dataclasses import dataclass

import polars as pl

from app.io.options import FileKind, ZeroMeaning
from app.io.readers.header import Header
from app.io.readers.sources import Source


@dataclass(frozen=True)
class Layout:
    """Reading parameters that are known in advance. The defaults apply to an unknown file."""

    name: str = ""
    first_line_pattern: bytes = b""  # distinguishes the file from others with the same name
    header: Header | None = None
    encoding: str | None = None
    quoted: bool = True
    escape: str | None = None
    zeros: ZeroMeaning | None = None
    kind: FileKind | None = None
    verbatim: bool = False  # cells are not normalised, even NULL or 7.0
    projection: tuple[pl.Expr, ...] = ()  # if not empty, replaces the file's columns
    is_auxiliary: bool = False  # true for a data set's files that are not imported, such as tags


_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)
_OCCUPATIONS_1M = (
    *("other", "educator", "artist", "clerical", "college student", "customer service", "doctor"),
    *("executive", "farmer", "homemaker", "school student", "lawyer", "programmer", "retired"),
    *("sales", "scientist", "self-employed", "technician", "tradesman", "unemployed", "writer"),
)
_HTML_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_RATING_COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
_GENRE_IF_FLAGGED = [
    pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES_100K[1:]
]
_OCCUPATION_BY_CODE = {str(code): name for code, name in enumerate(_OCCUPATIONS_1M)}
_ID_AND_TITLE = pl.col("movieId", "title")
_YEAR = pl.col("title").str.extract(r".*\(([0-9]{4})(?:\p{Pd}[0-9]*)?\)").alias("year")
_MOVIE_PROJECTION = (
    _ID_AND_TITLE,
    pl.col("genres").replace("(no genres listed)", "").alias("genre"),
    _YEAR,
)
_USER_COLUMNS = ["user_id", "gender", "age", "occupation", "zip"]


def _unescape_html(column: str, alias: str) -> pl.Expr:
    return pl.col(column).str.replace_many(_HTML_ENTITIES).alias(alias)


_LAYOUTS = {
    "u.user": Layout(
        "MovieLens 100K",
        rb"\d+\|",
        Header("|", ["user_id", "age", "gender", "occupation", "zip"]),
    ),
    "u.data": Layout("MovieLens 100K", rb"\d+\t\d+\t", Header("\t", _RATING_COLUMNS)),
    "u.item": Layout(
        "MovieLens 100K",
        rb"\d+\|",
        Header("|", ["movieId", "title", "released", "video", "url", *_GENRES_100K]),
        quoted=False,
        projection=(
            _ID_AND_TITLE,
            pl.concat_str(_GENRE_IF_FLAGGED, separator="|", ignore_nulls=True).alias("genre"),
            _YEAR,
        ),
    ),
    "ratings.dat": Layout("MovieLens", rb"\d+::", Header("::", _RATING_COLUMNS)),
    "movies.dat": Layout(
        "MovieLens",
        rb"\d+::",
        Header("::", ["movieId", "title", "genres"]),
        projection=_MOVIE_PROJECTION,
    ),
    "users.dat": Layout(
        "MovieLens",
        rb"\d+::",
        Header("::", _USER_COLUMNS),
        projection=(
            pl.col(_USER_COLUMNS[:3]),
            pl.col("occupation").replace(_OCCUPATION_BY_CODE),
            pl.col("zip"),
        ),
    ),
    "tags.dat": Layout(first_line_pattern=rb"\d+::", is_auxiliary=True),
    "movies.csv": Layout("MovieLens", rb"movieId,title,genres\s*$", projection=_MOVIE_PROJECTION),
    "links.csv": Layout(first_line_pattern=rb"movieId,imdbId,", is_auxiliary=True),
    "tags.csv": Layout(first_line_pattern=rb"userId,movieId,tag,", is_auxiliary=True),
    "genome-scores.csv": Layout(first_line_pattern=rb"movieId,tagId,", is_auxiliary=True),
    "genome-tags.csv": Layout(first_line_pattern=rb"tagId,", is_auxiliary=True),
    "bx-book-ratings.csv": Layout(
        "Book-Crossing", rb'"?User-ID', encoding="latin-1", escape="\\", zeros="interactions"
    ),
    "bx-books.csv": Layout(
        "Book-Crossing",
        rb'"?ISBN\W+Book-Title\W+Book-Author\W+Year-Of-Publication\W+Publisher',
        encoding="latin-1",
        escape="\\",
        projection=(
            pl.col("ISBN"),
            _unescape_html("Book-Title", "title"),
            _unescape_html("Book-Author", "author"),
            pl.col("Year-Of-Publication").replace("0", "").alias("year"),
            _unescape_html("Publisher", "publisher"),
        ),
    ),
    "bx-users.csv": Layout(
        "Book-Crossing",
        rb'"?User-ID\W+Location\W+Age',
        encoding="latin-1",
        escape="\\",
        projection=(
            pl.col("User-ID"),
            pl.col("Age", "Location").name.to_lowercase(),
            pl.col("Location").str.extract(r", *([^,|]*)$").alias("country"),
        ),
    ),
}


def find_layout(source: Source) -> Layout:
    """Return the published layout that matches `source`, or else the default layout."""
    layout = _LAYOUTS.get(source.base_name, Layout())
    with source.path.open("rb") as file:
        first_line = file.readline(1_000)
    return layout if re.match(layout.first_line_pattern, first_line) else Layout()
