"""The contract of `Signal`, checked for every entry of `SIGNALS` on ratings and on events."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.event_roles import Role
from app.model.data import Dataset, ItemDescription
from app.model.history import EMPTY_HISTORY, History
from app.model.ranking.query import LiveStatistics, build_cart_history
from app.model.ranking.scorer import list_signal_columns
from app.model.ranking.signals import SIGNALS
from app.model.ranking.signals.base import REASONS, gather_candidates
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.workers import ThreadWorkers
from app.training.fitting import ease, item_relations
from app.training.pipeline import fit_model
from tests.support import event_logs
from tests.support.synthetic_shop import ModelServer, generate_shop, sample_history

DATA_KINDS = ("ratings", "events")

for_each_signal = pytest.mark.parametrize("signal", SIGNALS, ids=lambda signal: signal.name)
for_each_data_kind = pytest.mark.parametrize("data_kind", DATA_KINDS)


def describe_item(row):
    return ItemDescription(None, {"group": f"g{row // 4}", "released": f"{2000 + row % 20}-06-01"})


def build_dataset(data_kind):
    """Return a data set with cold items. The one of events also has dates and user attributes."""
    if data_kind == "ratings":
        return generate_shop(user_count=90, item_count=96, ratings_per_user=15).dataset
    log = event_logs.generate_log(event_logs.sample_basket_session)
    log = log[(log.users < 150) & (log.items % 25 > 0)]
    roles = np.where(log.users % 5, log.roles, np.int8(Role.CONVERSION))
    log = replace(log, values=np.float32(1 + log.users % 3), roles=roles)
    rows = np.arange(event_logs.ITEM_COUNT)
    # A user's region predicts their first basket, so that the attribute gets non-zero weights.
    users, starts = np.unique(log.users, return_index=True)
    regions = {
        int(user): {"region": f"r{item // 50}"}
        for user, item in zip(users, log.items[starts], strict=True)
    }
    items = [describe_item(row) for row in rows]
    return Dataset(rows, items, event_logs.SCALE, [log], lambda first, last: regions)


@cache
def get_server(data_kind):
    """Return the training interactions, and a server with one item added after training."""
    dataset = build_dataset(data_kind)
    [interactions] = dataset.chunks
    with ThreadWorkers(1) as workers, pytest.MonkeyPatch.context() as patch:
        # The cosine relations cover only the items that EASE leaves out.
        for module in (ease, item_relations):
            patch.setattr(module, "MAX_EASE_ITEMS", 50)
        model = fit_model(dataset, workers=workers).model
    # A field that has no weight has no profile values.
    coupling = replace(model.coupling, field_weights=model.coupling.field_weights.clip(0.1))
    server = ModelServer(replace(model, coupling=coupling), interactions, dataset.scale)
    server.model = server.model.with_items([len(dataset.items)], dataset.items[1:2])
    item_count = server.model.item_count
    server.statistics = LiveStatistics.from_row_trends(dataset.scale, server.trends, item_count)
    # Live relations have columns for a cold item that is chosen after training.
    times = interactions.times.max(initial=0) + np.arange(2)
    server.record_interactions(event_logs.build_events([0, 0], [4, item_count - 1], times))
    assert np.count_nonzero(server.model.interaction_counts == 0) > 1
    return interactions, server


def build_queries(data_kind):
    interactions, server = get_server(data_kind)
    model, attributes = server.model, {"region": "r1"}
    cold_rows = np.flatnonzero(model.interaction_counts == 0)
    return [
        server.build_query(History.from_interactions(interactions[interactions.users == 2])),
        server.build_query(sample_history(0, model.item_count), attributes=attributes),
        server.build_query(event_logs.build_history(cold_rows)),
        server.build_query(build_cart_history(np.array([4, 5]), 1.0), is_cart=True),
        server.build_query(EMPTY_HISTORY),
        server.build_query(EMPTY_HISTORY, attributes=attributes),
    ]


def get_all_rows(query):
    return np.arange(query.model.item_count, dtype=np.int32)


def compute_values(signal, query, rows):
    """Return the signal's values, and assert that it writes nothing around them."""
    column_count = len(signal.get_columns(query.model.trained))
    buffer = np.zeros((column_count + 2, len(rows)), np.float32)
    if column_count:  # the scorer does not call a signal that has no columns
        candidates = gather_candidates(query.kernel_query, rows)
        signal.fill_values(query.kernel_query, candidates, buffer[1:-1], signal.kernel_argument)
    assert not buffer[[0, -1]].any()
    assert not query.scratch_index.any()
    return buffer[1:-1]


def test_signal_names_are_unique():
    assert len({signal.name for signal in SIGNALS}) == len(SIGNALS)


@for_each_data_kind
def test_columns_have_unique_names_and_valid_parameters(data_kind):
    columns = list_signal_columns(get_server(data_kind)[1].model.trained)
    assert len({column.name for column in columns}) == len(columns) > len(SIGNALS)
    for column in columns:
        assert column.reason in REASONS
        assert column.default_weight >= column.min_weight
        assert column.unit is None or column.unit > 0


@for_each_signal
def test_every_column_is_written_for_some_query(signal):
    names, written = set(), set()
    for query in (query for data_kind in DATA_KINDS for query in build_queries(data_kind)):
        values = compute_values(signal, query, get_all_rows(query))
        for column, row in zip(signal.get_columns(query.model.trained), values, strict=True):
            names.add(column.name)
            if row.any():
                written.add(column.name)
    assert names
    assert written == names


@for_each_signal
@for_each_data_kind
def test_values_are_finite_and_deterministic(signal, data_kind):
    for query, equal_query in zip(build_queries(data_kind), build_queries(data_kind), strict=True):
        rows = get_all_rows(query)
        values = compute_values(signal, query, rows)
        assert np.isfinite(values).all()
        assert np.array_equal(compute_values(signal, query, rows), values)
        assert np.array_equal(compute_values(signal, equal_query, rows), values)


@for_each_signal
@for_each_data_kind
def test_values_are_independent_of_candidate_order_and_subset(signal, data_kind):
    for query in build_queries(data_kind):
        rows = get_all_rows(query)
        expected = compute_values(signal, query, rows)
        shuffled = np.random.default_rng(0).permutation(rows)
        for count in (len(rows), 17, 1, 0):
            subset = shuffled[:count]
            actual = compute_values(signal, query, subset)
            np.testing.assert_allclose(actual, expected[:, subset], rtol=1e-5, atol=1e-6)


@for_each_signal
@for_each_data_kind
@pytest.mark.parametrize("eligible_fraction", [0, 0.3])
def test_retrieval_only_adds_eligible_rows(signal, data_kind, eligible_fraction):
    for query in build_queries(data_kind):
        draws = np.random.default_rng(0).random(query.model.item_count)
        eligible, initial = draws < eligible_fraction, draws > 0.9
        results = [initial.copy(), initial.copy()]
        for retrieved in results:
            arguments = query.kernel_query, eligible, 1, retrieved, signal.kernel_argument
            signal.retrieve_candidates(*arguments)
        assert np.array_equal(*results)
        assert np.array_equal(results[0] & ~eligible, initial)
        assert np.array_equal(eligible, draws < eligible_fraction)
        assert not query.scratch_index.any()


@for_each_data_kind
def test_scorer_equals_its_signals_called_one_by_one(data_kind):
    _, server = get_server(data_kind)
    for query in build_queries(data_kind):
        scorer, rows = server.ranker.get_scorer(query), get_all_rows(query)
        eligible, retrieved = rows % 3 > 0, np.zeros(len(rows), np.bool_)
        for signal in scorer.signals:
            arguments = query.kernel_query, eligible, 1, retrieved, signal.kernel_argument
            signal.retrieve_candidates(*arguments)
        assert np.array_equal(
            scorer.retrieve_candidates(query, eligible, 1, rows[:0]), rows[retrieved]
        )
        expected = np.vstack([compute_values(signal, query, rows) for signal in scorer.signals])
        candidates = gather_candidates(query.kernel_query, rows)
        assert np.array_equal(scorer.compute_values(query, candidates), expected)


@for_each_signal
@for_each_data_kind
def test_attributions_sum_to_values_times_gains(signal, data_kind):
    for query in build_queries(data_kind):
        rows = get_all_rows(query)
        values = compute_values(signal, query, rows)
        candidates = gather_candidates(query.kernel_query, rows)
        gains = np.random.default_rng(0).uniform(0.5, 1, values.T.shape).astype(np.float32)
        # The fold-in solver is iterative, while its attribution is exact.
        expected = pytest.approx((values.T * gains).sum(axis=1), rel=1e-3, abs=2e-3)
        if (by_history := signal.explain_by_history(query, candidates, gains)) is not None:
            assert by_history.shape == (len(query.rows), len(rows))
            assert by_history.sum(axis=0) == expected
        if (by_feature := signal.explain_by_feature(query, candidates, gains)) is not None:
            positions = gather_sparse_rows(query.model.features, rows).get_entry_rows()
            assert np.bincount(positions, by_feature, len(rows)) == expected
        if (steady_values := signal.compute_steady_values(query, values.T)) is not None:
            assert signal.measures_popularity
            assert steady_values.shape == values.T.shape
            assert np.isfinite(steady_values).all()
        assert not query.scratch_index.any()
