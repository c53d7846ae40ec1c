"""Registers the commands, and is the entry point of `cimf`."""

import os
import sys
import tempfile

import typer
lazy from pydantic import ValidationError

from app.cli.demo import run_demo
from app.cli.evaluate import evaluate_methods
from app.cli.import_export import export_files, import_files
from app.cli.rebuild import rebuild_projections
from app.cli.recommend import export_audience, export_recommendations
from app.cli.serve import serve_api
from app.cli.train import train_model
from app.cli.worker import run_worker
lazy from app.field_types import describe_error
lazy from app.storage import StoreError

cli = typer.Typer(
    help="A recommendation service. Settings are CIMF_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command("demo")(run_demo)
cli.command("serve")(serve_api)
cli.command("import")(import_files)
cli.command("export")(export_files)
cli.command("rebuild")(rebuild_projections)
cli.command("train")(train_model)
cli.command("recommend")(export_recommendations)
cli.command("audience")(export_audience)
cli.command("worker")(run_worker)
cli.command("evaluate")(evaluate_methods)


def main() -> None:
    try:
        tempfile.gettempdir()
    except FileNotFoundError:  # a container with a read-only root can still write to shared memory
        os.environ["TMPDIR"] = "/dev/shm"
    try:
        cli()
    except Exception as error:
        if message := _format_user_error(error):
            sys.exit(f"error: {message}")
        raise


def _format_user_error(error: Exception) -> str | None:
    """Return the message of an error that the user can fix, or None if it needs a traceback."""
    if isinstance(error, ValidationError) and error.title == "Settings":
        return "; ".join(
            f"CIMF_{str(detail['loc'][0]).upper()}: {describe_error(detail)}"
            for detail in error.errors()
        )
    return str(error) if isinstance(error, StoreError) else None
