"""The lock that serializes the refreshes of one cache from the database."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.storage import UnavailableError


class RefreshLock:
    """If the database fails the thread that holds the lock, the waiting threads fail with it.

    Otherwise each of them would repeat the read in turn, and their timeouts would add up.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure_count, self._failure_message = 0, ""
        self.has_failed = False  # whether the latest refresh raised UnavailableError

    @contextmanager
    def acquire(self) -> Iterator[None]:
        failure_count = self._failure_count
        with self._lock:
            if self._failure_count != failure_count:
                raise UnavailableError(self._failure_message)
            try:
                yield
            except UnavailableError as error:
                self._failure_count += 1
                self._failure_message, self.has_failed = str(error), True
                raise
            self.has_failed = False

    def try_acquire(self) -> bool:
        """Take the lock without waiting, for the event loop. On success, call `release`."""
        return self._lock.acquire(blocking=False)

    def release(self) -> None:
        self._lock.release()
