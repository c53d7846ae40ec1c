"""Generates load with wrk, and background writes."""

import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.client import Client, Request

# Enough distinct writes that none is repeated, which the server would skip as unchanged.
MAX_WRITES_PER_SECOND = 20_000


class LoadResult(NamedTuple):
    rate: float  # request sequences per second
    p99: float  # of a request, in ms


def run_load(
    server: Client, sequences: Iterable[Sequence[Request]], clients: int, seconds: int
) -> LoadResult:
    """Run `clients` connections for `seconds`, each sending whole sequences in order."""
    with tempfile.NamedTemporaryFile() as file:
        for sequence in sequences:
            file.writelines(f"{r.method} {r.path} ".encode() + r.content + b"\n" for r in sequence)
        file.flush()
        threads = (
            clients if len(sequence) > 1 else 1
        )  # a thread's requests are then one connection's
        command = ["wrk", f"-t{threads}", f"-c{clients}", f"-d{seconds}s", "--timeout=60s"]
        command += [
            f"-s{Path(__file__).with_name('requests.lua')}",
            f"http://127.0.0.1:{server.port}",
        ]
        command += ["--", file.name, str(len(sequence)), str(threads)]
        output = subprocess.check_output(command, text=True)
    requests, failures, p99 = map(float, output.split()[-3:])
    if failures:
        raise RuntimeError(f"{failures:.0f} requests failed:\n{output}")
    return LoadResult(requests / len(sequence), p99)


@contextmanager
def write_in_background(
    server: Client, write: Callable[[], Request], rate: float
) -> Iterator[None]:
    """Send `rate` writes per second on another connection."""
    client, done = Client(server.port), threading.Event()

    def send_writes() -> None:
        while rate and not done.wait(1 / rate):
            client.fetch_bytes(write())

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(send_writes)
        try:
            yield
        finally:
            done.set()
        writer.result()
