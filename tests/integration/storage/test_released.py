"""The databases, models and exports of earlier releases still open."""

import pytest

from app.io.importing.importer import import_path
from app.io.options import ReadOptions
from tests.support.release import (
    RELEASED_DIRECTORY,
    assert_database_matches,
    assert_retired_users_are_known,
    collect_responses,
    read_responses,
    restore_database,
)
from tests.support.rows import assert_projections_match, write_ratings
from tests.support.service import open_client, train_in_process

NOT_EXPORTED = {
    *("runs", "models", "pinned", "predictions", "lists", "imports", "token"),
    *("scenarios", "scenario_revenues"),  # they hold results; see "scenario_settings"
    "deleted",
}

pytestmark = pytest.mark.parametrize(
    "release_directory", sorted(RELEASED_DIRECTORY.iterdir()), ids=lambda path: path.name
)


def test_released_database_reproduces_responses_and_retrains(
    release_directory, backend, database_url
):
    responses = restore_database(release_directory, backend, database_url)
    assert_database_matches(database_url, responses)
    assert train_in_process(database_url).model_version == len(responses["models"]) + 1


def test_released_export_restores_source_data(release_directory, store, database_url):
    import_path(store, release_directory / "export", ReadOptions(), max_bytes=2**30)
    exported_backend = "postgresql" if release_directory.name == "0.1.0" else "sqlite"
    expected = read_responses(release_directory, exported_backend)
    with open_client(database_url) as client:
        actual = collect_responses(client, store)
        for name in expected.keys() - NOT_EXPORTED:
            assert actual[name] == expected[name], name
        if "token" in expected:  # since 0.3.0
            assert_retired_users_are_known(client)
    assert write_ratings(store, [("late", expected["deleted"], 3)]).ignored == 1
    assert_projections_match(store)
