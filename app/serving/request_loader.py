"""The load step of a list: all of its I/O, which ends with a ResolvedRequest.

There is a blocking form for threads, and an async form for the event loop.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

from app.serving.catalogue.live_view import LiveView
from app.serving.catalogue.view import CatalogueView
from app.serving.context import GuestProfile, UserContext
from app.serving.scenarios import ScenarioCache
from app.serving.schemas.list_request import ListRequest
from app.serving.statistics.click_counts import ClickCounts
from app.serving.statistics.grouping import GroupCounts
from app.serving.statistics.live_clicks import LiveClicks
from app.serving.statistics.live_counts import LiveCounts
from app.storage import Revisions, Store, UserRecord
from app.storage.repositories.histories import MAX_ASYNC_INTERACTIONS, DeferredRead

# Above either limit, or MAX_ASYNC_INTERACTIONS, ranking takes too long for the event loop.
MAX_INLINE_ITEMS = 20_000
MAX_INLINE_LIST_LENGTH = 50
HEAVY_INTERACTION_COUNT = 20_000  # a list that reads more interactions than this is heavy

type ResolvedPage = list[ResolvedRequest]  # lists for one user, which share their inputs
type RunInThread = Callable[
    [Literal["ranking", "bulk"], Callable[[], ResolvedPage]], Awaitable[ResolvedPage]
]


class RankingInputs(NamedTuple):
    """A user's record, with a view and counts that are at least as new."""

    revisions: Revisions
    record: UserRecord
    view: CatalogueView
    counts: GroupCounts
    clicks: ClickCounts | None = None  # None if the store has never had an impression


@dataclass
class ResolvedRequest:
    """A request with its scenario applied, and everything that ranking needs from the store."""

    request: ListRequest
    inputs: RankingInputs
    variant: str | None = None
    list_id_prefix: str | None = None  # under which the scenario counts impressions

    @cached_property
    def context(self) -> UserContext:
        request, (revisions, record, view, counts, clicks) = self.request, self.inputs
        guest = GuestProfile(request.ratings, request.events, request.attributes, request.interests)
        return UserContext(view, revisions, counts, record, guest, clicks)

    @property
    def is_heavy(self) -> bool:
        """Whether ranking will take many milliseconds."""
        request = self.request
        pass_count = request.n if request.needs_explanations else 1
        interaction_count = len(self.inputs.record.types)
        return request.is_heavy or interaction_count * pass_count > HEAVY_INTERACTION_COUNT

    @property
    def is_light(self) -> bool:
        """Whether ranking will take about a millisecond."""
        request, record, view = self.request, self.inputs.record, self.inputs.view
        return (
            max(len(view.keys), len(view.catalogue.parent_keys)) <= MAX_INLINE_ITEMS
            and len(record.types) <= MAX_ASYNC_INTERACTIONS
            and request.start_index + request.n <= MAX_INLINE_LIST_LENGTH
            and not (request.needs_explanations or request.diversity or request.max_per)
            and not (request.interests or record.interests)
            and not request.is_heavy
        )


class RequestLoader:
    def __init__(
        self, store: Store, live_view: LiveView, live_counts: LiveCounts, live_clicks: LiveClicks
    ) -> None:
        self._histories, self._scenarios = store.histories, ScenarioCache(store)
        self._live_view, self._live_counts = live_view, live_counts
        self._live_clicks = live_clicks

    async def load_page_async(
        self, requests: Sequence[ListRequest], run_in_thread: RunInThread
    ) -> ResolvedPage:
        """Await the short reads. A long history or a stale cache is loaded by `run_in_thread`."""
        stored = await self._histories.get_user_record_async(requests[0].user_id)
        if isinstance(stored, DeferredRead):
            executor: Literal["ranking", "bulk"] = (
                "bulk" if stored.interaction_count > HEAVY_INTERACTION_COUNT else "ranking"
            )
            return await run_in_thread(executor, partial(self.load_page, requests))
        revisions, record = stored
        view = self._live_view.get_cached_view(revisions)  # first, as counts follow its groups
        counts = view and await self._live_counts.load_counts_async(revisions)
        clicks = None
        if view and revisions.impression_revision:
            clicks = await self._live_clicks.load_counts_async(revisions, view)
        has_scenarios = all(
            request.scenario is None
            or self._scenarios.get_cached_scenario(revisions, request.scenario)
            for request in requests
        )
        if counts and view and (clicks or not revisions.impression_revision) and has_scenarios:
            inputs = RankingInputs(revisions, record, view, counts, clicks)
            return [self._apply_scenario(request, inputs) for request in requests]
        return await run_in_thread("ranking", partial(self.resolve_page, requests, *stored))

    def load_page(self, requests: Sequence[ListRequest]) -> ResolvedPage:
        return self.resolve_page(requests, *self._histories.get_user_record(requests[0].user_id))

    def resolve_page(
        self, requests: Sequence[ListRequest], revisions: Revisions, record: UserRecord
    ) -> ResolvedPage:
        """As `load_page`, for a caller that has already read the user's record."""
        inputs = self.load_inputs(requests[0].user_id, revisions, record)
        return [self._apply_scenario(request, inputs) for request in requests]

    def load_inputs(
        self, user_id: str | None, revisions: Revisions, record: UserRecord
    ) -> RankingInputs:
        """Bring the caches up to `revisions`."""
        view = self._live_view.load_view(revisions)
        # After a restore or a failover, the record's keys may refer to other items.
        while self._live_view.epoch != revisions.epoch:
            revisions, record = self._histories.get_user_record(user_id)
            view = self._live_view.load_view(revisions)
        counts = self._live_counts.load_counts(revisions)
        clicks = self._live_clicks.load_counts(revisions, view)
        return RankingInputs(revisions, record, view, counts, clicks)

    def _apply_scenario(self, request: ListRequest, inputs: RankingInputs) -> ResolvedRequest:
        if request.scenario is None:
            return ResolvedRequest(request, inputs)
        scenario = self._scenarios.load_scenario(inputs.revisions, request.scenario)
        index = scenario.assigner.assign_variant(request.user_id, inputs.record.buckets)
        prefix = scenario.format_list_id_prefix(index, request.user_id)
        request = scenario.variants[index].apply_to_request(request)
        return ResolvedRequest(request, inputs, scenario.names[index], prefix)
