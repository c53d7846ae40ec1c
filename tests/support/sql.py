"""Direct SQL access, bypassing the service, to inspect or corrupt a database."""

from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def connect(database_url):
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def execute_sql(database_url, sql, **parameters):
    with connect(database_url) as connection:
        result = connection.execute(sa.text(sql), parameters)
        return result.all() if result.returns_rows else None


def dump_tables(database_url):
    """Return {table: rows} for every table."""
    with connect(database_url) as connection:
        return {
            table: connection.exec_driver_sql(f"SELECT * FROM {table}").all()
            for table in sa.inspect(connection).get_table_names()
        }
