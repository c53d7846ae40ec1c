"""`cimf serve`."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated

import typer
lazy import uvicorn
lazy from fastapi import FastAPI

from app.cli.store import open_store
lazy from app.api.server.draining import install_drain_handler
lazy from app.logs import configure_logging
lazy from app.main import create_app
lazy from app.settings import Settings

LOOPBACK = "127.0.0.1"
SHUTDOWN_TIMEOUT_SECONDS = 25
# A short request releases the GIL about a dozen times. Next to a CPU-bound thread, it would wait
# the default 5 ms to reacquire it each time.
GIL_SWITCH_SECONDS = 0.0005
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def serve_api(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Other machines need a key to be set.")
    ] = LOOPBACK,
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer requests.")] = 1,
) -> None:
    """Serve the API and the console, and retrain on schedule."""
    settings = Settings()
    # Report an unusable database once, instead of once per worker.
    open_store(settings, create=True).close()
    configure_logging(settings.log_level)
    with ExitStack() as stack:
        if workers > 1:
            # prometheus_client reads this at import time, so the parent process must set it.
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="cimf-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = directory
        run_server(create_worker_app, host, port, workers)


def run_server(factory: Callable[[], FastAPI], host: str, port: int, workers: int) -> None:
    # uvicorn re-raises SIGTERM after a graceful shutdown; exit with status 0 instead.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        f"{factory.__module__}:{factory.__name__}",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        http="app.api.server.http_protocol:HttpProtocol",
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=Settings().keep_alive_seconds,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        timeout_worker_healthcheck=60,  # a first start compiles kernels, which delays the response
    )


def create_worker_app() -> FastAPI:
    # Without this, workers would outlive a killed supervisor and keep its port.
    if supervisor := multiprocessing.parent_process():

        def terminate_with_supervisor() -> None:
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=terminate_with_supervisor, daemon=True).start()
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    settings = Settings()
    if settings.drain_seconds:
        install_drain_handler(settings.drain_seconds)
    return create_app(settings)
