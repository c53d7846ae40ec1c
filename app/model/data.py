"""The model's input types: interactions, item descriptions and the rating scale."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.event_roles import Role
from app.model.impression_log import ImpressionChunk
from app.numerics.types import Floats, Ints, Mask

# Not `type` statements, for which pydantic would add named schemas to the OpenAPI document.
AttributeValue = str | int | float | bool
Attributes = Mapping[str, AttributeValue | Sequence[AttributeValue]]

# Timestamps are microseconds since 1970, or UNDATED if unknown.
UNDATED = int(np.iinfo(np.int64).min)
HOUR = 3_600_000_000

MIN_LIKED_ITEMS = 10  # see `Scale.get_effective_scale`
RELEVANCE_FRACTION = 0.75  # of the scale's span
# Within these limits, float32 arithmetic still distinguishes the ratings of a scale.
MAX_SCALE_MAGNITUDE = 1_000_000
MIN_SCALE_SPAN = 0.01


class Scale(NamedTuple):
    """The lowest and highest possible ratings."""

    low: float
    high: float

    @classmethod
    def from_bounds(cls, low: float, high: float) -> Self:
        """Raise ValueError if the bounds are too large or too close together."""
        if not (abs(low) <= MAX_SCALE_MAGNITUDE and abs(high) <= MAX_SCALE_MAGNITUDE):
            raise ValueError(f"a scale must lie within ±{MAX_SCALE_MAGNITUDE:,}")
        if high < low + MIN_SCALE_SPAN:
            raise ValueError(f"a scale's top must exceed its bottom by at least {MIN_SCALE_SPAN}")
        return cls(float(low), float(high))

    @property
    def relevance_threshold(self) -> float:
        """The lowest rating in the scale's top quarter."""
        return self.low + RELEVANCE_FRACTION * (self.high - self.low)

    def get_effective_scale(
        self, mean_rating: float | None, rated_item_count: int, has_events: bool
    ) -> Scale:
        """Return this scale, or one that ends at `low` if every rating equals `low`.

        Likes that are all stored as 1 then count as the highest rating. Lowest ratings of only a
        few items are complaints instead, especially in a store whose feedback is events.
        """
        span = self.high - self.low
        if mean_rating is None or mean_rating > self.low + 1e-9 * span:
            return self
        if rated_item_count < (MIN_LIKED_ITEMS if has_events else 2):
            return self
        return Scale(self.low - span, self.low)


@dataclass(frozen=True)
class Interactions:
    """Ratings and events, as columns of shape `[interaction_count]`.

    A user-item pair has at most one rating, and any number of events. All are effective: there
    are no impressions, undo events or cancelled events.
    """

    users: Ints  # arbitrary integer keys
    items: Ints  # catalogue rows
    ratings: Floats  # NaN for an event
    times: Ints
    weights: Floats  # the event type's weight; 0 for a rating
    values: Floats  # the event's amount; 1 for a rating, or if the event has none
    roles: NDArray[np.int8]  # values of `Role`; RATING for a rating
    types: Ints  # the event type's code; -1 for a rating

    @classmethod
    def from_ratings(
        cls, users: Ints, items: Ints, ratings: Floats, times: Ints | None = None
    ) -> Self:
        """A NaN in `ratings` becomes an engagement event of weight 1 and type code 0."""
        times = np.full(len(users), UNDATED) if times is None else times
        is_event = np.isnan(ratings)
        weights, types = is_event.astype(np.float32), is_event.astype(np.int16) - 1
        roles = np.where(is_event, Role.ENGAGEMENT, Role.RATING).astype(np.int8)
        return cls(users, items, ratings, times, weights, np.ones_like(weights), roles, types)

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, selection: Mask | Ints | slice) -> Interactions:
        return Interactions(*(column[selection] for column in vars(self).values()))


class ItemDescription(NamedTuple):
    """The content from which an item's features are encoded."""

    title: str | None
    attributes: Attributes
    embedding: Floats | None = None


@dataclass(frozen=True)
class Dataset:
    """The input of a training run."""

    item_keys: Ints  # ascending; an item's index here is its row
    items: Sequence[ItemDescription]
    scale: Scale
    # Iterated once. Sorted by user, then time, and no user spans two chunks.
    chunks: Iterable[Interactions]
    # Called with the first and last user keys of the latest chunk. It returns attributes by user
    # key, for the users that have any.
    user_attributes: Callable[[int, int], Mapping[int, Attributes]] = lambda first, last: {}
    # Iterated at most once, before or after `chunks`. It includes users without interactions.
    impressions: Iterable[ImpressionChunk] = ()


def get_attribute_values(attribute: Any) -> Sequence[AttributeValue]:
    """Return an attribute's values, whether it is a scalar or a list."""
    return attribute if isinstance(attribute, list | tuple) else (attribute,)
