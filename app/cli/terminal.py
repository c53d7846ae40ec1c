"""Terminal output for commands that read or write files: progress bars and error messages."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer
lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

lazy from app.io.report import BadRows, ImportValidationError, ProgressCallback

MAX_BAD_ROWS_SHOWN = 20


@contextmanager
def show_progress(failure_note: str) -> Iterator[ProgressCallback]:
    """Show a progress bar on a terminal, and exit with status 1 on a validation or OS error.

    `failure_note` is printed after a validation error, to say what state the command left.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are deleted
    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("Starting", total=1)
    try:
        with bar:
            yield lambda stage, fraction: bar.update(
                task, description=escape(_escape_control_codes(stage)), completed=fraction
            )
    except ImportValidationError as error:
        print_lines([str(error), *format_bad_rows(error.bad_rows), failure_note], err=True)
        raise typer.Exit(1) from None
    except OSError as error:
        print_lines([str(error)], err=True)
        raise typer.Exit(1) from None


def format_bad_rows(bad_rows: BadRows) -> Iterator[str]:
    yield from (
        f"  {row.file} line {row.line}: {row.reason}" for row in bad_rows.first[:MAX_BAD_ROWS_SHOWN]
    )
    if bad_rows.count > MAX_BAD_ROWS_SHOWN:
        yield f"  and {bad_rows.count - MAX_BAD_ROWS_SHOWN:,} more"


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    typer.echo("\n".join(map(_escape_control_codes, lines)), err=err)


def _escape_control_codes(text: str) -> str:
    """Escape non-printable characters, which a terminal could interpret as commands."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
