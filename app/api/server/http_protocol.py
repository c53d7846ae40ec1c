"""uvicorn's httptools protocol, with fixes for h2c upgrades, long URLs and stalled readers.

The other parsers do not fit: h11 takes three times as long, and zttp allows only shorter URLs. This
subclass relies on uvicorn's internals, so pyproject.toml bounds its version.
"""

import asyncio
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.server.draining import DRAINING
from app.api.server.request_body import BODY_TIMEOUT_SECONDS

MAX_URL_BYTES = 4 * 2**20  # fits a maximum-length `exclude` list of UUIDs
MAX_HEAD_BYTES = 2 * MAX_URL_BYTES


class _CoalescingTransport:
    """Sends a 200 response's head with its body. uvicorn makes a system call for each."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.close, self.is_closing = transport.close, transport.is_closing
        self._head: bytes | None = None  # empty once it is sent

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(self._head + data if self._head else data)
            self._head = b""


class HttpProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None  # None except while the request line and headers arrive

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The URL and headers are too long.")

    def _parse_data(self, data: bytes | memoryview) -> None:
        """Feed the parser, and reparse a request with an `Upgrade` header without that header.

        Java and `curl --http2` send `Upgrade: h2c`, after which httptools discards the body.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                method, version = self.parser.get_method(), self.parser.get_http_version()
                if method == b"CONNECT":
                    raise httptools.HttpParserError from None
                lines = [b"%s %s HTTP/%s" % (method, self.url, version.encode())]
                lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            self.url, _, query = self.url.partition(b"?")  # httptools splits only up to 64 KiB
            super().on_headers_complete()
            self.scope["query_string"] = query
            if self.scope["method"] != "HEAD":
                self.cycle.transport = cast(asyncio.Transport, _CoalescingTransport(self.transport))
            if DRAINING.is_set():
                self.cycle.keep_alive = False

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._abort_if_stalled(None)

    def _abort_if_stalled(self, previous_state: tuple[object, int] | None) -> None:
        """Abort a connection whose client stopped reading, to free its buffered response."""
        buffered_bytes = self.transport.get_write_buffer_size()
        if (self.cycle, buffered_bytes) == previous_state:
            self.transport.abort()
        elif buffered_bytes:
            self.loop.call_later(
                BODY_TIMEOUT_SECONDS, self._abort_if_stalled, (self.cycle, buffered_bytes)
            )
