"""Replay of held-out interactions, so that each query sees only what preceded it."""

from collections.abc import Callable


class ReplayCursor:
    """An offset into time-ordered interactions. `ingest` receives each one once, in slices."""

    def __init__(self, ingest: Callable[[slice], object]) -> None:
        self._ingest = ingest
        self.offset = 0

    def advance_to(self, offset: int) -> None:
        """Ingest the interactions before `offset` that have not been ingested yet."""
        if offset > self.offset:
            self._ingest(slice(self.offset, offset))
            self.offset = offset
