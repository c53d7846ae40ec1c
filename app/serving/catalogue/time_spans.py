"""Parses dates and times as spans: a time is one instant, and a date is its whole day in UTC."""

import math
import re

from app.model.features.fields import parse_date_seconds

SECONDS_PER_DAY = 86_400
TIME_FORMATS = "a date, a time in ISO 8601, `now`, `today` or one such as `now-7d`"
DURATION_PATTERN = "[0-9]{1,6}[smhdw]"

# A `+` in a query string is decoded as a space.
_RELATIVE_TIME = re.compile(r"(now|today)(?:([-+ ])([0-9]{1,6})([mhdw]))?")
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": SECONDS_PER_DAY, "w": 7 * SECONDS_PER_DAY}
_DAY_SPAN_SECONDS = SECONDS_PER_DAY - 0.001

type TimeSpan = tuple[float, float]  # inclusive start and end, in seconds since the Unix epoch


def parse_date_span(text: str) -> TimeSpan:
    """Return the span of a date or a time, or NaNs for any other text."""
    start = parse_date_seconds(text)
    is_date = len(text.strip()) <= len("2030-06-01")
    return start, start + (_DAY_SPAN_SECONDS if is_date else 0)


def parse_limit_span(limit: str, now: int) -> TimeSpan:
    """Like `parse_date_span`, but also accept a time relative to `now`, such as `today-7d`."""
    if not (match := _RELATIVE_TIME.fullmatch(limit)):
        return parse_date_span(limit)
    origin, sign, amount, unit = match.groups()
    offset = int(amount) * _SECONDS_PER_UNIT[unit] * (-1 if sign == "-" else 1) if amount else 0
    if origin == "now":
        return now + offset, now + offset
    start = now - now % SECONDS_PER_DAY + offset
    return start, start + (_DAY_SPAN_SECONDS if offset % SECONDS_PER_DAY == 0 else 0)


def parse_duration_seconds(text: str) -> int:
    """`text` matches `DURATION_PATTERN`."""
    return int(text[:-1]) * _SECONDS_PER_UNIT[text[-1]]


def is_time_limit(text: str) -> bool:
    return not math.isnan(parse_limit_span(text, 0)[0])
