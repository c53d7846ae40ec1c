"""Drives an installed Firefox over WebDriver BiDi. Playwright needs a newer or a patched one."""

import json
import re
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.support.processes import Command, wait_until

TIMEOUT_SECONDS = 120


@contextmanager
def open_firefox(program, profile_directory):
    """Yield the only tab of a headless Firefox."""
    arguments = "--headless", "--profile", profile_directory, "--remote-debugging-port", 0
    with Command(*arguments, program=program) as firefox:
        url = wait_until(lambda: re.search(r"ws://\S+(?=\n)", firefox.log))[0]
        with connect(f"{url}/session", proxy=None, open_timeout=TIMEOUT_SECONDS) as connection:
            yield FirefoxTab(connection)


class FirefoxTab:
    """It accepts every prompt, and records the prompts and the errors of scripts."""

    def __init__(self, connection):
        self._connection, self._command_ids = connection, count()
        self.prompts, self.errors = [], []
        capabilities = {"alwaysMatch": {"unhandledPromptBehavior": "accept"}}
        self._send("session.new", capabilities=capabilities)
        self._send(
            "session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"]
        )
        self._context = self._send("browsingContext.getTree")["contexts"][0]["context"]
        viewport = {"width": 1280, "height": 800}
        self._send("browsingContext.setViewport", context=self._context, viewport=viewport)

    def navigate(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def go_back(self, step_count):
        self._send("browsingContext.traverseHistory", context=self._context, delta=-step_count)

    def evaluate(self, expression):
        """Return the expression's value, which must be a primitive."""
        target = {"context": self._context}
        response = self._send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert response["type"] == "success", response["exceptionDetails"]["text"]
        return response["result"].get("value")

    def find_element(self, selector):
        """Wait for an element that matches the CSS selector, and return its reference."""
        locator = {"type": "css", "value": selector}
        parameters = {"context": self._context, "locator": locator, "maxNodeCount": 1}
        [node] = wait_until(
            lambda: self._send("browsingContext.locateNodes", **parameters)["nodes"]
        )
        return {"sharedId": node["sharedId"]}

    def click_element(self, selector):
        origin = {"type": "element", "element": self.find_element(selector)}
        self.evaluate(f"document.querySelector({json.dumps(selector)}).scrollIntoView(false)")
        actions = [
            {"type": "pointerMove", "x": 0, "y": 0, "origin": origin},
            *({"type": action, "button": 0} for action in ("pointerDown", "pointerUp")),
        ]
        self._perform_actions("pointer", actions)

    def type_text(self, selector, text):
        self.click_element(selector)
        actions = [
            {"type": action, "value": key} for key in text for action in ("keyDown", "keyUp")
        ]
        self._perform_actions("key", actions)

    def _perform_actions(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **parameters):
        command_id = next(self._command_ids)
        self._connection.send(
            json.dumps({"id": command_id, "method": method, "params": parameters})
        )
        while (message := json.loads(self._connection.recv(TIMEOUT_SECONDS))).get(
            "id"
        ) != command_id:
            event = message["params"]
            if message["method"] == "browsingContext.userPromptOpened":
                self.prompts.append(event["message"])
            elif event["level"] == "error":
                self.errors.append(event["text"])
        assert message["type"] == "success", message
        return message["result"]
