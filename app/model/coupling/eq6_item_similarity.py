"""Equation 6: the coupled item similarity (CIS) of given pairs, with a weight for each field."""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import dot, kernel
from app.numerics.linalg.vector_table import VectorTable, gather_vectors
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import OverlayCsrMatrix, gather_sparse_rows
from app.numerics.types import Floats, Ints


class CoupledMetric(NamedTuple):
    """The parameters that define equation 6 as an inner product of feature vectors."""

    field_weights: Floats  # [field_count]
    column_fields: Ints  # [column_count]
    similar_values: CsrMatrix  # [column_count, column_count]: equation 5 for distinct values


@kernel
def compute_coupled_item_similarity(
    metric: CoupledMetric,
    items: OverlayCsrMatrix,
    embeddings: VectorTable,
    rows: Ints,
    other_rows: Ints,
) -> Floats:
    """Return the unnormalized similarity of `rows[i]` to each item of `other_rows[i]`.

    `other_rows` and the result are `[len(rows), count]`. A row of -1 gives 0.
    """
    similarity = np.zeros(other_rows.shape, np.float32)
    dense = np.zeros(len(metric.column_fields), np.float32)
    (indptr, indices, data), (overlay_indptr, overlay_indices, overlay_data), slots = items
    queries, rank = gather_sparse_rows(items, rows), embeddings.trained.shape[1]
    for query in range(len(rows)):
        _expand_query(metric, queries, query, np.float32(1), dense)
        for position in range(other_rows.shape[1]):
            other, product = other_rows[query, position], np.float32(0)
            if other >= 0 and slots[other] < 0:
                for entry in range(np.uint32(indptr[other]), np.uint32(indptr[other + 1])):
                    product += dense[np.uint32(indices[entry])] * data[entry]
            elif other >= 0:
                for offset in range(overlay_indptr[slots[other]], overlay_indptr[slots[other] + 1]):
                    product += dense[overlay_indices[offset]] * overlay_data[offset]
            similarity[query, position] = product
        _expand_query(metric, queries, query, np.float32(0), dense)
        if rank:
            query_vector = gather_vectors(embeddings, rows[query : query + 1], 0, rank)[0]
            vectors = gather_vectors(embeddings, other_rows[query], 0, rank)
            for position in range(other_rows.shape[1]):
                weight = metric.field_weights[-1] * (other_rows[query, position] >= 0)
                similarity[query, position] += weight * dot(vectors[position], query_vector)
    return similarity


@kernel
def _expand_query(
    metric: CoupledMetric, queries: CsrMatrix, row: int, scale: np.float32, dense: Floats
) -> None:
    """Add a row's values and their similar values to `dense`. `scale=0` clears them instead."""
    indptr, similar_columns, similarities = metric.similar_values
    for entry in range(queries.indptr[row], queries.indptr[row + 1]):
        column = queries.indices[entry]
        value = queries.data[entry] * metric.field_weights[metric.column_fields[column]]
        dense[column] = scale * (dense[column] + value)
        for offset in range(np.uint32(indptr[column]), np.uint32(indptr[column + 1])):
            similar = np.uint32(similar_columns[offset])
            dense[similar] = scale * (dense[similar] + value * similarities[offset])
