"""Typed features of items and users: labels, numbers, dates, text and embeddings."""

from app.model.features.fields import Field, FieldKind
from app.model.features.item_features import ItemFeatures
from app.model.features.schema import FeatureSchema

__all__ = ["FeatureSchema", "Field", "FieldKind", "ItemFeatures"]
