"""The features of every item, including items that were added or changed after training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.model.data import ItemDescription
from app.model.features.schema import FeatureSchema
from app.numerics.linalg.vector_table import VectorTable
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.sparse.overlay import OverlayCsrMatrix
from app.numerics.types import Floats, Ints


@dataclass(frozen=True)
class ItemFeatures:
    schema: FeatureSchema
    item_counts: Floats  # [column_count]: how many items had the feature at training
    rows: OverlayCsrMatrix  # [item_count, column_count]: TF-IDF, with unit norm in each field
    embeddings: VectorTable  # [item_count, rank]: unit vectors or zeros; the rank may be 0
    dates: Ints  # [item_count]: Unix microseconds, or UNDATED

    @classmethod
    def from_descriptions(cls, items: Sequence[ItemDescription]) -> ItemFeatures:
        schema = FeatureSchema.from_descriptions(items)
        return cls.from_encoded(schema, *schema.encode_items(items))

    @classmethod
    def from_encoded(
        cls, schema: FeatureSchema, matrix: CsrMatrix, embeddings: Floats, dates: Ints
    ) -> ItemFeatures:
        item_counts = np.bincount(matrix.indices, minlength=schema.column_count).astype(np.float32)
        rows = OverlayCsrMatrix.from_trained(matrix)
        return cls(schema, item_counts, rows, VectorTable.from_trained(embeddings), dates)

    def __len__(self) -> int:
        return len(self.dates)

    @cached_property
    def matrix(self) -> ScipyMatrix:
        """`rows` as a SciPy array. It is a copy if any item has changed since training."""
        return self.rows.to_csr().to_scipy(self.schema.column_count)

    def with_items(self, rows: Ints, items: Sequence[ItemDescription]) -> ItemFeatures:
        """Return a copy in which `items` replace `rows`. New rows must follow the last one."""
        item_count = max(len(self), int(rows.max(initial=-1)) + 1)
        matrix, embeddings, changed_dates = self.schema.encode_items(items)
        dates = np.pad(self.dates, (0, item_count - len(self)))
        dates[rows] = changed_dates
        return replace(
            self,
            rows=self.rows.with_rows(rows, matrix, item_count),
            embeddings=self.embeddings.with_rows(rows, embeddings, item_count),
            dates=dates,
        )
