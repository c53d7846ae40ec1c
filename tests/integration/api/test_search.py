"""Search ignores punctuation and separators, in the query and in the stored text."""

import sqlalchemy as sa

from app.storage.schema.tables import items, users
from tests.support.service import assert_ok

TITLES = [
    "Wallet, The (1952)",
    "Wall Street (1987)",
    "WALL·E (2008)",
    "Ocean's Eleven (2001)",
    "Amazing Spider-Man, The (2012)",
    "Spider-Man (2002)",
    "Spiderman Returns",
    "Schindler\u2019s List (1993)",
    "Star Wars: Episode IV - A New Hope (1977)",
    "M*A*S*H (1970)",
    "Fast & Furious (2009)",
    "The Atom",
    "Heat (1995)",
    "C# in Depth",
    "C++ in Depth",
]
SPIDER_TITLES = ["Spider-Man (2002)", "Spiderman Returns", "Amazing Spider-Man, The (2012)"]
EXPECTED_TITLES = {
    **{text: ["WALL·E (2008)", "Wallet, The (1952)"] for text in ("wall-e", "walle", "wall·e")},
    **{f"ocean{quote}s eleven": [TITLES[3]] for quote in ("", "'", "\u2019", "\u02bc", "\u00b4")},
    **{f"spider{dash}man": SPIDER_TITLES for dash in ("", " ", "-", "\u2013", "_")},
    **{text: [TITLES[7]] for text in ("schindler's", "schindlers list", "\u201cschindler\u201d")},
    **{text: [TITLES[8]] for text in ("starwars", "star wars \u2014 a new hope", "anewhope")},
    **{text: [TITLES[9]] for text in ("mash", "m.a.s.h.", "*")},
    **{text: [TITLES[10]] for text in ("fast and furious", "fast&furious", "fast furious")},
    "heat": ["Heat (1995)"],
    "c#": ["C# in Depth"],
    "c++": ["C++ in Depth"],
    "?": [],
}


def search_field(client, path, text, field):
    return [row[field] for row in assert_ok(client.get(path, params={"search": text}))["items"]]


def test_item_search_ignores_punctuation_and_separators(client):
    records = [{"id": str(index), "title": title} for index, title in enumerate(TITLES)]
    assert_ok(client.post("/items", json=records))
    actual = {text: search_field(client, "/items", text, "title") for text in EXPECTED_TITLES}
    assert actual == EXPECTED_TITLES


def test_user_search_ignores_separators_and_ranks_exact_id_first(client):
    user_ids = ["o\u2019brien-2", "o.brien", "OBrien", "ryan"]
    assert_ok(client.post("/users", json=[{"id": user_id} for user_id in user_ids]))
    assert search_field(client, "/users", "o'brien", "id") == ["o.brien", "OBrien", user_ids[0]]
    assert search_field(client, "/users", "OBrien", "id") == ["OBrien", "o.brien", user_ids[0]]


def test_rebuild_refolds_items_and_users(client, store):
    assert_ok(client.post("/items", json={"id": "1", "title": "Spider-Man"}))
    assert_ok(client.post("/users", json={"id": "Spider-Man"}))
    with store._database.begin_write() as tx:
        for table in (items, users):
            tx.connection.execute(sa.update(table).values(search="spider-man"))
    store.rebuild_projections()
    assert search_field(client, "/items", "spiderman", "id") == ["1"]
    assert search_field(client, "/users", "spiderman", "id") == ["Spider-Man"]
