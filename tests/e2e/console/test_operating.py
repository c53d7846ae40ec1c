"""From an empty store to a rollback and an A/B test, on PostgreSQL with two workers."""

import re

from playwright.sync_api import expect

from tests.e2e.console.shop import MARKUP
from tests.e2e.console.steps import (
    add_condition,
    answer_dialog,
    choose_files,
    click_button,
    deploy_server,
    expect_list,
    open_page,
    open_section,
)
from tests.support.processes import wait_until
from tests.support.service import assert_ok, train_in_process

ORDERS = "customer,sku,type\n" + "".join(
    f"c{user},s{item},purchase\n"
    for user in range(40)
    for item in range(30)
    if (user + item) % 3 == 0
)
RATINGS = "user,item,rating\n" + "".join(f"c{user},s1,{user % 10 + 1}\n" for user in range(40))


def test_from_an_empty_store_to_a_rollback_and_an_experiment(page, new_database):
    with deploy_server(new_database("postgresql"), workers=2) as server:
        open_page(page, server)
        inspect_empty_store(page)
        preview_and_import_orders(page, server)
        inspect_untrained_store(page)
        train_and_roll_back(page, server)
        edit_scenario(page, server)
        roll_back_scenario(page, server)
        read_scenario_results(page, server)
        import_ratings_out_of_ten(page, server)
        update_settings(page, server)


def inspect_empty_store(page):
    open_section(page, "Users")
    expect(page.get_by_text("No users yet")).to_be_visible()
    open_section(page, "Playground")
    expect(page.get_by_label("The guest's list")).to_contain_text("No items yet")
    open_section(page, "Training")
    click_button(page, "Retrain now")
    expect(page.get_by_text("Run #1 was skipped: the store is empty")).to_be_visible()
    open_section(page, "Overview")
    expect(page.get_by_text("Get your first recommendations")).to_be_visible()


def preview_and_import_orders(page, server):
    choose_files(page, {"orders.csv": ORDERS})
    preview = page.get_by_label("Preview of orders.csv")
    expect(preview).to_contain_text("Events400 new")
    expect(preview.locator("tbody tr").first).to_contain_text("c0s0purchase")
    assert assert_ok(server.client.get("/admin/stats"))["users"] == 0
    click_button(page, "Import")
    expect(page.locator(".notice.good")).to_contain_text("Events400 new")
    expect(page.locator(".counts dd")).to_have_text(["40", "30", "400", "0"])
    expect(page.get_by_text("the store is empty")).to_have_count(0)


def inspect_untrained_store(page):
    open_section(page, "Users")
    page.get_by_role("link", name="c0", exact=True).click()
    expect(page.get_by_text("No model has been trained yet")).to_be_visible()
    expect(page.locator(".timeline .event-badge")).to_have_text(["bought"] * 10)
    expect(page.locator(".entry")).to_have_count(10)
    expect(page.locator(".measure")).to_have_count(0)


def train_and_roll_back(page, server):
    def get_served_versions():
        """What answers on new connections, which reach either worker."""
        ask = lambda: server.client.get("/popular", headers={"Connection": "close"})  # noqa: E731
        return {assert_ok(ask())["model_version"] for _ in range(10)}

    open_section(page, "Training")
    posted = []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url))
    page.get_by_role("button", name="Retrain now").dblclick(delay=100)
    expect(page.get_by_label("Quality of model 1")).to_contain_text("NDCG")
    assert len(posted) == 1
    train_in_process(server.database_url)  # the page notices a run that it did not start
    expect(page.get_by_role("img", name="List quality by model version")).to_be_visible()
    statuses = page.get_by_label("Run history").locator(".badge")
    expect(statuses).to_have_text(["succeeded", "succeeded", "skipped"])

    page.route(re.compile("activate"), lambda route: route.abort(), times=1)
    click_button(page, "Roll back to model 1")
    expect(page.get_by_role("alert")).to_contain_text("Could not roll back to model 1")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    click_button(page, "Roll back to model 1")
    expect(page.get_by_label("Quality of model 1")).to_be_visible()
    assert page.get_by_role("alert").count() == 0
    assert get_served_versions() == {1}
    click_button(page, "Resume schedule")
    expect(page.get_by_text("A newer model exists: model 2")).to_be_visible()
    expect(page.get_by_text("serving, not the newest")).to_be_visible()
    assert get_served_versions() == {1}
    click_button(page, "Use model 2")
    expect(page.get_by_label("Quality of model 2")).to_be_visible()
    assert get_served_versions() == {2}


def edit_scenario(page, server):
    items = [
        {"id": f"s{position}", "attributes": {"aisle": f"Aisle {position % 5}"}}
        for position in range(30)
    ]
    assert_ok(server.client.post("/items", json=items))
    open_section(page, "Scenarios")
    page.get_by_label("Name").fill("home page")
    click_button(page, "New scenario")
    page.get_by_label("Seen by").fill("c0")
    expect_list(page, server, user_id="c0")
    click_button(page, "Add a variant")
    page.get_by_label("Kind of list").select_option("popular")
    add_condition(page.get_by_label("Boosts"), "aisle", "is", "aisle 4")
    page.get_by_label("Score \N{MULTIPLICATION SIGN}").fill("50")
    page.get_by_label("Item to pin").fill("s7")
    click_button(page, "Add pin")
    expect(page.locator(".entry .title").first).to_contain_text("s7pinned")

    page.reload()
    boost = {"filter": {"aisle": {"in": ["Aisle 4"]}}, "by": 50}
    rules = {"boost": [boost], "pin": [{"item_id": "s7", "position": 1}]}
    expect_list(page, server, "/popular", user_id="c0", **rules)
    assert assert_ok(server.client.get("/admin/scenarios"))["items"] == []
    click_button(page, "Save")
    expect(page.get_by_text("Saved, and in use")).to_be_visible()
    page.get_by_label("Length").fill("5")
    expect(page.get_by_text("Unsaved changes")).to_be_visible()
    expect(page.locator(".entry")).to_have_count(5)
    click_button(page, "Discard changes")
    expect(page.get_by_label("Length")).to_have_value("")
    saved = assert_ok(server.client.get("/admin/scenarios/home page"))["variants"]
    assert saved == {"A": {"share": 1}, "B": {"share": 1, "list": "popular"} | rules}
    resolve_edit_conflict(page, server, saved)
    page.get_by_role("radio", name="Results").check()
    expect(page.get_by_text("No results yet")).to_be_visible()


def resolve_edit_conflict(page, server, variants):
    path, settings = "/admin/scenarios/home page", {"goal": "revenue_per_user", "control": "B"}
    page.get_by_label("Length").fill("5")
    concurrent = assert_ok(server.client.put(path, json={"variants": variants} | settings))
    page.reload()  # the draft must still be based on the earlier version
    click_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert assert_ok(server.client.get(path)) == concurrent

    click_button(page, "Discard my changes and reload")
    expect(page.get_by_label("Length")).to_have_value("")
    page.get_by_label("Name", exact=True).fill("C")
    click_button(page, "Save")
    expect(page.get_by_text("Saved, and in use")).to_be_visible()
    saved = assert_ok(server.client.get(path))
    assert (saved["goal"], saved["control"]) == ("revenue_per_user", "C")
    assert_ok(server.client.put(path, json={"variants": variants}))


def roll_back_scenario(page, server):
    """An earlier comparison's settings are restored, and each worker follows at once."""

    def get_list_lengths():
        request = {"params": {"scenario": "banner"}, "headers": {"Connection": "close"}}
        return {
            len(assert_ok(server.client.get("/popular", **request))["items"]) for _ in range(10)
        }

    for length in (3, 5):
        assert_ok(
            server.client.put("/admin/scenarios/banner", json={"variants": {"A": {"n": length}}})
        )
        assert get_list_lengths() == {length}
    open_page(page, server, "scenarios?name=banner&view=results&comparison=1")
    expect(page.get_by_label("Settings of comparison 1")).to_contain_text("Length3")
    click_button(page, "Restore these settings")
    expect(page.get_by_label("Length")).to_have_value("3")
    assert get_list_lengths() == {5}
    click_button(page, "Save")
    expect(page.get_by_text("Saved, and in use")).to_be_visible()
    assert get_list_lengths() == {3}
    assert_ok(server.client.delete("/admin/scenarios/banner"))
    open_page(page, server, "scenarios?name=home+page&view=results")


def read_scenario_results(page, server):
    def get_results():
        variants = assert_ok(server.client.get("/admin/scenarios/home page/results"))["variants"]
        return sum(entry["clicks"] for entry in variants.values()) == len(clicks) and variants

    clicks = []
    for user in range(300):
        asked = {"user_id": f"visitor-{user}", "scenario": "home page"}
        shown = assert_ok(server.client.post("/recommendations", json=asked))
        if user % 5 < {"A": 2, "B": 4}[shown["variant"]]:
            click = {"item_id": shown["items"][0]["item_id"], "list_id": shown["list_id"]}
            clicks.append(click | {"user_id": asked["user_id"], "type": "click"})
    assert_ok(server.client.post("/events", json=clicks))
    wait_until(lambda: sum(entry["lists"] for entry in (get_results() or {}).values()) == 300)
    lift = get_results()["B"]["lift"]
    page.reload()
    expect(page.get_by_label("Verdict").locator(".badge")).to_have_text("better")
    figure = f"{lift['estimate']:+.0%} {lift['low']:+.0%} to {lift['high']:+.0%}"
    goal = page.get_by_label("Click-through", exact=True)
    expect(goal.get_by_label("Gain over A").locator(".figure")).to_have_text(figure)
    expect(goal.locator(".range")).to_have_count(3)

    variants = assert_ok(server.client.get("/admin/scenarios/home page"))["variants"]
    body = {"variants": variants, "goal": "conversion_rate", "control": "B"}
    assert_ok(server.client.put("/admin/scenarios/home page", json=body))
    page.reload()
    expect(page.get_by_label("Verdict").locator("li")).to_contain_text("Atoo early")
    expect(page.get_by_label("Conversion rate").locator(".range")).to_have_count(2)
    expect(page.get_by_label("Gain over B").first).to_be_visible()
    answer_dialog(page, accept=True)
    click_button(page, "Delete")
    expect(page.get_by_text("No scenarios yet")).to_be_visible()


def import_ratings_out_of_ten(page, server):
    open_section(page, "Overview")
    choose_files(page, {"first.csv": "nothing,known\nof,these\n"})
    expect(page.get_by_role("alert")).to_contain_text("Could not import first.csv")
    choose_files(page, {"<b>.csv": f"{RATINGS}c0,s2,{MARKUP.split()[0]}\n"})
    expect(page.get_by_role("alert")).to_contain_text("Could not import <b>.csv")
    page.get_by_label("--skip-bad-rows").check()
    page.get_by_label("--scale").fill("1:10")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Import files")).to_contain_text("<b>.csv line 42")
    click_button(page, "Import")
    expect(page.locator(".histogram li")).to_have_count(10)
    expect(page.get_by_label("--skip-bad-rows")).not_to_be_checked()
    assert page.locator("main :is(b, img)").count() == 0
    assert assert_ok(server.client.get("/admin/scale")) == {"min": 1, "max": 10}


def update_settings(page, server):
    open_section(page, "Settings")
    before = assert_ok(server.client.get("/admin/event-types"))
    page.get_by_label("Weight of click").fill("-0.5")
    click_button(page, "Save event types")
    expect(page.get_by_text("Saved the event types")).to_be_visible()
    before["click"] = {"role": "negative", "weight": -0.5, "consumes": False}
    assert assert_ok(server.client.get("/admin/event-types")) == before
    page.on("dialog", lambda dialog: dialog.accept())
    for best, outcome in (
        ("5", "Could not save the rating scale"),
        ("20", "Saved the rating scale"),
    ):
        page.get_by_label("Best").fill(best)
        click_button(page, "Save scale")
        expect(page.locator(".outcome")).to_contain_text(outcome)
    assert assert_ok(server.client.get("/admin/scale")) == {"min": 1, "max": 20}
