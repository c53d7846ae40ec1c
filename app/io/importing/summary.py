"""The parts of an import report that stay short however many files there are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.io.columns.matching import format_columns, is_ignored
from app.io.importing.validation.staging import UNUSED_COLUMN, StagingArea
from app.io.options import ReadOptions
from app.io.report import FileReport, NotRead, format_count

_MAX_LISTED = 8  # file names per reason, and reasons


def group_file_reports(files: Sequence[FileReport], *, include_samples: bool) -> list[FileReport]:
    """Merge the reports of files that have the same kind and column roles."""
    groups: dict[object, FileReport] = {}
    for file in files:
        roles = {column: usage.partition(" (")[0] for column, usage in file.columns.items()}
        empty_group = replace(file, rows=0, count=0, sample=file.sample if include_samples else [])
        group = groups.setdefault((file.kind, frozenset(roles.items())), empty_group)
        group.rows += file.rows
        group.count += 1
    return list(groups.values())


def describe_ignored_rows(ignored_count: int, limit_errors: Counter[str]) -> Iterator[str]:
    """`limit_errors` counts those of the ignored rows that exceeded a limit, by message."""
    for message, row_count in limit_errors.most_common(_MAX_LISTED):
        yield f"Ignored {format_count(row_count, 'row')}: {message}."
    if unlisted_count := sum(count for _, count in limit_errors.most_common()[_MAX_LISTED:]):
        yield f"Ignored {format_count(unlisted_count, 'more row')} that exceeded a limit."
    if deleted_count := ignored_count - limit_errors.total():
        yield (
            f"Ignored {format_count(deleted_count, 'row')} whose item was deleted, "
            "or whose user was deleted at a later time."
        )


def generate_notes(
    staging: StagingArea, not_read: Sequence[NotRead], options: ReadOptions
) -> Iterator[str]:
    unused_columns = dict.fromkeys(
        column
        for file in staging.file_reports
        for column, usage in file.columns.items()
        if usage.startswith(UNUSED_COLUMN) and not is_ignored(column, options)
    )
    if unused_columns:
        yield f"Columns left out: {format_columns(list(unused_columns))}."
    for reason, row_count in staging.skip_counts.items():
        yield f"Skipped {format_count(row_count, 'row')} {reason}."
    if message_count := staging.identities.message_count:
        messages = format_count(message_count, "identify or alias message")
        yield f"Merges of guests and users' attributes come from {messages}."
    if duplicate_count := sum(
        file.duplicate_row_count for files in staging.changes.values() for file in files
    ):
        rows = format_count(duplicate_count, "row")
        yield f"An id is repeated in {rows}: the values of its rows were combined."
    names_by_reason: dict[str, list[str]] = {}
    for file in sorted(not_read):
        names_by_reason.setdefault(file.reason, []).append(file.name)
    for reason, names in list(names_by_reason.items())[:_MAX_LISTED]:
        suffix = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
        yield f"Not read: {', '.join(names[:_MAX_LISTED])}{suffix}. {reason}"
    if unlisted_count := sum(map(len, list(names_by_reason.values())[_MAX_LISTED:])):
        yield f"Not read: {format_count(unlisted_count, 'more file')}."
