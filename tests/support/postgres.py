"""A temporary PostgreSQL server on loopback, and a PgBouncer for it."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.processes import find_free_port, wait_until

PASSWORD = "never-in-an-error"


def find_programs():
    """Return the directory of PostgreSQL's server programs, or None."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, *, parent=None):
        self.directory = Path(tempfile.mkdtemp(prefix="cimf-postgres-", dir=parent))
        self.port = find_free_port()
        self._names = (f"test_{number}" for number in itertools.count())
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        (self.directory / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run("initdb", "-U", "cimf", "--pwfile=password", "-A", "password", "-E", "UTF8", "-N")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    def get_url(self, database):
        return f"postgresql://cimf:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self, options=""):
        name = next(self._names)
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.get_url(name)

    def drop_database(self, url):
        """Drop now, which is much faster than deleting the files after they reach the disk."""
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def copy_data_directory(self, source, target):
        """Replace one data directory with a copy of another, while the server is stopped."""
        shutil.rmtree(self.directory / target, ignore_errors=True)
        subprocess.run(["cp", "-a", source, target], cwd=self.directory, check=True)

    @contextmanager
    def start_pooler(self, url):
        """Yield the URL of this database through PgBouncer in transaction mode."""
        port = find_free_port()
        (self.directory / "users").write_text(f'"cimf" "{PASSWORD}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_round_robin = 1\n"
        )
        command = [find_pgbouncer(), "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self.directory, user=self._user) as pooler:
            try:
                wait_until(lambda: _is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self.directory / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)

    def _run(self, program, *arguments):
        result = subprocess.run(
            [find_programs() / program, "-D", "data", *arguments],
            cwd=self.directory,
            user=self._user,
            env={**os.environ, "LC_ALL": "C.UTF-8"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
