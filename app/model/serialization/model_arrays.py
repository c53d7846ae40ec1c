"""Conversion between a trained model and the named arrays that are stored."""

from collections.abc import Mapping

import numpy as np

from app.model.model import Model
from app.model.serialization.array_tree import flatten_tree, unflatten_tree
from app.model.serialization.layout import MODEL


def serialize_model(model: Model) -> dict[str, np.ndarray]:
    return flatten_tree(MODEL.encode_record(model))


def deserialize_model(arrays: Mapping[str, np.ndarray]) -> Model:
    """Build a model that references `arrays` without copying them.

    Raises NewerFormatError for a later release's model, and ValueError for a corrupt one.
    """
    model: Model = MODEL.decode_record(unflatten_tree(arrays))
    return model
