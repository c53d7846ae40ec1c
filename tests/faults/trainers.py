"""Finding a server's trainer process, and pausing it at a specific stage."""

import signal
import time
from contextlib import contextmanager, suppress

import psutil
import sqlalchemy as sa

from app.training.scheduler.process import TrainerProcess
from tests.support.processes import wait_until

SELECT_UNPUBLISHED_CHUNKS = sa.text(
    "SELECT 1 FROM model_chunks WHERE run_id = :id AND run_id NOT IN (SELECT run_id FROM models)"
)


def find_trainer_process(command):
    def find_process():
        for process in command.list_processes():
            with suppress(psutil.NoSuchProcess):
                if TrainerProcess.__module__ in process.cmdline():
                    return process
        return None

    return wait_until(find_process)


def suspend_between_writes(command, store):
    """Send SIGSTOP just after a heartbeat, while the process does not hold the write lock."""
    select_lease = sa.text("SELECT lease_until FROM runs WHERE status = 'running'")
    initial_lease = store._database.fetch_rows(select_lease)
    wait_until(lambda: store._database.fetch_rows(select_lease) != initial_lease)
    with store._database.begin_write():
        command.process.send_signal(signal.SIGSTOP)


@contextmanager
def pause_before_publish(store, run_id):
    """Hold the write lock after the model's chunks are stored, and before it is published.

    The lock is fair, so this nearly always acquires it between two of the trainer's transactions.
    Yields whether it did.
    """
    while not store.runs.get_by_id(run_id).finished:
        with store._database.begin_write() as tx:
            if tx.connection.execute(SELECT_UNPUBLISHED_CHUNKS, {"id": run_id}).all():
                yield True
                return
            time.sleep(0.02)
    yield False
