"""The browser client and the storefront in Chromium, on another origin than the service."""

import shutil
import uuid

import pytest
from playwright.sync_api import expect

from app.demo.site import STOREFRONT_DIRECTORY
from tests.support.processes import wait_until
from tests.support.service import assert_ok, open_store

# `showList` renders entries as tall as the viewport, so that only one is visible at a time.
TEST_PAGE = """<!doctype html><body style="margin: 0"><script type="module">
import { BrowserClient } from "/node_modules/cimf-client/dist/index.js";
window.errors = [];
window.cimf = new BrowserClient({ url: "URL", onError: (error) => errors.push(error.status) });
window.showList = async (controls) => {
  const list = await cimf.recommend({ scenario: "storefront-catalogue", n: 4, ...controls });
  document.body.replaceChildren(...list.items.map((entry) => {
    const element = document.createElement("div");
    element.style.height = "100vh";
    cimf.trackEntry(element, list, entry);
    return element;
  }));
  return list;
};
</script>"""


@pytest.fixture
def tab(page, site, service):
    (site.directory / "test.html").write_text(TEST_PAGE.replace("URL", service.url))
    page.goto(f"{site.url}/test.html")
    return page


def list_events(service, user_id):
    response = service.client.get(f"/users/{user_id}/events")
    return [] if response.status_code == 404 else assert_ok(response)["items"]


def list_shown_positions(service, user_id):
    with open_store(service.database_url) as store:
        return sorted(store.histories.get_user_record(user_id)[1].impressions.positions.tolist())


def scroll_until_reported(tab, index):
    with tab.expect_response("**/beacon"):
        tab.locator("div").nth(index).scroll_into_view_if_needed()


def track_view(tab, item_id):
    tab.evaluate("id => (cimf.trackEvent({item_id: id, type: 'view'}), cimf.flush())", item_id)


def test_only_visible_entries_are_reported_with_their_positions(tab, service):
    with tab.expect_response("**/beacon"):
        first_page = tab.evaluate("showList({offset: 2})")
    scroll_until_reported(tab, 2)
    with tab.expect_response("**/beacon"):
        tab.evaluate(
            "cursor => showList({offset: 2, cursor}).then(() => scrollTo(0, innerHeight))",
            first_page["next_cursor"],
        )

    assert list_shown_positions(service, tab.evaluate("cimf.getUserId()")) == [3, 5, 8]


def test_transparent_entry_is_not_reported(tab, service):
    tab.add_style_tag(content="div { max-height: 40vh } div:not(:nth-child(2)) { opacity: 0 }")
    with tab.expect_response("**/beacon"):
        tab.evaluate("showList()")

    assert list_shown_positions(service, tab.evaluate("cimf.getUserId()")) == [2]


def test_leaving_the_page_sends_the_queue(tab, service):
    tab.add_style_tag(content="div { opacity: 0 }")
    listed = tab.evaluate("showList()")
    user_id = tab.evaluate("cimf.getUserId()")
    tab.evaluate("window.fetch = () => new Promise(() => {}), null")  # only a beacon can deliver

    tab.locator("div").nth(1).click()
    tab.goto("about:blank")

    [click] = wait_until(lambda: list_events(service, user_id))
    assert (click["type"], click["list_id"]) == ("click", listed["list_id"])
    assert click["item_id"] == listed["items"][1]["item_id"]
    assert list_shown_positions(service, user_id) == [2]


def test_guest_survives_a_reload_and_the_expiry_of_their_token(tab):
    [user_id] = set(tab.evaluate("Promise.all([cimf.getUserId(), cimf.getUserId()])"))
    tab.clock.set_system_time("2100-01-01")

    with tab.expect_response("**/tokens") as renewal:
        tab.reload()
        assert tab.evaluate("cimf.getUserId()") == user_id
    assert "guest_token" in renewal.value.request.post_data_json


def test_revoked_guest_is_replaced(tab, service):
    user_id = tab.evaluate("cimf.getUserId()")
    assert_ok(service.client.post("/admin/tokens/rotate", json={"revoke": True}))

    assert tab.evaluate("showList()")["items"]
    assert tab.evaluate("cimf.getUserId()") != user_id


def test_sign_in_merges_the_guest_and_sign_out_starts_a_new_one(tab, service):
    account_id, examples = uuid.uuid4().hex, service.examples
    token = assert_ok(service.client.post("/tokens", json={"user_id": account_id}))
    track_view(tab, examples.film)
    guest_id = tab.evaluate("cimf.getUserId()")

    tab.evaluate("token => cimf.signIn(async () => token)", token)
    track_view(tab, examples.sequel)
    tab.evaluate("cimf.signOut()")
    track_view(tab, examples.snack)

    item_ids = [event["item_id"] for event in list_events(service, account_id)]
    assert item_ids == [examples.sequel, examples.film]
    assert tab.evaluate("cimf.getUserId()") not in (guest_id, account_id)


def test_queue_survives_an_outage_and_an_invalid_event(tab, service):
    user_id = tab.evaluate("cimf.getUserId()")
    tab.context.set_offline(True)
    for item_id in (service.examples.film, "", service.examples.sequel):
        track_view(tab, item_id)

    tab.context.set_offline(False)

    wait_until(lambda: len(list_events(service, user_id)) == 2)
    assert tab.evaluate("errors") == [422]


def test_browsing_the_storefront_changes_its_rows_and_fills_the_test(page, site, service):
    shop = shutil.copytree(STOREFRONT_DIRECTORY, site.directory / "shop")
    package = site.directory / "node_modules/cimf-client/dist"
    shutil.copytree(package, shop / "cimf-client", dirs_exist_ok=True)
    index = shop / "index.html"
    index.write_text(index.read_text().replace('content=".."', f'content="{service.url}"'))
    page.goto(f"{site.url}/shop/")
    picks = page.locator(".row", has_text="Picked for you").locator(".title")
    expect(picks).to_have_count(12)
    first_titles = picks.all_text_contents()

    picks.first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(first_titles[0])
    page.get_by_role("button", name="Add to cart").click()
    page.get_by_role("button", name="Check out").click()

    expect(page.get_by_text(f"Because you viewed {first_titles[0]}")).to_be_visible()
    recent = page.locator(".row", has_text="Recently viewed").locator(".title")
    expect(recent).to_have_text(first_titles[:1])
    assert set(picks.all_text_contents()) - set(first_titles)
    results = assert_ok(service.client.get("/admin/scenarios/storefront-home/results"))
    [variant] = [variant for variant in results["variants"].values() if variant["users"]]
    assert (variant["lists"], variant["clicks"], variant["conversions"]) == (2, 1, 1)
    assert variant["impressions"]

    page.get_by_role("navigation").get_by_role("link", name="Horror").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Horror")
    page.get_by_role("button", name="new visitor").click()
    expect(picks).to_have_count(12)
    expect(recent).to_have_count(0)
