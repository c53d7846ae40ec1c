"""Field weights: how strongly a match in a field predicts that two items share their users.

An uninformative field, such as a stock flag or a coordinate, gets a weight of zero.
"""

import numpy as np

from app.model.features.fields import Field, FieldKind
from app.model.features.item_features import ItemFeatures
from app.numerics.jit.kernels import kernel
from app.numerics.linalg.vector_table import gather_vectors
from app.numerics.optimization.bounded import minimize_bounded
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.types import Floats, Ints

MAX_PAIRS = 200_000
PAIRS_PER_BATCH = 10_000
PRIOR_PRECISION = 10.0
MIN_TEXT_COSINE = 0.25  # most texts share a stop word, and such pairs would dominate the fit
# A field is dropped if both its weight (relative to the largest) and its share of the explained
# margin are small.
MIN_RELATIVE_WEIGHT, MIN_EXPLAINED_SHARE = 0.15, 0.02
MIN_WEIGHT = 0.08  # this applies even if no field has a larger weight


def fit_field_weights(features: ItemFeatures, positives: CsrMatrix, seed: int) -> Floats:
    """Return `[field_count]`: the log odds that a full match in each field adds.

    `positives` is `[user_count, item_count]`. A non-negative logistic regression separates a pair
    of one user's items from the same first item paired with another user's item. Both pairs are
    sampled from positive interactions, so popularity cancels out.
    """
    fields = features.schema.fields
    default_weights = get_default_field_weights(fields)
    anchor, positive = sample_positive_pairs(positives, MAX_PAIRS, np.random.default_rng(seed))
    negative = np.roll(positive, 1)
    anchor, positive, negative = (rows[anchor != negative] for rows in (anchor, positive, negative))
    if not (len(anchor) and len(default_weights)):
        return default_weights
    thresholds = [MIN_TEXT_COSINE * (field.kind == FieldKind.TEXT) for field in fields]
    cosines = [compute_field_cosines(features, anchor, rows) for rows in (positive, negative)]
    positive_cosines, negative_cosines = (values * (values > thresholds) for values in cosines)
    differences = positive_cosines - negative_cosines

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, deviation = differences @ weights.astype(np.float32), weights - default_weights
        log_loss = np.logaddexp(0, -margins).sum(dtype=np.float64)
        slopes = (np.tanh(margins / 2) - 1) / 2
        loss = log_loss + PRIOR_PRECISION * deviation @ deviation / 2
        return loss, slopes @ differences + PRIOR_PRECISION * deviation

    initial = default_weights.astype(np.float64)
    weights = minimize_bounded(compute_loss, initial, [(0, 20)] * len(fields))
    explained = weights * differences.mean(axis=0).clip(0)
    is_useful = weights >= MIN_RELATIVE_WEIGHT * weights.max()
    is_useful |= explained > MIN_EXPLAINED_SHARE * explained.sum()
    return np.asarray(weights * (is_useful & (weights >= MIN_WEIGHT)), np.float32)


def get_default_field_weights(fields: list[Field]) -> Floats:
    """Return the prior weights `[field_count]`, which apply when there are no interactions."""
    by_kind: dict[str, float] = {FieldKind.TEXT: 2, FieldKind.EMBEDDING: 2, FieldKind.LABELS: 1}
    weights = [by_kind.get(field.kind, 0.2) * (not field.is_flag) for field in fields]
    return np.array(weights, np.float32)


def sample_positive_pairs(
    positives: CsrMatrix, max_pairs: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Sample pairs of items from one history, weighting a user by the root of its length."""
    lengths = np.diff(positives.indptr)
    weights = np.sqrt(lengths) * (lengths > 1)
    count = min(max_pairs, 2 * int(lengths[lengths > 1].sum()))
    users = rng.choice(len(lengths), count, p=weights / weights.sum()) if count else lengths[:0]
    starts, lengths = positives.indptr[users], lengths[users]
    first = rng.integers(lengths)
    second = (first + rng.integers(1, lengths)) % lengths
    return positives.indices[starts + first], positives.indices[starts + second]


def compute_field_cosines(features: ItemFeatures, rows: Ints, other_rows: Ints) -> Floats:
    """Return the cosine of each pair of items in each field, `[pair_count, field_count]`.

    For the embedding field, it is the cosine of the vectors plus that of their landmarks.
    """
    schema, rank = features.schema, features.embeddings.trained.shape[1]
    cosines = np.zeros((len(rows), len(schema.fields)), np.float32)
    for start in range(0, len(rows), PAIRS_PER_BATCH):
        batch = slice(start, start + PAIRS_PER_BATCH)
        sides = [side[batch].astype(np.int32) for side in (rows, other_rows)]
        left, right = (gather_sparse_rows(features.rows, side) for side in sides)
        _add_field_products(left, right, schema.column_fields, cosines[batch])
        if rank:
            vectors = (gather_vectors(features.embeddings, side, 0, rank) for side in sides)
            cosines[batch, -1] += np.einsum("ik,ik->i", *vectors)
    return cosines


@kernel
def _add_field_products(
    left: CsrMatrix, right: CsrMatrix, column_fields: Ints, totals: Floats
) -> None:
    """Add to `totals` `[pair_count, field_count]`, by merging rows whose columns ascend."""
    for pair in range(len(totals)):
        cursor, stop = right.indptr[pair], right.indptr[pair + 1]
        for entry in range(left.indptr[pair], left.indptr[pair + 1]):
            column = left.indices[entry]
            while cursor < stop and right.indices[cursor] < column:
                cursor += 1
            if cursor < stop and right.indices[cursor] == column:
                totals[pair, column_fields[column]] += left.data[entry] * right.data[cursor]
