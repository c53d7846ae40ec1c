"""An inverted index that retrieves likely neighbours at a cost independent of catalogue size.

Items are sorted by their values, starting with the field that has the fewest. If a posting list is
too long to read, the items around the query's own sort position share most of its other values.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.model.features import ItemFeatures
from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.top_k_product import select_top_k_per_row
from app.numerics.top_k import create_heap, find_lower_bound, replace_heap_root, sort_heap
from app.numerics.types import Floats, Ints, Mask
from app.numerics.workers import Workers

MAX_POSTINGS_PER_ITEM = 48


class NeighbourIndex(NamedTuple):
    """A set of items, indexed by the features that they had at training."""

    rows: Ints  # [indexed_count], in order of sort key
    sort_keys: Ints  # [indexed_count]: mixed-radix numbers with one digit per field
    key_digits: Ints  # [column_count]: what a column adds to a key if it is first in its field
    posting_lists: CsrMatrix  # [column_count, indexed_count]: the normalized feature values

    @classmethod
    def from_features(
        cls,
        features: ItemFeatures,
        field_weights: Floats,
        inverse_norms: Floats,
        rows: Ints,
        workers: Workers,
    ) -> NeighbourIndex:
        schema, rows = features.schema, rows[inverse_norms[rows] > 0]
        key_digits, digit_unit = np.zeros(schema.column_count, np.int64), 2**62
        for field in np.argsort(np.diff(schema.offsets), kind="stable").tolist():
            start, stop = schema.offsets[field : field + 2].tolist()
            if field_weights[field]:
                digit_unit //= stop - start + 1
                key_digits[start:stop] = digit_unit * np.arange(1, stop - start + 1)
        items = features.matrix[rows]
        keys = compute_sort_keys(CsrMatrix.from_scipy(items), key_digits, schema.column_fields)
        order = np.argsort(keys, kind="stable")
        weighted = items @ sp.diags_array(np.sqrt(field_weights)[schema.column_fields])
        is_posted = select_top_k_per_row(weighted, MAX_POSTINGS_PER_ITEM, workers) > 0
        postings = sp.diags_array(inverse_norms[rows]) @ items.multiply(is_posted)
        posting_lists = CsrMatrix.from_scipy(postings.tocsr()[order].T)
        return cls(rows[order].astype(np.int32), keys[order], key_digits, posting_lists)


@kernel
def compute_sort_keys(items: CsrMatrix, key_digits: Ints, column_fields: Ints) -> Ints:
    keys = np.zeros(len(items.indptr) - 1, np.int64)
    for row in range(len(keys)):
        previous_field = -1
        for entry in range(items.indptr[row], items.indptr[row + 1]):
            column = items.indices[entry]
            keys[row] += key_digits[column] * (column_fields[column] != previous_field)
            previous_field = column_fields[column]
    return keys


@kernel
def search_neighbour_index(
    index: NeighbourIndex,
    queries: CsrMatrix,
    field_weights: Floats,
    column_fields: Ints,
    eligible: Mask,
    count: int,
    budget: int,
) -> Ints:
    """Return the best matching eligible rows, `[query_count, count]`, padded with -1.

    A query reads about `budget` postings, divided among its features in proportion to their weight.
    """
    keys = compute_sort_keys(queries, index.key_digits, column_fields)
    candidates = np.full((len(keys), count), -1, np.int32)
    totals = np.zeros(len(index.rows), np.float32)
    touched = np.empty(len(index.rows) + 1, np.uint32)
    indptr, positions, values = index.posting_lists
    for query, key in enumerate(keys):
        query_position = find_lower_bound(index.sort_keys, key, 0, len(index.sort_keys))
        touched_count, squared_norm = 0, 1e-12
        entries = range(queries.indptr[query], queries.indptr[query + 1])
        for entry in entries:
            field = column_fields[queries.indices[entry]]
            squared_norm += field_weights[field] * queries.data[entry] ** 2
        for entry in entries:
            column = queries.indices[entry]
            weight = queries.data[entry] * field_weights[column_fields[column]]
            start, stop = np.int64(indptr[column]), np.int64(indptr[column + 1])
            window = int(np.ceil(budget * weight * queries.data[entry] / squared_norm))
            if stop - start > window:
                centre = find_lower_bound(positions, query_position, start, stop)
                start = min(max(centre - window // 2, start), stop - window)
                stop = start + window
            for posting in range(np.uint32(start), np.uint32(stop)):
                position = np.uint32(positions[posting])
                touched[np.uint32(touched_count)] = position
                touched_count += totals[position] == 0
                totals[position] += weight * values[posting] + np.float32(1e-20)
        rows, scores = create_heap(count)
        for position in touched[:touched_count]:
            distance = abs(query_position - np.int64(position))  # it breaks ties
            score = totals[position] * np.float32(1 + 1e-3 / (1 + distance))
            if score > scores[0] and eligible[index.rows[position]]:
                replace_heap_root(rows, scores, np.int64(index.rows[position]), score)
            totals[position] = 0
        for rank, row in enumerate(sort_heap(rows, scores)[0]):
            candidates[query, rank] = row
    return candidates
