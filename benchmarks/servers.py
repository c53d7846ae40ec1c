"""Starts servers and commands on loopback, with temporary databases."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple
from uuid import uuid4

import psutil
import psycopg
import sqlalchemy as sa

from app.storage import Store
from benchmarks.client import Client, Request
from benchmarks.context import BenchmarkContext
from benchmarks.peers import PEER_PYTHON

CIMF = str(Path(sys.executable).with_name("cimf"))
NO_AUTOMATIC_TRAINING = {"CIMF_TRAIN_EARLY": "false", "CIMF_TRAIN_INTERVAL_SECONDS": "0"}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak

    def __str__(self) -> str:
        return f"{self.seconds:11,.1f} s {self.megabytes:7,.0f} MB"


class Server(Client):
    def __init__(self, port: int, pid: int) -> None:
        super().__init__(port)
        self.process = psutil.Process(pid)

    def measure_cpu_ms(self, requests: Iterable[Request]) -> float:
        """Return the server's total CPU time for `requests`."""
        start_seconds = sum(self.process.cpu_times()[:2])
        for request in requests:
            self.fetch_bytes(request)
        return 1000 * float(sum(self.process.cpu_times()[:2]) - start_seconds)


def create_database(bench: BenchmarkContext, copy_of: str | None = None) -> str:
    """Create an empty database, or a copy of a cached one. It is dropped when the suite ends."""
    name = f"bench_{uuid4().hex}"
    if bench.postgres:
        _copy_postgres_database(bench.postgres, copy_of or "template1", name, bench.cleanup)
        return sa.make_url(bench.postgres).set(database=name).render_as_string(hide_password=False)
    directory = bench.cleanup.enter_context(
        tempfile.TemporaryDirectory(dir=bench.scratch_directory)
    )
    if copy_of:
        shutil.copy(bench.cache_directory / f"{copy_of}.db", f"{directory}/{name}.db")
    return f"sqlite:///{directory}/{name}.db"


def copy_cached_database(bench: BenchmarkContext, name: str, fill: Callable[[str], object]) -> str:
    """Return the URL of a database as `fill(url)` leaves it. Only the first call runs `fill`."""
    path, query = (
        bench.cache_directory / f"{name}.db",
        f"SELECT FROM pg_database WHERE datname = '{name}'",
    )
    if _execute_admin_sql(bench.postgres, query) if bench.postgres else path.exists():
        return create_database(bench, copy_of=name)
    fill(database := create_database(bench))
    source = str(sa.make_url(database).database)
    if bench.postgres:
        cleanup = None if bench.keeps_cache else bench.final_cleanup
        _copy_postgres_database(bench.postgres, source, name, cleanup)
    else:
        with closing(sqlite3.connect(source)) as connection:
            connection.execute("VACUUM INTO ?", [str(path)])
    return database


def open_store(bench: BenchmarkContext, database: str) -> Store:
    return Store.open(database, cache_dir=bench.scratch_directory / "cache")


def _copy_postgres_database(server: str, source: str, name: str, cleanup: ExitStack | None) -> None:
    _execute_admin_sql(server, f'CREATE DATABASE "{name}" TEMPLATE "{source}"')
    if cleanup:
        cleanup.callback(_execute_admin_sql, server, f'DROP DATABASE "{name}" WITH (FORCE)')


def _execute_admin_sql(server: str, statement: str) -> int:
    with psycopg.connect(server, autocommit=True) as connection:
        return connection.execute(statement).rowcount


def run_command(database: str, *arguments: object, **variables: str) -> Cost:
    """Run `cimf` to completion."""
    command, started, peak = [CIMF, *map(str, arguments)], time.perf_counter(), 0
    with _run_process(command, _build_environment(database) | variables) as (child, log):
        process = psutil.Process(child.pid)
        while child.poll() is None:  # ru_maxrss would include this process's memory
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if child.returncode:
            raise _make_failure(command, log)
    return Cost(time.perf_counter() - started, peak / 2**20)


@contextmanager
def start_cimf(database: str, **variables: str) -> Iterator[Server]:
    """One worker with its defaults, the access log included."""
    with _run_server(
        [CIMF, "serve"], _build_environment(database) | variables, "/health/ready"
    ) as server:
        yield server


@contextmanager
def start_baseline(bench: BenchmarkContext) -> Iterator[Server]:
    command = [PEER_PYTHON, "-B", "-m", "uvicorn", f"{bench.baseline.stem}:app", "--no-access-log"]
    command.append(f"--app-dir={bench.baseline.parent}")
    settings = {
        "OPENBLAS_NUM_THREADS": "1",
        "GLUE_DB": f"{bench.scratch_directory / uuid4().hex}.db",
    }
    with _run_server(command, os.environ | settings, "/openapi.json") as server:
        yield server


def _build_environment(database: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CIMF_")}
    return inherited | NO_AUTOMATIC_TRAINING | {"CIMF_DATABASE_URL": database}


@contextmanager
def _run_process(
    command: list[str], variables: dict[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=variables, stdout=log, stderr=log) as child,
    ):
        try:
            yield child, log
        finally:
            child.terminate()


def _make_failure(command: list[str], log: IO[bytes]) -> RuntimeError:
    log.seek(0)
    return RuntimeError(
        f"{' '.join(command)} failed:\n{log.read()[-3000:].decode(errors='replace')}"
    )


@contextmanager
def _run_server(command: list[str], variables: dict[str, str], probe: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with _run_process([*command, f"--port={port}"], variables) as (child, log):
        while not _is_ready(port, probe):
            if child.poll() is not None:
                raise _make_failure(command, log)
            time.sleep(0.02)
        yield Server(port, child.pid)


def _is_ready(port: int, probe: str) -> bool:
    with suppress(ConnectionError, RuntimeError):
        return bool(Client(port).fetch_bytes(Request(probe)))
    return False
