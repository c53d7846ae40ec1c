"""The CPU time of a filtered list on a million items, beside that of a plain list."""

import json
import random
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from app.api.schemas.list_requests import ListBody
from app.serving.recommender import Recommender
from app.serving.schemas.list_request import ListRequest
from app.storage import Store
from benchmarks import servers, stores
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.generated import LANGUAGES, draw_locations
from benchmarks.stores import MARKETPLACE

ROUND_COUNT = 200
WARM_UP_ROUND_COUNT = 3  # they build the indexes
BLOCKED_SELLER_COUNT = 20
# The kind of list, and whether an item changes before each request.
CASES = [("recommendations", False), ("similar", False), ("recommendations", True)]

_NOT_EXPIRED = {"$or": [{"expires": {"gte": "now"}}, {"expires": {"exists": False}}]}
FILTERS: dict[str, dict[str, Any]] = {
    "No filter": {},
    "A price range": {"price": {"gte": 20}},
    "Same category, up to 20% dearer": {
        "category": {"in": {"$item": "category"}},
        "price": {"lte": {"$item": "price", "times": 1.2}},
    },
    "In the user's language": {"language": {"in": {"$user": "language"}}},
    "Not from a blocked seller": {"seller": {"not_in": {"$user": "blocked"}}},
    "Not expired, or with no expiry": _NOT_EXPIRED,
    "Within 25 km of the user": {"$near": {"center": "$user", "km": 25}},
    "In the user's top category": {"category": {"in": {"$top": "category"}}},
}


def run_filters(bench: BenchmarkContext) -> None:
    """CPU time of a top 10 with each filter, whose references differ in every request."""
    database, users, items = stores.train_shop(bench, MARKETPLACE)
    with servers.open_store(bench, database) as store:
        compare_filters(store, users, items)


def compare_filters(store: Store, users: list[str], items: list[str]) -> None:
    recommender = Recommender(store)
    for kind, has_writes in CASES:
        costs: dict[str, list[float]] = defaultdict(list)
        incomplete_count = 0
        for _ in range(WARM_UP_ROUND_COUNT + ROUND_COUNT):
            for name in random.sample([*FILTERS], len(FILTERS)):
                if has_writes:
                    price = round(random.lognormvariate(3, 1), 2)
                    store.items.patch_many(
                        [{"id": random.choice(items), "attributes": {"price": price}}]
                    )
                body = _build_body(FILTERS[name], random.choice(users))
                fields = {"kind": kind, "item_id": random.choice(items)}
                started = time.thread_time()
                request = ListRequest.from_validated(ListBody.model_validate_json(body), **fields)
                response = recommender.build_list(request)
                costs[name].append(1000 * (time.thread_time() - started))
                if (short := response["short"]) and "unranked" in short["left_out"]:
                    incomplete_count += 1
        plain_cost, *filter_costs = (fmean(costs[name][WARM_UP_ROUND_COUNT:]) for name in FILTERS)
        for name, cost in zip([*FILTERS][1:], filter_costs, strict=True):
            label = f"{kind}{', after a write' * has_writes}: {name}"
            print_comparison(label, cost, plain_cost, "ms", "under 2x")
        print_result("Short lists that left eligible items unranked", f"{incomplete_count:11,}")


def _build_body(json_filter: dict[str, Any], user_id: str) -> str:
    [(latitude, longitude)] = draw_locations(1, np.random.default_rng(random.getrandbits(32)))
    sellers = random.sample(range(MARKETPLACE.sellers), BLOCKED_SELLER_COUNT)
    attributes = {
        "language": f"l{random.randrange(LANGUAGES)}",
        "blocked": [f"s{seller}" for seller in sellers],
        "latitude": latitude,
        "longitude": longitude,
    }
    return json.dumps({"user_id": user_id, "attributes": attributes, "filter": json_filter})
