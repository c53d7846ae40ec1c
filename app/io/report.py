"""What an import reports to its caller: progress, results and errors.

The dataclasses are part of the OpenAPI document, including their names and docstrings.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from app.io.options import FileKind

MAX_REPORTED_ROWS = 100

# It takes a stage's name, and the completed fraction of that stage.
type ProgressCallback = Callable[[str, float], None]


def ignore_progress(_stage: str, _fraction: float) -> None:
    pass


@dataclass(frozen=True, order=True)
class BadRow:
    file: str
    line: int
    reason: str


@dataclass
class BadRows:
    """Counts every bad row and names the first few."""

    count: int = 0
    first: list[BadRow] = field(default_factory=list)

    def add(self, count: int, first: Iterable[BadRow]) -> None:
        self.count += count
        self.first = sorted([*self.first, *first])[:MAX_REPORTED_ROWS]


@dataclass
class FileReport:
    name: str
    kind: FileKind
    format: str
    rows: int = 0
    count: int = 1  # files with the same kind and column roles share the first one's report
    columns: dict[str, str] = field(default_factory=dict)  # column name -> its role or type
    sample: list[dict[str, Any]] = field(default_factory=list)  # first rows, in a dry run only


@dataclass(frozen=True, order=True)
class NotRead:
    name: str
    reason: str


@dataclass(frozen=True)
class Written:
    created: int = 0
    updated: int = 0
    unchanged: int = 0  # already stored, or superseded by a newer row
    ignored: int = 0  # ratings and events that cannot be stored; the report's notes say why


@dataclass(frozen=True)
class ImportReport:
    files: list[FileReport]
    users: Written  # for users and items, `created` includes ids that occur only in interactions
    items: Written
    ratings: Written  # includes the unrated interactions of ratings files
    events: Written
    event_types: dict[str, int]  # event type -> row count
    anonymous: int  # events skipped because they have no user id
    scale: dict[Literal["min", "max"], float]
    skipped: BadRows
    not_read: list[NotRead]
    notes: list[str]
    dry_run: bool


@dataclass
class WriteProgress:
    """The numbers of committed rows and of valid rows, by kind. An import updates it in place."""

    stored: Counter[FileKind] = field(default_factory=Counter)
    total: Counter[FileKind] = field(default_factory=Counter)

    def describe_interruption(self) -> str:
        counts = [
            f"{self.stored[kind]:,} of {count:,} {kind}"
            for kind, count in self.total.items()
            if count
        ]
        outcome = f"storing {', '.join(counts)}" if counts else "storing nothing"
        return f"The import was cut short after {outcome}. It is safe to run again."


class ImportValidationError(Exception):
    """The input or the request is invalid. The message gives the cause and how to correct it."""

    def __init__(self, message: str, bad_rows: BadRows | None = None) -> None:
        super().__init__(message)
        self.bad_rows = bad_rows or BadRows()


class ImportLimitError(ImportValidationError):
    """The input exceeds the limit on unpacked size or on file count."""


class UnrecognizedFileError(ImportValidationError):
    """The file holds no table of interactions, items or users. Among other files it is skipped."""


class ScaleConflictError(ImportValidationError):
    """The ratings do not fit the scale that the store already has."""


def format_count(count: int, noun: str) -> str:
    """Return a phrase such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
