"""Summaries of the attributes in use, which show callers what they can filter on."""

from typing import TypedDict

import numpy as np

from app.serving.catalogue.attribute_column import AttributeColumn
from app.serving.catalogue.vocabulary import fold_text

MAX_COMMON_VALUES = 50


class CommonValue(TypedDict):
    value: str | int | float
    items: int


class AttributeSummary(TypedDict):
    """`min` and `max` span the values that are numbers, and `earliest` and `latest` the dates."""

    name: str
    items: int
    distinct_values: int
    common_values: list[CommonValue]
    min: float | None
    max: float | None
    earliest: str | None
    latest: str | None


def summarize_attribute(name: str, column: AttributeColumn, search: str = "") -> AttributeSummary:
    """`search` restricts the common values to those that contain it, with an exact match first."""
    vocabulary = column.vocabulary
    numbers, start_times, _ = vocabulary.get_numeric_forms()
    values, item_counts = vocabulary.values, vocabulary.item_counts[: len(numbers)].copy()
    used_codes = np.flatnonzero(item_counts)
    common_codes = used_codes[np.argsort(-item_counts[used_codes], kind="stable")].tolist()
    if search := fold_text(search):
        common_codes = [code for code in common_codes if search in fold_text(values[code])]
        common_codes.sort(key=lambda code: fold_text(values[code]) != search)
    is_number = ~np.isnan(numbers[used_codes])
    used_numbers = numbers[used_codes[is_number]]
    date_codes = used_codes[~is_number & ~np.isnan(start_times[used_codes])]
    dates = start_times[date_codes]
    return {
        "name": name,
        "items": column.item_count,
        "distinct_values": len(used_codes),
        "common_values": [
            {"value": values[code], "items": int(item_counts[code])}
            for code in common_codes[:MAX_COMMON_VALUES]
        ],
        "min": float(used_numbers.min()) if len(used_numbers) else None,
        "max": float(used_numbers.max()) if len(used_numbers) else None,
        "earliest": str(values[date_codes[dates.argmin()]]) if len(dates) else None,
        "latest": str(values[date_codes[dates.argmax()]]) if len(dates) else None,
    }
