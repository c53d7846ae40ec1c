"""A background thread whose lifetime is a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def run_in_background(
    name: str, work: Callable[[threading.Event], object], *, daemon: bool = True
) -> Iterator[None]:
    """Run `work(stopped)` on a thread. On exit, set `stopped` and join the thread."""
    stopped = threading.Event()
    thread = threading.Thread(target=work, args=[stopped], name=name, daemon=daemon)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
