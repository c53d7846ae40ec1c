"""The content-based inputs of a prior: the features and coupled neighbours of a set of items."""

from dataclasses import dataclass

import numpy as np

from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Ints, Mask


@dataclass(frozen=True)
class ItemContent:
    encoded: ScipyMatrix  # [item_count, column_count]
    column_fields: Ints  # [column_count]
    neighbour_graph: CsrMatrix  # [item_count, warm_item_count]: each coupled neighbour's weight
    use_features: bool = True  # if False, the neighbours are the only prior, as in the paper

    def take_rows(self, rows: Ints) -> ItemContent:
        graph = self.neighbour_graph.take_rows(rows)
        return ItemContent(self.encoded[rows], self.column_fields, graph, self.use_features)

    def find_shared_columns(self, item_mask: Mask) -> Ints:
        """Return the columns that two or more masked items have. Others cannot generalize."""
        counts = np.bincount(self.encoded[item_mask].indices, minlength=len(self.column_fields))
        return np.flatnonzero(self.use_features & (counts > 1))

    def select_columns(self, columns: Ints) -> tuple[ScipyMatrix, Ints]:
        """Return the features `[item_count, len(columns)]` and the field of each column."""
        return self.encoded[:, columns], self.column_fields[columns]


def build_neighbour_graph(weights: CsrMatrix, warm_rows: Ints) -> CsrMatrix:
    """Keep the positive reconstruction weights, with columns renumbered to index `warm_rows`."""
    graph = weights.filter_entries(weights.data > 0)
    return graph._replace(indices=np.searchsorted(warm_rows, graph.indices).astype(np.int32))
