"""The drain period, in which a worker still serves after SIGTERM.

A load balancer may route to a server for some seconds after telling it to stop.
"""

import logging
import signal
import threading
from typing import Any

DRAINING = threading.Event()  # fails the readiness probe, and ends keep-alive

log = logging.getLogger(__name__)


def install_drain_handler(drain_seconds: float) -> None:
    """Pass the first SIGTERM to its current handler only after `drain_seconds`."""
    terminate: Any = signal.getsignal(signal.SIGTERM)

    def start_draining(*arguments: Any) -> None:
        if not DRAINING.is_set():
            DRAINING.set()
            log.info("draining for %g seconds", drain_seconds)
            timer = threading.Timer(drain_seconds, terminate, arguments)
            timer.daemon = True
            timer.start()

    signal.signal(signal.SIGTERM, start_draining)
