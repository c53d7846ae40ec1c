"""Tokenization, the inference of field kinds, and the encoding of values as features."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.data import UNDATED, ItemDescription
from app.model.features import FeatureSchema, ItemFeatures
from app.model.features.text import extract_terms, split_words

VALUES = st.text(max_size=30) | st.booleans() | st.floats(allow_nan=False, allow_infinity=False)
VALUES |= st.integers(-(2**63), 2**63) | st.dates().map(str)
VECTORS = st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), max_size=3)
CATALOGUES = st.lists(
    st.builds(
        ItemDescription,
        st.none() | st.text(max_size=30),
        st.dictionaries(st.sampled_from(["a", "title"]), VALUES | st.lists(VALUES, max_size=3)),
        st.none() | VECTORS.map(lambda numbers: np.array(numbers, np.float32)),
    ),
    max_size=30,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The <b>Baker's</b> DOZEN, the end", ["the", "baker", "dozen", "the", "end"]),
        ("Straße im Cafe\u0301", ["strasse", "im", "café"]),
        ("Война и мир", ["война", "и", "мир"]),
        ("हिन्दी फ़िल्म", ["हिन्दी", "फ़िल्म"]),
        ("4K犯罪電影、猫", ["4k", "犯罪", "罪電", "電影", "猫"]),
    ],
)
def test_split_words_handles_any_script(text, expected):
    assert split_words(text) == expected


def test_short_text_yields_bigrams():
    assert extract_terms("Toy Story, The (1995)") == ["toy", "story", "the", "1995", "toy story"]


def test_labels_merge_words_into_phrases_and_drop_small_numbers():
    features = ItemFeatures.from_descriptions([ItemDescription("Jumbo bag, red, 3", {"size": "3"})])
    contributions = [(column, 1.0) for column in range(features.schema.column_count)]
    expected = {("title", "jumbo bag"): 3, ("title", "red"): 1, ("size", "3"): 1}
    assert features.schema.sum_by_label(contributions) == expected


def test_field_kinds_are_inferred():
    items = [
        {
            "blurb": f"A tale of {row} ships that sail to the end of the world and back",
            "director": f"Francis Ford Coppola{row % 20}",
            "image": f"https://example.com/images/large/{row}.jpg",
            "name": f"Red mug{row}",
            "plot": f"刑事が連続殺人事件の謎を追う第{row}話",
            "price": row * 1.5,
            "released": f"{1950 + row}-03-01",
            "shelf": f"Home and garden, kitchen tools {row % 4}",
            "tags": ["new", f"tag{row % 7}"],
        }
        for row in range(60)
    ]
    schema = FeatureSchema.from_descriptions([ItemDescription("Heat", item) for item in items])
    assert dict(zip(schema.field_names, (field.kind for field in schema.fields), strict=True)) == {
        **dict.fromkeys(["title", "blurb", "name", "plot"], "text"),
        **dict.fromkeys(["director", "shelf", "tags"], "labels"),
        "price": "number",
        "released": "date",
    }


def test_dates_are_encoded_like_numbers_and_set_item_date():
    days = np.datetime64("2020-01-01") + 7 * np.arange(200)
    items = [ItemDescription(None, {"released": str(day)}) for day in days]
    features = ItemFeatures.from_descriptions([*items, ItemDescription(None, {"released": "soon"})])
    cosines = (features.matrix @ features.matrix.T).toarray()[100]
    assert cosines[101] > cosines[106] > cosines[150] == 0
    assert features.dates.tolist() == [*days.astype("datetime64[us]").astype(int), UNDATED]


def test_projection_preserves_embedding_neighbours():
    rng = np.random.default_rng(0)
    topics = np.arange(600) % 30
    vectors = 5 + rng.normal(size=(30, 400))[topics] + rng.normal(size=(600, 400))
    features = ItemFeatures.from_descriptions(
        [ItemDescription(None, {}, v.astype(np.float32)) for v in vectors]
    )
    projected = features.embeddings.trained
    cosines, is_same_topic = projected @ projected.T, topics == topics[:, None]
    assert (
        projected.shape == (600, 128)
        and cosines[is_same_topic].min() > cosines[~is_same_topic].max()
    )


@given(CATALOGUES, CATALOGUES)
@settings(max_examples=60, deadline=None)
def test_updates_match_full_encoding_with_at_most_unit_norm_per_field(trained_items, updates):
    features = ItemFeatures.from_descriptions(trained_items)
    start = len(trained_items) // 2
    rows = np.arange(len(updates), dtype=np.int32) + start
    updated = features.with_items(rows, updates).with_items(rows[:1], updates[:1])
    items = [*trained_items[:start], *updates, *trained_items[start + len(updates) :]]
    matrix = updated.matrix.toarray()
    expected = features.schema.encode_items(items)[0].to_scipy(matrix.shape[1]).toarray()
    assert matrix == pytest.approx(expected, abs=1e-4)
    for field in np.split(matrix, features.schema.offsets[1:-1], axis=1):
        assert np.all((field**2).sum(axis=1) <= 1.0001)
