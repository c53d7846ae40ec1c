"""The entry point for lists and predictions, which owns a worker's caches.

A page of lists is `load_page` or `load_page_async`, which does the I/O, and then `build_lists`.
"""

from collections import defaultdict
from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from app.experiments.served_list_recorder import ServedListRecorder
from app.numerics.jit.precompile import load_kernels
from app.numerics.jit.signatures import KernelGroup
from app.serving.cancellation import raise_if_cancelled
from app.serving.catalogue.attribute_summary import AttributeSummary, summarize_attribute
from app.serving.catalogue.live_view import LiveView
from app.serving.catalogue.view import CatalogueView
from app.serving.context import UserContext
from app.serving.list_pipeline import compute_lists
from app.serving.predictions import build_predictions
from app.serving.request_loader import RankingInputs, RequestLoader, ResolvedPage, ResolvedRequest
from app.serving.schemas.list_request import GuestEvent, ListRequest
from app.serving.schemas.list_response import ItemList
from app.serving.schemas.responses import Prediction, Predictions
from app.serving.shown_list_recorder import ShownListRecorder
from app.serving.statistics.live_clicks import LiveClicks
from app.serving.statistics.live_counts import LiveCounts
from app.storage import UNKNOWN_USER, Store

USERS_PER_READ = 200


class Recommender:
    def __init__(self, store: Store) -> None:
        threadpool_limits(1)  # a request's matrix products are too small to gain from threads
        self._store = store
        self.live_view = LiveView(store, self._warm_up_view)
        self._live_counts = LiveCounts(store, self.live_view.get_parent_keys)
        self._live_clicks = LiveClicks(store, self.live_view.get_parent_keys)
        self.recorder = ServedListRecorder(store)
        self.shown_list_recorder = ShownListRecorder(store)
        self._loader = RequestLoader(store, self.live_view, self._live_counts, self._live_clicks)
        self.load_page_async = self._loader.load_page_async
        self.load_page = self._loader.load_page
        self.resolve_page = self._loader.resolve_page

    def get_required_kernels(self) -> KernelGroup:
        """Return the group of kernels that a request would need now."""
        return "serving" if self._store.models.get_serving() else "fallback"

    def warm_up(self) -> None:
        """Load the kernels, the catalogue and the model, so that no request has to."""
        load_kernels(self.get_required_kernels())
        self._warm_up_view(self.live_view.load_view(self._store.histories.get_revisions()))

    def refresh_caches(self) -> None:
        """Catch up with the store. A background thread calls this, so that requests seldom must."""
        revisions = self.live_view.refresh()
        self._live_counts.refresh_counts(revisions)
        self._live_clicks.refresh_counts(revisions, self.live_view.latest_view)

    def is_browsing_consumption(self) -> bool:
        """Return whether lists now leave out the items that a user has only browsed."""
        revisions = self._store.histories.get_revisions()
        return self._live_counts.load_counts(revisions).browsing_consumes

    def probe_store(self) -> None:
        """Raise UnavailableError if a list could not read what it needs now."""
        # No user has an empty id, but the query still opens the tables that a history needs.
        revisions, _ = self._store.histories.get_user_record("")
        # A refresh can be slow, so it is attempted here only if the latest one failed.
        if self.live_view.has_failed_refresh:
            self.live_view.load_view(revisions)
        if self._live_counts.has_failed_refresh:
            self._live_counts.load_counts(revisions)

    def build_lists(self, page: ResolvedPage, record: bool = True) -> list[ItemList]:
        """Compute the lists. With `record`, queue each for its scenario and impressions."""
        responses = compute_lists(page)
        for resolved, response in zip(page, responses, strict=True):
            if record and resolved.list_id_prefix:
                self.recorder.enqueue_list(resolved.list_id_prefix, resolved.request.user_id)
            if record and resolved.request.record_impressions:
                self.shown_list_recorder.enqueue_list(resolved.request, response)
        return responses

    def build_list(self, request: ListRequest) -> ItemList:
        """Load and compute one list, blocking."""
        return self.build_lists(self.load_page([request]))[0]

    def flush_recorders(self) -> None:
        """Write this worker's queued lists. Raises UnavailableError if that fails."""
        self.recorder.flush_queue()
        self.shown_list_recorder.flush_queue()

    def predict_rating(self, user_id: str, item_id: str) -> Prediction:
        context = self._load_context(user_id)
        context.view.require_row(item_id)  # an unknown item is an error here, but not in a batch
        return build_predictions(context, user_id, [item_id])[0]

    def predict_ratings(self, pairs: Sequence[tuple[str, str]]) -> Predictions:
        """Predict each (user id, item id) pair, in order, with one model version."""
        item_ids_by_user: dict[str, list[str]] = defaultdict(list)
        for user_id, item_id in pairs:
            item_ids_by_user[user_id].append(item_id)
        anonymous_context = self._load_context(None)
        user_ids, view, predictions = list(item_ids_by_user), anonymous_context.view, {}
        for start in range(0, len(user_ids), USERS_PER_READ):
            batch = user_ids[start : start + USERS_PER_READ]
            revisions, records = self._store.histories.get_user_records(batch)
            if revisions.epoch != anonymous_context.revisions.epoch:
                return self.predict_ratings(pairs)
            counts = self._live_counts.load_counts(revisions)
            for user_id in batch:
                raise_if_cancelled()
                record = records.get(user_id)
                context = (
                    UserContext(view, revisions, counts, record) if record else anonymous_context
                )
                item_ids = item_ids_by_user[user_id]
                predictions[user_id] = iter(build_predictions(context, user_id, item_ids))
        ordered = [next(predictions[user_id]) for user_id, _ in pairs]
        return {"predictions": ordered, "model_version": view.model_version}

    def summarize_attributes(
        self, name: str | None = None, search: str = ""
    ) -> list[AttributeSummary]:
        columns = self.live_view.load_view(self._store.histories.get_revisions()).catalogue.columns
        return [
            summarize_attribute(column_name, columns[column_name], search)
            for column_name in sorted(columns)
            if name in (None, column_name)
        ]

    def load_inputs(self, user_id: str | None = None) -> RankingInputs:
        """Return the user's record, with the current catalogue and live statistics."""
        return self._loader.load_inputs(user_id, *self._store.histories.get_user_record(user_id))

    def _load_context(self, user_id: str | None) -> UserContext:
        inputs = self.load_inputs(user_id)
        return UserContext(inputs.view, inputs.revisions, inputs.counts, inputs.record)

    def _warm_up_view(self, view: CatalogueView) -> None:
        """Compute sample lists, to fill the caches that a view builds on first use."""
        item_ids = [view.catalogue.ids[key] for key in view.keys[view.visible][:1].tolist()]
        events: list[GuestEvent] = [{"item_id": item_id, "type": "view"} for item_id in item_ids]
        revisions = self._store.histories.get_revisions()
        counts = self._live_counts.load_counts(revisions)
        clicks = self._live_clicks.preload_counts(revisions, view)
        inputs = RankingInputs(revisions, UNKNOWN_USER, view, counts, clicks)
        requests = [ListRequest(diversity=0.5, explain=True, events=events)]
        if item_ids:
            requests.append(ListRequest(kind="similar", items=item_ids, events=events))
        for request in requests:
            compute_lists([ResolvedRequest(request, inputs)])
