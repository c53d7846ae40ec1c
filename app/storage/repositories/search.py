"""Paginated text search of items and users."""

from collections.abc import Callable

import sqlalchemy as sa

from app.storage.engine.database import Database
from app.storage.engine.transaction import Row
from app.storage.pagination import read_page
from app.storage.projections.search_text import build_title_key, fold_text
from app.storage.records import Page

MAX_WORDS = 32
MAX_JOINED_WORD_LENGTH = 20  # of the first of several stored words that a query writes as one
_KEYS_PER_RANK = 2**32  # a cursor is `rank * _KEYS_PER_RANK + key`

type _Condition = sa.ColumnElement[bool]


def search_page[Entry](
    database: Database,
    query: sa.Select[*Row],
    table: sa.Table,
    text: str | None,
    cursor: int | None,
    limit: int,
    to_entry: Callable[[Row], Entry],
) -> Page[Entry]:
    """Return the rows that contain every word of `text`, by match quality and then by key."""
    sort_key: sa.ColumnElement[int] = table.c.key
    if text:
        query = query.where(*_build_filters(table, text))
        matches = _build_rank_conditions(table, text)
        ranks = [(condition, rank) for rank, condition in enumerate(matches)]
        sort_key = sa.case(*ranks, else_=len(ranks)) * sa.literal(_KEYS_PER_RANK) + sort_key
    return read_page(database, query.where(sort_key > (cursor or 0)), sort_key, limit, to_entry)


def _build_filters(table: sa.Table, text: str) -> list[_Condition]:
    """Punctuation is ignored, unless `text` has nothing else; then it is matched literally."""
    words = sorted(dict.fromkeys(text.split()), key=len, reverse=True)
    if any(map(str.isalnum, text)):
        phrases = [phrase for word in words if (phrase := fold_text(word))]
        return [_match_phrase(table, phrase) for phrase in phrases[:MAX_WORDS]]
    columns = [column for column in table.c if column.name in ("id", "title")]
    return [
        sa.or_(*(column.contains(word, autoescape=True) for column in columns))
        for word in words[:MAX_WORDS]
    ]


def _match_phrase(table: sa.Table, phrase: str) -> _Condition:
    """Match the characters of `phrase`, wherever it or the stored text has separators.

    A match across stored words must start at a word, so that "heat" does not find "The Atom".
    """
    search, joined = table.c.search, phrase.replace(" ", "")
    padded = " " + sa.func.replace(search, "\n", " ", type_=sa.Text)
    word_starts = [
        padded.contains(f" {joined[:length]} {joined[length]}", autoescape=True)
        for length in range(1, min(len(joined), MAX_JOINED_WORD_LENGTH + 1))
    ]
    substrings = [search.contains(form, autoescape=True) for form in {phrase, joined}]
    # The first condition rejects most rows, so the others are rarely evaluated.
    return _remove_spaces(search).contains(joined, autoescape=True) & sa.or_(
        *substrings, *word_starts
    )


def _build_rank_conditions(table: sa.Table, text: str) -> list[_Condition]:
    """Return the conditions for a close match, best first."""
    search, joined = _remove_spaces(table.c.search), fold_text(text).replace(" ", "")
    conditions = [table.c.id == text, search == joined]
    if "words" in table.c:  # an item's `search` is its id, a newline and its title
        conditions += [
            search.endswith(f"\n{joined}", autoescape=True),
            table.c.words == build_title_key(text),
            search.startswith(f"{joined}\n", autoescape=True),
            search.contains(f"\n{joined}", autoescape=True),
        ]
    return conditions


def _remove_spaces(column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    return sa.func.replace(column, " ", "", type_=sa.Text)
