"""An in-memory data set with its external ids, as the input of an evaluation's splits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, cast

import numpy as np
lazy import polars as pl

from app.event_roles import EventType
from app.model.data import UNDATED, Attributes, Interactions, Scale
from app.numerics.types import Ints, Mask
from app.splitting.errors import EvaluationError
from app.storage import EventRows, ItemChange, RatingRows, UserChange
from app.storage.event_types import EventTypes, mark_effective
from app.storage.repositories.snapshot import Snapshot
from app.storage.variant_groups import mark_superseded_ratings

# These replace a null value or a missing column.
COLUMN_DEFAULTS = {"rating": np.nan, "value": 1.0, "time": UNDATED}


@dataclass(frozen=True)
class EvaluationDataset:
    """`interactions` refers to users and items by their indices in `users` and `items`."""

    interactions: Interactions
    event_types: Mapping[str, EventType]  # by name, in the order of `interactions.types`
    users: Sequence[UserChange]
    items: Sequence[ItemChange]
    scale: Scale

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame,
        event_types: Mapping[str, EventType],
        users: Sequence[UserChange],
        items: Sequence[ItemChange],
        scale: Scale,
    ) -> Self:
        """`frame` has `user_id`, `item_id` and any of `rating`, `type`, `value` and `time`.

        Only its effective rows are kept, as in a store's histories.
        """
        types = _encode_column(frame, "type", event_types).astype(np.int16)
        by_code = EventTypes(dict(enumerate(event_types.items())))
        interactions = Interactions(
            _encode_column(frame, "user_id", (user["id"] for user in users)),
            _encode_column(frame, "item_id", (item["id"] for item in items)),
            _read_column(frame, "rating", np.float32),
            _read_column(frame, "time", np.int64),
            by_code.weights[types],
            np.nan_to_num(_read_column(frame, "value", np.float32), nan=1),
            by_code.roles[types],
            types,
        )
        dataset = cls(interactions, event_types, users, items, scale)
        return dataset[mark_effective(dataset.pair_keys, interactions.times, interactions.roles)]

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, *, interactions_as_zeros: bool = False) -> Self:
        """With `interactions_as_zeros`, events of the type `interaction` become ratings of 0."""
        frames = [_to_frame(batch, rating=batch.ratings) for batch in snapshot.iter_ratings()]
        frames += [
            _to_frame(batch, type=batch.types, value=batch.values)
            for batch in snapshot.iter_events()
        ]
        if not frames:
            raise EvaluationError("There are no ratings or events to evaluate on.")
        frame, scale = pl.concat(frames, how="diagonal"), snapshot.scale
        if interactions_as_zeros and "type" in frame:
            frame = _convert_to_zero_ratings(frame)
            scale = Scale(min(scale.low, 0), max(scale.high, 0))
        users = [
            UserChange(id=user.id, attributes=user.attributes, interests=user.interests)
            for user in snapshot.iter_users()
        ]
        catalogue = list(snapshot.iter_resolved_items())
        items = [
            ItemChange(
                id=item.id,
                title=item.title,
                attributes=item.attributes,
                embedding=None if item.embedding is None else item.embedding.tolist(),
            )
            for item in catalogue
        ]
        dataset = cls.from_frame(frame, snapshot.event_types.by_name, users, items, scale)
        is_variant = np.array([item.parent_key > 0 for item in catalogue])
        return dataset._merge_variants(is_variant) if is_variant.any() else dataset

    def _merge_variants(self, is_variant: Mask) -> Self:
        """Give each variant's interactions to its group, which precedes it in `items`."""
        rows = np.cumsum(~is_variant, dtype=np.int32) - 1
        merged = replace(
            self,
            interactions=replace(self.interactions, items=rows[self.interactions.items]),
            items=list(compress(self.items, ~is_variant)),
        )
        times = merged.interactions.times
        return merged[~mark_superseded_ratings(merged.pair_keys, times, merged.is_rated)]

    def __getitem__(self, selection: Mask | Ints | slice) -> Self:
        """Select interactions. All users and items remain."""
        return replace(self, interactions=self.interactions[selection])

    @property
    def user_count(self) -> int:
        return len(self.users)

    @cached_property
    def user_ids(self) -> np.ndarray:
        return np.array([user["id"] for user in self.users], object)

    @cached_property
    def item_ids(self) -> np.ndarray:
        return np.array([item["id"] for item in self.items], object)

    @cached_property
    def pair_keys(self) -> Ints:
        """`[interaction_count]`: an integer that identifies the user-item pair."""
        return self.interactions.users.astype(np.int64) * len(self.items) + self.interactions.items

    @cached_property
    def is_rated(self) -> Mask:
        return ~np.isnan(self.interactions.ratings)

    @cached_property
    def has_ratings(self) -> bool:
        return bool(self.is_rated.any())

    @property
    def is_scored(self) -> Mask:
        """`[interaction_count]`: the ratings, or every event if there are no ratings."""
        return self.is_rated | (not self.has_ratings)

    @cached_property
    def effective_scale(self) -> Scale:
        ratings = self.interactions.ratings[self.is_rated]
        mean_rating = float(ratings.mean(dtype=np.float64)) if len(ratings) else None
        rated_item_count = len(np.unique(self.interactions.items[self.is_rated]))
        has_events = not self.is_rated.all()
        return self.scale.get_effective_scale(mean_rating, rated_item_count, has_events)

    @cached_property
    def attributes(self) -> list[Attributes]:
        return [cast(Attributes, item["attributes"]) for item in self.items]

    @cached_property
    def attribute_names(self) -> list[str]:
        return sorted({name for attributes in self.attributes for name in attributes})

    def select_attributes(self, names: Sequence[str] | None) -> Self:
        """Keep only the attributes in `names`, and drop titles and embeddings. None keeps all."""
        if names is None:
            return self
        if unknown := [name for name in names if name not in self.attribute_names]:
            raise EvaluationError(
                f"No item has the attribute {unknown[0]!r}. They have {self.attribute_names}."
            )
        items = [
            ItemChange(
                id=item["id"],
                attributes={name: attributes[name] for name in names if name in attributes},
            )
            for item, attributes in zip(self.items, self.attributes, strict=True)
        ]
        return replace(self, items=items)

    def select_rated_items(self) -> Self:
        """Keep the items that have a scored interaction, and their users. Both are renumbered."""
        rows = np.unique(self.interactions.items[self.is_scored])
        subset = self[np.isin(self.interactions.items, rows)]
        users, new_users = np.unique(subset.interactions.users, return_inverse=True)
        new_rows = np.searchsorted(rows, subset.interactions.items).astype(np.int32)
        return replace(
            subset,
            interactions=replace(subset.interactions, users=new_users, items=new_rows),
            users=[self.users[user] for user in users],
            items=[self.items[row] for row in rows],
        )


def _read_column(frame: pl.DataFrame, name: str, dtype: type) -> np.ndarray:
    default = COLUMN_DEFAULTS[name]
    values: Any = frame[name].fill_null(default) if name in frame else default
    return np.array(np.broadcast_to(values, len(frame)), dtype)


def _encode_column(frame: pl.DataFrame, name: str, categories: Iterable[str]) -> Ints:
    """Return each value's index in `categories`, or -1 for a null or a missing column."""
    if name not in frame:
        return np.full(len(frame), -1, np.int32)
    codes = frame[name].cast(pl.Enum(list(categories))).to_physical()
    return codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def _to_frame(batch: RatingRows | EventRows, **columns: object) -> pl.DataFrame:
    common = {"user_id": batch.user_ids, "item_id": batch.item_ids, "time": batch.times}
    return pl.DataFrame(common | columns)


def _convert_to_zero_ratings(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace a pair's `interaction` events by one rating of 0, unless the pair has a rating."""
    is_interaction = pl.col("type").eq_missing("interaction")
    zeros = frame.filter(is_interaction).select("user_id", "item_id", "time", rating=0.0)
    ratings = pl.concat([frame.filter(pl.col("type").is_null()), zeros], how="diagonal")
    ratings = ratings.unique(["user_id", "item_id"], keep="first", maintain_order=True)
    return pl.concat([ratings, frame.filter(pl.col("type") != "interaction")], how="diagonal")
