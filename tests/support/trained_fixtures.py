"""Clients of the sample store, which is trained once per backend and copied for writing tests."""

import shutil
from uuid import uuid4

import psycopg
import pytest
import sqlalchemy as sa

from tests.support.sample_store import populate_store
from tests.support.service import open_client, train_in_process


@pytest.fixture(scope="session")
def copy_trained_database(request, new_database, backend):
    url = new_database(backend)
    with open_client(url) as client:
        populate_store(client)
    run = train_in_process(url)
    assert run.status == "succeeded", run
    original = sa.make_url(url).database

    def copy_database():
        if backend == "postgresql":
            postgres, name = request.getfixturevalue("postgres"), f"copy_{uuid4().hex}"
            with psycopg.connect(postgres.get_url("postgres"), autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name} TEMPLATE {original}")
            return postgres.get_url(name)
        new_url = new_database(backend)
        shutil.copy(original, sa.make_url(new_url).database)
        return new_url

    return copy_database


@pytest.fixture
def trained_url(copy_trained_database, drop_at_teardown):
    return drop_at_teardown(copy_trained_database())


@pytest.fixture
def trained_client(trained_url):
    with open_client(trained_url) as client:
        yield client


@pytest.fixture(scope="session")
def read_only_client(copy_trained_database):
    """The trained sample store, shared by tests that only read."""
    with open_client(copy_trained_database()) as client:
        yield client


@pytest.fixture(scope="session")
def untrained_client(new_database, backend):
    """The sample store with no model, shared by tests that only read."""
    with open_client(new_database(backend)) as client:
        populate_store(client)
        yield client


@pytest.fixture(scope="session")
def rejecting_client(new_database):
    """A store with one rating, for requests that must be rejected and must change nothing."""
    with open_client(new_database("sqlite")) as client:
        client.post("/ratings", json={"user_id": "u", "item_id": "i", "rating": 3})
        before = client.get("/admin/stats").json()
        yield client
        assert client.get("/admin/stats").json() == before
