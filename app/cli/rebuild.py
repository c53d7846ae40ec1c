"""`cimf rebuild`."""

import typer

from app.cli.store import open_store
lazy from app.settings import Settings


def rebuild_projections() -> None:
    """Rebuild histories and counts from the tables of ratings and events.

    Needed only after those tables were changed by SQL. Writes wait until it is done.
    """
    settings = Settings()
    with open_store(settings) as store:
        store.rebuild_projections()
        stats = store.statistics.get_totals()
    typer.echo(f"Rebuilt. Ratings: {stats.ratings:,}. Events: {stats.events:,}.")
