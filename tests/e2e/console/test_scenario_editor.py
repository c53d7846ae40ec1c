"""The settings and previews of the scenario editor, in Chromium."""

import re

from playwright.sync_api import expect

from tests.e2e.console.shop import ITEM_IDS, MARKUP, get_title
from tests.e2e.console.steps import (
    add_condition,
    answer_dialog,
    click_button,
    expect_list,
    open_page,
    open_section,
    save_form,
)
from tests.support.service import assert_ok


def test_every_setting_from_the_api_is_visible_and_survives_a_save(page, scenario):
    near = {"center": "$user", "km": 25}
    settings = {
        "candidates": [],
        "exclude": [MARKUP],
        "offset": 2,
        "days": 1.5,
        "by": "ratings",
        "max_ratings": 7,
        "diversity": 0.25,
        "explain": False,
        "source": "recent",
        "types": ["view", "cart"],
        "exclude_events": {"view": "1h"},
        "filter": {
            "$or": [{"colour": {"all": ["Red", "Blue"]}}, {"$not": {"sku": {"exists": True}}}],
            "$and": [{"__proto__": {"lte": {"$item": "price", "times": 1.2}}}],
            "$near": near,
        },
        "boost": [{"attribute": "sku", "exponent": 0.5}, {"$near": near, "half_km": 3}],
    }
    saved = scenario.save({"A": settings}, goal="revenue_per_user", public=True)
    scenario.open_editor(page)
    values = {
        "Skip the first": "2",
        "Trend window": "1.5",
        "Similarity measure": "ratings",
        "Most interactions": "7",
        "Diversity": "0.25",
        "Recent event types": "view, cart",
        "Exponent": "0.5",
        "Halves every": "3",
        "Goal": "revenue_per_user",
    }
    for label, value in values.items():
        expect(page.get_by_label(label)).to_be_visible()
        expect(page.get_by_label(label)).to_have_value(value)
    expect(page.get_by_label("Period", exact=True)).to_have_value("1h")
    for label in ("Limit the list to chosen items", "Because you viewed", "Public"):
        expect(page.get_by_label(label)).to_be_checked()
    expect(page.get_by_label("Never these items").locator(".chip")).to_have_text(get_title(MARKUP))
    chips = [
        "colour has Red and Blue",
        "sku is set",
        "__proto__ at most the source item's price \N{MULTIPLICATION SIGN} 1.2",
        "within 25 km of the user",
    ]
    assert set(page.get_by_label("Limits").locator(".chip").all_text_contents()) == set(chips)

    page.get_by_label("Length").fill("4")
    save_form(page)
    assert scenario.load()["variants"] == {"A": saved["variants"]["A"] | {"n": 4}}
    assert (scenario.load()["goal"], scenario.load()["public"]) == ("revenue_per_user", True)


def test_the_editor_builds_alternatives_references_and_each_kind_of_boost(page, scenario):
    located = {"id": "depot", "attributes": {"latitude": 52.5, "longitude": 13.4}}
    assert_ok(scenario.server.client.post("/items", json=located))
    scenario.open_editor(page)
    limits, boosts = page.get_by_label("Limits"), page.get_by_label("Boosts")
    add_condition(limits, "added", "from", "now-7d")
    limits.get_by_label("Combine").select_option("or")
    limits.get_by_label("Test", exact=True).select_option(label="is missing")
    click_button(limits, "Add filter")
    limits.get_by_label("Combine").select_option(label="and not")
    limits.get_by_label("Attribute").select_option("colour")
    limits.get_by_label("Compare with").select_option("$top")
    click_button(limits, "Add filter")
    limits.get_by_label("Attribute").select_option("$near")
    limits.get_by_label("Distance in km").fill("25")
    add_condition(limits, "$near", "within", "52.52, 13.4")
    limits.get_by_label("New arrivals").check()
    for kind in ("By a number", "By distance"):
        boosts.get_by_label(kind).check()
        click_button(boosts, "Add boost")
    save_form(page)

    variant = scenario.load()["variants"]["A"]
    assert variant["filter"] == {
        "$or": [{"added": {"gte": "now-7d"}}, {"added": {"exists": False}}],
        "$not": {"colour": {"in": {"$top": "colour"}}},
        "$near": {"center": [52.52, 13.4], "km": 25},
        "created_at": {"gte": "now-30d"},
    }
    assert variant["boost"][0]["exponent"] == 0.5
    assert variant["boost"][1] == {"$near": {"center": "$user"}, "half_km": 10}

    click_button(limits, "Remove added is missing")
    limits.get_by_text("Edit as JSON").click()
    expect(limits.get_by_label("Filter as JSON")).not_to_have_value(re.compile(r"\$or"))
    limits.get_by_label("Filter as JSON").fill('{"sku": {"gte": []}}')
    click_button(limits, "Apply JSON")
    expect(limits).to_contain_text("Filter “sku”, at least: must be")
    limits.get_by_label("Filter as JSON").fill('{"sku": {"gte": 1}}')
    click_button(limits, "Apply JSON")
    expect(limits.locator(".chip")).to_have_text("sku at least 1")


def test_a_new_control_gets_half_the_users_after_a_confirmation(page, scenario):
    scenario.save({"A": {}, "B": {}})
    for number in range(7):
        scenario.request_list(f"visitor-{number}")
    scenario.open_editor(page)
    click_button(page, "Add a variant")
    page.get_by_label("Name", exact=True).fill("  baseline ")
    page.get_by_label("Share of traffic").fill("")
    page.get_by_label("Share of traffic").press_sequentially("50")
    page.get_by_label("Control").select_option(label="baseline")

    with page.expect_event("dialog") as confirmation:
        page.once("dialog", lambda dialog: dialog.dismiss())
        click_button(page, "Save")
    assert "results of 7 users restart" in confirmation.value.message
    assert scenario.load()["comparison"] == 1
    answer_dialog(page, accept=True)
    save_form(page)
    saved = scenario.load()
    shares = {name: variant["share"] for name, variant in saved["variants"].items()}
    assert (shares, saved["control"]) == ({"A": 25, "B": 25, "baseline": 50}, "baseline")

    scenario.request_list("visitor-0")
    page.get_by_label("Goal").select_option("conversion_rate")
    save_form(page)  # with no confirmation, because nothing restarts
    assert scenario.load()["comparison"] == 2


def test_a_new_scenarios_name_is_trimmed_and_must_be_free(page, scenario):
    scenario.save({"A": {}})
    open_page(page, scenario.server, "scenarios")
    for name, refusal in (("  ", "more than spaces"), (f" {scenario.name} ", "exists already")):
        page.get_by_label("Name").fill(name)
        click_button(page, "New scenario")
        expect(page.locator(".form-error")).to_contain_text(refusal)
    page.get_by_label("Name").fill(" basket ")
    click_button(page, "New scenario")
    expect(page).to_have_url(re.compile("name=basket$"))


def test_the_preview_takes_a_cart_and_names_the_users_variant(page, scenario):
    scenario.save({"A": {"list": "together"}, "B": {"list": "popular"}})
    scenario.open_editor(page)
    page.get_by_label("Item or cart").fill("item-1, item-2")
    page.keyboard.press("Enter")
    expect_list(page, scenario.server, "/together", items=["item-1", "item-2"])
    users = {scenario.request_list(f"user-{n}")["variant"]: f"user-{n}" for n in range(1, 20)}
    for variant, user_id in sorted(users.items()):
        page.get_by_label("Seen by").fill(user_id)
        expect(page.get_by_text(f"{user_id} gets the variant {variant}")).to_be_visible()
    click_button(page, "Show it")
    expect_list(page, scenario.server, "/popular", user_id=users["B"])


def test_the_page_preview_shows_the_apis_rows_and_counts_nothing(page, scenario):
    scenario.save({"A": {"list": "popular"}})
    open_page(page, scenario.server, "pages")
    page.get_by_label("Seen by").fill(ITEM_IDS[0])
    click_button(page, "Remove row 3")
    click_button(page, "Add a row")
    page.get_by_label("List of row 3").select_option(label=f"Scenario: {scenario.name}")
    expect(page.get_by_text("variant A")).to_be_visible()
    expect(page.get_by_label("Because you viewed").locator(".summary a")).to_be_visible()
    assert assert_ok(scenario.server.client.get(f"{scenario.path}/users")) == {"users": 0}

    rows = [{"n": 6}, {"source": "recent", "n": 6}, {"scenario": scenario.name, "n": 6}]
    body = {"user_id": ITEM_IDS[0], "rows": rows}
    lists = assert_ok(scenario.server.client.post("/pages", json=body))["rows"]
    titles = [entry["title"] for row in lists for entry in row["items"]]
    assert len(set(titles)) == 18
    expect(page.locator(".tiles a")).to_have_text(titles)
    open_section(page, "Users")
    open_section(page, "Pages")
    expect(page.get_by_text("variant A")).to_be_visible()
