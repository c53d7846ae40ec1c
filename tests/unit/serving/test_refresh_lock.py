"""Threads that wait for a cache refresh share its failure."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.serving.refresh_lock import RefreshLock
from app.storage import UnavailableError


class ObservedLock:
    """A lock that sets `is_contended` when a thread has to wait for it."""

    def __init__(self):
        self._lock, self.is_contended = threading.Lock(), threading.Event()

    def __enter__(self):
        if self._lock.locked():
            self.is_contended.set()
        self._lock.acquire()

    def __exit__(self, *_):
        self._lock.release()


def test_waiter_fails_with_the_holder_and_a_later_refresh_succeeds():
    lock, refreshes = RefreshLock(), []
    lock._lock = observed = ObservedLock()

    def refresh_cache():
        with lock.acquire():
            refreshes.append(1)

    with ThreadPoolExecutor() as pool:
        with pytest.raises(UnavailableError), lock.acquire():
            waiter = pool.submit(refresh_cache)
            assert observed.is_contended.wait(60)
            raise UnavailableError("lock timeout")
        with pytest.raises(UnavailableError, match="lock timeout"):
            waiter.result()
    assert (refreshes, lock.has_failed) == ([], True)
    refresh_cache()
    assert (refreshes, lock.has_failed) == ([1], False)
