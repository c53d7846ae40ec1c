"""`cimf evaluate`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
lazy from pydantic import ValidationError
lazy from rich.console import Console

from app.cli.read_options import to_option_name, with_read_options
from app.cli.store import open_store
from app.cli.terminal import show_progress
lazy from app.evaluation.config import EvaluationConfig
lazy from app.evaluation.cross_validation import cross_validate
lazy from app.evaluation.reports import html_report, terminal
lazy from app.evaluation.temporal_evaluation import evaluate_temporal_split
lazy from app.field_types import describe_error
lazy from app.io.importing.importer import import_path
lazy from app.io.report import ImportValidationError, ProgressCallback
lazy from app.numerics.workers import ThreadWorkers
lazy from app.settings import Settings
lazy from app.splitting import temporal
lazy from app.splitting.dataset import EvaluationDataset
lazy from app.splitting.errors import EvaluationError
lazy from app.storage import open_temporary_store

if TYPE_CHECKING:  # typer evaluates annotations, which would resolve a lazy import
    from app.io.options import ReadOptions

METHODS_HELP = (
    "On folds: cimf, pmf, rsvd, ismf, psmf, csmf, jsmf, ubcf, ibcf (together: paper); "
    "item-cosine, item-pearson, item-adjusted, item-coupled (together: item-based); mean, biases. "
    "In time: trending, sequential-rules, frequency, item-knn, ease, tfidf, tifu-knn. On either: "
    "popular, and served, the production model. By default, all that the data allows."
)
SPLITS_HELP = (
    "Folds: kfold, cold-item, cold-user or time. In time: last, leave-one-out, replay, discover, "
    "cart or cold. By default replay for a dated log of events, and otherwise kfold."
)
FOLD_OPTIONS = ("folds", "given", "ranked_users")


def _check_writable(path: Path | None) -> Path | None:
    """Reject an unwritable output path before a long evaluation starts."""
    if (
        path
        and not path.exists()
        and not (path.parent.is_dir() and os.access(path.parent, os.W_OK))
    ):
        raise typer.BadParameter(f"cannot write in the directory {str(path.parent)!r}")
    return path


def _make_output_option(name: str, help_text: str) -> Any:
    return typer.Option(
        name, help=help_text, dir_okay=False, writable=True, callback=_check_writable
    )


@with_read_options
def evaluate_methods(
    context: typer.Context,
    path: Annotated[
        Path | None, typer.Argument(help="What `cimf import` reads. By default, the stored data.")
    ] = None,
    methods: Annotated[str | None, typer.Option(help=METHODS_HELP, metavar="A,B")] = None,
    dims: Annotated[str, typer.Option(help="Sizes of the factorisations.", metavar="N,M")] = "10",
    attributes: Annotated[
        str | None, typer.Option(help="Use only these item attributes.", metavar="A,B")
    ] = None,
    split: Annotated[str | None, typer.Option(help=SPLITS_HELP)] = None,
    folds: Annotated[int, typer.Option(help="Folds, or windows in time.")] = 5,
    given: Annotated[int, typer.Option(help="Events that a cold user or item keeps.")] = 0,
    seed: Annotated[int, typer.Option(help="Decides the splits and every random start.")] = 0,
    ranked_users: Annotated[int, typer.Option(help="Users whose lists are scored a fold.")] = 200,
    lists: Annotated[
        int, typer.Option(help="The most lists that a split in time asks for.")
    ] = 10_000,
    neighbours: Annotated[int, typer.Option(help="Neighbours stored by item-* methods.")] = 50,
    min_common: Annotated[int, typer.Option(help="Raters that they must have in common.")] = 5,
    shrinkage: Annotated[
        float, typer.Option(help="Common raters that halve a similarity. 0: the unshrunk form.")
    ] = 100,
    json_file: Annotated[
        Path | None, _make_output_option("--json", "Write every figure here.")
    ] = None,
    html_file: Annotated[
        Path | None, _make_output_option("--html", "Write a report with plots here.")
    ] = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Compare methods on held-out data. Nothing stored is changed.

    With no path, `--zeros ratings` scores the stored interactions as ratings of 0.
    """
    try:
        options = {name: context.params[name] for name in EvaluationConfig.model_fields}
        config = EvaluationConfig(**options | {"split": split or "kfold"})
    except ValidationError as error:
        first = error.errors()[0]
        message = f"{first['input']!r}: {describe_error(first)}"
        raise typer.BadParameter(message, param_hint=to_option_name(first["loc"][0])) from None
    fold_options = [name for name in FOLD_OPTIONS if _is_on_command_line(context, name)]
    if config.is_temporal and fold_options:
        raise typer.BadParameter(
            f"--split {split} has no folds", param_hint=to_option_name(fold_options[0])
        )
    if not path and (unused := read_options.model_fields_set - {"zeros"}):
        raise typer.BadParameter("it needs a path to read", param_hint=to_option_name(min(unused)))
    with show_progress("Nothing was evaluated.") as progress:
        try:
            dataset = (
                _read_files(path, read_options, progress) if path else _read_store(read_options)
            )
            source = typer.format_filename(path.resolve().name) if path else "the stored data"
            if not (split or fold_options or dataset.has_ratings) and temporal.has_temporal_order(
                dataset
            ):
                config = config.model_copy(update={"split": "replay"})
            dataset, evaluate = (
                dataset.select_attributes(config.attributes),
                evaluate_temporal_split if config.is_temporal else cross_validate,
            )
            with ThreadWorkers(Settings().train_threads) as workers:
                report = evaluate(dataset, config, source, workers, progress)
        except EvaluationError as error:
            raise ImportValidationError(str(error)) from None
    terminal.print_report(report, Console())
    with show_progress("Nothing was written."):  # reports a full disk without a traceback
        if json_file:
            json_file.write_text(report.model_dump_json(indent=2), "utf-8")
        if html_file:
            html_file.write_text(html_report.render_html(report), "utf-8")


def _is_on_command_line(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _read_store(options: ReadOptions) -> EvaluationDataset:
    settings = Settings()
    with (
        open_store(settings) as store,
        store.open_snapshot() as snapshot,
    ):
        return EvaluationDataset.from_snapshot(
            snapshot, interactions_as_zeros=options.zeros == "ratings"
        )


def _read_files(path: Path, options: ReadOptions, progress: ProgressCallback) -> EvaluationDataset:
    """Import into a temporary store, so that files are interpreted as `cimf import` does."""
    limit = Settings().max_unpacked_bytes
    with open_temporary_store() as store:
        imported = import_path(store, path, options, max_bytes=limit, progress=progress)
        if imported.skipped.count:
            typer.echo(f"Bad rows skipped: {imported.skipped.count:,}", err=True)
        with store.open_snapshot() as snapshot:
            return EvaluationDataset.from_snapshot(snapshot)
