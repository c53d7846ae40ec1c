"""Editing in Chromium: no edit is lost, repeated or changed, and each error names its field."""

import re

from playwright.sync_api import expect

from tests.e2e.console.steps import (
    add_condition,
    answer_dialog,
    click_button,
    open_page,
    open_section,
    save_form,
)
from tests.support.service import assert_ok

SCORE_LABEL = "Score \N{MULTIPLICATION SIGN}"


def expect_field_error(page, text, control):
    click_button(page, "Save")
    expect(page.get_by_label("Variants").get_by_role("alert")).to_contain_text(text)
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()


def test_the_second_tab_to_create_or_edit_a_scenario_gets_a_conflict(page, scenario):
    other_tab = page.context.new_page()
    for lengths in ((3, 4), (5, 6)):  # the first round creates it
        for tab, length in zip((page, other_tab), lengths, strict=True):
            scenario.open_editor(tab)
            tab.reload()
            tab.get_by_label("Length").fill(str(length))
        save_form(page)
        click_button(other_tab, "Save")
        expect(other_tab.get_by_role("alert")).to_contain_text("changed elsewhere")
        assert scenario.load()["variants"]["A"]["n"] == lengths[0]
        save_form(other_tab, "Overwrite with mine")
        assert scenario.load()["variants"]["A"]["n"] == lengths[1]


def test_each_settings_form_keeps_its_draft_and_reports_a_conflict(page, editable_shop):
    client = editable_shop.client
    open_page(page, editable_shop, "settings")
    page.get_by_label("Weight of like").fill("7")
    page.get_by_label("Best").fill("9")
    add_condition(page, "colour", "is not", "red")
    expect(page.locator(".chip")).to_have_text("colour is not Red")
    open_section(page, "Users")
    assert_ok(client.put("/admin/event-types", json={"like": {"weight": 5}}))
    assert_ok(client.put("/admin/scale?confirm=true", json={"min": 0, "max": 5}))
    assert_ok(client.put("/admin/default-filter", json={"sku": {"exists": True}}))
    open_section(page, "Settings")
    expect(page.get_by_label("Weight of like")).to_have_value("7")
    expect(page.get_by_label("Best")).to_have_value("9")

    page.on("dialog", lambda dialog: dialog.accept())
    buttons = {
        "Event types": "Save event types",
        "Rating scale": "Save scale",
        "Default filter": "Save filter",
    }
    for title, button in buttons.items():
        card = page.get_by_label(title, exact=True)
        click_button(card, button)
        expect(card.get_by_role("alert")).to_contain_text("changed elsewhere")
        save_form(card, "Discard my changes and reload")
    expect(page.get_by_label("Weight of like")).to_have_value("5")
    click_button(page, "Remove sku is set")
    save_form(card, "Save filter")
    assert assert_ok(client.get("/admin/default-filter")) == {}


def test_a_draft_survives_the_menu_and_closing_or_signing_out_asks_first(page, scenario):
    scenario.open_editor(page)
    page.get_by_label("Length").click()  # a browser prompts only after a real gesture
    page.get_by_label("Length").fill("4")
    open_section(page, "Playground")
    page.get_by_role("button", name=re.compile("^View")).first.click()
    open_section(page, "Scenarios")
    page.get_by_role("link", name="Continue").click()
    expect(page.get_by_label("Length")).to_have_value("4")
    open_section(page, "Playground")
    expect(page.locator(".chip")).to_contain_text("viewed")
    expect(page.locator("nav .unsaved")).to_have_text(["Playground", "Scenarios"])

    with page.expect_event("dialog") as prompt:
        page.close(run_before_unload=True)
    assert prompt.value.type == "beforeunload"
    prompt.value.dismiss()
    messages = answer_dialog(page, accept=True)
    click_button(page, "Sign out")
    assert scenario.name in messages[0] and "guest" in messages[0]
    assert page.evaluate("sessionStorage.length") == 0


def test_an_edit_during_a_slow_save_stays_and_can_be_saved(page, scenario):
    pending = []
    scenario.open_editor(page)
    page.route(
        re.compile(f"{scenario.name}$"),
        lambda route: pending.append(route) if route.request.method == "PUT" else route.fallback(),
    )
    for sent, later in (("3", "4"), ("5", "3")):  # the last edit restores the stored value
        page.get_by_label("Length").fill(sent)
        with page.expect_request(lambda request: request.method == "PUT"):
            click_button(page, "Save")
        page.get_by_label("Length").fill(later)
        if sent == "5":
            open_section(page, "Users")
            page.go_back()
            page.get_by_label("Length").fill(later)
        pending.pop().continue_()
        expect(page.locator(".outcome")).to_contain_text("Saved the scenario")
        expect(page.get_by_role("radio", name="Results")).to_be_visible()
        expect(page.get_by_text("Unsaved changes")).to_be_visible()
        expect(page.get_by_label("Length")).to_have_value(later)
        assert scenario.load()["variants"]["A"]["n"] == int(sent)
    page.unroute_all()
    save_form(page)
    assert scenario.load()["variants"]["A"]["n"] == 3


def test_an_invalid_field_is_refused_by_its_label_in_any_variant(page, scenario):
    boost = {"filter": {"colour": {"in": ["Red"]}}, "by": 2}
    saved = scenario.save({"control": {}, "B": {"boost": [boost]}})
    scenario.open_editor(page, "&variant=1")
    score, name = page.get_by_label(SCORE_LABEL), page.get_by_label("Name", exact=True)
    message = f"Variant “B”, Boost 1, {SCORE_LABEL}: must be less than or equal to 1000."
    score.fill("")
    score.press_sequentially("5000")
    expect_field_error(page, message, score)
    expect(page.get_by_label("Preview").get_by_role("alert")).to_contain_text("Boost 1")
    page.get_by_role("radio", name="control").check()
    expect_field_error(page, message, score)  # now from the service
    score.fill("2")

    name.fill("")
    name.press_sequentially("control ")
    expect_field_error(page, "Name: another variant has this name", name)
    name.fill("v1.2")
    page.get_by_label("Length").fill("999999")
    expect_field_error(page, "Variant “v1.2”, Length: must be less", page.get_by_label("Length"))
    page.get_by_label("Length").fill("")
    page.get_by_label("Item to pin").fill("007")
    click_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("“007” has not been added yet")
    assert scenario.load() == saved


def test_a_settings_error_from_the_service_names_its_field(page, editable_shop):
    open_page(page, editable_shop, "settings")
    page.get_by_label("Weight of view").fill("1e30")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Weight of view: must be")
    expect(page.get_by_label("Weight of view")).to_be_focused()


def test_a_double_click_acts_once(page, scenario):
    scenario.save({name: {} for name in "ABC"})
    scenario.open_editor(page)
    page.get_by_role("button", name="Remove this variant").dblclick(delay=50)
    expect(page.get_by_role("radiogroup", name="Variant").get_by_role("radio")).to_have_count(2)
    open_section(page, "Playground")
    page.get_by_role("button", name=re.compile("^Buy ")).first.dblclick(delay=50)
    expect(page.locator(".chip")).to_have_count(1)
