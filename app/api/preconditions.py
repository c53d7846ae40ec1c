"""Conditional requests: `If-Match` and `If-None-Match`, as in section 13 of RFC 9110."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

from fastapi import Header
from pydantic import WithJsonSchema

from app.api.problems import Problem
from app.etags import compute_etag

# A header may be repeated, and each line is a comma-separated list. A client sends one string.
_HeaderLines = Annotated[list[str] | None, WithJsonSchema({"type": "string"})]
IfMatch = Annotated[
    _HeaderLines,
    Header(description="Fail with 412 unless the resource has one of these ETags. `*` is any."),
]
IfNoneMatch = Annotated[
    _HeaderLines,
    Header(description="Return 304 (GET) or 412 if it has one of these ETags. `*` is any."),
]

_ENTITY_TAG = re.compile(r'(W/)?("[^"]*")')


class Preconditions(NamedTuple):
    """A request's header lines. The methods take the current ETag, or None without a resource."""

    if_match: Sequence[str] | None
    if_none_match: Sequence[str] | None

    def is_not_modified(self, etag: str | None) -> bool:
        """Return whether `If-None-Match` matches. Raises a 412 if `If-Match` does not."""
        if self.if_match and not _has_match(self.if_match, etag, allow_weak=False):
            state = "does not exist" if etag is None else f"now has the ETag {etag}"
            raise Problem(412, f"If-Match does not match: the resource {state}")
        return _has_match(self.if_none_match or (), etag, allow_weak=True)

    def validate_write(self, etag: str | None) -> None:
        """Raise a 412 unless both conditions hold."""
        if self.is_not_modified(etag):
            raise Problem(412, f"If-None-Match matches: the resource exists, with the ETag {etag}")


def require_match(if_match: Sequence[str] | None) -> Callable[[object], None]:
    """Return a function that raises a 412 unless its argument's ETag satisfies `if_match`."""
    return lambda value: Preconditions(if_match, None).validate_write(compute_etag(value))


def _has_match(lines: Sequence[str], etag: str | None, *, allow_weak: bool) -> bool:
    if etag is None:
        return False
    return any(line.strip() == "*" for line in lines) or any(
        tag == etag and (allow_weak or not weak_prefix)
        for line in lines
        for weak_prefix, tag in _ENTITY_TAG.findall(line)
    )
