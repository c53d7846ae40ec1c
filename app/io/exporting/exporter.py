"""Export of a whole store as JSON Lines files, which an import restores exactly."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import to_json

from app.io.impression_file import IMPRESSIONS_FILENAME, serialize_lists
from app.io.manifest import MANIFEST_FILENAME, Manifest
from app.io.options import FileKind
from app.io.report import ImportValidationError, ProgressCallback, ignore_progress
from app.io.values.api_fields import to_api_fields
from app.storage import UNDATED, EventRows, Item, RatingRows, Store

_RECORDS_PER_WRITE = 10_000


def export_store(
    store: Store, output_directory: Path, progress: ProgressCallback = ignore_progress
) -> Manifest:
    """Write one snapshot of `store` to `output_directory`, which must be new or empty."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise ImportValidationError(
            f"{output_directory} is in use. Export to a new or empty directory."
        )
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.open_snapshot() as snapshot:
        blocks_by_kind: dict[FileKind, Iterable[bytes]] = {
            "users": _serialize_records(
                {"id": user.id, "attributes": user.attributes, "interests": user.interests}
                for user in snapshot.iter_users()
            ),
            "items": _serialize_records(map(_to_item_record, snapshot.iter_items())),
            "ratings": (
                _serialize_interactions(rows, rating=rows.ratings)
                for rows in snapshot.iter_ratings()
            ),
            "events": (
                _serialize_interactions(
                    rows,
                    type=rows.types,
                    value=rows.values,
                    id=rows.ids,
                    list=rows.list_ids,
                    revenue=rows.revenues,
                )
                for rows in snapshot.iter_events()
            ),
        }
        event_types, retired = snapshot.event_types.by_name, snapshot.get_retired_users()
        manifest = Manifest(
            format=3,
            scale=snapshot.scale if snapshot.scale_is_set else None,
            rows={kind: getattr(snapshot.statistics, kind) for kind in blocks_by_kind},
            shown_lists=snapshot.count_reported_lists(),
            deleted_items=list(snapshot.iter_deleted_item_ids()),
            unposted_items=snapshot.get_unposted_item_ids(),
            creation_times=snapshot.get_creation_times(),
            event_types={name: weight for name, (_, weight) in event_types.items()},
            event_roles={name: role for name, (role, _) in event_types.items()},
            new_event_types=store.event_types.get_new_names(),
            secrets=retired.secrets,
            retired_users=retired.entries,
            scenarios=snapshot.get_scenarios(),
            default_filter=snapshot.get_default_filter(),
            inherited_buckets=snapshot.get_inherited_buckets(),
        )
        # The manifest is written first, so that an import can detect a truncated export.
        (output_directory / MANIFEST_FILENAME).write_bytes(to_json(manifest, indent=2) + b"\n")
        for kind, blocks in blocks_by_kind.items():
            if row_count := manifest.rows[kind]:
                _write_blocks(output_directory / f"{kind}.jsonl", blocks, row_count, progress)
        if manifest.shown_lists:
            blocks = map(serialize_lists, snapshot.iter_reported_lists())
            path = output_directory / IMPRESSIONS_FILENAME
            _write_blocks(path, blocks, manifest.shown_lists, progress)
    return manifest


def _write_blocks(
    path: Path, blocks: Iterable[bytes], row_count: int, progress: ProgressCallback
) -> None:
    written_count = 0
    with path.open("wb") as file:
        for block in blocks:
            file.write(block)
            written_count += block.count(b"\n")
            progress(f"Writing {path.name}", written_count / row_count)


def _to_item_record(item: Item) -> dict[str, Any]:
    fields = {name: getattr(item, name) for name in ("id", "title", "attributes", "hidden")}
    if item.parent_id is not None:
        fields["parent_id"] = item.parent_id
    return fields if item.embedding is None else fields | {"embedding": item.embedding.tolist()}


def _serialize_records(records: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    for batch in batched(records, _RECORDS_PER_WRITE, strict=False):
        yield b"".join(to_json(record) + b"\n" for record in batch)


def _serialize_interactions(rows: RatingRows | EventRows, **columns: Any) -> bytes:
    times = pl.Series(rows.times).replace(UNDATED, None)
    ids = {"user": rows.user_ids, "item": rows.item_ids}
    frame = pl.DataFrame(ids | columns | {"time": times}, nan_to_null=True)
    return to_api_fields(frame).write_ndjson().encode()
