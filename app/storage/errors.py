"""Exceptions of the storage layer. Every message is safe to show to an API client."""

import sqlalchemy as sa

from app.model.data import Scale


class StoreError(Exception):
    pass


class UnavailableError(StoreError):
    """The database is down, full or busy. A retry may succeed."""


class ContentionError(UnavailableError):
    """The transaction conflicted with another writer and was rolled back."""


class UnknownSchemaError(StoreError):
    """The database has a schema revision that this release has no migration for."""


class MissingDatabaseError(StoreError):
    """The database does not exist or has no schema, and the caller may not create it."""

    def __init__(self, url: sa.URL) -> None:
        is_file = url.get_backend_name() == "sqlite"
        # The query may hold a password, so it is left out.
        server_url = sa.URL.create("postgresql", None, None, url.host, url.port, url.database)
        self.location = url.database if is_file else str(server_url)
        super().__init__(
            f"there is no cimf database at {self.location}. Check CIMF_DATABASE_URL, "
            "or create the database with `cimf import` or `cimf serve`"
        )


class NotFoundError(StoreError):
    pass


class ConflictError(StoreError):
    """The operation is incompatible with the stored data."""


class ConfirmationRequiredError(ConflictError):
    """The change is valid, but needs `confirm=True`. `reason` explains why."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}; confirm the change to go ahead")
        self.reason = reason


class LimitExceededError(StoreError):
    pass


class LeaseLostError(StoreError):
    """The run no longer holds the training lease, so its writes are rejected."""


class InvalidRecordError(StoreError):
    """`field` of the record at `position` in a batch is incompatible with the stored data."""

    def __init__(self, position: int, field: str, message: str) -> None:
        super().__init__(message)
        self.position, self.field = position, field


class RatingOutOfScaleError(InvalidRecordError):
    def __init__(self, position: int, rating: float, scale: Scale) -> None:
        message = f"rating {rating} is outside the scale {scale.low:g} to {scale.high:g}"
        super().__init__(position, "rating", message)
        self.rating, self.scale = rating, scale
