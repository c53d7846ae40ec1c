"""A server deployed behind a proxy, and user actions in its console."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.e2e.console.proxy import run_proxy
from tests.support.processes import Server
from tests.support.service import assert_ok

ADMIN_KEY, READ_KEY = "admin-key-of-the-console-tests", "read-key-of-the-console-tests"
PHONE = {"width": 360, "height": 740}


@contextmanager
def deploy_server(database_url, **settings):
    """A server with keys set, whose `.console` is its URL under a proxy's prefix."""
    keys = {"admin_key": ADMIN_KEY, "read_key": READ_KEY}
    with Server(database_url, **keys, **settings) as server, run_proxy(server.url) as console:
        server.client.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
        server.database_url, server.console = database_url, console
        yield server


def sign_in(page, key=ADMIN_KEY):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def open_page(page, server, fragment=""):
    """Open a URL fragment of the console. A new tab signs in."""
    is_new = page.url == "about:blank"
    page.goto(f"{server.console}#/{fragment}")
    if is_new:
        sign_in(page)
        expect(page.get_by_role("navigation")).to_be_visible()


def open_section(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def save_form(scope, button="Save"):
    click_button(scope, button)
    expect(scope.get_by_text("Saved, and in use")).to_be_visible()


def add_condition(scope, attribute, test, value):
    scope.get_by_label("Attribute", exact=True).select_option(attribute)
    scope.get_by_label("Test", exact=True).select_option(label=test)
    scope.get_by_label("Value", exact=True).fill(value)
    scope.get_by_label("Value", exact=True).press("Enter")


def choose_files(page, texts_by_name):
    files = [
        {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        for name, text in texts_by_name.items()
    ]
    page.get_by_label("Drop files here").set_input_files(files)


def answer_dialog(page, *, accept):
    """Answer the next dialog. Returns a list that gets its message."""
    messages = []

    def handle_dialog(dialog):
        messages.append(dialog.message)
        dialog.accept() if accept else dialog.dismiss()

    page.once("dialog", handle_dialog)
    return messages


def expect_list(page, server, route="/recommendations", **request):
    """The page shows the list that the API gives for this request; returns its entries."""
    entries = assert_ok(server.client.post(route, json=request | {"explain": True}))["items"]
    assert entries
    names = [entry["title"] or entry["item_id"] for entry in entries]
    expect(page.locator(".entry .title a")).to_have_text(names)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return entries
