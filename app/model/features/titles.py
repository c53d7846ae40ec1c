"""Keeps a title from repeating what other fields say, which would count that evidence twice."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from app.model.data import AttributeValue, ItemDescription, get_attribute_values
from app.model.features.fields import Field, FieldKind
from app.model.features.text import split_words

MIN_REPEATED_FRACTION = 0.8
MAX_CACHED_VALUES = 100_000

# A year or a range of years in brackets, which may be full-width: (1999), [2006-07], (2007-).
_BRACKETED_YEAR = re.compile(
    r"[(\[\uff08]\s*(?:1[89]|20)\d\d\s*(?:[-/\u2010-\u2015]\s*\d{0,4}\s*)?[)\]\uff09]"
)


def remove_bracketed_years(title: str) -> str:
    """Remove the year of "Heat (1995)". That of "1917" or "2001: A Space Odyssey" is a name."""
    return _BRACKETED_YEAR.sub(",", title)  # a comma, so that no bigram spans the gap


def mask_repeated_terms(
    title_field: Field, attribute_fields: Sequence[Field], items: Sequence[ItemDescription]
) -> Field:
    """Give zero weight to the title words that stand for one value of an attribute, like a brand.

    The decision is made for the whole catalogue. If it were made for each item, a tag "star wars"
    on one film would remove the words that couple it to an untagged sequel.
    """
    repeated_words = _find_repeated_words(attribute_fields, items)
    is_kept = [repeated_words.isdisjoint(term.split()) for term in title_field.terms]
    return replace(title_field, term_weights=title_field.term_weights * is_kept)


def _find_repeated_words(fields: Sequence[Field], items: Sequence[ItemDescription]) -> set[str]:
    """Return the words of which most titles belong to items that share a value with that word."""
    fields = [field for field in fields if field.kind != FieldKind.TEXT]
    split_value = lru_cache(MAX_CACHED_VALUES)(lambda value: frozenset(split_words(str(value))))
    title_counts = Counter[str]()
    repeat_counts = Counter[tuple[str, str, AttributeValue]]()
    for item in items:
        title_words = set(split_words(remove_bracketed_years(item.title or "")))
        title_counts.update(title_words)
        for field in fields:
            if (values := item.attributes.get(field.name)) is None:
                continue
            if field.kind == FieldKind.DATE:
                values = str(values)[:4]  # the year
            for value in get_attribute_values(values):
                for word in title_words & split_value(value):
                    repeat_counts[word, field.name, value] += 1
    return {
        word
        for (word, _, _), count in repeat_counts.items()
        if count > 1 and count >= MIN_REPEATED_FRACTION * title_counts[word]
    }
