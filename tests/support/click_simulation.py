"""A small closed-loop simulation: users click only what they are shown, and lists react to that.

    python -m tests.support.click_simulation [--ablation] [SEED...]

A user examines position `k` with the probability `0.85 ** k`. An examined item is clicked with the
product of its appeal, the user's taste for its genre, a hyperbolic decay with its age, and a
fatigue from which the user recovers. Items have no date, so the service must infer their ages.
"""

import argparse
import tempfile
from collections import defaultdict
from inspect import get_annotations
from unittest.mock import patch

import numpy as np

from app.model.clicks import item_statistics
from tests.support.service import assert_ok, open_client, train_in_process

START_TIME = 1_750_000_000
USER_COUNT, GENRE_COUNT, LIST_LENGTH = 150, 6, 6
INITIAL_ITEM_COUNT, VISITS_PER_ITEM = 60, 20
WARM_UP_VISITS, TEST_VISITS, VISITS_PER_RUN = 1200, 1200, 600
SECONDS_PER_VISIT = 120
HALF_APPEAL_HOURS, RECOVERY_HOURS = 24, 48
EXAMINATION = 0.85 ** np.arange(LIST_LENGTH)
# For each term of the click model, the changes to `KernelClickModel` that remove it from lists.
ABLATIONS = {
    "item": {"item_weights": lambda weights: weights * [0, 0, 0, 1]},
    "coupled neighbours": {"item_weights": lambda weights: weights * [1, 1, 1, 0]},
    "attribute values": {"field_weights": np.zeros_like},
    "fatigue": {"fatigue_weights": np.zeros_like},
    "age": {"age_terms": np.zeros_like, "age_factors": np.ones_like},
    "exploration": {"coverage": lambda _: 0.0, "new_rows": lambda rows: rows[:0]},
}


class World:
    """Every policy meets the same items and the same visitors."""

    def __init__(self, seed):
        rng, visit_count = np.random.default_rng(seed), WARM_UP_VISITS + TEST_VISITS
        total_count = INITIAL_ITEM_COUNT + visit_count // VISITS_PER_ITEM
        self.genres = rng.integers(GENRE_COUNT, size=total_count)
        self.appeal = rng.beta(1, 3, total_count)
        self.tastes = 0.15 + 0.85 * (rng.random((USER_COUNT, GENRE_COUNT)) < 0.3)
        self.visitors = rng.integers(USER_COUNT, size=visit_count)
        self.draws = rng.random((visit_count, LIST_LENGTH))
        first_visits = np.maximum(np.arange(total_count) - INITIAL_ITEM_COUNT, 0) * VISITS_PER_ITEM
        self.publication_times = START_TIME + first_visits * SECONDS_PER_VISIT
        self.is_clicked = np.zeros((USER_COUNT, total_count), bool)
        self.shown_times = np.full((USER_COUNT, total_count), -np.inf)
        self.now = START_TIME

    def count_items(self):
        return int(self.publication_times.searchsorted(self.now, "right"))

    def compute_attraction(self, user):
        """Return each published item's click probability at the first position."""
        items = slice(self.count_items())
        ages = (self.now - self.publication_times[items]) / 3600
        rests = (self.now - self.shown_times[user, items]) / 3600
        fatigue = 1 - 0.7 * np.exp(-rests / RECOVERY_HOURS)
        appeal = self.appeal[items] * self.tastes[user, self.genres[items]]
        return appeal * fatigue * ~self.is_clicked[user, items] / (1 + ages / HALF_APPEAL_HOURS)


class RandomPolicy:
    def __init__(self, world):
        self.world, self.rng = world, np.random.default_rng(0)

    def score_items(self, user):
        return self.rng.random(self.world.count_items())

    def recommend_items(self, user):
        scores = self.score_items(user)
        return np.argsort(self.world.is_clicked[user, : len(scores)] * 1e9 - scores)[:LIST_LENGTH]

    def observe_list(self, user, items, is_clicked):
        return

    def train_model(self):
        return


class OraclePolicy(RandomPolicy):
    """Knows every click probability."""

    def score_items(self, user):
        return self.world.compute_attraction(user)


class ThompsonPolicy(RandomPolicy):
    """Thompson sampling of each item's appeal. It is told the position bias and the age decay."""

    def __init__(self, world):
        super().__init__(world)
        self.clicks, self.exposure = np.zeros((2, len(world.appeal)))

    def compute_decay(self, items):
        ages = (self.world.now - self.world.publication_times[items]) / 3600
        return 1 / (1 + ages / HALF_APPEAL_HOURS)

    def score_items(self, user):
        items = slice(self.world.count_items())
        appeal = self.rng.gamma(1 + self.clicks[items], 1 / (10 + self.exposure[items]))
        return appeal * self.compute_decay(items)

    def observe_list(self, user, items, is_clicked):
        self.clicks[items] += is_clicked
        self.exposure[items] += EXAMINATION * self.compute_decay(items)


class ServicePolicy:
    """The service, through HTTP. Writes are sent before the next list or training run."""

    def __init__(self, world, client, database_url, sends_impressions):
        self.world, self.client, self.database_url = world, client, database_url
        self.sends_impressions, self.posted_count = sends_impressions, 0
        self.pending_rows = defaultdict(list)

    def send_writes(self):
        items = range(self.posted_count, self.world.count_items())
        self.posted_count = items.stop
        rows = [{"id": str(i), "attributes": {"genre": f"g{self.world.genres[i]}"}} for i in items]
        for path, body in {"/items": rows, **self.pending_rows}.items():
            for start in range(0, len(body), 1000):
                assert_ok(self.client.post(path, json=body[start : start + 1000]))
        self.pending_rows.clear()

    def recommend_items(self, user):
        self.send_writes()
        response = self.client.get(f"/users/{user}/recommendations", params={"n": LIST_LENGTH})
        return np.array([int(entry["item_id"]) for entry in assert_ok(response)["items"]])

    def observe_list(self, user, items, is_clicked):
        shown = {"user_id": str(user), "timestamp": self.world.now}
        if self.sends_impressions:
            self.pending_rows["/impressions"].append(shown | {"item_ids": [*map(str, items)]})
        click = shown | {"type": "click", "timestamp": self.world.now + 5}
        self.pending_rows["/events"] += [click | {"item_id": str(i)} for i in items[is_clicked]]

    def train_model(self):
        self.send_writes()
        run = train_in_process(self.database_url)
        assert run.status == "succeeded", run


def run_simulation(world, policy):
    """Return each visit's expected clicks. The first WARM_UP_VISITS get random lists."""
    warm_up_policy, expected_clicks = RandomPolicy(world), []
    for visit, user in enumerate(world.visitors):
        world.now, is_test = START_TIME + visit * SECONDS_PER_VISIT, visit >= WARM_UP_VISITS
        if is_test and (visit - WARM_UP_VISITS) % VISITS_PER_RUN == 0:
            policy.train_model()
        items = (policy if is_test else warm_up_policy).recommend_items(user)
        probabilities = EXAMINATION * world.compute_attraction(user)[items]
        is_clicked = world.draws[visit] < probabilities
        world.is_clicked[user, items[is_clicked]], world.shown_times[user, items] = True, world.now
        policy.observe_list(user, items, is_clicked)
        expected_clicks.append(probabilities.sum())
    return np.array(expected_clicks)


def simulate_baseline(policy_type, seed):
    world = World(seed)
    return run_simulation(world, policy_type(world))[WARM_UP_VISITS:].mean()


def simulate_service(database_url, seed, sends_impressions=True):
    world = World(seed)
    with open_client(database_url) as client:
        policy = ServicePolicy(world, client, database_url, sends_impressions)
        return run_simulation(world, policy)[WARM_UP_VISITS:].mean()


def store_oracle_log(database_url, seed):
    """Store the items, impressions and clicks of a run under the oracle's policy."""
    world = World(seed)
    with open_client(database_url) as client:
        recorder = ServicePolicy(world, client, database_url, sends_impressions=True)
        policy = OraclePolicy(world)
        policy.observe_list = recorder.observe_list
        run_simulation(world, policy)
        recorder.send_writes()


def simulate_new_store(seed, sends_impressions=True, changes=None):
    """`changes` is a value of ABLATIONS. Training still fits every term."""
    build_model = item_statistics._build_kernel_click_model

    def build_changed_model(values):
        fields = dict(zip(get_annotations(item_statistics.KernelClickModel), values, strict=True))
        fields |= {name: change(fields[name]) for name, change in (changes or {}).items()}
        return build_model(tuple(fields.values()))

    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(item_statistics, "_build_kernel_click_model", build_changed_model),
    ):
        return simulate_service(f"sqlite:///{directory}/store.db", seed, sends_impressions)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--ablation", action="store_true", help="also run without each click term")
    parser.add_argument("seeds", nargs="*", type=int, default=[0])
    options = parser.parse_args()
    for seed in options.seeds:
        policies = RandomPolicy, ThompsonPolicy, OraclePolicy
        results = {policy.__name__: simulate_baseline(policy, seed) for policy in policies}
        results["without impressions"] = simulate_new_store(seed, sends_impressions=False)
        results["with impressions"] = simulate_new_store(seed)
        for name, changes in ABLATIONS.items() if options.ablation else ():
            results[f"without {name}"] = simulate_new_store(seed, changes=changes)
        print(f"seed {seed}:", ", ".join(f"{name} {rate:.3f}" for name, rate in results.items()))


if __name__ == "__main__":
    main()
