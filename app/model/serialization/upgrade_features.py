"""Conversion of format 1's attributes and similar items. Feature indices do not change."""

import numpy as np
import scipy.sparse as sp

from app.model.coupling import ItemCoupling
from app.model.coupling.eq8_neighbour_term import NEIGHBOUR_SHRINKAGE
from app.model.data import UNDATED
from app.model.features import FeatureSchema, Field, FieldKind, ItemFeatures
from app.model.features.embedding import EMPTY_PROJECTION
from app.model.parameters.item_similarities import build_default_blend
from app.model.serialization import layout
from app.model.serialization.array_tree import ArrayTree
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.workers import InlineWorkers


def upgrade_feature_records(tree: ArrayTree) -> ArrayTree:
    """Return the entries of `tree` that change. Text features appear at the next training run."""
    item_count, workers = len(tree["counts"]), InlineWorkers()
    attributes = tree["coupling"]["vocabulary"]["attributes"]
    schema = FeatureSchema([_build_field(**stored) for stored in attributes], EMPTY_PROJECTION)
    shares = layout.SPARSE.decode_record(tree["coupling"]["encoded"])
    encoded = shares._replace(data=np.sqrt(shares.data))
    embeddings, dates = np.zeros((item_count, 0), np.float32), np.full(item_count, UNDATED)
    features = ItemFeatures.from_encoded(schema, encoded, embeddings, dates)
    empty_matrix = CsrMatrix.from_scipy(sp.csr_array((item_count, item_count)))
    coupling = ItemCoupling.fit(features, empty_matrix, workers, seed=0)
    neighbour_index = coupling.build_neighbour_index(tree["fitted_rows"], workers)

    heads = {name: dict(head) for name, head in tree["heads"].items()}
    heads["rating"]["attributes"] = np.zeros((0, len(heads["rating"]["spread"])), np.float32)
    for prior in (heads["rating_prior"], heads["ranking_prior"]):
        shrinkage = NEIGHBOUR_SHRINKAGE * prior["anchors"]["restraint"]
        prior["anchors"] = prior["anchors"] | {"restraint": shrinkage}
    return {
        "coupling": layout.COUPLING.encode_record(coupling),
        "pool": layout.NEIGHBOUR_INDEX.encode_record(neighbour_index),
        "reconstruction": layout.SPARSE.encode_record(empty_matrix),
        "user_schema": layout.SCHEMA.encode_record(FeatureSchema([], EMPTY_PROJECTION)),
        "user_prior": np.zeros((0, len(heads["ranking"]["energy"])), np.float32),
        "heads": heads,
        "similarities": {
            "chosen": _upgrade_neighbours(tree["related"]),
            "rated": _upgrade_neighbours(tree["rated_alike"]),
            "weights": build_default_blend(coupling.field_weights),
        },
    }


def _build_field(name: str, values: list[object], knots: list[float]) -> Field:
    kind = FieldKind.NUMBER if knots else FieldKind.LABELS
    return Field(name, kind, values, np.ones(len(values), np.float32), knots)


def _upgrade_neighbours(matrix: ArrayTree) -> ArrayTree:
    """Format 1 does not store common user counts, so they become 0."""
    return {"strongest": matrix, "people": np.zeros(len(matrix["values"]), np.int32)}
