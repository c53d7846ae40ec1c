"""Cooperative cancellation of long-running work whose client has disconnected."""

import threading
from contextvars import ContextVar

# The executor stores an event here, and sets it from another thread to cancel the work.
CANCELLATION_EVENT: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class RequestCancelledError(Exception):
    """The client disconnected before the work finished."""


def raise_if_cancelled() -> None:
    """Call this at safe points in any loop whose length depends on the request."""
    if (event := CANCELLATION_EVENT.get()) and event.is_set():
        raise RequestCancelledError("the client disconnected")
