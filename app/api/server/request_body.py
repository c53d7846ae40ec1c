"""Reads request bodies, whole, chunked or gzipped, within the size and time limits."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from starlette.requests import Request

from app.api.problems import Problem
from app.api.server.authorization import Headers
from app.api.server.capacity import Reservation

BODY_TIMEOUT_SECONDS = 30
MAX_JSON_VALUES = 2_000_000  # a two-byte value takes tens of bytes once parsed

_JSON_MEDIA_TYPES = (b"application/json", b"application/merge-patch+json")
_MAX_CHUNK_BYTES = 2**18
_GZIP_WBITS = 16 + zlib.MAX_WBITS


def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Stream the body. `limit` bounds its bytes both before and after decompression."""
    headers = dict(request.scope["headers"])
    if _get_content_length(headers) > limit:
        raise _make_size_problem(limit)
    encoding = headers.get(b"content-encoding", b"").lower()
    if encoding in (b"", b"identity"):
        return _stream_raw(request, limit)
    if encoding in (b"gzip", b"x-gzip"):
        return _stream_decompressed(_stream_raw(request, limit), limit)
    detail = "the only `Content-Encoding` that is understood is gzip"
    raise Problem(415, detail, headers={"Accept-Encoding": "gzip"})


async def read_json(request: Request, limit: int, reservation: Reservation) -> bytes:
    headers = dict(request.scope["headers"])
    body = stream_body(request, limit)
    if (
        headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        not in _JSON_MEDIA_TYPES
    ):
        raise Problem(415, "send the body with `Content-Type: application/json`")
    reservation.reserve_bytes(_get_content_length(headers))
    parts, size, value_count = [], 0, 0
    async for chunk in body:
        parts.append(chunk)
        size += len(chunk)
        reservation.reserve_bytes(size)
        value_count += len(chunk) - len(chunk.translate(None, b",[{"))
        if value_count > MAX_JSON_VALUES:
            raise Problem(413, f"the body holds over {MAX_JSON_VALUES:,} values: split the batch")
    return b"".join(parts)


async def _stream_raw(request: Request, limit: int) -> AsyncIterator[bytes]:
    size, has_more = 0, True
    while has_more:
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise Problem(408, f"the body stalled for {BODY_TIMEOUT_SECONDS} seconds") from None
        if message["type"] == "http.disconnect":
            raise Problem(400, "the connection closed before the body ended")
        chunk, has_more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        if size > limit:
            raise _make_size_problem(limit)
        yield chunk


async def _stream_decompressed(
    compressed: AsyncIterator[bytes], limit: int
) -> AsyncIterator[bytes]:
    size, member = 0, zlib.decompressobj(_GZIP_WBITS)
    async for remaining in compressed:
        while remaining:
            if member.eof:  # a gzip stream may have several members
                member = zlib.decompressobj(_GZIP_WBITS)
            try:
                chunk = member.decompress(remaining, _MAX_CHUNK_BYTES)
            except zlib.error:
                raise Problem(400, "the body is not the gzip that its header says") from None
            remaining = member.unused_data if member.eof else member.unconsumed_tail
            size += len(chunk)
            if size > limit:
                raise _make_size_problem(limit)
            yield chunk
            await asyncio.sleep(0)  # yield to the loop: input can expand a thousandfold
    if not member.eof:
        raise Problem(400, "the gzip body is cut short")


def _get_content_length(headers: Headers) -> int:
    return int(headers.get(b"content-length", 0))


def _make_size_problem(limit: int) -> Problem:
    return Problem(413, f"the body is larger than the limit of {limit:,} bytes")
