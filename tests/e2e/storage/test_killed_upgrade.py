import signal
import subprocess
import sys
from pathlib import Path

from tests.support.release import RELEASED_DIRECTORY, assert_database_matches, restore_database
from tests.support.sql import dump_tables

OPEN_UNTIL_KILLED = """
import os, signal, sys
from unittest.mock import patch
from tests.support.service import open_store

with patch(sys.argv[2], lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)):
    open_store(sys.argv[1])
"""
KILL_POINTS = [
    "app.storage.engine.transaction.Transaction.insert_rows",  # during the migration
    "app.storage.projections.change_log.append_change",  # during the rebuild that follows it
]


def test_killed_upgrade_leaves_database_unchanged(backend, database_url):
    responses = restore_database(RELEASED_DIRECTORY / "0.1.0", backend, database_url)
    original_tables = dump_tables(database_url)
    for kill_point in KILL_POINTS:
        command = [sys.executable, "-c", OPEN_UNTIL_KILLED, database_url, kill_point]
        assert subprocess.run(command, cwd=Path(__file__).parents[3]).returncode == -signal.SIGKILL
        assert dump_tables(database_url) == original_tables
    assert_database_matches(database_url, responses)
