"""Structured logging: one JSON object per line, on standard error."""

import logging
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from pydantic_core import to_json

type Fields = Mapping[str, object]

LINES_PER_WRITE = 10  # workers share a pipe, whose writes are atomic only up to 4 KiB


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        if record.exc_info:
            fields = {**fields, "traceback": self.formatException(record.exc_info)}
        return _format_line(
            record.created, record.levelname, record.name, record.getMessage(), fields
        )


def log_batch(log: logging.Logger, message: str, lines: Iterable[tuple[float, Fields]]) -> None:
    """Write `(timestamp, fields)` pairs at INFO, bypassing the cost of LogRecords and handlers."""
    if log.isEnabledFor(logging.INFO):
        texts = [
            _format_line(timestamp, "INFO", log.name, message, fields) + "\n"
            for timestamp, fields in lines
        ]
        with suppress(OSError):  # ignore a full disk, as `logging` does
            for start in range(0, len(texts), LINES_PER_WRITE):
                sys.stderr.write("".join(texts[start : start + LINES_PER_WRITE]))


def configure_logging(level: str) -> None:
    """Apply `level` to the service. Libraries stay at WARNING, since some log SQL parameters."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    for name in ("app", "uvicorn"):
        logging.getLogger(name).setLevel(level)


def _format_line(timestamp: float, level: str, logger: str, message: str, fields: Fields) -> str:
    time = datetime.fromtimestamp(timestamp, UTC)
    return to_json(
        {"time": time, "level": level, "logger": logger, "message": message, **fields}
    ).decode()
