"""The staging area, which holds the validated rows of every file before any row is stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from app.io.columns.matching import is_ignored
from app.io.columns.vocabulary import Role
from app.io.importing.spool import FrameSpool
from app.io.importing.validation.changes import FileChanges
from app.io.importing.validation.entities import EntityParser
from app.io.importing.validation.identities import IdentityLog
from app.io.importing.validation.interactions import (
    EVENT_ROLES,
    NO_ITEM,
    NO_USER,
    SKIP_REASON,
    TYPE_SPELLING,
    parse_interactions,
)
from app.io.importing.validation.scales import RatingHistogram, format_scale
from app.io.mappings.column_mapping import ColumnMapping
from app.io.mappings.mapped_files import MappedFile, add_filename_to_errors
from app.io.options import FileKind
from app.io.readers.base import LINE, ROW_ERROR
from app.io.readers.json_objects import JsonReader
from app.io.report import MAX_REPORTED_ROWS, BadRow, BadRows, FileReport
from app.io.values.api_fields import to_api_fields
from app.model.data import Scale
from app.personal_data import is_personal_data

UNUSED_COLUMN = "left out"  # the report's description of a column that is not imported
FILE_INDEX = "file_index"  # the frame column that indexes `StagingArea.file_reports`
_SAMPLE_ROW_COUNT = 3
_SAMPLED_ITEMS_PER_FRAME = 500
_ROLE_LABELS: dict[Role, str] = {
    "user": "user id",
    "item": "item id",
    "type": "event type",
    "time": "timestamp",
    "clock": "time of day",
    "id": "event id",
    "list": "list id",
    "price": "unit price, for revenue",
    "order_total": "order total, for revenue",
    "zone": "time zone",
    "order": "order id",
    "parent": "parent id",
    "variant": "variant id",
    "children": "variant ids",
}


@dataclass
class LogSummary:
    """What became of the rows of the logs that have the same columns."""

    file: MappedFile  # the first of them
    skip_counts: Counter[str] = field(default_factory=Counter)  # by reason
    kept_count: int = 0
    item_sample: list[str] = field(default_factory=list)  # spread evenly over the kept rows


class StagingArea:
    """The valid rows of the files added so far, spooled to disk, and a record of the bad rows."""

    def __init__(self, scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        self.file_reports: list[FileReport] = []
        self.bad_rows = BadRows()
        self.rating_histogram = RatingHistogram()
        self.event_type_counts: Counter[str] = Counter()
        self.type_spellings: dict[str, str] = {}  # by normalized type, such as ItemViewed
        self.logs: dict[tuple[str, ...], LogSummary] = {}  # by column names
        self.valid_row_counts: Counter[FileKind] = Counter()
        self.changes: dict[FileKind, list[FileChanges]] = {"users": [], "items": []}
        self.identities = IdentityLog()
        self._interactions = {kind: FrameSpool(scratch_directory) for kind in ("ratings", "events")}

    @property
    def total_row_count(self) -> int:
        return sum(report.rows for report in self.file_reports)

    @property
    def skip_counts(self) -> Counter[str]:
        return sum((log.skip_counts for log in self.logs.values()), Counter[str]())

    @property
    def anonymous_count(self) -> int:
        return self.skip_counts[NO_USER]

    def add_file(self, file: MappedFile) -> None:
        name, reader, mapping, _ = file
        columns = dict.fromkeys(reader.columns, UNUSED_COLUMN) | _describe_roles(mapping)
        file_format = ", ".join(filter(None, (mapping.export.name, reader.format)))
        report = FileReport(name, mapping.kind, file_format, columns=columns)
        self.file_reports.append(report)
        with add_filename_to_errors(name):
            if mapping.kind in self.changes:
                self._add_entities(file, report)
            else:
                self._add_interactions(file, report)

    def iter_interactions(self, kind: FileKind, scale: Scale) -> Iterator[pl.DataFrame]:
        """Yield frames of ratings or events in file order, without ratings outside `scale`."""
        for frame in self._interactions[kind]:
            yield (frame.filter(~_is_outside(scale)) if kind == "ratings" else frame).drop(LINE)

    def reject_ratings_outside(self, scale: Scale) -> int:
        """Add the ratings outside `scale` to `bad_rows`, and return their count."""
        low, high = self.rating_histogram.observed_range
        if scale.low <= low and high <= scale.high:
            return 0
        initial_count = self.bad_rows.count
        rating = pl.col("rating").cast(pl.String).str.strip_suffix(".0")
        error = pl.format(f"the rating {{}} is outside the scale {format_scale(scale)}", rating)
        for frame in self._interactions["ratings"]:
            invalid = frame.filter(_is_outside(scale)).select(LINE, error.alias(ROW_ERROR))
            self._record_bad_rows(self.file_reports[frame[FILE_INDEX][0]].name, invalid)
        rejected_count = self.bad_rows.count - initial_count
        self.valid_row_counts["ratings"] -= rejected_count
        return rejected_count

    def _add_interactions(self, file: MappedFile, report: FileReport) -> None:
        is_event = pl.col("type").is_not_null()
        file_index = pl.lit(len(self.file_reports) - 1).alias(FILE_INDEX)
        log = self.logs.setdefault(tuple(file.reader.columns), LogSummary(file))
        for frame in parse_interactions(file.reader, file.mapping):
            valid = self._filter_valid_rows(frame, report)
            log.skip_counts.update(dict(valid[SKIP_REASON].drop_nulls().value_counts().iter_rows()))
            valid = (
                valid.filter(pl.col(SKIP_REASON).is_null())
                .drop(SKIP_REASON)
                .with_columns(file_index)
            )
            log.kept_count += len(valid)
            step = len(valid) // _SAMPLED_ITEMS_PER_FRAME + 1
            log.item_sample.extend(valid["item"].gather_every(step))
            ratings = valid.filter(pl.col("rating").is_not_null() | ~is_event)
            events = valid.filter(is_event).drop("rating")
            self.rating_histogram.add_ratings(ratings["rating"])
            self.event_type_counts.update(dict(events["type"].value_counts().iter_rows()))
            spellings = events.select("type", TYPE_SPELLING).unique(maintain_order=True)
            is_respelled = pl.col(TYPE_SPELLING).str.to_lowercase() == pl.col("type")
            self.type_spellings.update(spellings.filter(is_respelled).iter_rows())
            self._append_frame("ratings", ratings.drop(*EVENT_ROLES, TYPE_SPELLING), report)
            self._append_frame("events", events.drop(TYPE_SPELLING), report)
        if file.mapping.export.has_identities and isinstance(file.source_reader, JsonReader):
            log.skip_counts -= Counter({NO_ITEM: self.identities.add_file(file, self.bad_rows)})

    def _append_frame(self, kind: FileKind, rows: pl.DataFrame, report: FileReport) -> None:
        if len(rows):
            self.valid_row_counts[kind] += len(rows)
            self._interactions[kind].append(rows)
            if len(report.sample) < _SAMPLE_ROW_COUNT:
                sample = rows.head(_SAMPLE_ROW_COUNT - len(report.sample))
                if kind == "events" and not any(
                    "revenue" in use for use in report.columns.values()
                ):
                    sample = sample.drop("revenue")
                report.sample += to_api_fields(sample.drop(LINE, FILE_INDEX)).to_dicts()

    def _add_entities(self, file: MappedFile, report: FileReport) -> None:
        name, reader, mapping, _ = file
        parser = EntityParser(reader, mapping, self.scratch_directory)
        changes = FileChanges(self.scratch_directory)
        for frame in parser.scan_rows():
            self._filter_valid_rows(frame, report)
        errors = changes.add_rows(parser.iter_changes(), parser.ids)
        while bad_rows := [BadRow(name, *error) for error in islice(errors, MAX_REPORTED_ROWS)]:
            self.bad_rows.add(len(bad_rows), bad_rows)
        self.changes[mapping.kind].append(changes)
        self.valid_row_counts[mapping.kind] += len(changes.ids)
        report.sample = list(islice(changes, _SAMPLE_ROW_COUNT))
        for column in parser.attribute_by_column:
            del report.columns[column]
        for column, usage in report.columns.items():
            is_dropped = usage == UNUSED_COLUMN and not is_ignored(column, mapping.options)
            if is_dropped and is_personal_data(column):
                report.columns[column] += ": it is personal"
        report.columns |= changes.describe_columns(parser.attribute_by_column)
        for column in report.columns.keys() & mapping.visibility_columns:
            report.columns[column] += ", and whether it is hidden"

    def _filter_valid_rows(self, frame: pl.DataFrame, report: FileReport) -> pl.DataFrame:
        """Return the rows with no error. Also updates `report.rows` and `bad_rows`."""
        report.rows += len(frame)
        self._record_bad_rows(report.name, frame.drop_nulls(ROW_ERROR))
        return frame.filter(pl.col(ROW_ERROR).is_null()).drop(ROW_ERROR)

    def _record_bad_rows(self, filename: str, rows: pl.DataFrame) -> None:
        first_rows = rows.select(LINE, ROW_ERROR).head(MAX_REPORTED_ROWS).iter_rows()
        self.bad_rows.add(len(rows), (BadRow(filename, line, error) for line, error in first_rows))


def _describe_roles(mapping: ColumnMapping) -> dict[str, str]:
    labels = {status.name: "status" for status in mapping.statuses}
    for role, column in mapping.roles.items():
        label = labels[column] = _ROLE_LABELS.get(role, role)
        id_columns = mapping.ids.get(role, [])
        for name in (*mapping.fallbacks.get(role, ()), *(other.name for other in id_columns[1:])):
            labels[name] = f"{label}, where {column} has none"
        for id_column in id_columns:
            labels[id_column.name] += " (joined to its file)" * bool(id_column.aliases)
    if "rating" in mapping.roles and mapping.options.zeros == "interactions":
        labels[mapping.roles["rating"]] += " (0 is an interaction)"
    return labels


def _is_outside(scale: Scale) -> pl.Expr:
    return ~pl.col("rating").is_between(*scale).fill_null(True)
