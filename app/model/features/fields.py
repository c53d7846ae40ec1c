"""A field is the typed encoding of one attribute, or of the title, as feature columns."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from itertools import chain, repeat
from math import hypot, isnan, nan, sqrt
from typing import Any

import numpy as np

from app.model.data import get_attribute_values
from app.model.features.text import extract_terms, is_prose
from app.numerics.types import Floats

MAX_KNOTS = 24
MAX_LABELS_PER_ITEM = 50
MAX_TEXT_VOCABULARY = 100_000
MIN_DATE_FRACTION = 0.9  # a field is a date if more than this fraction of its values parse as one
MIN_YEAR, MAX_YEAR = 1800, 2099
MIN_IDENTIFIER_COUNT = 50  # this many labels without a repeat are identifiers, and are dropped

_BOOLEAN_LABELS = {"true", "false", "yes", "no", "y", "n", "0", "1"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")


class FieldKind(StrEnum):
    LABELS = "labels"
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"
    EMBEDDING = "embedding"


@dataclass(frozen=True)
class Field:
    """The columns are the terms (labels or words), most frequent first, followed by the knots."""

    name: str
    kind: str
    terms: list[Any]
    # [term_count]: a word's inverse document frequency, 1 for a label, or 0 to ignore the term
    term_weights: Floats
    knots: list[float]  # a number or a date is interpolated between the two knots around it

    @classmethod
    def from_values(
        cls, name: str, values: Sequence[Any], min_count: int, kind: str | None
    ) -> Field:
        """Fit to one value per item. A term needs `min_count` items; `kind=None` is inferred."""
        kind = kind or _infer_kind(values)
        numbers = np.array([_parse_number(kind, value) for value in values])
        non_numbers = [values[index] for index in np.flatnonzero(np.isnan(numbers)).tolist()]
        counts = Counter(chain.from_iterable(map(_extract_value_terms, repeat(kind), non_numbers)))
        is_unique = counts.total() == len(counts) >= len(non_numbers) >= MIN_IDENTIFIER_COUNT
        if kind == FieldKind.LABELS and is_unique:
            counts.clear()
        numbers = numbers[~np.isnan(numbers)]
        knots, repeats = np.unique(numbers, return_counts=True)
        if len(knots) > MAX_KNOTS:
            # A repeated integer may be a code, such as a brand's id, so it is a label as well. A
            # year is not: its label would make one year's items far more similar than the next's.
            is_time = kind == FieldKind.DATE or _is_mostly_years(numbers)
            is_code = (repeats > 1) & (knots == np.round(knots)) & (not is_time)
            codes = zip(knots[is_code].tolist(), repeats[is_code].tolist(), strict=True)
            counts.update(dict(codes))
            knots = np.unique(np.quantile(numbers, np.linspace(0, 1, MAX_KNOTS), method="nearest"))
        is_text = kind == FieldKind.TEXT
        vocabulary = counts.most_common()[: MAX_TEXT_VOCABULARY if is_text else None]
        terms = [term for term, count in vocabulary if count >= min_count]
        item_counts = np.array([counts[term] for term in terms], np.float32)
        idf = np.log((len(values) + 1) / (item_counts + np.float32(0.5)))
        return cls(name, kind, terms, idf if is_text else np.ones_like(idf), knots.tolist())

    @property
    def column_count(self) -> int:
        return len(self.terms) + len(self.knots)

    @property
    def is_flag(self) -> bool:
        return self.column_count <= 2 and all(
            str(term).lower() in _BOOLEAN_LABELS for term in self.terms
        )

    @cached_property
    def _term_columns(self) -> dict[Any, int]:
        return {term: column for column, term in enumerate(self.terms)}

    @cached_property
    def _column_weights(self) -> list[float]:
        """The last weight, at index -1, is for a term that is not in the vocabulary."""
        return [*self.term_weights.tolist(), float(self.term_weights.max(initial=0)) or 1.0]

    def encode_value(self, value: Any) -> list[tuple[int, float]]:
        """Return (column, weight) pairs of unit norm, less the share of any unknown terms."""
        if self.knots and not isnan(number := _parse_number(self.kind, value)):
            if (code_column := self._term_columns.get(value)) is None:
                return self._interpolate_knots(number, 1.0)
            return [(code_column, sqrt(0.5)), *self._interpolate_knots(number, 0.5)]
        terms, weights = _extract_value_terms(self.kind, value), self._column_weights
        columns = [self._term_columns.get(term, -1) for term in terms]
        norm = hypot(*[weights[column] for column in columns])
        return [
            (column, weights[column] / norm)
            for column in sorted(columns)
            if column >= 0 and weights[column]
        ]

    def _interpolate_knots(self, number: float, squared_norm: float) -> list[tuple[int, float]]:
        upper_knot = min(bisect_left(self.knots, number), len(self.knots) - 1)
        column = len(self.terms) + upper_knot
        if upper_knot == 0 or number >= self.knots[upper_knot]:
            return [(column, sqrt(squared_norm))]
        # The values are halved so that their difference cannot overflow.
        low, high = self.knots[upper_knot - 1] / 2, self.knots[upper_knot] / 2
        fraction = (number / 2 - low) / (high - low) if high > low else 0.5
        return [
            (column - 1, sqrt(squared_norm * (1 - fraction))),
            (column, sqrt(squared_norm * fraction)),
        ]


def parse_date_seconds(value: object) -> float:
    """Return an ISO 8601 date as Unix seconds, or NaN. A time without an offset is UTC."""
    if isinstance(value, str) and _ISO_DATE.match(value):
        with suppress(ValueError):
            parsed = datetime.fromisoformat(value)
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return nan


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_mostly_years(numbers: np.ndarray) -> bool:
    return bool(((numbers >= MIN_YEAR) & (numbers <= MAX_YEAR)).mean() > MIN_DATE_FRACTION)


def _infer_kind(values: Sequence[Any]) -> FieldKind:
    nonempty = [value for value in values if value != ""]
    if sum(map(is_number, nonempty)) > len(nonempty) / 2:
        return FieldKind.NUMBER
    sample = nonempty[:: len(nonempty) // 1000 + 1]
    date_count = sum(not isnan(parse_date_seconds(value)) for value in sample)
    if date_count > MIN_DATE_FRACTION * len(sample):
        return FieldKind.DATE
    elements = chain.from_iterable(map(get_attribute_values, nonempty))
    texts = [element for element in elements if isinstance(element, str)]
    if len(texts) > len(nonempty) / 2 and is_prose(texts):
        return FieldKind.TEXT
    return FieldKind.LABELS


def _parse_number(kind: str, value: Any) -> float:
    if kind == FieldKind.DATE:
        return parse_date_seconds(value)
    return float(value) if is_number(value) else nan


def _extract_value_terms(kind: str, value: Any) -> list[Any]:
    if kind == FieldKind.TEXT:
        text = value if type(value) is str else " ".join(map(str, get_attribute_values(value)))
        return extract_terms(text)
    if type(value) is str:
        return [value] if value else []
    # True equals 1 as a dictionary key, so booleans become strings.
    labels = (
        str(element).lower() if isinstance(element, bool) else element
        for element in get_attribute_values(value)
    )
    return [label for label in dict.fromkeys(labels) if label != ""][:MAX_LABELS_PER_ITEM]
