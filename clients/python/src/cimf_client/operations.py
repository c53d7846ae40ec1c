"""The service's operations, and the two clients that offer them."""

import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from cimf_client import schema
from cimf_client.binding import Iteration, Operation
from cimf_client.encoding import Id, build_path, encode_batches, encode_json, merge_counts
from cimf_client.frames import ITEM_FIELDS, USER_FIELDS, Records, iter_entities, iter_records
from cimf_client.transport import AsyncDriver, FetchPage, Steps, SyncDriver, Transport

PAGE_SIZE = 1_000
LIST_PAGE_SIZE = 100
POLL_INTERVAL_SECONDS = 0.5


class Operations(Transport[Any]):
    @Operation
    def request(self, /, method: str, path: str, json: object = None, **query: Any) -> Steps[Any]:
        """Call any route. After a lost response, only a `GET` or `PUT` is sent again."""
        content = None if json is None else encode_json(json)
        is_idempotent = method.upper() in ("GET", "PUT")
        return self._send_request(method, path, content, query, is_idempotent=is_idempotent)

    @Operation
    def add_items(self, items: Records[schema.NewItem]) -> Steps[schema.Counts]:
        """Create or update items. A DataFrame's other columns become attributes."""
        return self._write_batches("POST", "/items", iter_entities(items, "item_id", ITEM_FIELDS))

    @Operation
    def update_items(self, items: Records[schema.NamedItemPatch]) -> Steps[schema.Counts]:
        """Merge changes into existing items."""
        return self._write_batches("PATCH", "/items", iter_entities(items, "item_id", ITEM_FIELDS))

    @Operation
    def add_users(self, users: Records[schema.NewUser]) -> Steps[schema.Counts]:
        """Create or update users. A DataFrame's other columns become attributes."""
        return self._write_batches("POST", "/users", iter_entities(users, "user_id", USER_FIELDS))

    @Operation
    def add_events(self, events: Records[schema.NewEvent]) -> Steps[schema.EventCounts]:
        """Store events. One without an `id` or a `timestamp` gets an `id`, for safe retries."""
        return self._write_batches("POST", "/events", map(_identify_event, iter_records(events)))

    @Operation
    def add_ratings(self, ratings: Records[schema.NewRating]) -> Steps[schema.RowCounts]:
        return self._write_batches("POST", "/ratings", iter_records(ratings))

    @Operation
    def add_impressions(
        self, impressions: Records[schema.NewImpression]
    ) -> Steps[schema.ImpressionCounts]:
        """Store shown lists. One without a `list_id` or a `timestamp` gets the current time."""
        records = map(_identify_impression, iter_records(impressions))
        return self._write_batches("POST", "/impressions", records)

    @Operation
    def create_token(self, user_id: Id) -> Steps[schema.Token]:
        """Return a token for the user's browser, where `BrowserClient.signIn` takes it."""
        return self._post_json("/tokens", {"user_id": user_id})

    @Operation
    def merge_user(self, user_id: Id, *, guest_id: Id) -> Steps[schema.User]:
        """Move a guest's history to the account `user_id`."""
        path, body = build_path("users", user_id, "merge"), encode_json({"from": guest_id})
        return self._send_request("POST", path, body, is_idempotent=False)  # a repeat is a 404

    @Operation
    def delete_item(self, item_id: Id) -> Steps[schema.Item]:
        return self._send_request("DELETE", build_path("items", item_id), is_idempotent=False)

    @Operation
    def delete_items(self, item_ids: Iterable[Id]) -> Steps[schema.DeletionCounts]:
        """Delete up to 50,000 items. An unknown id is counted, and is no error."""
        return self._post_json("/items/delete", {"ids": item_ids})

    @Operation
    def delete_user(self, user_id: Id) -> Steps[schema.User]:
        return self._send_request("DELETE", build_path("users", user_id), is_idempotent=False)

    @Operation
    def recommend(
        self, user_id: Id | None = None, /, **body: Unpack[schema.ListBody]
    ) -> Steps[schema.ItemList]:
        """Return the best items for a user, or for a guest's `events` and `interests`."""
        return self._post_json("/recommendations", {"user_id": user_id, **body})

    @Operation
    def get_similar(
        self, item_id: Id, **body: Unpack[schema.SimilarBody]
    ) -> Steps[schema.ItemList]:
        return self._post_json(build_path("items", item_id, "similar"), body)

    @Operation
    def get_together(
        self, item_ids: Id | Sequence[Id], **body: Unpack[schema.ListBody]
    ) -> Steps[schema.ItemList]:
        """Return what is chosen along with an item, or with a cart's items."""
        if isinstance(item_ids, str) or not isinstance(item_ids, Iterable):
            return self._post_json(build_path("items", item_ids, "together"), body)
        return self._post_json("/together", {"items": item_ids, **body})

    @Operation
    def get_again(self, user_id: Id, **body: Unpack[schema.AgainBody]) -> Steps[schema.ItemList]:
        """Return what the user is likeliest to choose again."""
        return self._post_json(build_path("users", user_id, "again"), body)

    @Operation
    def get_recent(self, user_id: Id, **body: Unpack[schema.RecentBody]) -> Steps[schema.ItemList]:
        """Return the user's latest distinct items."""
        return self._post_json(build_path("users", user_id, "recent"), body)

    @Operation
    def get_facets(
        self, user_id: Id, attribute: str, **body: Unpack[schema.AgainBody]
    ) -> Steps[schema.FacetList]:
        """Return the values of `attribute`, such as categories, that suit the user best."""
        return self._post_json(build_path("users", user_id, "facets", attribute), body)

    @Operation
    def get_page(self, **body: Unpack[schema.PageBody]) -> Steps[schema.PageRows]:
        """Return several lists that have no item in common."""
        return self._post_json("/pages", body)

    @Operation
    def get_popular(self, **body: Unpack[schema.ListBody]) -> Steps[schema.ItemList]:
        return self._post_json("/popular", body)

    @Operation
    def get_trending(self, **body: Unpack[schema.TrendingBody]) -> Steps[schema.ItemList]:
        return self._post_json("/trending", body)

    @Operation
    def predict_ratings(self, pairs: Records[schema.Pair]) -> Steps[list[schema.Prediction]]:
        """Return a prediction for each `user_id` and `item_id`, in order."""
        records = (
            {name: pair.get(name) for name in ("user_id", "item_id")}
            for pair in iter_records(pairs)
        )
        predictions = []
        for batch, _ in encode_batches(records):
            response = yield from self._send_request(
                "POST", "/predictions", b'{"pairs":%b}' % batch
            )
            predictions += response["predictions"]
        return predictions

    @Operation
    def get_item(self, item_id: Id) -> Steps[schema.Item]:
        return self._send_request("GET", build_path("items", item_id))

    @Operation
    def get_user(self, user_id: Id) -> Steps[schema.User]:
        return self._send_request("GET", build_path("users", user_id))

    @Iteration
    def iter_items(self, search: str | None = None) -> FetchPage[schema.Item]:
        return self._paginate_records("/items", search=search)

    @Iteration
    def iter_users(self, search: str | None = None) -> FetchPage[schema.User]:
        return self._paginate_records("/users", search=search)

    @Iteration
    def iter_events(self, user_id: Id) -> FetchPage[schema.Event]:
        """Iterate over the user's events, newest first."""
        return self._paginate_records(build_path("users", user_id, "events"))

    @Iteration
    def iter_ratings(self, user_id: Id) -> FetchPage[schema.Rating]:
        return self._paginate_records(build_path("users", user_id, "ratings"))

    @Iteration
    def iter_recommendations(
        self, user_id: Id | None = None, /, **body: Unpack[schema.ListBody]
    ) -> FetchPage[schema.Entry]:
        """Iterate down a user's list, requesting `n` entries at a time."""
        first = {"user_id": user_id, "n": LIST_PAGE_SIZE, **body}
        return lambda cursor: self._post_json(
            "/recommendations", first if cursor is None else first | {"cursor": cursor}
        )

    @Operation
    def put_scenario(
        self, name: str, **body: Unpack[schema.Scenario]
    ) -> Steps[schema.SavedScenario]:
        return self._send_request("PUT", build_path("admin", "scenarios", name), encode_json(body))

    @Operation
    def get_scenario_results(self, name: str) -> Steps[schema.Results]:
        return self._send_request("GET", build_path("admin", "scenarios", name, "results"))

    @Operation
    def retrain(self, *, wait_seconds: float | None = 3600) -> Steps[schema.Run]:
        """Start a training run, and return it once it has succeeded, failed or been skipped.

        Raises TimeoutError after `wait_seconds`. With None, it returns the queued run at once.
        """
        started = time.monotonic()
        run: schema.Run = yield from self._send_request("POST", "/admin/retrain")
        while wait_seconds is not None and run["status"] in ("queued", "running"):
            if time.monotonic() - started > wait_seconds:
                raise TimeoutError(f"run {run['id']} is {run['status']} after {wait_seconds} s")
            yield POLL_INTERVAL_SECONDS
            run = yield from self._send_request("GET", build_path("admin", "runs", run["id"]))
        return run

    def _post_json(self, path: str, body: object) -> Steps[Any]:
        return self._send_request("POST", path, encode_json(body))

    def _write_batches(
        self, method: str, path: str, records: Iterable[Mapping[str, Any]]
    ) -> Steps[Any]:
        """Send the records in order, and return the sums of the batches' counts."""
        total: dict[str, Any] = {}
        sent_count = 0
        try:
            for batch, record_count in encode_batches(records):
                merge_counts(total, (yield from self._send_request(method, path, batch)))
                sent_count += record_count
        except Exception as error:
            if sent_count:
                error.add_note(
                    f"The first {sent_count} records were stored; body[0] is record {sent_count}."
                )
            raise
        return total

    def _paginate_records(self, path: str, **query: Any) -> FetchPage[Any]:
        return lambda cursor: self._send_request(
            "GET", path, query={"limit": PAGE_SIZE, "cursor": cursor, **query}
        )


class Client(Operations, SyncDriver):
    """The synchronous client. Threads may share one."""


class AsyncClient(Operations, AsyncDriver):
    """The asyncio client. It has the methods of `Client`, for `await` and `async for`."""


def _identify_event(event: Mapping[str, Any]) -> Mapping[str, Any]:
    # A timestamp already identifies an event. With a random id, a resent log would count twice.
    if event.get("id") is None and event.get("timestamp") is None:
        return {**event, "id": uuid.uuid7().hex}
    return event


def _identify_impression(impression: Mapping[str, Any]) -> Mapping[str, Any]:
    if impression.get("list_id") is None and impression.get("timestamp") is None:
        return {**impression, "timestamp": time.time()}
    return impression
