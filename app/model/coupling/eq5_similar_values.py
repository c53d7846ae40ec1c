"""Equation 5 as a sparse table, which holds the most strongly coupled values of each value.

The full table is quadratic in the number of values. This one covers the most frequent values of
each field, and is estimated from a sample of the items, with the field weights as gamma.
"""

import numpy as np
import scipy.sparse as sp

from app.model.coupling.eq1_to_5_value_similarity import (
    ValueStatistics,
    compute_coupled_value_similarity,
    compute_value_statistics,
)
from app.model.features import FieldKind, ItemFeatures
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.sparse.top_k_product import select_top_k_per_row
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers

MAX_VALUES_PER_FIELD = 512
SIMILAR_VALUE_COUNT = 12
MAX_SAMPLED_ITEMS = 10_000
MAX_VALUES_PER_ITEM = 32


def fit_similar_values(
    features: ItemFeatures, field_weights: Floats, workers: Workers, seed: int
) -> CsrMatrix:
    """Return a symmetric matrix `[column_count, column_count]` with an empty diagonal."""
    schema = features.schema
    shape = schema.column_count, schema.column_count
    field_columns = [
        _select_frequent_columns(features.item_counts, *schema.offsets[index : index + 2])
        for index, field in enumerate(schema.fields)
        if field_weights[index] and field.kind != FieldKind.EMBEDDING
    ]
    if not field_columns:
        return CsrMatrix.from_scipy(sp.csr_array(shape))
    columns = np.concatenate(field_columns)
    rows = np.random.default_rng(seed).permutation(len(features))[:MAX_SAMPLED_ITEMS]
    distributions = features.matrix[rows][:, columns].power(2)
    items = select_top_k_per_row(distributions, MAX_VALUES_PER_ITEM, workers)
    statistics = compute_value_statistics(items, schema.column_fields[columns], field_weights)
    boundaries = np.cumsum([*map(len, field_columns)])[:-1]
    field_values = np.split(np.arange(len(columns), dtype=np.int32), boundaries)
    field_tables = workers.map(_build_field_table, field_values, workers.scatter(statistics))
    table = sp.block_diag(field_tables, format="coo")
    coordinates = columns[table.row], columns[table.col]
    return CsrMatrix.from_scipy(sp.coo_array((table.data, coordinates), shape))


def _select_frequent_columns(item_counts: Floats, start: int, stop: int) -> Ints:
    order = np.argsort(-item_counts[start:stop], kind="stable")
    return start + np.sort(order[:MAX_VALUES_PER_FIELD])


def _build_field_table(values: Ints, statistics: ValueStatistics) -> ScipyMatrix:
    scratch = np.zeros(len(statistics.inverse_counts), np.float32)
    table = np.array(
        [compute_coupled_value_similarity(statistics, x, values, scratch) for x in values.tolist()]
    )
    # Frequent values are coupled to everything, so double centring keeps only the excess.
    frequencies = 1 / statistics.inverse_counts[values]
    frequencies /= frequencies.sum()
    means = table @ frequencies
    table += means @ frequencies - means - means[:, None]
    np.fill_diagonal(table, 0)
    thresholds = np.sort(table, axis=1)[:, -min(SIMILAR_VALUE_COUNT, len(values))].clip(1e-3)
    table *= (table >= thresholds) & (table >= thresholds[:, None])
    # If each row sums to at most 1, equation 6 remains an inner product.
    scales = np.maximum(table.sum(axis=1), 1) ** -0.5
    return sp.csr_array(table * scales * scales[:, None])
