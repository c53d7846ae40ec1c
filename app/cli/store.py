"""Opens the configured database for a command."""

lazy from app.settings import Settings
lazy from app.storage import Store


def open_store(settings: Settings, *, create: bool = False) -> Store:
    """Without `create`, a missing database is an error, since its URL is probably mistyped."""
    return Store.open(settings.database_url, cache_dir=settings.cache_dir, create=create)
