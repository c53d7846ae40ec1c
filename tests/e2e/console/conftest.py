"""Chromium, and the servers that the console tests use."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.console.scenario import Scenario
from tests.e2e.console.shop import populate_shop
from tests.e2e.console.steps import deploy_server
from tests.support.service import train_in_process

TIMEOUT_MS = 120_000

expect.set_options(timeout=TIMEOUT_MS)


def find_program(name):
    if not (path := shutil.which(name)):
        skip_or_fail = pytest.fail if os.environ.get("CIMF_TEST_NO_SKIP") else pytest.skip
        skip_or_fail(f"{name} is not on the PATH")
    return path


# Playwright keeps an event loop running in this thread, so it must not outlive these tests.
@pytest.fixture(scope="module")
def browser():
    chromium = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, ignore_default_args=["--disable-back-forward-cache"]
        )


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script throws, or if anything breaks the page's policy."""
    errors = []

    def record_error(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        tab = context.new_page()
        tab.on("pageerror", errors.append)
        tab.on("console", record_error)
        yield tab
    assert not errors


@pytest.fixture(scope="session")
def shop(new_database):
    """A trained server with special characters in its ids, titles and attributes. Read-only."""
    database_url = new_database("sqlite")
    with deploy_server(database_url) as server:
        populate_shop(server.client)
        assert train_in_process(database_url).status == "succeeded"
        yield server


@pytest.fixture(scope="session")
def editable_shop(new_database):
    """The same store with no model. Tests write to it, each under names of its own."""
    with deploy_server(new_database("sqlite")) as server:
        populate_shop(server.client)
        yield server


@pytest.fixture
def scenario(editable_shop, request):
    return Scenario(editable_shop, request.node.name[-40:])
