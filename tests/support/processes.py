"""Runs the `cimf` command in real processes. Keyword settings become CIMF_* variables."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

CIMF = Path(sys.executable).with_name("cimf")
# Nothing trains unless a test asks for it.
NO_AUTOMATIC_TRAINING = {"train_early": False, "train_interval_seconds": 0, "train_niceness": 0}


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=120):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.05)
    return result


def build_environment(**settings):
    variables = {
        f"CIMF_{name.upper()}": str(value)
        for name, value in (NO_AUTOMATIC_TRAINING | settings).items()
    }
    return os.environ | {"COLUMNS": "200"} | variables


def run_cimf(*arguments, cwd=None, **settings):
    """Run to completion, and return the CompletedProcess with its output as text."""
    command = [CIMF, *map(str, arguments)]
    return subprocess.run(
        command,
        cwd=cwd,
        env=build_environment(**settings),
        capture_output=True,
        text=True,
        timeout=600,
    )


class Command:
    """A background command in its own session. Leaving the `with` block kills it."""

    def __init__(self, *arguments, cwd=None, program=CIMF, **settings):
        self._output = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=cwd,
            env=build_environment(**settings),
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    @property
    def log(self):
        return Path(self._output.name).read_text()

    def list_processes(self):
        """Return every live process of the command's session, including orphans."""
        members = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    members.append(process)
        return members

    def terminate(self):
        """SIGTERM, as a supervisor sends it; returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """SIGKILL to the command and to everything that it started."""
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, exception_info, *_):
        self.kill()
        if exception_info:
            print(self.log[-5000:])
        self._output.close()


class Server(Command):
    """`cimf serve`. Entering `with` waits until it is ready; `.client` talks to it."""

    def __init__(self, database_url, *, workers=1, port=None, arguments=None, **settings):
        self.port = port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        arguments = arguments or ["serve", "--workers", workers]
        super().__init__(*arguments, "--port", self.port, database_url=database_url, **settings)
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.client.get("/health/ready").status_code == 200
        return False

    def __enter__(self):
        try:
            wait_until(self.is_ready, 300)
        except BaseException:
            self.__exit__(True)
            raise
        return self

    def __exit__(self, *exception_info):
        self.client.close()
        super().__exit__(*exception_info)
