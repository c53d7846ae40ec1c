"""Parallel compilation of the recorded kernel signatures, ahead of their first use.

numba compiles a kernel at its first call, on one core. Here several subprocesses compile into the
shared disk cache, and this process loads each kernel as it appears.
"""

import fcntl
import gc
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, override

from joblib import cpu_count
from numba.core import event

from app.background import run_in_background
from app.numerics.jit.signatures import KernelGroup, KernelSignature, read_signatures
from app.subprocesses import launch_module

MAX_PROCESSES = 4  # each uses about 300 MB, and compiles numba's own routines again
POLL_SECONDS = 0.15
PROGRESS_INTERVAL_SECONDS = 0.5

log = logging.getLogger(__name__)
_loaded_groups: set[KernelGroup] = set()


def load_kernels(*groups: KernelGroup, progress: Callable[[str], object] = log.info) -> None:
    """Load these groups into this process. `progress` is called only if a kernel is not cached."""
    for _ in _iter_loading(groups, progress, compile_here=True):
        pass


@contextmanager
def load_kernels_in_background(
    *groups: KernelGroup, first: KernelGroup | None = None
) -> Iterator[None]:
    """Wait for the group `first`, and then load `groups` in a thread.

    Only subprocesses compile, because compiling here would hold the GIL that requests need.
    """
    ordered = [first, *groups] if first else groups
    with closing(_iter_loading(ordered, log.info, compile_here=False)) as pending:
        for signature in pending:
            if first not in signature.groups:
                break

        def load_remaining(stopped: threading.Event) -> None:
            for _ in pending:
                if stopped.is_set():
                    break

        with run_in_background("kernels", load_remaining, daemon=False):
            yield


def _iter_loading(
    groups: Sequence[KernelGroup], progress: Callable[[str], object], *, compile_here: bool
) -> Generator[KernelSignature]:
    """Load each signature, yielding the pending one at every poll so that the caller can stop."""
    signatures = [] if _loaded_groups.issuperset(groups) else read_signatures(*groups)
    queue, feeders, reported_at = iter(signatures), None, float("-inf")
    with ExitStack() as stack:
        for loaded_count, signature in enumerate(signatures):
            yield signature
            while not _load_from_cache(signature):
                if time.monotonic() > reported_at + PROGRESS_INTERVAL_SECONDS:
                    progress(f"compiling kernels: {loaded_count} of {len(signatures)}")
                    reported_at = time.monotonic()
                cache_directory = signature.kernel.stats.cache_path
                if feeders is None and _acquire_compile_lock(cache_directory, stack):
                    count = min(cpu_count(), MAX_PROCESSES) - compile_here if cache_directory else 0
                    feeders = stack.enter_context(_run_compiler_processes(queue, count))
                if feeders is not None and not any(feeder.is_alive() for feeder in feeders):
                    # There is no cache, the subprocess died, or the signature is stale.
                    signature.compile_kernel()
                    break
                if feeders and compile_here and (next_signature := next(queue, None)):
                    _compile_without_gc(next_signature)
                else:
                    time.sleep(POLL_SECONDS)
                yield signature
    _loaded_groups.update(groups)


def _acquire_compile_lock(cache_directory: str | None, stack: ExitStack) -> bool:
    """Try to become the one process that compiles into this cache, until `stack` closes."""
    if cache_directory:
        lock_path = Path(cache_directory).with_name("compiling.lock")
        with ExitStack() as opened:
            lock_file = opened.enter_context(lock_path.open("a"))
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            stack.push(opened.pop_all())
    return True


class _CacheMiss(BaseException):
    """Not an `Exception`, which numba and `compile_kernel` would catch."""


class _CompilationBlocker(event.Listener):
    """Aborts a compilation in this thread. numba starts one only after a cache miss."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    @override
    def on_start(self, _: Any) -> None:
        if threading.current_thread() is self._thread:
            raise _CacheMiss

    @override
    def on_end(self, _: Any) -> None:
        pass


def _load_from_cache(signature: KernelSignature) -> bool:
    """Return False if the kernel has yet to be compiled."""
    install_listener: Any = event.install_listener
    with suppress(_CacheMiss), install_listener("numba:compile", _CompilationBlocker()):
        signature.compile_kernel()
        return True
    return False


def _compile_without_gc(signature: KernelSignature) -> None:
    """Most objects that compilation creates stay alive, so collecting only slows it down."""
    gc.disable()
    try:
        signature.compile_kernel()
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _run_compiler_processes(
    queue: Iterator[KernelSignature], count: int
) -> Iterator[list[threading.Thread]]:
    """Yield one feeder thread per subprocess. A feeder exits when `queue` is exhausted."""
    with ExitStack() as stack:
        feeders = []
        for _ in range(count):
            process = stack.enter_context(launch_module(__name__, stdout=subprocess.PIPE))
            feeder = threading.Thread(target=_send_signatures, args=[process, queue], daemon=True)
            feeder.start()
            feeders.append(feeder)
            stack.callback(feeder.join)
            stack.callback(process.kill)
        yield feeders


def _send_signatures(process: subprocess.Popen[bytes], queue: Iterator[KernelSignature]) -> None:
    """Send one signature at a time. The subprocess acknowledges each with an empty line."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        for signature in queue:
            process.stdin.write(f"{json.dumps(signature)}\n".encode())
            if not process.stdout.readline():
                return


def _serve_compile_requests() -> None:
    """Compile in threads, and exit as soon as stdin closes, which it does if the parent dies."""

    def handle_request(line: str) -> None:
        try:
            _compile_without_gc(KernelSignature(*json.loads(line)))
        finally:
            os.write(sys.stdout.fileno(), b"\n")

    with suppress(KeyboardInterrupt):
        for line in sys.stdin:
            threading.Thread(target=handle_request, args=[line]).start()
    os._exit(0)


if __name__ == "__main__":
    _serve_compile_requests()
