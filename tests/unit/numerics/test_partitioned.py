"""Partitioned arrays match plain ones, and per-user data stays with the workers."""

import pickle
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

from app.model.data import Dataset, Interactions, ItemDescription, Scale
from app.numerics.partitioned.array import (
    PartitionedArray,
    compute_moments,
    prepend_rows,
    split_leading_rows,
    sum_partitions,
)
from app.numerics.workers import InlineWorkers
from app.training.pipeline import fit_model
from app.training.training_data import TrainingData
from app.training.validation.queries import MAX_QUERIES

ITEM_COUNT, USERS_PER_CHUNK = 30, 2000
SMALL_RUN_CONSTANTS = {
    "pipeline.FACTOR_SWEEP_COUNT": 1,
    "fitting.implicit_factors.RANK": 8,
    "fitting.user_prior.ITERATION_COUNT": 1,
    "validation.queries.MAX_QUERIES": dict.fromkeys(MAX_QUERIES, 40),
    "validation.ratings.MAX_RATING_USERS": 100,
    "tuning.RATING_SWEEP_RANGE": (3, 3),
    "tuning.MAX_TUNING_USERS": 100,
}


@pytest.mark.parametrize("seed", range(5))
def test_any_partitioning_matches_plain_array(seed):
    rng = np.random.default_rng(seed)
    plain, scale, rows = rng.random((40, 3)), rng.random(3), rng.integers(40, size=9)
    partitions = np.split(plain, np.sort(rng.integers(41, size=5 * seed)))
    partitioned = PartitionedArray.from_local_values(InlineWorkers(), partitions)
    actual, expected = (np.sqrt(a * scale) - a @ np.eye(3) for a in (partitioned, plain))
    scale[:] = 0  # the deferred operation must have copied it
    assert actual.take_rows(rows) == pytest.approx(expected[rows])
    assert sum_partitions(np.sum, actual, 0) == pytest.approx(expected.sum(axis=0))
    assert np.allclose(compute_moments(actual), [expected.mean(axis=0), expected.var(axis=0)])
    leading, rest = split_leading_rows(prepend_rows(plain[:2], actual) * 2, 2)
    assert leading == pytest.approx(2 * plain[:2])
    assert rest.to_numpy() == pytest.approx(2 * expected)


@dataclass(slots=True)
class FileHandle:
    offset: int


class FileBackedWorkers(InlineWorkers):
    """Keeps values in a file, and records the size in bytes of the largest call or response."""

    def __init__(self, file):
        self.file, self.max_message_size = file, 0

    def scatter(self, value):
        handle = FileHandle(self.file.seek(0, 2))
        pickle.dump(value, self.file)
        return handle

    def submit(self, function, partitions, *shared):
        calls = self._record_message([(function, partition, *shared) for partition in partitions])
        return [self.scatter(call(*self._resolve_handles(arguments))) for call, *arguments in calls]

    def fetch(self, handles):
        return self._record_message(self._resolve_handles(handles))

    def _record_message(self, message):
        self.max_message_size = max(self.max_message_size, len(pickle.dumps(message)))
        return message

    def _resolve_handles(self, value):
        if isinstance(value, FileHandle):
            self.file.seek(value.offset)
            return pickle.load(self.file)
        if type(value) in (list, tuple):
            return type(value)(map(self._resolve_handles, value))
        return value


@pytest.fixture
def file_workers(tmp_path):
    with (tmp_path / "values").open("w+b") as file:
        yield FileBackedWorkers(file)


def generate_dataset(chunk_count):
    """Each user has one attribute, two ratings and one event."""

    def generate_chunk(index):
        rng = np.random.default_rng(index)
        users = np.arange(USERS_PER_CHUNK) + index * USERS_PER_CHUNK
        items = (rng.integers(ITEM_COUNT, size=(len(users), 1)) + np.arange(3)) % ITEM_COUNT
        ratings = (1 + items % 5 + [0, 0, np.nan]).astype(np.float32)
        return Interactions.from_ratings(np.repeat(users, 3), items.ravel(), ratings.ravel())

    def get_attributes(first_key, last_key):
        return {key: {"plan": f"p{key % 3}"} for key in range(first_key, last_key + 1)}

    items = [ItemDescription(None, {"genre": f"g{row % 5}"}) for row in range(ITEM_COUNT)]
    chunks = map(generate_chunk, range(chunk_count))
    return Dataset(np.arange(ITEM_COUNT), items, Scale(1, 5), chunks, get_attributes)


def test_coordinator_retains_no_per_user_data(file_workers):
    def measure_retained_bytes(chunk_count):
        tracemalloc.start()
        data = TrainingData.from_dataset(generate_dataset(chunk_count), file_workers, 0)
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert data.user_schema.field_names == ["plan"]
        return size

    # Load the kernels outside the measurement.
    TrainingData.from_dataset(generate_dataset(1), file_workers, 0)
    assert measure_retained_bytes(16) - measure_retained_bytes(1) < 8 * 15 * USERS_PER_CHUNK


def test_message_size_does_not_grow_with_user_count(file_workers, monkeypatch):
    for name, value in SMALL_RUN_CONSTANTS.items():
        monkeypatch.setattr(f"app.training.{name}", value)

    def measure_max_message_size(chunk_count):
        model = fit_model(generate_dataset(chunk_count), workers=file_workers).model
        assert model.has_ratings and model.user_prior.any()
        return file_workers.max_message_size

    baseline = measure_max_message_size(1)
    assert measure_max_message_size(3) - baseline < 2 * USERS_PER_CHUNK
