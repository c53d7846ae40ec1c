"""A command that needs stored data fails on a missing database, and creates nothing."""

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from app.cli.main import cli
from app.storage import MissingDatabaseError, Store
from tests.support.service import open_store


@pytest.fixture
def missing_url(backend, database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # the commands set a SIGTERM handler
    (tmp_path / "lists.csv").write_text("user,item,rating\nu,i,4\n")
    return f"sqlite:///{tmp_path}/typo/cimf.db" if backend == "sqlite" else database_url


def invoke_command(database_url, command):
    return CliRunner().invoke(cli, command.split(), env={"CIMF_DATABASE_URL": database_url})


def assert_nothing_created(database_url, directory):
    assert [path.name for path in directory.iterdir()] == ["lists.csv"]
    assert (directory / "lists.csv").read_text() == "user,item,rating\nu,i,4\n"
    with pytest.raises(MissingDatabaseError):
        Store.open(database_url, cache_dir=directory, create=False)


@pytest.mark.parametrize(
    "command", ["export backup", "recommend lists.csv", "evaluate", "rebuild", "train"]
)
def test_command_fails_on_missing_database(missing_url, tmp_path, command):
    result = invoke_command(missing_url, command)
    assert result.exit_code == 1
    assert "there is no cimf database at" in str(result.exception)
    assert "CIMF_DATABASE_URL" in str(result.exception)
    assert_nothing_created(missing_url, tmp_path)


def test_dry_run_creates_no_database_but_import_does(missing_url, tmp_path):
    result = invoke_command(missing_url, "import lists.csv --dry-run")
    assert result.exit_code == 0
    assert "An import would create it" in result.output and "Ratings: 1 created" in result.output
    assert_nothing_created(missing_url, tmp_path)
    assert invoke_command(missing_url, "import lists.csv").exit_code == 0
    with open_store(missing_url) as store:
        assert store.statistics.get_totals().ratings == 1


def test_empty_file_is_not_a_database(tmp_path):
    (path := tmp_path / "empty.db").touch()
    result = invoke_command(f"sqlite:///{path}", "rebuild")
    assert str(path) in str(result.exception)
    assert [*tmp_path.iterdir()] == [path] and path.read_bytes() == b""


def test_error_does_not_contain_password(postgres):
    url = postgres.create_database()
    message = str(invoke_command(url, "rebuild").exception)
    assert "no cimf database" in message and sa.make_url(url).password not in message
