"""A scenario on a deployed server, for tests of its editor and results."""

from playwright.sync_api import expect

from tests.e2e.console.steps import (
    open_page,
)
from tests.support.service import assert_ok


class Scenario:
    """A scenario that is named after its test."""

    def __init__(self, server, name):
        self.server, self.name, self.path = server, name, f"/admin/scenarios/{name}"

    def save(self, variants, **fields):
        return assert_ok(self.server.client.put(self.path, json={"variants": variants} | fields))

    def load(self):
        return assert_ok(self.server.client.get(self.path))

    def open_editor(self, page, query=""):
        open_page(page, self.server, f"scenarios?name={self.name}{query}")
        expect(page.get_by_label("Length")).to_be_visible()

    def request_list(self, user_id):
        body = {"scenario": self.name, "user_id": user_id, "items": ["007"]}
        return assert_ok(self.server.client.post("/together", json=body))
