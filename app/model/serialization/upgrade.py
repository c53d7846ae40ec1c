"""Conversion of stored models from earlier formats to the current one."""

from collections.abc import Mapping

import numpy as np

from app.model.data import UNDATED
from app.model.parameters.score_weights import CONTEXT_COUNT, ITEM_STATE_COUNT
from app.model.serialization.array_tree import (
    FORMAT_VERSION,
    ArrayTree,
    flatten_tree,
    read_format_version,
    unflatten_tree,
)
from app.model.serialization.upgrade_features import upgrade_feature_records

TERM_WEIGHT = 0.6  # for a term that was as large as the factors' term in format 1's sum


def upgrade_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """Return the model in the current format, or None if it is in that format already."""
    if read_format_version(arrays) == FORMAT_VERSION:
        return None
    return flatten_tree(_upgrade_format_1(unflatten_tree(arrays, 1)))


def _upgrade_format_1(tree: ArrayTree) -> ArrayTree:
    """Keep both heads and the related items, and approximate the score.

    Format 1's score is the logarithm of a sum of terms. Each term becomes a column, whose unit is
    the value at which the term begins to matter in that sum.
    """
    head, calibration = tree["heads"]["ranking"], tree["calibration"]
    blend, item_count = calibration["blend"], len(tree["counts"])
    base = blend["base"] * np.sqrt(max(np.median(tree["counts"]), 1))
    history_norm = 20**0.5  # of a typical history; format 2 normalises histories to norm 1
    term_units = (base / np.maximum(blend["weights"], 1e-9)).tolist()
    factor_unit, related_unit, *field_units = term_units
    names = [attribute["name"] for attribute in tree["coupling"]["vocabulary"]["attributes"]]
    columns = {  # name: (unit, weight)
        "factors": (factor_unit, 2 * TERM_WEIGHT),
        "liking": (4.0, 4 * blend["fondness"]),
        "cooccurrence.overall": (related_unit / history_norm, TERM_WEIGHT),
        **{
            f"profile.overall.{name}": (unit / history_norm, TERM_WEIGHT / len(names) ** 0.5)
            for name, unit in zip(names, field_units, strict=True)
        },
        "audience": (1.0, 0.15),
        "new": (1.0, np.log(blend["cold_boost"]) / np.arcsinh(1)),
    }
    units, weights = np.array([*columns.values()], np.float32).T
    tree |= upgrade_feature_records(tree)
    return tree | {
        "reading": {"scale": tree["scale"], "event_weight": 1.0, "ordered_since": UNDATED},
        "heads": tree["heads"]
        | {"ranking": head | {"eigenvalues": head["energy"], "regularization": head["penalty"]}},
        "relations": {"cooccurrence": tree["related"]},
        "repeats": np.tile(np.array([0, 30], np.float32), (item_count, 1)),
        "weights": {
            "columns": [*columns],
            "units": units.copy(),
            "table": np.tile(weights, (CONTEXT_COUNT, ITEM_STATE_COUNT, 1)),
        },
        "calibration": calibration | {"shrinkage": calibration["caution"]},
        "related": None,
        "rated_alike": None,
    }
