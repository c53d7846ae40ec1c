"""A server's background work on the store: expiry of impressions, and compaction of all counts."""

import logging
import threading
import time
from contextlib import suppress

from app.storage.errors import UnavailableError
from app.storage.store import Store

POLL_SECONDS = 1
# Deltas are compacted once they are this old. A worker that lags further reloads all counts.
COMPACTION_SECONDS = 10
SWEEP_SECONDS = 3600  # between the sweeps that merge old interaction counts
STEP_PAUSE_FACTOR = 2  # the pause after a step that leaves work, as a multiple of its duration

log = logging.getLogger(__name__)


def run_maintenance(store: Store, stopped: threading.Event) -> None:
    """Run until `stopped` is set. Any number of workers may do so at once."""
    counts, revision, compaction_time, pause = store.impression_counts, 0, 0.0, 0.0
    sweep_time = time.monotonic() + SWEEP_SECONDS
    while not stopped.wait(pause):
        start, pause = time.monotonic(), POLL_SECONDS
        if start >= sweep_time:
            store.eraser.request_sweep()
            sweep_time = start + SWEEP_SECONDS
        try:
            is_due = start >= compaction_time
            if is_due and not counts.compact_deltas(revision):
                revision, compaction_time = counts.get_revision(), start + COMPACTION_SECONDS
            elif is_due or store.shown_lists.delete_expired_batch():
                pause = STEP_PAUSE_FACTOR * (time.monotonic() - start)
        except UnavailableError:
            continue  # requests and the readiness probe report the outage
        except Exception:
            log.exception("failed to expire or compact impressions")
    with suppress(UnavailableError):  # erases the deltas of users that were just deleted
        counts.compact_deltas(counts.get_revision())
