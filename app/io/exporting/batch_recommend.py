"""Batch recommendation: every user's list in one file, computed by the code that serves lists."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from app.io.exporting.list_files import read_list_ids, validate_output_path, write_part, write_rows
from app.io.exporting.output_file import create_scratch_directory
from app.io.exporting.user_batches import UserPages, map_user_batches
from app.io.report import ImportValidationError, ProgressCallback
from app.serving.list_pipeline import compute_lists
from app.serving.schemas.list_request import InvalidFieldError, ListRequest
from app.serving.schemas.list_response import ItemList
from app.settings import Settings
from app.storage import Store
from app.storage.repositories.list_ids import PREFIX_LENGTH

_MAX_UNKNOWN_ITEM_NOTES = 20


class BatchSummary(NamedTuple):
    user_count: int
    entry_count: int
    notes: dict[str, None]  # an ordered set of warnings about request values that match no item


def write_recommendations(
    store: Store,
    settings: Settings,
    request: ListRequest,
    path: Path,
    progress: ProgressCallback,
    *,
    workers: int,
    record: bool,
) -> BatchSummary:
    """Write every user's list to `path` atomically, using at most `workers` processes.

    With `record`, a scenario's lists count as impressions, but only once the file is complete.
    """
    validate_output_path(path)
    start_time = time.monotonic()
    user_count, entry_count, notes = 0, 0, dict[str, None]()
    with create_scratch_directory(path) as directory:
        write_batch, part_paths = partial(_write_batch, Path(directory)), []
        results = map_user_batches(store, settings, request, write_batch, progress, workers)
        try:
            with closing(results):
                for part_path, summary in results:
                    part_paths.append(part_path)
                    user_count += summary.user_count
                    entry_count += summary.entry_count
                    notes |= summary.notes
        except InvalidFieldError as error:
            raise ImportValidationError(
                f"This list cannot be computed for every user: {error.message}."
            ) from None
        progress(f"Writing {path.name}", 1)
        write_rows(pl.scan_ipc(sorted(part_paths), glob=False), Path(directory), path)
        if record and request.scenario:
            _record_impressions(store, part_paths, start_time)
    return BatchSummary(user_count, entry_count, notes)


def _record_impressions(store: Store, part_paths: Sequence[Path], start_time: float) -> None:
    for part_path in part_paths:
        if list_ids := read_list_ids(part_path):
            store.served_lists.add_many(
                [(list_id[:PREFIX_LENGTH], user_id, start_time) for list_id, user_id in list_ids]
            )


def _write_batch(directory: Path, batch_index: int, pages: UserPages) -> tuple[Path, BatchSummary]:
    part_path = directory / f"{batch_index:09}.arrow"
    lists = [(user_id, page[0].request.offset, compute_lists(page)[0]) for user_id, page in pages]
    write_part(part_path, lists)
    responses = [response for _, _, response in lists]
    by_variant = {response["variant"]: response for response in responses}
    notes = dict.fromkeys(
        note for response in by_variant.values() for note in _generate_notes(response)
    )
    for response in responses:
        for name in response["unresolved_references"]:
            notes[f"The reference {name} has no value for one or more users."] = None
    entry_count = sum(len(response["items"]) for response in responses)
    return part_path, BatchSummary(len(lists), entry_count, notes)


def _generate_notes(response: ItemList) -> Iterator[str]:
    for item_id in response["unknown_items"][:_MAX_UNKNOWN_ITEM_NOTES]:
        yield f"No item has the id {item_id!r}."
    for attribute in response["unknown_attributes"]:
        yield f"No item has the attribute {attribute!r}."
    for name in response["unknown_event_types"]:
        yield f"No event type or role has the name {name!r}."
    for unknown in response["unknown_values"]:
        yield f"No item has the value {unknown['value']!r} of {unknown['attribute']!r}."
