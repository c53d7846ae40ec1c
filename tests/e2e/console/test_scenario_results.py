"""A scenario's results, in Chromium."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.e2e.console.steps import (
    PHONE,
    open_page,
)
from tests.support.service import assert_ok


def test_results_separate_anonymous_lists_and_warn_of_a_sample_ratio_mismatch(page, scenario):
    client, long_name = scenario.server.client, "W" * 64
    scenario.save({"A": {"n": 3}, long_name: {}}, goal="revenue_per_user")
    for user_id in (None, None):
        anonymous = scenario.request_list(user_id)
    # Only the users of one variant get a list, as if the other's requests failed.
    assignments = {
        user_id: assert_ok(
            client.post(f"{scenario.path}/assignment", json={"shares": [1, 1], "user_id": user_id})
        )
        for user_id in (f"buyer-{number}" for number in range(200))
    }
    user_ids = [user_id for user_id, found in assignments.items() if found["index"] == 0][:60]
    for user_id in user_ids:
        scenario.request_list(user_id)
    events = [
        {"user_id": user_ids[0], "item_id": "007", "type": "purchase", "revenue": 12.5},
        {"user_id": "x", "item_id": "007", "type": "click", "list_id": anonymous["list_id"]},
    ]
    assert_ok(client.post("/events", json=events))

    page.set_viewport_size(PHONE)
    open_page(page, scenario.server, f"scenarios?name={quote(scenario.name)}&view=results")
    expect(page.locator(".notice.warning")).to_contain_text("A has 100% of the users")
    expect(page.get_by_label("Revenue per user").locator(".badge")).to_have_text("goal")
    totals = page.get_by_label("Totals")
    expect(totals.locator("td:nth-child(2)")).to_have_text(["60", "60", "0", "1", "12.5", "0"])
    anonymous_totals = page.get_by_label("Lists with no user").locator("td:nth-child(2)")
    expect(anonymous_totals).to_have_text(["2", "1", "1"])
    assert totals.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_large_results_are_polled_less_often(page, scenario):
    request_urls = []

    def inflate_results(route):
        request_urls.append(route.request.url)
        results = route.fetch().json()
        results["variants"]["A"]["lists"] = 300_000
        route.fulfill(json=results)

    scenario.save({"A": {}})
    page.clock.install()
    page.route(re.compile(r"admin/.*/results"), inflate_results)
    open_page(page, scenario.server, f"scenarios?name={scenario.name}&view=results")
    expect(page.get_by_label("Totals")).to_contain_text("300,000")
    page.clock.run_for(60_000)
    assert len(request_urls) == 1
    with page.expect_request_finished():
        page.clock.run_for(120_000)
