"""Conversion of interaction frames to the API's field names, for exports and dry-run samples."""

import polars as pl

from app.io.values.timestamps import ISO_UTC_FORMAT

_FIELD_BY_ROLE = {"user": "user_id", "item": "item_id", "time": "timestamp", "list": "list_id"}


def to_api_fields(rows: pl.DataFrame) -> pl.DataFrame:
    """Rename the role columns of ratings or events, and format the times as ISO 8601."""
    times = pl.col("time").cast(pl.Datetime("us")).dt.to_string(ISO_UTC_FORMAT)
    return rows.with_columns(times).rename(_FIELD_BY_ROLE, strict=False)
