"""`cimf train`."""

import signal
import threading
from contextlib import suppress

import typer
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Table

from app.cli.store import open_store
lazy from app.settings import Settings
lazy from app.storage import Run, Store, StoreError
lazy from app.training.scheduler.trainer import run_training

METRICS = {"rmse": "RMSE", "mae": "MAE", "ndcg": "NDCG", "recall": "Recall"}
METHODS = {
    "model": "model",
    "trending": "trending",
    "sequential_rules": "sequential rules",
    "frequency": "own frequency",
    "popularity": "popularity",
    "biases": "biases",
}


def train_model() -> None:
    """Train and publish a model now. Running servers load it at once."""
    settings = Settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_store(settings) as store:
        train_and_report(store, settings)


def train_and_report(store: Store, settings: Settings) -> None:
    run_id, done = store.runs.request_run().id, threading.Event()
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("queued", total=1)

        # Progress comes from the database, because a server may claim the run first.
        def poll_progress() -> None:
            while not done.wait(0.2):
                with suppress(StoreError):
                    run = store.runs.get_by_id(run_id)
                    bar.update(task, description=run.stage or run.status, completed=run.progress)

        threading.Thread(target=poll_progress, daemon=True).start()
        try:
            run = run_training(store, settings, run_id)
        finally:
            done.set()
    _print_run_report(run)


def _print_run_report(run: Run) -> None:
    if run.status == "succeeded":
        counts = ", ".join(f"{count:,} {name}" for name, count in (run.counts or {}).items())
        typer.echo(f"Run {run.id} succeeded: model {run.model_version}, from {counts}.")
    else:
        typer.echo(f"Run {run.id} {run.status}: {run.error or run.reason}", err=bool(run.error))
    report = run.report or {}
    if metric_names := [name for name in METRICS if name in report.get("model", {})]:
        table = Table("Held out", *(METRICS[name] for name in metric_names), box=box.SIMPLE)
        for method, label in METHODS.items():
            if metrics := report.get(method):
                table.add_row(
                    label,
                    *(f"{metrics[name]:.3f}" if name in metrics else "" for name in metric_names),
                )
        Console().print(table)
        typer.echo(report["split_reason"])
    if check := report.get("calibration"):
        typer.echo(
            f"Scores predicted that the top 10 hold {check['predicted']:.1%} of the held-out "
            f"choices, and they held {check['observed']:.1%}."
        )
    if run.error:
        raise typer.Exit(1)
