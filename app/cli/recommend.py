"""`cimf recommend` and `cimf audience`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
lazy from joblib import cpu_count
lazy from pydantic import ValidationError

from app.cli.read_options import to_option_name
from app.cli.store import open_store
from app.cli.terminal import show_progress
lazy from app.api.schemas.list_requests import TrendingQuery
lazy from app.field_types import describe_error
lazy from app.io.exporting.audience_export import write_audience
lazy from app.io.exporting.batch_recommend import write_recommendations
lazy from app.serving.scenarios import Variant
lazy from app.serving.schemas.list_request import ListRequest
lazy from app.settings import Settings

Repeatable = list[str] | None
OutputFile = Annotated[Path, Argument(help="Ends in .parquet, .csv or .jsonl.", dir_okay=False)]
IncludeRated = Annotated[bool | None, Option(help="Keep rated and consumed items.")]
ExcludeEvents = Annotated[
    Repeatable, Option(help="As in a query: view:1h, purchase:30d, like:never, cart:forever.")
]
Workers = Annotated[int | None, Option(min=1, help="Processes (one for each core).")]


def export_recommendations(
    file: OutputFile,
    kind: Annotated[
        Literal["recommendations", "again", "recent", "popular", "trending"],
        Option("--list", help="The kind of list."),
    ] = "recommendations",
    n: Annotated[int | None, Option("--n", "-n", help="Entries for each user (10).")] = None,
    scenario: Annotated[str | None, Option(help="Start from its saved controls.")] = None,
    filter: Annotated[
        Repeatable, Option(help="As in a query: genre:Crime, created_at>=now-7d, or JSON.")
    ] = None,
    max_per: Annotated[Repeatable, Option(help="As in a query: director:2.")] = None,
    candidates: Annotated[Repeatable, Option(help="Rank only these items. Repeat it.")] = None,
    exclude: Annotated[Repeatable, Option(help="Leave this item out. Repeat it.")] = None,
    max_ratings: Annotated[
        int | None, Option(help="Keep items with at most this many interactions.")
    ] = None,
    diversity: Annotated[float | None, Option(help="From 0 to 1.")] = None,
    days: Annotated[float | None, Option(help="How far back a trend looks.")] = None,
    include_rated: IncludeRated = None,
    exclude_events: ExcludeEvents = None,
    include_attributes: Annotated[bool | None, Option(help="Add the attributes.")] = None,
    explain: Annotated[bool | None, Option(help="Add the explanations.")] = None,
    controls: Annotated[
        str,
        Option(help="Any controls, such as boost and pin, as a body's JSON.", show_default=False),
    ] = "{}",
    record: Annotated[bool, Option(help="Count the lists in the scenario's results.")] = True,
    workers: Workers = None,
) -> None:
    """Write every user's list to a file, with one row for each entry."""
    request = _build_request(
        kind,
        controls,
        n=n,
        filter=filter,
        max_per=max_per,
        candidates=candidates,
        exclude=exclude,
        max_ratings=max_ratings,
        diversity=diversity,
        days=days,
        include_rated=include_rated,
        exclude_events=exclude_events,
        include_attributes=include_attributes,
        explain=explain,
        scenario=scenario,
    )
    settings = Settings()
    with (
        open_store(settings) as store,
        show_progress("No file was written.") as progress,
    ):
        summary = write_recommendations(
            store, settings, request, file, progress, workers=workers or cpu_count(), record=record
        )
    for note in summary.notes:
        typer.echo(note, err=True)
    typer.echo(f"Wrote {summary.entry_count:,} entries for {summary.user_count:,} users to {file}")


def export_audience(
    item_id: Annotated[str, Argument(help="The item to find users for.")],
    file: OutputFile,
    n: Annotated[int, Option("--n", "-n", min=1, help="How many users.")] = 100,
    include_rated: IncludeRated = None,
    exclude_events: ExcludeEvents = None,
    workers: Workers = None,
) -> None:
    """Write the users who are likeliest to choose an item to a file, the likeliest first."""
    controls = _build_request(
        "recommendations", "{}", include_rated=include_rated, exclude_events=exclude_events
    )
    settings, workers = Settings(), workers or cpu_count()
    with open_store(settings) as store, show_progress("No file was written.") as progress:
        user_count = write_audience(
            store, settings, item_id, controls, file, progress, size=n, workers=workers
        )
        if not store.models.get_serving():
            typer.echo("No model has been trained, so the users are ranked by activity.", err=True)
    typer.echo(f"Wrote {user_count:,} users to {file}")


def _build_request(kind: str, controls: str, **options: Any) -> ListRequest:
    """Combine the options with the `controls` JSON, as a request combines with a scenario."""
    try:
        values = {name: value for name, value in options.items() if value is not None}
        request = ListRequest.from_validated(TrendingQuery.model_validate(values), kind=kind)
        return Variant.model_validate_json(controls, strict=True).apply_to_request(request)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        option = to_option_name("controls" if error.title == "Variant" else first["loc"][0])
        message = describe_error(first)
        raise typer.BadParameter(f"{field}: {message}".lstrip(": "), param_hint=option) from None
