"""Drives the scenario `home` through HTTP, on a store with a few items and no model."""

from tests.support.service import assert_ok

PATH = "/admin/scenarios/home"
VARIANTS = {"a": {"share": 1}, "b": {"share": 1, "list": "popular"}}


class Experiment:
    def __init__(self, client):
        self.client = client

    def start(self, variants=VARIANTS, **settings):
        assert_ok(self.client.post("/items", json=[{"id": f"item-{n}"} for n in range(3)]))
        return self.save_scenario(variants, **settings)

    def save_scenario(self, variants=VARIANTS, **settings):
        return assert_ok(self.client.put(PATH, json={"variants": variants} | settings))

    def request_list(self, user_id):
        body = {"scenario": "home", "user_id": user_id}
        return assert_ok(self.client.post("/recommendations", json=body)) | {"user_id": user_id}

    def enrol_users(self, user_count, prefix="user"):
        """Request one list for each user, and return the responses by variant."""
        responses = {}
        for number in range(user_count):
            response = self.request_list(f"{prefix}-{number}")
            responses.setdefault(response["variant"], []).append(response)
        return responses

    def post_events(self, responses, event_type, *, with_list_id=True, **fields):
        """Post one event from the user of each response."""
        events = [
            {"user_id": response["user_id"], "item_id": "item-0", "type": event_type}
            | ({"list_id": response["list_id"]} if with_list_id else {})
            | fields
            for response in responses
        ]
        assert_ok(self.client.post("/events", json=events))

    def merge_user(self, guest_id, account_id):
        return assert_ok(self.client.post(f"/users/{account_id}/merge", json={"from": guest_id}))

    def get_results(self, **query):
        return assert_ok(self.client.get(f"{PATH}/results", params=query))

    def get_counts(self, field, **query):
        """Return `field` of each variant, by name."""
        variants = self.get_results(**query)["variants"]
        return {name: variant[field] for name, variant in variants.items()}

    def get_totals(self, *fields, **query):
        """Return the sum of each field over the variants."""
        variants = self.get_results(**query)["variants"].values()
        return tuple(sum(variant[field] for variant in variants) for field in fields)
