"""Item updates, embeddings and search."""

from tests.support.sample_store import assert_problem, get_json, post_json
from tests.support.service import assert_ok


def test_patch_merges_attributes_into_one_or_many_items(client):
    post_json(
        client,
        "/items",
        [{"id": item_id, "attributes": {"price": 3, "a": [1]}} for item_id in "xy"],
    )
    patched = assert_ok(
        client.patch("/items/x", json={"attributes": {"in_stock": False, "a": None}})
    )
    assert patched["attributes"] == {"price": 3, "in_stock": False}
    changes = [{"id": item_id, "attributes": {"in_stock": False}} for item_id in "xy"]
    assert "'z'" in assert_problem(client.patch("/items", json=[*changes, {"id": "z"}]), 404)
    counts = assert_ok(client.patch("/items", json=changes))
    assert counts == {"created": 0, "updated": 1, "unchanged": 1}
    assert get_json(client, "/items/y")["attributes"] == {"price": 3, "a": [1], "in_stock": False}
    too_many_attributes = [
        changes[0],
        {"id": "y", "attributes": dict.fromkeys(map(str, range(199)), 1)},
    ]
    assert "body[1].attributes" in assert_problem(
        client.patch("/items", json=too_many_attributes), 422
    )
    assert assert_ok(client.patch("/items/x", json={"attributes": None}))["attributes"] == {}
    post_json(client, "/items", changes[1])
    assert get_json(client, "/items/y")["attributes"] == {"in_stock": False}


def test_embeddings_must_have_equal_length(client):
    def make_items(*lengths):
        return [
            {"id": item_id, "embedding": [0.1] * length} for item_id, length in enumerate(lengths)
        ]

    assert "body[1].embedding" in assert_problem(client.post("/items", json=make_items(2, 3)), 422)
    post_json(client, "/items", make_items(2, 2))
    assert post_json(client, "/items", make_items(2, 2))["unchanged"] == 2
    assert assert_ok(client.patch("/items/0", json={"title": "T"}))["embedding"] == [0.1, 0.1]
    detail = assert_problem(client.put("/items/0", json={"embedding": [1, 2, 3]}), 422)
    assert detail == "body.embedding: has 3 numbers, but the embedding of item '1' has 2"
    assert post_json(client, "/items", make_items(3, 3))["updated"] == 2
    assert "embedding" not in assert_ok(client.put("/items/0", json={}))
    assert "embedding" not in assert_ok(client.patch("/items/1", json={"embedding": None}))


def test_search_matches_words_in_any_order_and_ranks_closest_first(client):
    titles = [
        *(f"Grown Ups {number}" for number in range(5)),
        *("Upside Down", "Up (2009)", "Up", "Amélie", "Matrix Reloaded, The (2003)"),
        *("Matrix, The (1999)", "Star Wars: Episode V - The Empire Strikes Back (1980)"),
    ]
    post_json(
        client, "/items", [{"id": item_id, "title": title} for item_id, title in enumerate(titles)]
    )
    post_json(client, "/users", [{"id": "anna"}, {"id": "Ann"}, {"id": "ann"}])

    def search_titles(search):
        pages = [get_json(client, "/items", search=search, limit=2)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(get_json(client, "/items", search=search, limit=2, cursor=cursor))
        return [item["title"] for page in pages for item in page["items"]]

    assert search_titles("up") == ["Up", "Up (2009)", "Upside Down", *titles[:5]]
    assert search_titles("The Matrix") == ["Matrix, The (1999)", "Matrix Reloaded, The (2003)"]
    assert search_titles("empire  star wars") == titles[-1:]
    assert search_titles("AMELIE") == ["Amélie"] and search_titles("9")[0] == titles[9]
    assert search_titles("matrix wars") == [] and len(search_titles(" ")) == len(titles)
    users = get_json(client, "/users", search="ann")["items"]
    assert [user["id"] for user in users] == ["ann", "Ann", "anna"]
