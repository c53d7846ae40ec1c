"""The main pages, a draft and signing out, in Firefox."""

import pytest

from tests.e2e.console.conftest import find_program
from tests.e2e.console.firefox import open_firefox
from tests.e2e.console.shop import PAGES
from tests.e2e.console.steps import ADMIN_KEY
from tests.support.processes import wait_until

KEY_INPUT, SIGN_OUT_BUTTON = "[type=password]", ".extras button"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with open_firefox(find_program("firefox-esr"), tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(firefox, shop):
    """It has signed in, and the test must sign out."""
    firefox.navigate(shop.console)
    firefox.type_text(KEY_INPUT, ADMIN_KEY)
    firefox.click_element(".sign-in button")
    firefox.find_element("nav")
    yield firefox
    assert not firefox.errors


def test_every_page_loads_and_a_draft_is_kept_until_sign_out(tab, shop):
    for fragment, landmark in PAGES.items():
        tab.navigate(f"{shop.console}#/{fragment}")
        tab.find_element(f"main:not(:has(.skeleton)) {landmark}")
        unexpected = "main :is(img, b, i, script), [role=alert]"
        assert tab.evaluate(f"document.querySelectorAll('{unexpected}').length") == 0, fragment
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), fragment

    tab.navigate(f"{shop.console}#/scenarios?name=home")
    tab.type_text("[data-field=n]", "4")
    tab.click_element("nav a[href='#/users']")
    tab.find_element("tbody a")
    tab.navigate(f"{shop.console}#/scenarios?name=home")
    tab.find_element("[data-field=n][value='4']")
    tab.click_element(SIGN_OUT_BUTTON)
    tab.find_element(KEY_INPUT)
    assert "the scenario “home”" in tab.prompts[-1]
    assert tab.evaluate("sessionStorage.length") == 0


def test_going_back_after_sign_out_asks_for_the_key(tab, shop):
    tab.navigate(f"{shop.console}#/users?id=007")
    tab.find_element(".entry")
    tab.navigate(f"{shop.console}health/live")
    tab.navigate(shop.console)
    tab.click_element(SIGN_OUT_BUTTON)
    tab.find_element(KEY_INPUT)
    tab.go_back(2)
    wait_until(lambda: "id=007" in tab.evaluate("location.hash"))
    tab.find_element(KEY_INPUT)
    assert "007" not in tab.evaluate("document.body.innerText")
