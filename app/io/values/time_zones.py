"""Conversion of local times to UTC, for files that name each row's time zone."""

import zoneinfo
from functools import cache

import polars as pl

from app.io.report import ImportValidationError

# Square writes the names that Rails uses. Its other names are cities, as IANA's are.
_ZONE_BY_ALIAS = {
    "eastern time (us & canada)": "America/New_York",
    "central time (us & canada)": "America/Chicago",
    "mountain time (us & canada)": "America/Denver",
    "pacific time (us & canada)": "America/Los_Angeles",
    "atlantic time (canada)": "America/Halifax",
    "indiana (east)": "America/Indiana/Indianapolis",
    "arizona": "America/Phoenix",
    "alaska": "America/Juneau",
    "hawaii": "Pacific/Honolulu",
    "newfoundland": "America/St_Johns",
    "saskatchewan": "America/Regina",
    "edinburgh": "Europe/London",
    "osaka": "Asia/Tokyo",
    "sapporo": "Asia/Tokyo",
}
_HAS_OFFSET = r"(?i)(:[0-9.]+ ?[+-][0-9:]+|Z|UTC|GMT)$"


def convert_to_utc(frame: pl.DataFrame, local_times: pl.Series) -> pl.Series:
    """Convert microseconds from each row's `zone`, unless its `time` text has an offset."""
    times = local_times
    zones = frame["zone"].set(frame["time"].str.contains(_HAS_OFFSET).fill_null(True), "")
    for name in filter(None, zones.unique()):
        if not (zone := _load_zones_by_name().get(name.lower())):
            raise ImportValidationError(
                f"The time zone {name[:40]!r} is unknown. Write one such as Europe/Paris, or "
                "leave its column out with --ignore to read the times as UTC."
            )
        zoned = local_times.cast(pl.Datetime("us")).dt.replace_time_zone(
            zone, ambiguous="earliest", non_existent="null"
        )
        times = zoned.dt.epoch("us").zip_with((zones == name).fill_null(False), times)
    return times


@cache
def _load_zones_by_name() -> dict[str, str]:
    zones = sorted(zoneinfo.available_timezones())
    cities = {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in zones}
    return cities | {zone.lower(): zone for zone in zones} | _ZONE_BY_ALIAS
