"""Attribute similarity between items: coupled similarity, or overlap when there is no model."""

import numpy as np

from app.numerics.types import Floats, Ints, Mask
from app.serving.catalogue.view import CatalogueView


def compute_attribute_similarity(view: CatalogueView, row: int, other_rows: Ints) -> Floats:
    """Return `[len(other_rows)]`: each item's similarity to the item at `row`, from 0 to 1."""
    if view.model:
        return view.model.coupling.compute_similarity(np.array([row]), other_rows[None]).ravel()
    matches = find_shared_attributes(view, row, other_rows).values()
    return sum(matches, np.zeros(len(other_rows), np.float32)) / np.float32(max(1, len(matches)))


def find_shared_attributes(view: CatalogueView, row: int, other_rows: Ints) -> dict[str, Mask]:
    """Map each attribute of the item to a mask `[len(other_rows)]` of items that share a value."""
    catalogue, keys = view.catalogue, view.keys[other_rows]
    return {
        name: column.match_items(column.vocabulary.build_code_mask(value), keys)
        for name, value in catalogue.get_attributes(view.keys[row]).items()
        if (column := catalogue.columns.get(name))
    }
