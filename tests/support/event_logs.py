"""Generated event logs, each with one pattern that popularity and latent factors do not explain.

A pattern is a function that samples one session's items, given the user's earlier sessions.
"""

import numpy as np

from app.event_roles import Role
from app.model.data import Dataset, Interactions, ItemDescription, Scale
from app.model.history import History
from app.numerics.workers import ThreadWorkers
from app.training.pipeline import fit_model
from tests.support.synthetic_shop import ModelServer

ITEM_COUNT, USER_COUNT, SESSION_COUNT = 200, 400, 12
START_TIME, DAY = 1_600_000_000_000_000, 86_400_000_000
DAY_COUNT = 60
SCALE = Scale(1.0, 5.0)


def sample_sequential_session(rng, sessions, day):
    """With probability 0.8, sample one of the previous item's two successors."""
    if sessions and rng.random() < 0.8:
        return [(7 * sessions[-1][0] + rng.integers(1, 3)) % ITEM_COUNT]
    return [rng.integers(ITEM_COUNT)]


def sample_trending_session(rng, sessions, day):
    """With probability 0.6, sample one of five trending items, which change every three days."""
    first_item = 5 * int(day // 3)
    return [first_item + rng.integers(5) if rng.random() < 0.6 else rng.integers(ITEM_COUNT)]


def sample_repeat_session(rng, sessions, day):
    """Repeat each item of the first session with probability 0.7, and add a random item."""
    first_session = sessions[0] if sessions else rng.choice(ITEM_COUNT, 5, replace=False)
    repeated = [item for item in first_session if not sessions or rng.random() < 0.7]
    return [*repeated, rng.integers(ITEM_COUNT)]


def sample_basket_session(rng, sessions, day):
    """Sample a fixed group of four items, and add a random item."""
    first_item = 4 * rng.integers(ITEM_COUNT // 4)
    return [*range(first_item, first_item + 4), rng.integers(ITEM_COUNT)]


def build_events(users, items, times, weights=1, values=1, roles=Role.ENGAGEMENT):
    """A negative weight implies the role NEGATIVE. Each role has one type, with the same code."""
    users, items, times, weights, values = np.broadcast_arrays(users, items, times, weights, values)
    ratings = np.full(len(items), np.nan, np.float32)
    roles = np.where(weights < 0, Role.NEGATIVE, roles).astype(np.int8)
    weights, values, types = weights.astype("f"), values.astype("f"), roles.astype(np.int16)
    return Interactions(users, items, ratings, times, weights, values, roles, types)


def build_history(items, times=START_TIME + DAY_COUNT * DAY, **columns):
    return History.from_interactions(build_events(0, items, times, **columns))


def generate_log(pattern, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for user in range(USER_COUNT):
        sessions = []
        for day in np.sort(rng.uniform(0, DAY_COUNT, SESSION_COUNT)):
            sessions.append([*dict.fromkeys(pattern(rng, sessions, day))])
            rows += [(user, item, START_TIME + int(day * 86_400) * 10**6) for item in sessions[-1]]
    return build_events(*np.array(rows).T)


def fit_and_serve(log):
    dataset = Dataset(np.arange(ITEM_COUNT), [ItemDescription(None, {})] * ITEM_COUNT, SCALE, [log])
    with ThreadWorkers(1) as workers:
        fitted = fit_model(dataset, workers=workers)
    assert fitted.rejection_reason is None
    return fitted, ModelServer(fitted.model, log, SCALE)


def replay_sessions(server, log, since, repeats):
    """Return the list served before each session from `since` on, and each session's items."""
    lists, relevant = [], []
    for time in np.unique(log.times[log.times >= since]):
        session = log[log.times == time]
        earlier = log[(log.users == session.users[0]) & (log.times < time)]
        lists.append(server.recommend_items(History.from_interactions(earlier), repeats=repeats))
        relevant.append(session.items)
        server.record_interactions(session)
    return lists, relevant
