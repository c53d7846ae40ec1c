"""The stored model format. A failure here usually means that `FORMAT_VERSION` must increase."""

import json
from dataclasses import replace

import numpy as np
import pytest

from app.model.parameters.click_model import DEFAULT_CLICK_MODEL
from app.model.parameters.score_weights import ScoreWeights
from app.model.serialization.array_tree import FORMAT_VERSION, INDEX_ARRAY, NewerFormatError
from app.model.serialization.model_arrays import deserialize_model, serialize_model
from tests.support.synthetic_shop import serve_shop, serve_small_shop

SPARSE = "starts columns values"
HORIZONS = "overall lately just_now last_visit"
RELATIONS = ("follows", "ease", "cooccurrence", "basket_ease", "basket")
FIELDS = ("brand", "category", "price")
FIELD_PATHS = [f"model.coupling.features.schema.fields.{index}" for index in range(len(FIELDS))]
PRIOR_PATHS = ["model.heads.rating_prior", "model.heads.ranking_prior"]

# Each key is a prefix, and each word of its value completes one name.
ARRAY_NAMES = {
    "model": "probability_weights item_keys counts fitted_rows user_prior vectors repeats",
    "model.coupling": "worth scaling",
    "model.coupling.features": "holders dates",
    **dict.fromkeys(FIELD_PATHS, "weights"),
    "model.coupling.features.schema.projection": "mean axes landmarks",
    "model.coupling.features.rows": "slots",
    "model.coupling.features.rows.trained": SPARSE,
    "model.coupling.features.rows.later": SPARSE,
    "model.coupling.features.embeddings": "trained later slots",
    "model.coupling.peers": SPARSE,
    "model.pool": "rows keys digits",
    "model.pool.lists": SPARSE,
    "model.reconstruction": SPARSE,
    "model.user_schema.projection": "mean axes landmarks",
    "model.heads.rating": "attributes constant activity breadth spread",
    "model.heads.ranking": "eigenvalues",
    **dict.fromkeys(PRIOR_PATHS, "values weights coupling constant spread"),
    **{f"{path}.anchors": "weighted precision restraint" for path in PRIOR_PATHS},
    **{f"model.relations.{relation}": SPARSE for relation in RELATIONS},
    "model.similarities": "weights chosen.people rated.people",
    "model.similarities.chosen.strongest": SPARSE,
    "model.similarities.rated.strongest": SPARSE,
    "model.weights": "units table",
    "model.calibration": "shrinkage",
    "model.click_model": "position_weights age_weights fatigue_weights repeat_terms item_weights "
    "attribute_weights origin_hours targeting_exposure",
}
JSON_VALUE_NAMES = {
    "model": "trending_days has_ratings coupling.shortest user_schema.fields weights.columns",
    "model.reading": "event_weight ordered_since scale.low scale.high",
    **dict.fromkeys(FIELD_PATHS, "name kind terms knots"),
    "model.heads.rating": "centre unit noise fewest average most",
    "model.heads.ranking": "first regularization shortest",
    "model.calibration": "interval cold_interval",
    "model.click_model": "mean_age_term user_weight coverage score_gain",
}
COLUMN_NAMES = {
    **dict.fromkeys(("directions", *RELATIONS), HORIZONS),
    **dict.fromkeys(("profile.overall", "profile.recent"), " ".join(FIELDS)),
    "neighbours": "overall lately",
    "own": "seen times lately just_now this_season this_fortnight share_of_visits overdue "
    "too_soon against",
    "trend": "half_a_day three_days three_weeks half_a_day.large three_days.large "
    "three_weeks.large five_minutes half_an_hour three_hours",
    **dict.fromkeys(("live_next", "live_with"), "lately last_visit cold"),
    "recent_share": "half_a_day three_days three_weeks",
    "live_recent": "just_now last_visit",
}


@pytest.fixture
def arrays():
    return serialize_model(serve_small_shop()[1].model.trained)


def expand_names(names):
    return {f"{prefix}.{word}" for prefix, words in names.items() for word in words.split()}


def list_leaf_paths(node, path):
    if isinstance(node, list) and node and isinstance(node[0], dict):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        return [path]
    return [leaf for key in node for leaf in list_leaf_paths(node[key], f"{path}.{key}")]


def test_stored_names_match_format_2(arrays):
    assert list(arrays["format"]) == [2]
    assert set(arrays) == {"format", "plain"} | expand_names(ARRAY_NAMES)
    index = json.loads(arrays["plain"].tobytes())
    assert set(list_leaf_paths(index, "model")) - set(arrays) == expand_names(JSON_VALUE_NAMES)
    unprefixed = {"factors", "liking", "repeat_rate", "popularity", "audience", "new"}
    unprefixed.add("conversion_rate")  # a model without it scores that column with the weight 0
    assert set(index["weights"]["columns"]) == unprefixed | expand_names(COLUMN_NAMES)


def test_deserialized_model_returns_same_list(arrays):
    shop, server = serve_small_shop()
    restored, history = serve_shop(shop, deserialize_model(arrays)), shop.get_history(0)
    expected = server.recommend_items(history, count=20)
    assert np.array_equal(restored.recommend_items(history, count=20), expected)


def test_newer_format_is_rejected(arrays):
    with pytest.raises(NewerFormatError, match=f"format {FORMAT_VERSION + 1}"):
        deserialize_model(arrays | {"format": np.array([FORMAT_VERSION + 1])})


def test_missing_entry_is_named_in_error(arrays):
    index = json.loads(arrays[INDEX_ARRAY].tobytes())
    del index["calibration"]["interval"]
    arrays[INDEX_ARRAY] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    with pytest.raises(ValueError, match="no 'interval' entry"):
        deserialize_model(arrays)


def test_model_without_click_model_gets_default_weights(arrays):
    index = json.loads(arrays[INDEX_ARRAY].tobytes())
    del index["click_model"]
    arrays[INDEX_ARRAY] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    assert deserialize_model(arrays).click_model is DEFAULT_CLICK_MODEL


def test_model_without_conversion_rate_scores_as_before():
    """A model of 0.2.0 has neither the statistic nor its weight."""
    shop, server = serve_small_shop()
    model, history = server.model.trained, shop.get_history(3)
    weights = model.score_weights
    is_kept = np.array(weights.column_names) != "conversion_rate"
    names = [name for name in weights.column_names if name != "conversion_rate"]
    old_model = replace(
        model,
        repeat_statistics=model.repeat_statistics[:, :2].copy(),
        score_weights=ScoreWeights(names, weights.units[is_kept], weights.table[:, :, is_kept]),
    )
    old_server = serve_shop(shop, deserialize_model(serialize_model(old_model)))
    assert old_server.recommend_items(history).tolist() == server.recommend_items(history).tolist()


def test_weight_of_removed_column_is_ignored():
    """A model of 0.2.0 has a weight for `own.amount`."""
    shop, server = serve_small_shop()
    model, history = server.model.trained, shop.get_history(3)
    weights = model.score_weights
    old_weights = ScoreWeights(
        ["own.amount", *weights.column_names],
        np.insert(weights.units, 0, 1),
        np.insert(weights.table, 0, 5, axis=2),
    )
    old_model = replace(model, score_weights=old_weights)
    old_server = serve_shop(shop, deserialize_model(serialize_model(old_model)))
    assert old_server.recommend_items(history).tolist() == server.recommend_items(history).tolist()
