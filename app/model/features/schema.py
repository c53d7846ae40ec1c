"""The fields of a catalogue, or of its users, and the layout of their feature columns."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.model.data import UNDATED, Attributes, AttributeValue, ItemDescription
from app.model.features.embedding import EmbeddingProjection
from app.model.features.fields import Field, FieldKind, is_number, parse_date_seconds
from app.model.features.titles import mask_repeated_terms, remove_bracketed_years
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints

MAX_FIELDS = 64
TITLE = ""  # the name of the title's field, which no attribute can have

# A field's name and a label or word. The latter is None for a number, a date or an embedding.
type FeatureLabel = tuple[str, AttributeValue | None]


@dataclass(frozen=True)
class FeatureSchema:
    """Fields are sorted by name. The embedding field, if there is one, is last."""

    fields: list[Field]
    projection: EmbeddingProjection

    @classmethod
    def from_descriptions(
        cls, items: Sequence[ItemDescription], min_count: int = 1
    ) -> FeatureSchema:
        """Fit the most frequent attributes. A label or word needs `min_count` items."""
        values = defaultdict(list)
        for item in items:
            for name, value in _get_attributes_with_title(item).items():
                values[name].append(value)
        names = sorted(values, key=lambda name: (-len(values[name]), name))[:MAX_FIELDS]
        fields = [
            Field.from_values(
                name, values[name], min_count, FieldKind.TEXT if name == TITLE else None
            )
            for name in sorted(names)
        ]
        if TITLE in names:  # its name sorts first
            attribute_fields = [field for field in fields[1:] if field.column_count]
            fields[0] = mask_repeated_terms(fields[0], attribute_fields, items)
        projection = EmbeddingProjection.from_embeddings([item.embedding for item in items])
        landmarks = list(range(len(projection.landmarks)))
        weights = np.ones(len(landmarks), np.float32)
        fields.append(Field("embedding", FieldKind.EMBEDDING, landmarks, weights, []))
        return cls([field for field in fields if field.column_count], projection)

    @cached_property
    def field_names(self) -> list[str]:
        return [field.name or "title" for field in self.fields]

    @cached_property
    def offsets(self) -> Ints:
        """Field `j` has the columns from `offsets[j]` to `offsets[j + 1]`."""
        return np.cumsum([0, *(field.column_count for field in self.fields)], dtype=np.int32)

    @cached_property
    def column_fields(self) -> Ints:
        """The index of each column's field, `[column_count]`."""
        return np.repeat(np.arange(len(self.fields), dtype=np.int32), np.diff(self.offsets))

    @property
    def column_count(self) -> int:
        return int(self.offsets[-1])

    def _get_label_and_kind(self, column: int) -> tuple[FeatureLabel, str]:
        field_index = self.column_fields.item(column)
        field, offset = self.fields[field_index], column - self.offsets.item(field_index)
        is_term = offset < len(field.terms) and field.kind != FieldKind.EMBEDDING
        term = field.terms[offset] if is_term else None
        name = self.field_names[field_index]
        return (name, None if field.knots and is_number(term) else term), field.kind

    def sum_by_label(self, contributions: Iterable[tuple[int, float]]) -> dict[FeatureLabel, float]:
        """Group (column, contribution) pairs by the label that an explanation shows.

        A word's contribution goes to a phrase that contains it, if there is one. A number of one
        or two digits in a text is dropped, since it means nothing alone.
        """
        totals: dict[FeatureLabel, float] = defaultdict(float)
        text_terms = []
        for column, contribution in contributions:
            label, kind = self._get_label_and_kind(column)
            if kind == FieldKind.TEXT:
                text_terms.append((label[0], str(label[1]), contribution))
            else:
                totals[label] += contribution
        phrases = {
            (name, word): term
            for name, term, _ in text_terms
            if " " in term
            for word in term.split()
        }
        for name, term, contribution in text_terms:
            term = phrases.get((name, term), term)
            if not (term.isdigit() and len(term) < 3):
                totals[name, term] += contribution
        return totals

    def encode_items(self, items: Sequence[ItemDescription]) -> tuple[CsrMatrix, Floats, Ints]:
        """Return features `[item_count, column_count]`, embeddings and dates.

        Features are TF-IDF weights, with unit norm in each field. Embeddings are `[item_count,
        rank]`. Dates come from the first date field, in Unix microseconds or as `UNDATED`.
        """
        features = self.encode_attributes(map(_get_attributes_with_title, items))
        vectors = self.projection.project_embeddings([item.embedding for item in items])
        if landmark_count := len(self.projection.landmarks):
            attributes = features.to_scipy(self.column_count - landmark_count)
            landmarks = self.projection.encode_landmarks(vectors)
            features = CsrMatrix.from_scipy(sp.hstack((attributes, landmarks), format="csr"))
        dates = np.full(len(items), UNDATED)
        if name := next((f.name for f in self.fields if f.kind == FieldKind.DATE), None):
            seconds = np.array([parse_date_seconds(item.attributes.get(name)) for item in items])
            dates[:] = np.where(np.isnan(seconds), UNDATED, seconds * 1e6)
        return features, vectors, dates

    def encode_attributes(self, records: Iterable[Attributes]) -> CsrMatrix:
        """Encode users' attributes or stated interests, as rows whose columns ascend."""
        indptr, indices, data = array("i", [0]), array("i"), array("f")
        for attributes in records:
            for name, offset, encode_value in self._encoders:
                if name in attributes:
                    for column, weight in encode_value(attributes[name]):
                        indices.append(offset + column)
                        data.append(weight)
            indptr.append(len(indices))
        return CsrMatrix(np.asarray(indptr), np.asarray(indices), np.asarray(data))

    @cached_property
    def _encoders(self) -> list[tuple[str, int, Callable[[Any], list[tuple[int, float]]]]]:
        return [
            (field.name, offset, field.encode_value)
            for field, offset in zip(self.fields, self.offsets.tolist(), strict=False)
            if field.kind != FieldKind.EMBEDDING
        ]


def _get_attributes_with_title(item: ItemDescription) -> Attributes:
    if not item.title:
        return item.attributes
    return {**item.attributes, TITLE: remove_bracketed_years(item.title)}
