"""Sign-in and navigation in Chromium, on a trained store whose texts contain markup."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.console.shop import AWKWARD_IDS, PAGES, USER_IDS, get_title
from tests.e2e.console.steps import (
    ADMIN_KEY,
    PHONE,
    READ_KEY,
    choose_files,
    click_button,
    open_page,
    open_section,
    sign_in,
)
from tests.support.processes import wait_until
from tests.support.service import assert_ok

COUNT_TRUNCATED = "names => names.filter(each => each.scrollHeight > each.clientHeight + 1).length"


def test_every_page_keeps_markup_as_text_fits_a_phone_and_makes_no_external_request(page, shop):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size(PHONE)
    for fragment, landmark in PAGES.items():
        open_page(page, shop, fragment)
        expect(page.locator(landmark).first).to_be_visible()
        expect(page.locator(".skeleton")).to_have_count(0)
        assert page.locator("main :is(img, b, i, script), [role=alert]").count() == 0, fragment
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], fragment
        assert page.locator("a.name").evaluate_all(COUNT_TRUNCATED) == 0, fragment
    assert {url.startswith(shop.console) for url in requested} == {True}


def test_the_browser_itself_refuses_markup_and_framing(browser, shop):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(shop.console)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>bold</b>'")
    for path in ("/", "/console/main.js", "/console/logo.svg"):
        policy = shop.client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_only_the_admin_key_opens_it_and_the_key_stays_out_of_urls(page, shop):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{shop.console}#/items")
    sign_in(page, "wrong 鍵")
    expect(page.get_by_role("alert")).to_contain_text("not one of this service's")
    sign_in(page, READ_KEY)
    expect(page.get_by_role("alert")).to_contain_text("lacks the admin role")
    sign_in(page)
    expect(page.locator("h1")).to_have_text("Items")
    page.evaluate("sessionStorage.setItem(sessionStorage.key(0), 'since replaced')")
    open_page(page, shop, "users")
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert ADMIN_KEY not in " ".join([*urls, page.url, shop.log])


def test_signing_out_during_an_upload_leaves_all_or_nothing(page, shop):
    open_page(page, shop)
    page.route(re.compile("admin/import"), lambda _: None)  # it never ends
    choose_files(page, {"slow.csv": "user,item,rating\n"})
    page.once("dialog", lambda dialog: dialog.dismiss())
    click_button(page, "Sign out")
    open_section(page, "Users")
    expect(page.locator("tbody a").first).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Sign out")
    expect(page.get_by_label("Admin key")).to_be_focused()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie") == "0"
    sign_in(page)
    open_section(page, "Overview")
    expect(page.get_by_label("Import files")).not_to_contain_text("slow.csv")


def test_a_page_from_the_back_forward_cache_asks_for_the_key_again(page, shop):
    open_page(page, shop, "users?id=007")
    expect(page.locator(".entry").first).to_be_visible()
    page.evaluate("window.wasCached = true")
    page.goto(f"{shop.console}health/live")
    page.goto(shop.console)
    click_button(page, "Sign out")
    # Playwright loses track of a page that comes back from the cache, so the browser is asked.
    browser = page.context.new_cdp_session(page)
    page.evaluate("setTimeout(() => history.go(-2))")
    ask = {"expression": "window.wasCached && document.body.innerText", "returnByValue": True}
    text = wait_until(lambda: browser.send("Runtime.evaluate", ask)["result"].get("value"))
    assert "Sign in to the console" in text and "007" not in text


def test_the_overview_and_the_charts_show_the_services_own_figures(page, shop):
    stats = assert_ok(shop.client.get("/admin/stats"))
    open_page(page, shop)
    counts = [f"{stats[name]:,}" for name in ("users", "items", "events", "ratings")]
    expect(page.locator(".counts dd")).to_have_text(counts)
    bars = [f"{bar['count']}{bar['rating']:g}" for bar in stats["histogram"]]
    expect(page.locator(".histogram li")).to_have_text(bars)
    expect(page.get_by_label("Serving model")).to_contain_text("Version1")

    report = stats["model"]["report"]
    open_page(page, shop, "training?run=999")
    expect(page.get_by_text("There is no run #999")).to_be_visible()
    expect(page.get_by_role("link", name="Model 1")).to_be_visible()
    for label, part in (("New items", report["cold"]), ("Items with a history", report)):
        page.get_by_label(label).check()
        for metric, baseline in (("rmse", "biases"), ("ndcg", "popularity")):
            chart = page.locator(".metric", has_text=metric.upper())
            series = [part[name] for name in ("model", baseline) if metric in part.get(name, {})]
            figures = [f"{measured[metric]:.3f}" for measured in series]
            expect(chart.locator(".figure")).to_contain_text(figures)
    names = sorted(report["attributes"], key=report["attributes"].get, reverse=True)
    expect(page.locator(".ranked-bars .label")).to_have_text(names)


def test_ids_with_special_characters_link_to_their_pages(page, shop):
    for collection, name_of in (("users", str), ("items", get_title)):
        open_page(page, shop, collection)
        for entry in AWKWARD_IDS:
            page.get_by_role("link", name=name_of(entry), exact=True).click()
            expect(page.locator("h1")).to_have_text(name_of(entry))
            expect(page.locator(".entry")).to_have_count(10)
            page.go_back()


def test_search_preserves_its_page_and_position_and_quotes_the_query(page, shop):
    names = page.locator("tbody a")
    open_page(page, shop, "users")
    click_button(page, "Next")
    expect(names).to_have_text(USER_IDS[25:50])
    expect(page.locator("h1")).to_be_in_viewport()
    page.reload()
    expect(names).to_have_text(USER_IDS[25:50])
    names.last.click()
    expect(page.locator("h1")).to_have_text(USER_IDS[49])
    page.go_back()
    expect(page.get_by_role("link", name=USER_IDS[49])).to_be_in_viewport()
    for absent in ("nobody", "no one"):
        page.get_by_role("searchbox").fill(absent)
        expect(page.get_by_text(f"No users match “{absent}”")).to_be_visible()
    page.get_by_role("searchbox").fill("user-5")
    expect(names.first).to_have_text("user-5")
    open_section(page, "Items")
    page.get_by_role("searchbox").fill("日本 BOLD")
    expect(names).to_have_text([get_title("日本")])


def test_not_found_and_connection_errors_show_until_resolved(page, shop):
    open_page(page, shop, "nowhere")
    expect(page.locator("h1")).to_have_text("No such page")
    open_page(page, shop, "users?id=stranger")
    expect(page.get_by_role("alert")).to_contain_text("No user")
    open_page(page, shop, "items?id=..")
    expect(page.get_by_role("alert")).to_contain_text("one or two dots")
    open_page(page, shop, 'users?id=007&list={"cut&n=[]&kind=none')
    expect(page.locator(".entry")).to_have_count(10)
    page.context.set_offline(True)
    open_section(page, "Users")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.locator("tbody tr")).to_have_count(25)


def test_a_slow_response_does_not_replace_a_later_one(page, shop):
    pending = []
    page.route(re.compile("search=slow"), lambda route: pending.append(route))
    open_page(page, shop, "users")
    with page.expect_request(re.compile("search=slow")):
        page.get_by_role("searchbox").fill("slow")
    expect(page.locator("[aria-busy=true]")).to_have_count(1)
    page.get_by_role("searchbox").fill("日本")
    expect(page.locator("tbody a")).to_have_text(["日本"])
    with page.expect_request_finished():
        pending[0].continue_()
    page.get_by_role("link", name="日本").click()
    expect(page.locator("h1")).to_have_text("日本")
