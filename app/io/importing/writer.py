"""Storage of a validated data set in chunks, and aggregation of the store's result counts."""

import dataclasses
from collections import Counter, defaultdict
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl

from app.event_roles import infer_event_type
from app.field_types import MAX_EVENT_TYPES
from app.io.importing.chunks import iter_chunks
from app.io.importing.creation_times import CreationTimes
from app.io.importing.validation.changes import merge_files
from app.io.importing.validation.dataset import ValidatedDataset
from app.io.importing.validation.entities import ROWS_PER_BATCH
from app.io.impression_file import read_lists
from app.io.options import FileKind
from app.io.report import ProgressCallback, WriteProgress, Written
from app.io.segment.identities import write_identities
from app.storage import EventRows, EventTypeChange, IngestionCounts, RatingRows, Store, UpsertCounts

_ENTITY_KINDS: tuple[FileKind, ...] = ("users", "items")
_INTERACTION_KINDS: tuple[FileKind, ...] = ("ratings", "events")
_IDENTITIES_PER_STEP = 500
_MAX_SERIES_CHUNKS = 32  # bounds the duplicates that accumulate while distinct ids are collected


class DatasetWriter:
    def __init__(
        self,
        store: Store,
        dataset: ValidatedDataset,
        progress: ProgressCallback,
        rows: WriteProgress,
        *,
        dry_run: bool,
    ) -> None:
        self._store, self._dataset, self._staging = store, dataset, dataset.staging
        self._progress, self._dry_run = progress, dry_run
        self._outcome_counts: dict[FileKind, Counter[str]] = defaultdict(Counter)
        self._rows = rows
        rows.total.update(self._staging.valid_row_counts)
        self.limit_errors: Counter[str] = Counter()  # the number of ignored rows, by message
        self.list_counts: Counter[str] = Counter()  # of shown lists, by outcome
        self.identity_errors: Counter[str] = Counter()  # of rejected Segment messages
        # Users and items that are created implicitly, because an interaction refers to them.
        self._implicit_counts: Counter[FileKind] = Counter()

    @property
    def implicit_item_count(self) -> int:
        return self._implicit_counts["items"]

    def get_counts(self, kind: FileKind) -> Written:
        return Written(**self._outcome_counts[kind] + Counter(created=self._implicit_counts[kind]))

    def write_dataset(self, *, replace: bool) -> None:
        """Store users, items, an export's settings, ratings, events and impressions, in order."""
        staging, manifest = self._staging, self._dataset.manifest
        creation_times = CreationTimes(self._store, manifest)
        if manifest:  # first, or a variant would create its deleted parent again
            self._store.items.restore_tombstones(manifest.deleted_items)
        for kind in _ENTITY_KINDS:
            for batch in merge_files(staging.changes[kind]):
                if manifest and kind == "items":
                    for change in batch:
                        change["posted"] = manifest.is_item_posted(change)
                if kind == "items":
                    creation_times.set_creation_times(batch)
                result = self._upsert_entities(kind, batch, merge=not replace)
                self._record_result(kind, len(batch), result)
            self._rows.stored[kind] = self._rows.total[kind]  # includes rows merged across files
        if manifest:
            manifest.restore_settings(self._store)
        self._create_camel_case_types()
        for kind in _INTERACTION_KINDS:
            frames = staging.iter_interactions(kind, self._dataset.scale)
            chunks = iter_chunks(frames, staging.valid_row_counts[kind], staging.scratch_directory)
            for input_row_count, rows in chunks:
                self._outcome_counts[kind]["unchanged"] += input_row_count - len(rows)
                self._record_result(kind, input_row_count, self._write_interactions(rows))
        creation_times.backdate_items(
            frame
            for kind in _INTERACTION_KINDS
            for frame in staging.iter_interactions(kind, self._dataset.scale)
        )
        if self._dataset.impressions_path:
            self._write_lists(self._dataset.impressions_path)
        if manifest:
            manifest.restore_retired_users(self._store)
        if not self._dry_run:
            self._write_identities()
            self._store.shown_lists.delete_expired()
            self._store.eraser.request_sweep()  # merges old counts, so that no worker loads them
        else:
            # A dry run rolls back each chunk, so it counted a new id once per chunk that has it.
            for kind in _ENTITY_KINDS:
                self._implicit_counts[kind] = self._count_implicit_ids(kind)

    def _write_lists(self, path: Path) -> None:
        self._progress("Storing impressions", 0)
        for lists in read_lists(path):
            counts = self._store.shown_lists.write_batch(lists)
            self._implicit_counts["users"] += counts.users_created
            self.list_counts.update(
                created=counts.created, unchanged=counts.unchanged, ignored=counts.ignored
            )

    def _write_identities(self) -> None:
        identities = self._staging.identities.list_in_time_order()
        for index, batch in enumerate(batched(identities, _IDENTITIES_PER_STEP, strict=False)):
            self._progress("Merging guests", index * _IDENTITIES_PER_STEP / len(identities))
            self.identity_errors.update(map(str, write_identities(self._store, batch)))

    def _create_camel_case_types(self) -> None:
        """Create the new types whose words were lost in lower case, as those of ItemPurchased."""
        stored = self._store.event_types.get_all()
        changes: dict[str, EventTypeChange] = {}
        for name, spelling in self._staging.type_spellings.items():
            role, weight = infer_event_type(spelling, stored)
            if name not in stored and (role, weight) != infer_event_type(name, stored):
                changes[name] = {"role": role, "weight": weight}
        if changes and len(stored) + len(changes) <= MAX_EVENT_TYPES:
            self._store.event_types.upsert_many(changes)

    def _write_interactions(self, rows: RatingRows | EventRows) -> IngestionCounts:
        if isinstance(rows, EventRows):
            rows = dataclasses.replace(rows, is_export=self._dataset.manifest is not None)
            return self._store.events.write_batch(rows, stamp_undated=False)
        if self._dry_run:  # the new scale was rolled back, and clipping leaves the counts the same
            ratings = rows.ratings.clip(*self._store.scale.get_scale())
            rows = dataclasses.replace(rows, ratings=ratings)
        return self._store.ratings.write_batch(rows, stamp_undated=False)

    def _upsert_entities(self, kind: FileKind, changes: list[Any], *, merge: bool) -> UpsertCounts:
        repository = self._store.items if kind == "items" else self._store.users
        return repository.upsert_many(changes, merge=merge)

    def _record_result(
        self, kind: FileKind, row_count: int, result: UpsertCounts | IngestionCounts
    ) -> None:
        counts = {name: count for name, count in result._asdict().items() if type(count) is int}
        if isinstance(result, IngestionCounts):
            self.limit_errors.update(result.limit_errors)
        for entity_kind in _ENTITY_KINDS:
            self._implicit_counts[entity_kind] += counts.pop(f"{entity_kind}_created", 0)
        self._outcome_counts[kind].update(counts)
        self._rows.stored[kind] += row_count
        fraction = self._rows.stored[kind] / self._rows.total[kind]
        self._progress(f"{'Comparing' if self._dry_run else 'Storing'} {kind}", fraction)

    def _count_implicit_ids(self, kind: FileKind) -> int:
        """Count the new ids that occur only in interactions. For dry runs only: it upserts them."""
        role = kind.removesuffix("s")
        ids = pl.Series("id", [], pl.String)
        for interaction_kind in _INTERACTION_KINDS:
            for frame in self._staging.iter_interactions(interaction_kind, self._dataset.scale):
                if ids.append(frame[role].unique()).n_chunks() > _MAX_SERIES_CHUNKS:
                    ids = ids.unique().rechunk()
        excluded_ids = [file.ids for file in self._staging.changes[kind]]
        if kind == "items":
            with self._store.open_snapshot() as snapshot:
                excluded_ids.append(pl.Series("id", snapshot.iter_deleted_item_ids(), pl.String))
        ids = ids.filter(~ids.is_in(pl.concat([ids.clear(), *excluded_ids]).implode())).unique()
        return sum(
            self._upsert_entities(kind, batch.to_dicts(), merge=True).created
            for batch in ids.to_frame().iter_slices(ROWS_PER_BATCH)
        )
