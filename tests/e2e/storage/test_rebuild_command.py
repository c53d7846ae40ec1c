from tests.support.processes import run_cimf
from tests.support.rows import assert_projections_match, write_events, write_ratings
from tests.support.sql import execute_sql


def test_rebuild_updates_projections_after_direct_sql_changes(store, database_url):
    write_ratings(store, [("u", "a", 5), ("u", "b", 1), ("v", "a", 1)])
    write_events(store, [("u", "a", "view"), ("v", "b", "cart", 3)])
    execute_sql(database_url, "DELETE FROM ratings WHERE rating = 1")
    execute_sql(database_url, "UPDATE events SET value = 2")
    assert "Ratings: 1. Events: 2." in run_cimf("rebuild", database_url=database_url).stdout
    assert_projections_match(store)
