"""The user that a response is for, with their history mapped to the rows of a catalogue view."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.event_roles import NEUTRAL_ROLES, ROLES, Role, infer_event_type
from app.model.clicks.query import ClickQuery
from app.model.data import Attributes
from app.model.history import History
from app.model.impression_log import Impressions
from app.model.ranking.query import LiveStatistics, RankingQuery
from app.serving.catalogue.view import CatalogueView
from app.serving.catalogue.vocabulary import NormalizedValue
from app.serving.statistics.click_counts import ClickCounts
from app.serving.statistics.grouping import GroupCounts
from app.storage import RatingOutOfScaleError
from app.storage.records import INTERACTION_CODE, RATING_CODE, Revisions, UserRecord
from app.storage.repositories.histories import select_effective
from app.storage.variant_groups import mark_superseded_ratings


class GuestProfile(NamedTuple):
    """The user data that a request carries, as sent. It is applied on top of the stored record."""

    ratings: Sequence[Mapping[str, Any]] = ()
    events: Sequence[Mapping[str, Any]] = ()  # oldest first
    attributes: Attributes | None = None
    interests: Attributes | None = None


NO_GUEST = GuestProfile()


class UserContext:
    """A stored user, a guest, both, or an anonymous caller. It performs no I/O."""

    def __init__(
        self,
        view: CatalogueView,
        revisions: Revisions,
        counts: GroupCounts,
        record: UserRecord,
        guest: GuestProfile = NO_GUEST,
        clicks: ClickCounts | None = None,
    ) -> None:
        """`clicks` is None if the store has never had an impression."""
        self.clicks, self._stored_impressions = clicks, record.impressions
        self.view, self.revisions, self.counts = view, revisions, counts
        self.attributes = {**record.attributes, **(guest.attributes or {})}
        self.interests = {**record.interests, **(guest.interests or {})}
        self.type_names = revisions.event_types.names
        self.cache: dict[str, Any] = {}  # what the rows of a page reuse
        history = record.history
        if guest.ratings or guest.events:
            history = self._merge_guest_history(history, guest)
        rows = view.get_rows_by_key(history.items)
        if view.catalogue.has_variants:
            rows[mark_superseded_ratings(rows, history.times, history.types == RATING_CODE)] = -1
        if len(rows) and rows[rows.argmin()] < 0:  # `min` has several times the overhead
            history, rows = history.select_interactions(rows >= 0), rows[rows >= 0]
        self.history = History(rows, *history[1:])
        # `[interaction_count]`, with repeats. A variant has its own key, and its group's row.
        self.history_rows, self.history_keys = rows, history.items

    @cached_property
    def impressions(self) -> Impressions:
        """The impressions of the user's latest lists, whose items are rows of the view."""
        stored = self._stored_impressions
        if not len(stored.items):
            return stored
        rows = self.view.get_rows_by_key(stored.items)
        impressions = stored._replace(items=rows)
        return impressions if rows.min() >= 0 else impressions.select_impressions(rows >= 0)

    @cached_property
    def top_facets(self) -> dict[str, NormalizedValue | None]:
        """A cache of `$top` references, by attribute."""
        return {}

    @cached_property
    def live_statistics(self) -> LiveStatistics:
        return LiveStatistics(self.counts.scale, self.counts.trends, self.view.keys, self.view.rows)

    @cached_property
    def query(self) -> RankingQuery | None:
        """The model's query for this user, or None while there is no model."""
        if not (model := self.view.model):
            return None
        added_signals = [self.click_query] if self.clicks and self.click_query else []
        return RankingQuery(
            model, self.live_statistics, self.history, self.attributes, False, added_signals
        )

    @cached_property
    def click_query(self) -> ClickQuery | None:
        """The click model's query for this user, or None if the store has no impressions."""
        now = self.counts.trends.now
        if not (statistics := self.clicks and self.clicks.get_statistics(self.view, now)):
            return None
        return ClickQuery(statistics, self.impressions, now)

    def _merge_guest_history(self, stored: History, guest: GuestProfile) -> History:
        """Add the guest's interactions as if they were stored. The items are item keys."""
        scale, event_types = self.revisions.scale, self.revisions.event_types
        now = max(time.time_ns() // 1000, int(stored.times.max(initial=0)) + 1)
        ratings: dict[str, float] = {}
        # Item id, time, rating, event weight, value, role and type code.
        interactions: list[tuple[str, int, float, float, float, int, int]] = []
        for position, posted in enumerate(guest.ratings):
            if (rating := posted["rating"]) is None:
                weight = event_types.weights[INTERACTION_CODE]
                role = event_types.roles[INTERACTION_CODE]
                interactions.append(
                    (posted["item_id"], now, np.nan, weight, 1, role, INTERACTION_CODE)
                )
            elif scale.low <= rating <= scale.high:
                ratings[posted["item_id"]] = rating
            else:
                raise RatingOutOfScaleError(position, rating, scale)
        interactions += [
            (item_id, now, rating, 0, 1, Role.RATING, RATING_CODE)
            for item_id, rating in ratings.items()
        ]

        codes = {name: code for code, name in enumerate(self.type_names)}
        for offset, event in enumerate(guest.events, 1):
            seconds, name, value = event.get("timestamp"), event["type"], event.get("value")
            timestamp = now + offset if seconds is None else min(round(seconds * 1e6), now)
            role_name, weight = infer_event_type(name, event_types.by_name)
            weight, value = (
                0 if role_name in NEUTRAL_ROLES else weight,
                1 if value is None else value,
            )
            code = codes.setdefault(name, len(codes))
            interactions.append(
                (event["item_id"], timestamp, np.nan, weight, value, ROLES[role_name], code)
            )
        self.type_names = list(codes)

        item_ids, *columns = zip(*interactions, strict=True)
        is_replaced = (stored.types == RATING_CODE) & np.isin(
            stored.items, self.view.catalogue.get_keys(ratings)
        )
        guest_columns = self.view.catalogue.get_keys(item_ids), *columns
        stored_columns: Sequence[NDArray[Any]] = stored
        history = History._make(
            np.append(old[~is_replaced], np.array(new, old.dtype))
            for old, new in zip(stored_columns, guest_columns, strict=True)
        )
        order = np.lexsort((history.items, history.times))
        return select_effective(history.select_interactions(order))
