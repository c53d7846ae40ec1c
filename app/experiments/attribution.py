"""Credits lists, clicks, conversions and revenue to users, and each user to one variant.

A user belongs to the variant of their first list. That decides for an account that was merged with
a guest from another variant, and it does not depend on anything that a variant could influence.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.event_roles import Role
from app.experiments.statistics import Sample
from app.storage import UNDATED, Store, to_microseconds
from app.storage.repositories.attribution import ComparisonReader
from app.storage.repositories.list_ids import PREFIX_LENGTH
from app.storage.repositories.scenarios import ScenarioVersion
from app.storage.repositories.served_lists import MICROSECONDS_PER_DAY

CLICK_ROLES = frozenset({Role.BROWSE, Role.ENGAGEMENT, Role.CONVERSION})
# An event with a list id may be dated this long before the list: it may have only a date, or a
# local time without an offset.
MAX_CLOCK_SKEW = MICROSECONDS_PER_DAY
_MICROSECONDS_PER_SECOND = 10**6


@dataclass(slots=True)
class Participant:
    """A user in a comparison."""

    variant: int
    first_time: int  # of their first list
    list_count: int = 0
    click_count: int = 0
    conversion_count: int = 0
    revenue: float = 0.0


@dataclass(slots=True)
class ListTotals:
    """Counts of some lists of one variant, and of the events that carry their ids."""

    list_count: int = 0
    impression_count: int = 0  # items that were reported as displayed
    click_count: int = 0  # lists with at least one click
    event_counts: Counter[str] = field(default_factory=Counter)  # by type
    event_values: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add_totals(self, other: ListTotals) -> None:
        self.list_count += other.list_count
        self.impression_count += other.impression_count
        self.click_count += other.click_count
        self.event_counts.update(other.event_counts)
        for name, value in other.event_values.items():
            self.event_values[name] += value


class DayOutcomes(NamedTuple):
    totals: ListTotals
    click_rates: Sample


class VariantOutcomes(NamedTuple):
    participants: list[Participant]
    anonymous: ListTotals  # of the lists with no user, which `days` includes too
    days: dict[int, DayOutcomes]  # by days since 1970, in order


class _ListGroup(NamedTuple):
    """The lists that share a prefix."""

    viewer: str | None
    participant: Participant | None  # None for anonymous lists
    totals: ListTotals
    first_time: int
    list_count: int


def attribute_outcomes(store: Store, version: ScenarioVersion) -> list[VariantOutcomes]:
    """Return the outcomes of each variant of the comparison, in order."""
    with store.attribution.open_comparison(version.key) as reader:
        attributor = _Attributor(reader, version)
        for day in reader.iter_days():
            attributor.add_day(day)
        attributor.add_outcome_events()
    return attributor.variants


class _Attributor:
    def __init__(self, reader: ComparisonReader, version: ScenarioVersion) -> None:
        self._reader = reader
        self._roles: list[int] = reader.event_types.roles.tolist()
        self._end_time = to_microseconds(version.ended_at) if version.ended_at else math.inf
        self._participants: dict[str, Participant] = {}  # by viewer
        self.variants = [VariantOutcomes([], ListTotals(), {}) for _ in version.variants]

    def add_day(self, day: int) -> None:
        """Add one day's lists, and the events that carry their ids. Days must be in order."""
        totals, anonymous_totals = ([ListTotals() for _ in self.variants] for _ in range(2))
        groups = self._read_list_groups(day, totals, anonymous_totals)
        self._credit_impressions(day, groups)
        clicked_counts = self._credit_list_events(day, groups)
        # A viewer has several prefixes on the day of a merge.
        list_counts, click_counts = defaultdict[str, int](int), defaultdict[str, int](int)
        for prefix, (viewer, _, variant_totals, _, list_count) in groups.items():
            # A crash can lose the count of a list that was then clicked.
            click_count = min(clicked_counts.get(prefix, 0), list_count)
            variant_totals.list_count += list_count
            variant_totals.click_count += click_count
            if viewer is not None:
                list_counts[viewer] += list_count
                click_counts[viewer] += click_count

        rates: list[list[float]] = [[] for _ in self.variants]
        for viewer, list_count in list_counts.items():
            participant, click_count = self._participants[viewer], click_counts[viewer]
            participant.list_count += list_count
            participant.click_count += click_count
            rates[participant.variant].append(click_count / list_count)
        for variant, variant_totals, anonymous, values in zip(
            self.variants, totals, anonymous_totals, rates, strict=True
        ):
            variant_totals.add_totals(anonymous)
            variant.anonymous.add_totals(anonymous)
            if variant_totals.list_count:
                sample = Sample.from_values(np.array(values))
                variant.days[day] = DayOutcomes(variant_totals, sample)

    def add_outcome_events(self) -> None:
        """Add the conversions and returns in each participant's period, with any `list_id`."""
        if not self._participants:
            return
        first_time = min(participant.first_time for participant in self._participants.values())
        since, hash_user_id = first_time - _MICROSECONDS_PER_SECOND, self._reader.hash_user_id
        for users in self._reader.iter_active_users(since):
            by_key = {
                key: participant
                for key, user_id in users
                if (participant := self._participants.get(hash_user_id(user_id)))
            }
            for key, code, time, revenue in self._reader.read_outcome_events([*by_key], since):
                if self._is_in_period(by_key[key], time):
                    _add_outcome(by_key[key], self._roles[code], revenue)

    def _read_list_groups(
        self, day: int, totals: list[ListTotals], anonymous_totals: list[ListTotals]
    ) -> dict[str, _ListGroup]:
        """Return the day's groups by prefix, and enrol each new viewer."""
        groups = {}
        for prefix, viewer, variant, first_time, list_count in self._reader.read_list_counts(day):
            participant = self._participants.get(viewer)
            if viewer is not None and participant is None:
                participant = self._participants[viewer] = Participant(variant, first_time)
                self.variants[variant].participants.append(participant)
            variant_totals = (
                totals[participant.variant] if participant else anonymous_totals[variant]
            )
            groups[prefix] = _ListGroup(viewer, participant, variant_totals, first_time, list_count)
        return groups

    def _credit_impressions(self, day: int, groups: dict[str, _ListGroup]) -> None:
        for list_id, user_id, time, item_count in self._reader.read_shown_lists(day):
            group = groups.get(list_id[:PREFIX_LENGTH])
            if group and self._is_from_list_user(group, user_id, time):
                group.totals.impression_count += item_count

    def _credit_list_events(self, day: int, groups: dict[str, _ListGroup]) -> Counter[str]:
        """Add the events that carry the day's list ids. Returns the clicked lists by prefix."""
        clicked_ids, type_names = set[str](), self._reader.event_types.names
        for list_id, user_id, code, time, value, revenue in self._reader.read_list_events(day):
            group = groups.get(list_id[:PREFIX_LENGTH])
            if group is None or not self._is_from_list_user(group, user_id, time):
                continue
            group.totals.event_counts[type_names[code]] += 1
            group.totals.event_values[type_names[code]] += value or 0
            if self._roles[code] in CLICK_ROLES:
                clicked_ids.add(list_id)
            # `add_outcome_events` covers those inside the period.
            if group.participant and not self._is_in_period(group.participant, time):
                _add_outcome(group.participant, self._roles[code], revenue)
        return Counter(list_id[:PREFIX_LENGTH] for list_id in clicked_ids)

    def _is_from_list_user(self, group: _ListGroup, user_id: str | None, time: int) -> bool:
        """Return whether the user could have seen the lists by `time`. None matches any user."""
        if time != UNDATED and time < group.first_time - MAX_CLOCK_SKEW:
            return False
        if group.viewer is None or user_id is None:
            return True
        return group.viewer == self._reader.hash_user_id(user_id)

    def _is_in_period(self, participant: Participant, time: int) -> bool:
        """Return whether `time` is between the user's first list and the comparison's end."""
        start_time = participant.first_time
        if time % _MICROSECONDS_PER_SECOND == 0:  # many clients truncate timestamps to seconds
            start_time -= start_time % _MICROSECONDS_PER_SECOND
        return start_time <= time < self._end_time


def _add_outcome(participant: Participant, role: int, revenue: float | None) -> None:
    """A return subtracts its revenue, with either sign. A negative conversion is a refund."""
    revenue = revenue or 0.0
    if role == Role.CONVERSION:
        participant.conversion_count += revenue >= 0
        participant.revenue += revenue
    elif role == Role.NEGATIVE:
        participant.revenue -= abs(revenue)
