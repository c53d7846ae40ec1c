"""The normalized text in the search columns of `users` and `items`.

Text is folded in Python, because SQL's folding depends on the database and its locale.
"""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
_PARENTHESIZED = re.compile(r"\([^()]*\)")
# Letters and symbols that are typed as apostrophes, dashes or slashes.
_OTHER_SEPARATORS = "`|~^\u00b4\u02b9\u02bb\u02bc\u2044\u2212\u2215\u2219\u22c5"


class _SeparatorTable(dict[int, str]):
    """A table for `str.translate` that maps punctuation and invisible characters to spaces."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        category = unicodedata.category(character)
        is_separator = category[0] == "P" or category == "Cf" or character in _OTHER_SEPARATORS
        return " " if is_separator else character


# The signs in "C#" and "50%" are part of the word, although Unicode classes them as punctuation.
_SEPARATORS = _SeparatorTable(
    {code_point: _SeparatorTable()[code_point] for code_point in range(128)}
    | str.maketrans({"#": "#", "%": "%", "&": " and "})
)


def fold_text(text: str) -> str:
    """Return the words of `text`, without case or accents, separated by single spaces."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(text.lower().translate(_SEPARATORS).split())


def build_title_key(title: str) -> str:
    """Sort the characters outside parentheses, so that word order and separators do not matter.

    "the matrix" has the key of "Matrix, The (1999)", and "spiderman" that of "Spider-Man".
    """
    return "".join(sorted(fold_text(_PARENTHESIZED.sub(" ", title)))).lstrip()


def build_search_columns(item_id: str, title: str | None) -> tuple[str, str | None]:
    """Return the values of an item's `search` and `words` columns."""
    if title is None:
        return fold_text(item_id), None
    return f"{fold_text(item_id)}\n{fold_text(title)}", build_title_key(title)
