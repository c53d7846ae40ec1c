"""The entry point of an import: validate every row, then store the rows in chunks."""

from contextlib import nullcontext
from pathlib import Path

import polars as pl

from app.event_roles import is_standard_name
from app.field_types import MAX_EVENT_TYPES
from app.io.columns.matching import format_columns
from app.io.importing.summary import describe_ignored_rows, generate_notes, group_file_reports
from app.io.importing.validation.dataset import load_dataset
from app.io.importing.validation.scales import format_scale
from app.io.importing.validation.staging import StagingArea
from app.io.importing.validation.variants import validate_depth
from app.io.importing.writer import DatasetWriter
from app.io.options import ReadOptions
from app.io.report import (
    MAX_REPORTED_ROWS,
    ImportReport,
    ImportValidationError,
    ProgressCallback,
    ScaleConflictError,
    WriteProgress,
    format_count,
    ignore_progress,
)
from app.storage import Store

_MIN_STANDARD_TYPE_FRACTION = 0.01


def import_path(
    store: Store,
    path: Path,
    options: ReadOptions,
    *,
    max_bytes: int,
    progress: ProgressCallback = ignore_progress,
    write_progress: WriteProgress | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> ImportReport:
    """Import the file, directory or archive at `path`, which may unpack to `max_bytes`.

    Invalid input raises ImportValidationError before anything is stored. With `replace`, a file's
    attributes replace the stored ones instead of being merged into them.
    """
    has_ratings = store.statistics.get_totals().ratings > 0
    store_scale = store.scale.get_scale() if has_ratings or store.scale.is_set() else None
    with load_dataset(
        path, options, store_scale=store_scale, max_bytes=max_bytes, progress=progress
    ) as dataset:
        if has_ratings and store_scale and dataset.scale != store_scale:
            raise ScaleConflictError(
                f"The store's ratings are on the scale {format_scale(store_scale)}, not "
                f"{format_scale(dataset.scale)}. Changing it changes what they mean: "
                "if you intend that, change it first in the console's Settings "
                "or with PUT /admin/scale."
            )
        staging = dataset.staging
        if not dataset.manifest:
            _validate_type_column(staging)
            if not options.unmatched_items:
                _validate_catalogue_coverage(store, staging)
        _validate_variant_depth(store, staging)
        _validate_embedding_lengths(store, staging)
        if dry_run or not write_progress:
            write_progress = WriteProgress()
        writer = DatasetWriter(store, dataset, progress, write_progress, dry_run=dry_run)
        with store.enable_dry_run() if dry_run else nullcontext():
            if dataset.defines_scale and dataset.scale != store_scale:
                store.scale.set_scale(dataset.scale)
            writer.write_dataset(replace=replace)
    notes = list(generate_notes(staging, dataset.not_read, options))
    if writer.implicit_item_count:
        new_items = format_count(writer.implicit_item_count, "new item")
        notes.append(f"No item file lists {new_items}: one can add titles and attributes.")
    ratings, events = writer.get_counts("ratings"), writer.get_counts("events")
    notes += describe_ignored_rows(ratings.ignored + events.ignored, writer.limit_errors)
    rejected_count = writer.identity_errors.total()
    notes += describe_ignored_rows(rejected_count, writer.identity_errors)
    if writer.list_counts:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in writer.list_counts.items())
        notes.append(f"Shown lists: {outcomes}.")
    return ImportReport(
        files=group_file_reports(staging.file_reports, include_samples=dry_run),
        users=writer.get_counts("users"),
        items=writer.get_counts("items"),
        ratings=ratings,
        events=events,
        event_types=dict(staging.event_type_counts.most_common()),
        anonymous=staging.anonymous_count,
        scale={"min": dataset.scale.low, "max": dataset.scale.high},
        skipped=staging.bad_rows,
        not_read=dataset.not_read[:MAX_REPORTED_ROWS],
        notes=notes,
        dry_run=dry_run,
    )


def _validate_type_column(staging: StagingArea) -> None:
    """Reject more types than a store holds if almost none is known: it is the wrong column."""
    counts = staging.event_type_counts
    if len(counts) <= MAX_EVENT_TYPES:
        return
    common_types = counts.most_common(MAX_EVENT_TYPES)
    standard_row_count = sum(count for name, count in common_types if is_standard_name(name))
    if standard_row_count < _MIN_STANDARD_TYPE_FRACTION * counts.total():
        raise ImportValidationError(
            f"A store holds at most {MAX_EVENT_TYPES:,} types of event. "
            "If the wrong column was read as the type, leave it out with --ignore."
        )


def _validate_catalogue_coverage(store: Store, staging: StagingArea) -> None:
    """Reject a log that mostly misses the item files beside it: it uses another kind of id."""
    if not (staging.logs and staging.changes["items"]):
        return
    listed_ids = pl.concat(file.ids for file in staging.changes["items"])
    for log in staging.logs.values():
        ids = pl.Series(log.item_sample, dtype=pl.String)
        missing = ids.filter(~ids.is_in(listed_ids.implode()))
        if 2 * len(missing) > len(ids):
            with store.open_snapshot() as snapshot:
                stored_ids = {item.id for item in snapshot.iter_items()}
                stored_ids.difference_update(snapshot.get_unposted_item_ids())
            missing = missing.filter(~missing.is_in(stored_ids))
        if 2 * len(missing) > len(ids):
            raise ImportValidationError(
                f"{log.file.name}: About {len(missing) / len(ids):.0%} of its rows name an item "
                f"that no item file lists: the column {log.file.mapping.roles['item']!r} has "
                f"{missing[0]!r}, and the item files have ids such as "
                f"{format_columns(listed_ids.head(1).to_list())}. If another column holds those "
                "ids, name it with --item-column. To import the rows as they are, give "
                "--unmatched-items."
            )


def _validate_variant_depth(store: Store, staging: StagingArea) -> None:
    parents = {
        key: value for file in staging.changes["items"] for key, value in file.parents.items()
    }
    if any(parents.values()):
        with store.open_snapshot() as snapshot:
            stored = {item.id: item.parent_id for item in snapshot.iter_items() if item.parent_id}
        validate_depth(stored | parents)


def _validate_embedding_lengths(store: Store, staging: StagingArea) -> None:
    """Reject up front what the store would reject only after some chunks were committed."""
    lengths = {length for file in staging.changes["items"] for length in file.embedding_lengths}
    if lengths and (stored_length := store.items.get_embedding_length()):
        lengths.add(stored_length)
    if len(lengths) > 1:
        raise ImportValidationError(
            "Embeddings must all have one length, and these or the stored ones have "
            f"{min(lengths)} and {max(lengths)} numbers. To import the rest, give "
            "--ignore embedding."
        )
