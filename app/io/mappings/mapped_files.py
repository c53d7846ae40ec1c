"""Selection of a reader and a column mapping for each input file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from app.io.columns.matching import split_words
from app.io.columns.vocabulary import FILE_WORDS
from app.io.mappings.column_mapping import ColumnMapping, infer_mapping
from app.io.mappings.flattening import flatten_sample
from app.io.mappings.joining import EntityKeys, join_orders
from app.io.mappings.sample import FileSample
from app.io.options import FileKind, ReadOptions
from app.io.readers.base import TableReader
from app.io.readers.delimited import DelimitedReader
from app.io.readers.json_objects import JsonReader
from app.io.readers.layouts import Layout, find_layout
from app.io.readers.parquet import ParquetReader
from app.io.readers.sources import JSON_SUFFIXES, ByteBudget, Source, UnpackedInput
from app.io.readers.text import detect_encoding
from app.io.readers.xml_feed import XmlFeedReader
from app.io.report import ImportValidationError, NotRead, ProgressCallback, UnrecognizedFileError


class MappedFile(NamedTuple):
    name: str
    reader: TableReader
    mapping: ColumnMapping
    source_reader: TableReader  # of the file's own records, before flattening and joins


@contextmanager
def add_filename_to_errors(name: str) -> Iterator[None]:
    """Prefix validation errors with `name`, and convert Polars errors to validation errors."""
    try:
        yield
    except ImportValidationError as error:
        raise type(error)(f"{name}: {error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ImportValidationError(f"{name}: It cannot be read: {error}") from None


def open_files(
    unpacked: UnpackedInput,
    options: ReadOptions,
    progress: ProgressCallback,
    exported_row_counts: dict[FileKind, int],
) -> list[MappedFile]:
    """Open every source, and append those that are skipped to `unpacked.not_read`.

    An unrecognized file does not block the others, unless it is part of an export, or its name
    says that it holds interactions and no other file does.
    """
    samples: list[FileSample] = []
    layouts: dict[str, Layout] = {}
    source_readers: dict[str, TableReader] = {}
    errors: dict[str, UnrecognizedFileError] = {}

    @contextmanager
    def skip_unrecognized(name: str) -> Iterator[None]:
        try:
            with add_filename_to_errors(name):
                yield
        except UnrecognizedFileError as error:
            if layouts[name].verbatim:
                raise
            errors[name] = error

    is_alone = len(unpacked.sources) == 1
    for source in unpacked.sources:
        layout, stem = find_layout(source), source.base_name.removesuffix(".jsonl")
        if stem in exported_row_counts:
            layout = Layout(encoding="utf-8", kind=stem, verbatim=True)
        layouts[source.name] = layout
        with skip_unrecognized(source.name):
            if layout.is_auxiliary and not is_alone:
                raise UnrecognizedFileError("It is a side file of a published data set.")
            file_options = options.model_copy(update={"zeros": options.zeros or layout.zeros})
            reader = _open_reader(source, layout, file_options, unpacked.budget, progress)
            source_readers[source.name] = reader
            sample = FileSample(source.name, reader, file_options, is_alone=is_alone)
            if source.suffix == ".txt" and not sample.is_tabular:
                raise UnrecognizedFileError("Most of its lines do not fit its header.")
            samples.append(sample if layout.verbatim else flatten_sample(sample))
    files: list[tuple[FileSample, ColumnMapping]] = []
    for sample in samples if exported_row_counts else join_orders(samples):
        with skip_unrecognized(sample.name):
            files.append((sample, infer_mapping(sample, layouts[sample.name])))
    has_log = any(mapping.kind in ("ratings", "events") for _, mapping in files)
    for name, error in errors.items():
        is_named_log = split_words(PurePosixPath(name).stem) & FILE_WORDS["events"]
        if not files or (is_named_log and not has_log):
            raise error
        unpacked.not_read.append(NotRead(name, str(error).removeprefix(f"{name}: ")))
    # Next to a catalogue, a table of ids and names lists something else, such as warehouses.
    if any("title" in mapping.roles and not mapping.is_uncertain for _, mapping in files):
        reason = "Its ids may not be those of items. If they are, import it alone."
        unpacked.not_read += [
            NotRead(sample.name, reason) for sample, mapping in files if mapping.is_uncertain
        ]
        files = [file for file in files if not file[1].is_uncertain]
    return [
        MappedFile(sample.name, sample.reader, mapping, source_readers[sample.name])
        for sample, mapping in _link_files(files)
    ]


def _link_files(
    files: list[tuple[FileSample, ColumnMapping]],
) -> Iterator[tuple[FileSample, ColumnMapping]]:
    user_keys, item_keys = EntityKeys("user", files), EntityKeys("item", files)
    for sample, mapping in files:
        with add_filename_to_errors(sample.name):
            if mapping.kind in ("ratings", "events"):
                mapping = item_keys.link_log(sample, user_keys.link_log(sample, mapping))
            elif "parent" in mapping.ids and not mapping.verbatim:
                _, parent_column = item_keys.link_column(sample, *mapping.ids["parent"])
                mapping = replace(mapping, ids=mapping.ids | {"parent": [parent_column]})
        yield sample, mapping


def _open_reader(
    source: Source,
    layout: Layout,
    options: ReadOptions,
    budget: ByteBudget,
    progress: ProgressCallback,
) -> TableReader:
    read_progress, path = partial(progress, f"Checking {source.name}"), source.path
    if source.suffix == ".parquet":
        return ParquetReader(path, budget, read_progress)
    if source.suffix == ".xml":
        return XmlFeedReader(path, read_progress)
    if source.is_sheet:
        sheet_layout = replace(layout, name="workbook")
        return DelimitedReader(path, "utf-8", sheet_layout, options, read_progress)
    encoding = options.encoding or layout.encoding or detect_encoding(path)
    if source.suffix in JSON_SUFFIXES:
        return JsonReader(path, encoding, read_progress)
    return DelimitedReader(path, encoding, layout, options, read_progress)
