"""`cimf worker`."""

import logging
import signal
import threading

from app.cli.store import open_store
lazy from app.logs import configure_logging
lazy from app.numerics.jit.precompile import load_kernels_in_background
lazy from app.settings import Settings
lazy from app.training.scheduler.service import TrainingScheduler


def run_worker() -> None:
    """Train on schedule and on request, and serve nothing.

    Set CIMF_TRAIN_IN_SERVER=false on the servers to leave all training to workers.
    """
    settings = Settings(train_in_server=True)
    configure_logging(settings.log_level)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with open_store(settings, create=True) as store:
        training = TrainingScheduler(store, settings)
        training.start()
        logging.getLogger(__name__).info("waiting for runs")
        with load_kernels_in_background("training"):
            stopping.wait()
        training.stop()
