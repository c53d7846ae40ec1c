"""Lists, their controls and their reasons, in Chromium: each is what the API gives."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.e2e.console.shop import (
    ATTRIBUTE,
    HIDDEN,
    ITEM_IDS,
    KINDS,
    LONG_INTEGER,
    MARKUP,
    SHOPPER,
    get_title,
)
from tests.e2e.console.steps import PHONE, add_condition, click_button, expect_list, open_page
from tests.support.service import assert_ok


def expect_shares_to_add_up(page):
    expect(page.locator(".mix").first).to_be_visible()
    for legend in page.locator(".mix ul").all_text_contents():
        assert sum(map(int, re.findall(r"-?\d+", legend))) == 100, legend


def test_the_user_page_shows_history_and_explained_lists(page, shop):
    route = f"/users/{quote(SHOPPER, safe='')}"
    open_page(page, shop, f"users?id={SHOPPER}")
    expect(page.get_by_label("About them")).to_contain_text(f"town{MARKUP}Likes colourRed")
    expect(page.locator(".timeline ol li")).to_contain_text(["gift-wrap", "bought\xd7 3", "viewed"])
    first = expect_list(page, shop, user_id=SHOPPER)[0]["explanation"]
    strongest = max(first["ratings"] + first["attributes"], key=lambda reason: reason["share"])
    because = page.get_by_label("Because of").first.get_by_role("listitem").first
    expect(because).to_contain_text(strongest.get("title") or strongest["name"])
    expect_shares_to_add_up(page)
    page.get_by_label("Buy it again").check()
    expect_list(page, shop, f"{route}/again")

    page.set_viewport_size(PHONE)
    expect(page.locator(".entry").first.get_by_text("+1 more")).to_be_visible()
    page.get_by_role("radio", name="History").check()
    page.get_by_role("radio", name="Ratings").check()
    selected = [
        entry["rating"] for entry in assert_ok(shop.client.get(f"{route}/ratings"))["items"]
    ]
    ratings = [f"{rating:g}" for rating in sorted(selected, reverse=True)]
    expect(page.locator(".history .rating")).to_have_text(ratings)
    expect(page.locator(".history li").first).to_be_in_viewport()


def test_each_control_reaches_the_service_and_survives_reload_and_back_navigation(page, shop):
    open_page(page, shop, "users?id=50%25")
    add_condition(page, ATTRIBUTE, "is", KINDS[0])
    expect(page.locator(".chip")).to_have_count(1)
    add_condition(page, "__proto__", "at least", "1990")
    add_condition(page, "added", "from", "2020-03-01")
    page.get_by_label("Include seen").check()
    page.get_by_label("Diversity").fill("1")
    page.get_by_label("At most").fill("5")
    page.get_by_role("combobox", name="per").select_option("colour")
    bounds = {"__proto__": {"gte": 1990}, "added": {"gte": "2020-03-01"}}
    request = {"user_id": "50%", "include_rated": True, "diversity": 1, "max_per": "colour:5"}
    request["filter"] = bounds | {ATTRIBUTE: {"in": [KINDS[0]]}}
    expect_list(page, shop, **request)
    click_button(page, "Show more")
    expect_list(page, shop, **request, n=20)

    page.reload()
    page.locator(".entry .title a").first.click()
    expect(page.get_by_role("heading", name="Related items")).to_be_visible()
    page.go_back()
    expect_list(page, shop, **request, n=20)
    expect(page.get_by_label("Include seen")).to_be_checked()
    expect(page.get_by_label("Diversity")).to_have_value("1")
    expect(page.get_by_role("combobox", name="per")).to_have_value("colour")
    click_button(page, f"Remove {ATTRIBUTE} is {KINDS[0]}")
    expect_list(page, shop, **request | {"filter": bounds})


def test_a_filter_is_matched_to_known_values_and_a_short_list_says_why(page, shop):
    open_page(page, shop, "users?id=007")
    page.get_by_label("Include seen").check()
    add_condition(page, "maker", "is", "Maker")
    expect(page.get_by_text("No item has the maker “Maker”. Some have “Maker")).to_be_visible()
    expect(page.locator(".chip")).to_have_count(0)
    add_condition(page, "maker", "is", "maker 57 ")  # not among the common values
    expect(page.locator(".chip")).to_have_text("maker is Maker 57")
    add_condition(page, "maker", "is", "MAKER 1")
    expect(page.locator(".chip")).to_have_text("maker is either Maker 57 or Maker 1")
    expect(page.get_by_text("Only 2 items. Left out: 1 hidden and 57 outside")).to_be_visible()
    page.get_by_label("At most").fill("1")
    page.get_by_role("combobox", name="per").select_option(ATTRIBUTE)
    expect(page.get_by_text("1 over the “at most” limit")).to_be_visible()


def test_an_items_page_has_its_neighbours_by_each_measure_and_its_together_list(page, shop):
    route = f"/items/{quote('日本')}"
    open_page(page, shop, "items?id=日本")
    attributes = page.get_by_role("region", name="Attributes")
    expect(attributes).to_contain_text(f"{ATTRIBUTE}{KINDS[0]}")
    expect(attributes).to_contain_text(str(LONG_INTEGER))
    expect_list(page, shop, f"{route}/similar")
    page.get_by_label("Same details").check()
    page.get_by_label("Diversity").fill("0.5")
    page.reload()
    entries = expect_list(page, shop, f"{route}/similar", by="coupling", diversity=0.5)
    similarities = [f"{entry['similarity']:.0%}" for entry in entries]
    expect(page.locator(".measure strong")).to_have_text(similarities)
    expect_shares_to_add_up(page)
    page.get_by_label("Bought together").check()
    expect_list(page, shop, f"{route}/together", diversity=0.5)


def test_guest_ratings_events_and_interests_are_not_stored(page, shop):
    def find(item_id):
        page.get_by_role("searchbox").fill(f"[{item_id}]")
        expect(page.locator(".catalogue a").first).to_have_text(get_title(item_id))
        return page.locator(".catalogue > li").first

    before = assert_ok(shop.client.get("/admin/stats"))
    open_page(page, shop, "playground")
    expect(page.get_by_text("There is no history")).to_be_visible()
    page.get_by_role("searchbox").fill("item")
    click_button(page, "Next")
    expect(page.get_by_text("Page 2")).to_be_visible()
    expect(find(HIDDEN)).to_contain_text("hidden from lists")

    guest = {"ratings": [{"item_id": ITEM_IDS[index], "rating": 0.5} for index in (0, 2, 4)]}
    for rating in guest["ratings"]:
        find(rating["item_id"]).get_by_role("radio").first.press("Space")
    expect_list(page, shop, **guest)
    expect_shares_to_add_up(page)
    expect(page.get_by_label("Because of").locator(".rating")).to_have_count(0)
    add_condition(page, ATTRIBUTE, "is", KINDS[0])  # the kind that they dislike
    expect(page.get_by_label("Despite").locator(".rating").first).to_have_text("0.5")
    click_button(page, f"Remove {ATTRIBUTE} is {KINDS[0]}")
    click_button(page, f"Remove {ITEM_IDS[4]}")
    expect(page.locator(".catalogue :checked")).to_have_count(0)
    guest["ratings"].pop()

    find(ITEM_IDS[1]).get_by_role("button", name=re.compile("^View")).click()
    find(ITEM_IDS[3]).get_by_role("button", name=re.compile("^Buy")).click()
    page.get_by_role("radio", name="Interests").check()
    page.get_by_label("Kind of interest").select_option("colour")
    page.get_by_role("checkbox", name="Blue").check()
    events = ((ITEM_IDS[1], "view"), (ITEM_IDS[3], "purchase"))
    guest["events"] = [{"item_id": item_id, "type": kind} for item_id, kind in events]
    guest["interests"] = {"colour": ["Blue"]}
    page.reload()
    expect_list(page, shop, **guest)
    expect(page.locator(".chip").last).to_have_text(f"bought{get_title(ITEM_IDS[3])}")
    page.get_by_label("Bought together").check()
    entries = expect_list(page, shop, "/together", items=[ITEM_IDS[3]], **guest)
    assert not {ITEM_IDS[0], ITEM_IDS[2]} & {entry["item_id"] for entry in entries}  # rated 0.5
    page.get_by_label("For them").check()
    click_button(page, "Clear all")
    expect_list(page, shop)
    assert assert_ok(shop.client.get("/admin/stats")) == before
