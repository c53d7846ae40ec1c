"""What a row's status columns say about it: it stands, is skipped, or was refunded."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

import polars as pl

from app.io.columns import vocabulary
from app.io.columns.matching import format_columns
from app.io.report import ImportValidationError

type Outcome = Literal["standing", "cancelled", "refunded", "negative"]

_FALSE_TEXTS = vocabulary.FALSE_VALUES | {"0.00", "0000-00-00", "0000-00-00 00:00:00"}


def classify_status(text: str) -> Outcome | None:
    """Return what a status such as `wc-cancelled` means, or None if it is unknown."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", unicodedata.normalize("NFKC", text)).lower()
    for outcome, pattern in vocabulary.STATUS_PATTERNS:
        if re.search(rf"\b({pattern})\b", words):
            return outcome
    return None


@dataclass(frozen=True)
class StatusColumn:
    name: str
    flag_outcome: Outcome | None = None  # of a row in which a column such as `Cancelled at` is set
    is_label: bool = False  # a row whose label is 0 is no interaction
    rejects_unknown: bool = False
    skipped_values: tuple[str, ...] = ()  # in lower case
    is_order_column: bool = True  # false if an empty cell means that nothing happened to the line

    def read_outcomes(self, texts: pl.Series) -> pl.Series:
        """Return each row's outcome, with null for a row that stands."""
        if self.flag_outcome or self.is_label:
            is_false = texts.str.to_lowercase().is_in(_FALSE_TEXTS)
            applies = is_false if self.is_label else ~is_false & (texts != "")
            return pl.select(
                pl.when(applies).then(pl.lit(self.flag_outcome or "negative"))
            ).to_series()
        outcomes = {
            text: "cancelled" if text.lower() in self.skipped_values else classify_status(text)
            for text in texts.drop_nulls().unique(maintain_order=True)
            if text
        }
        unknown = [text for text, outcome in outcomes.items() if outcome is None]
        if unknown and self.rejects_unknown:
            raise ImportValidationError(
                f"The column {self.name!r} has statuses of unknown meaning: "
                f"{format_columns(unknown)}. Name each one whose rows did not happen with "
                f"--skip-status. If all of them did, give --status-column {self.name!r}."
            )
        changes = {text: outcome for text, outcome in outcomes.items() if outcome != "standing"}
        return texts.replace_strict(changes, default=None, return_dtype=pl.String)
