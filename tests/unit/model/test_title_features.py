"""A title does not repeat what the attributes say."""

import numpy as np
import pytest

from app.model.data import ItemDescription
from app.model.features.field_weights import compute_field_cosines
from app.model.features.item_features import ItemFeatures


def compute_title_cosines(*items):
    """Return the cosine of the first item's title with each other title."""
    features = ItemFeatures.from_descriptions([ItemDescription(*item) for item in items])
    other_rows = np.arange(1, len(items))
    return compute_field_cosines(features, other_rows * 0, other_rows)[:, 0].tolist()


@pytest.mark.parametrize("year", ["(1999)", "[1999]", "(1999\u20132003)", "\uff081999\uff09"])
def test_bracketed_year_is_not_a_title_word(year):
    titles = f"Matrix {year}", f"Mummy {year}", "Matrix Reloaded (2003)"
    same_year, sequel = compute_title_cosines(*((title, {}) for title in titles))
    assert same_year == 0 < sequel


@pytest.mark.parametrize("to_value", [int, str, "{}-03-31".format])
def test_year_that_an_attribute_repeats_is_not_a_title_word(to_value):
    films = ("Matrix", 1999), ("Mummy", 1999), ("Matrix Reloaded", 2003)
    items = [(f"{name} - {year}", {"released": to_value(year)}) for name, year in films]
    same_year, sequel = compute_title_cosines(*items)
    assert same_year == 0 < sequel


def test_year_that_is_a_name_stays_a_title_word():
    assert compute_title_cosines(
        ("1917 (2019)", {"year": 2019}),
        ("1917 (1970)", {"year": 1970}),
        ("The Immigrant (1917)", {"year": 1917}),
        ("Easy Street (1917)", {"year": 1917}),
    ) == pytest.approx([1, 0, 0])


def test_brand_is_not_a_title_word():
    same_brand, same_product, only_brand = compute_title_cosines(
        ("Blue Peak tent", {"brand": "Blue Peak"}),
        ("Blue Peak stove", {"brand": "Blue Peak"}),
        ("Acme tent", {"brand": "Acme"}),
        ("Blue Peak", {"brand": "Blue Peak"}),
    )
    assert same_brand == only_brand == 0 < same_product


def test_words_stay_if_no_shared_value_couples_their_items():
    titles = "Toy Story", "Toy Story 2", "Toy Story 3"
    assert all(compute_title_cosines(*((title, {"name": title}) for title in titles)))
    tags = [{"tag": ["toy story"]}, {"tag": ["toy story"]}, {}]
    assert all(compute_title_cosines(*zip(titles, tags, strict=True)))


@pytest.mark.parametrize(("first_value", "is_code"), [(1950, False), (5000, True)])
def test_year_is_not_also_encoded_as_a_code(first_value, is_code):
    items = [ItemDescription(None, {"n": first_value + index // 2}) for index in range(120)]
    [field] = ItemFeatures.from_descriptions(items).schema.fields
    assert field.knots and bool(field.terms) == is_code
