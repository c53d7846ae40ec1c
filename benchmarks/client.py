"""A keep-alive HTTP client with low overhead per request."""

import time
from collections.abc import Iterable, Sequence
from http.client import HTTPConnection
from statistics import median
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from benchmarks.context import measure_time

BATCH_SIZE = 10_000
STALE_SECONDS = 1  # a server may have closed a connection that was idle for longer


class Request(NamedTuple):
    path: str
    body: Any = None
    explicit_method: str | None = None
    headers: dict[str, str] | None = None

    @property
    def method(self) -> str:
        return self.explicit_method or ("GET" if self.body is None else "POST")

    @property
    def content(self) -> bytes:
        if self.body is None:
            return b""
        return self.body if isinstance(self.body, bytes) else to_json(self.body)


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.connection = HTTPConnection("127.0.0.1", port, timeout=1800)
        self._last_response_time = 0.0

    def send_request(self, request: Request) -> None:
        if time.monotonic() > self._last_response_time + STALE_SECONDS:
            self.connection.close()
        headers = {"content-type": "application/json"} | (request.headers or {})
        self.connection.request(request.method, request.path, request.content or None, headers)

    def fetch_bytes(self, request: Request) -> bytes:
        self.send_request(request)
        response = self.connection.getresponse()
        content, self._last_response_time = response.read(), time.monotonic()
        if response.status >= 300:
            raise RuntimeError(f"{request.path} gave {response.status}: {content[:500]!r}")
        return content

    def fetch_json(self, path: str, body: Any = None, method: str | None = None) -> Any:
        return from_json(self.fetch_bytes(Request(path, body, method)))

    def measure_ms(self, request: Request) -> float:
        return 1000 * measure_time(lambda: self.fetch_bytes(request))[0]

    def measure_median_ms(self, requests: Iterable[Request]) -> float:
        return median(map(self.measure_ms, requests))

    def post_all(self, path: str, records: Sequence[Any]) -> float:
        """Post in batches, and return records per second. JSON encoding is not timed."""
        bodies = [
            to_json(records[start : start + BATCH_SIZE])
            for start in range(0, len(records), BATCH_SIZE)
        ]
        return (
            len(records) / measure_time(lambda: [self.fetch_json(path, body) for body in bodies])[0]
        )

    def retrain(self) -> float:
        """Run training to completion, and return its duration in seconds."""
        started, run = time.perf_counter(), self.fetch_json("/admin/retrain", {})
        while run["status"] in ("queued", "running"):
            time.sleep(0.1)
            run = self.fetch_json(f"/admin/runs/{run['id']}")
        if run["status"] != "succeeded":
            raise RuntimeError(f"training did not succeed: {run}")
        return time.perf_counter() - started
