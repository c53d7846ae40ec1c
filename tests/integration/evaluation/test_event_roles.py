"""`cimf evaluate` and its `served` method follow a store's event roles."""

import json
from contextlib import closing

import numpy as np
import pytest

from app.evaluation.served_model import ServedModel
from app.event_roles import Role
from app.splitting.dataset import EvaluationDataset
from tests.support.evaluate_command import get_metric_mean, invoke_evaluate
from tests.support.service import assert_ok, open_client, open_store

START = 1_600_041_600  # a UTC midnight, in seconds


@pytest.fixture(scope="module")
def shop_url(new_database):
    """Each user views two of the items 1 to 12, and later buys item 0 or a random item."""
    rng, url, rows = np.random.default_rng(0), new_database("sqlite"), []
    for user in range(40):
        first, second, third = rng.choice(np.arange(1, 13), 3, replace=False)
        rows += [(user, first, "view"), (user, second, "view"), (user, 13, "cart")]
        rows += [(user, 13, "remove_from_cart"), (user, 0 if user % 4 else third, "grab")]
        rows.append((user, 14, "impression"))
    events = [
        {"user_id": f"u{user}", "item_id": f"i{item}", "type": name, "timestamp": START + index}
        for index, (user, item, name) in enumerate(rows)
    ]
    with open_client(url) as client:
        assert_ok(client.put("/admin/event-types", json={"grab": {"role": "conversion"}}))
        assert_ok(client.post("/events", json=events))
    return url


def test_served_method_keeps_roles_and_excludes_browsed_items(shop_url):
    with open_store(shop_url) as store, store.open_snapshot() as snapshot:
        dataset = EvaluationDataset.from_snapshot(snapshot)
    interactions, users = dataset.interactions, np.arange(dataset.user_count)
    assert sorted(interactions.roles.tolist()) == [Role.BROWSE] * 80 + [Role.CONVERSION] * 40
    with closing(ServedModel(dataset, seed=0)) as model:
        lists = model.recommend_lists(users, np.ones(len(dataset.items), bool))
    for user, rows in zip(users, lists, strict=True):
        assert len(rows) == 10
        assert not np.isin(rows, interactions.items[interactions.users == user]).any()


def test_impression_is_not_a_test_session(shop_url, tmp_path):
    """Every user's last row is an impression, which would leave no relevant item to score."""
    path = tmp_path / "report.json"
    options = "--split", "last", "--methods", "popular", "--json", path
    outcome = invoke_evaluate(*options, database_url=shop_url)
    assert outcome.exit_code == 0, outcome.output
    report = json.loads(path.read_text())
    assert report["data"]["lists"] == 40
    assert get_metric_mean(report["results"][0], "ndcg") > 0
