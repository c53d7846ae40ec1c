"""Pagination, `candidates`, `max_per` and `diversity`, with and without a model."""

from collections import Counter

import pytest

from app.serving.reranking import caps, diversity
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    LIST_PATHS,
    SPACE_USER,
    SPACE_USER_RATINGS,
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_scores,
    post_json,
)

CONTROL_SETS = [
    {},
    {"diversity": 0.6},
    {"max_per": "director:3"},
    {"diversity": 1, "max_per": ["director:5", "year:2"], "filter": "year>1975"},
]


@pytest.fixture(params=["trained", "untrained"])
def sample_client(request, read_only_client, untrained_client):
    return read_only_client if request.param == "trained" else untrained_client


@pytest.mark.parametrize("controls", CONTROL_SETS, ids=str)
def test_pages_concatenate_to_full_list(sample_client, controls, monkeypatch):
    monkeypatch.setattr(diversity, "POOL_SIZE", 40)  # so that pages cross the end of the pool
    for path in LIST_PATHS:
        full_list = get_json(sample_client, path, n=FULL_LIST_LENGTH, **controls)
        entries, scores = full_list["items"], list(get_scores(full_list).values())
        assert len(entries) > 5
        pages = [
            get_json(sample_client, path, n=23, offset=offset, **controls)
            for offset in range(0, 138, 23)
        ]
        assert [entry for page in pages for entry in page["items"]] == entries
        assert len(set(get_item_ids(full_list))) == len(entries)
        assert get_json(sample_client, path, n=5, **controls)["items"] == entries[:5]
        assert scores == sorted(scores, reverse=True)


def test_full_list_contains_every_eligible_item(sample_client):
    for weight in (0, 1):
        item_ids = fetch_item_ids(
            sample_client, LIST_PATHS[0], n=FULL_LIST_LENGTH, diversity=weight
        )
        assert sorted(item_ids) == sorted(set(ATTRIBUTES) - set(SPACE_USER_RATINGS))
    similar_ids = set(fetch_item_ids(sample_client, "/items/space-1/similar", n=FULL_LIST_LENGTH))
    assert similar_ids >= {item_id for item_id in ATTRIBUTES if "space" in item_id} - {"space-1"}
    assert "space-1" not in similar_ids


def test_candidates_keep_their_full_list_order(sample_client):
    candidates = [*list(ATTRIBUTES)[::7], "missing"]
    controls = {"candidates": candidates, "exclude": ["space-7", "gone"]}
    eligible_ids = set(candidates) - {"space-7"}
    for path in LIST_PATHS:
        entries = get_json(sample_client, path, n=FULL_LIST_LENGTH)["items"]
        expected = [entry for entry in entries if entry["item_id"] in eligible_ids]
        response = get_json(sample_client, path, n=FULL_LIST_LENGTH, **controls)
        assert response["items"] == expected != []
        assert response["unknown_items"] == ["missing", "gone"]
    assert post_json(sample_client, "/recommendations", {"candidates": []})["items"] == []


@pytest.mark.parametrize("path", ["/items/space-1/similar", "/popular", "/trending", None])
def test_body_and_query_return_same_list(read_only_client, path):
    controls = {"n": 7, "offset": 1, "diversity": 0.3, "max_per": "director:2"}
    controls |= {"exclude": ["love-3"], "explain": True}
    query = controls | {"filter": "year>=1980"} | ({"user_id": SPACE_USER} if path else {})
    body = controls | {"filter": {"year": {"gte": 1980}}, "user_id": SPACE_USER}
    entries = get_json(read_only_client, path or LIST_PATHS[0], **query)["items"]
    assert post_json(read_only_client, path or "/recommendations", body)["items"] == entries
    assert len(entries) == 7


def apply_reference_caps(item_ids, max_counts):
    """A direct implementation of `max_per`."""
    counts, accepted_ids = Counter(), []
    for item_id in item_ids:
        labels = [
            (name, value)
            for name, values in ATTRIBUTES[item_id].items()
            if name in max_counts
            for value in (values if isinstance(values, list) else [values])
        ]
        if all(counts[name, value] < max_counts[name] for name, value in labels):
            counts.update(labels)
            accepted_ids.append(item_id)
    return accepted_ids


@pytest.mark.parametrize("max_counts", [{"director": 1}, {"genre": 9}, {"director": 2, "year": 1}])
def test_max_per_skips_only_capped_items_and_fills_list(sample_client, max_counts, monkeypatch):
    monkeypatch.setattr(caps, "INITIAL_DEPTH", 5)  # so that selection takes several rounds
    max_per = [f"{name}:{count}" for name, count in max_counts.items()]
    for path in LIST_PATHS:
        uncapped_ids = fetch_item_ids(sample_client, path, n=FULL_LIST_LENGTH)
        expected_ids = apply_reference_caps(uncapped_ids, max_counts)
        # A similar list omits unrelated items, so one genre's cap can end it early.
        min_length = 9 if "similar" in path else 12
        assert min_length <= len(expected_ids) < len(uncapped_ids)
        for length in (12, FULL_LIST_LENGTH):
            item_ids = fetch_item_ids(sample_client, path, n=length, max_per=max_per)
            assert item_ids == expected_ids[:length]


def test_diversity_keeps_top_item_and_adds_distinct_values(sample_client):
    def measure_list(weight):
        path = "/items/space-1/similar"
        response = get_json(sample_client, path, diversity=weight, include_attributes=True)
        items = [entry["attributes"] for entry in response["items"]]
        assert items == [ATTRIBUTES[item_id] for item_id in get_item_ids(response)]
        values = {value for item in items for value in (*item["genre"], item.get("director"))}
        return get_item_ids(response)[0], len(values)

    top_id, value_count = measure_list(0)
    diverse_top_id, diverse_value_count = measure_list(0.9)
    assert diverse_top_id == top_id
    assert diverse_value_count > value_count
