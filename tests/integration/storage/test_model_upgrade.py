"""A model in an earlier format is converted exactly once, despite races and crashes.

These tests replace the conversion. test_released.py runs the real one on each release's models.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.model.serialization.array_tree import FORMAT_VERSION
from app.storage.model_registry import model_blobs, model_upgrade
from tests.support.rows import publish_model
from tests.support.service import open_store
from tests.support.sql import execute_sql


def convert_arrays(arrays):
    """Count the conversion, and add an array so that the number of chunks changes."""
    return {"run": arrays["run"], "conversions": arrays["conversions"] + 1, "extra": np.zeros(99)}


def count_conversions(store):
    """Activate each stored model, and return its number of conversions by run."""
    counts = {}
    for model in store.models.list_versions():
        store.models.activate_version(model.version)
        _, arrays = store.models.load_serving(dict)
        counts[int(arrays["run"])] = int(arrays["conversions"])
    return counts


@pytest.fixture(autouse=True)
def _three_outdated_models(store, database_url, monkeypatch):
    monkeypatch.setattr(model_blobs, "CHUNK_BYTES", 100)
    monkeypatch.setattr(model_upgrade, "upgrade_arrays", convert_arrays)
    for run in (1, 2, 3):
        publish_model(store, {"run": np.array(run), "conversions": np.array(0)})
    store.models.activate_version(2)
    execute_sql(database_url, f"UPDATE models SET format = {FORMAT_VERSION - 1}")


def test_concurrent_startups_convert_each_model_once(store, database_url, monkeypatch):
    barrier = threading.Barrier(3)

    def convert_concurrently(arrays):
        barrier.wait(60)
        return convert_arrays(arrays)

    monkeypatch.setattr(model_upgrade, "upgrade_arrays", convert_concurrently)
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(lambda _: open_store(database_url).close(), range(3)))
    open_store(database_url).close()
    serving = store.models.get_serving()
    assert (serving.version, serving.pinned) == (2, True)
    assert count_conversions(store) == {1: 1, 2: 1, 3: 1}


def test_next_startup_finishes_interrupted_conversion(store, database_url):
    iter_chunk_rows = model_blobs.iter_chunk_rows

    def iter_until_crash(run_id, arrays):
        for chunk_row in iter_chunk_rows(run_id, arrays):
            if (run_id, chunk_row["position"]) == (2, 3):
                raise SystemExit
            yield chunk_row

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(model_blobs, "iter_chunk_rows", iter_until_crash)
        open_store(database_url)
    assert count_conversions(store) == {1: 0, 2: 0, 3: 1}
    open_store(database_url).close()
    assert count_conversions(store) == {1: 1, 2: 1, 3: 1}


def test_corrupt_outdated_model_does_not_prevent_startup(store, database_url):
    execute_sql(database_url, "DELETE FROM model_chunks WHERE run_id = 2 AND position = 1")
    open_store(database_url).close()
    flags = [(model.damaged, model.serving) for model in store.models.list_versions()]
    assert flags == [(False, False), (True, False), (False, True)]
