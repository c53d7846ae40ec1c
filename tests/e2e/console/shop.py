"""A small store with two taste groups, whose texts contain markup and special characters."""

from urllib.parse import urlencode

import numpy as np

from tests.support.service import assert_ok

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b> &amp;'
ATTRIBUTE = "<i>kind</i>"
KINDS = ("<script>alert(2)</script>", "plain")
AWKWARD_IDS = ("AC/DC", "50%", "日本", "a+b", "x & [y]", "?id=#/", "007", MARKUP)
ITEM_IDS = (*AWKWARD_IDS, *(f"item-{number}" for number in range(52)))
USER_IDS = (*AWKWARD_IDS, *(f"user-{number}" for number in range(52, 0, -1)))
LONG_INTEGER = 2**53 + 1
SHOPPER, HIDDEN = USER_IDS[0], ITEM_IDS[-1]
# The console's URL fragments, each with an element that appears once the page has loaded.
PAGES = {
    "overview": ".arrivals",
    "training": ".metric",
    "users": "tbody a",
    f"users?{urlencode({'id': MARKUP})}": ".reasons",
    "items": "tbody a",
    f"items?{urlencode({'id': MARKUP})}": ".reasons",
    "playground": ".entry",
    f"scenarios?{urlencode({'name': MARKUP})}": ".entry",
    "pages": ".tiles",
    "settings": "tbody input",
    "connect": "pre",
}


def get_title(item_id):
    return f"{MARKUP} [{item_id}]"


def populate_shop(client):
    """The scale is half stars. A user likes the items whose position has their own parity."""
    random = np.random.default_rng(0)
    items = [
        {
            "id": item_id,
            "title": get_title(item_id),
            "attributes": {
                ATTRIBUTE: KINDS[index % 2],
                "__proto__": 1980 + index,
                "sku": LONG_INTEGER,
                "maker": f"Maker {index}",
                "added": f"2020-{index % 12 + 1:02}-01",
                "colour": ("Red", "Green", "Blue")[index % 3],
            },
            "hidden": item_id == HIDDEN,
        }
        for index, item_id in enumerate(ITEM_IDS)
    ]
    ratings = [
        {
            "user_id": user_id,
            "item_id": item_id,
            "rating": (4 if (user + item) % 2 == 0 else 0.5) + int(random.integers(3)) / 2,
        }
        for user, user_id in enumerate(USER_IDS)
        for item, item_id in enumerate(ITEM_IDS)
        if random.random() < (0.5 if (user + item) % 2 == 0 else 0.15)
    ]
    events = [
        {
            "user_id": SHOPPER,
            "item_id": ITEM_IDS[index],
            "type": kind,
            "value": value,
            "timestamp": index,
        }
        for index, kind, value in ((1, "view", 1), (2, "purchase", 3), (3, "gift-wrap", 1))
    ]
    shopper = {"id": SHOPPER, "attributes": {"town": MARKUP}, "interests": {"colour": ["Red"]}}
    assert_ok(client.put("/admin/scale", json={"min": 0.5, "max": 5}))
    assert_ok(client.post("/items", json=items))
    assert_ok(client.post("/ratings", json=ratings))
    assert_ok(client.post("/users", json=shopper))
    assert_ok(client.post("/events", json=events))
