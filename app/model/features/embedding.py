"""User-supplied embeddings: centred, projected onto principal axes, and encoded by landmarks.

Landmarks are a sample of the embeddings. Like the knots of a number, they turn a continuous value
into sparse features, which an inverted index can hold.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.numerics.sparse.csr import ScipyMatrix
from app.numerics.types import Floats

MAX_RANK = 128
MAX_SAMPLED_EMBEDDINGS = 10_000
ITEMS_PER_LANDMARK = 8
MIN_LANDMARKS, MAX_LANDMARKS = 16, 2048
NEAREST_LANDMARK_COUNT = 6
BATCH_SIZE = 4096


class EmbeddingProjection(NamedTuple):
    mean: Floats  # [dimension]
    axes: Floats  # [dimension, rank]
    landmarks: Floats  # [landmark_count, rank]

    @classmethod
    def from_embeddings(cls, embeddings: Sequence[Floats | None]) -> EmbeddingProjection:
        """Fit to the nonzero embeddings of the most common dimension."""
        vectors = [vector for vector in embeddings if vector is not None and vector.any()]
        if not vectors:
            return EMPTY_PROJECTION
        dimension = Counter(map(len, vectors)).most_common(1)[0][0]
        vectors = [vector for vector in vectors if len(vector) == dimension]
        indices = np.random.default_rng(0).permutation(len(vectors))[:MAX_SAMPLED_EMBEDDINGS]
        sample = _normalize_rows(np.array([vectors[index] for index in indices]))
        # Sentence embeddings lie in a narrow cone, so they need centring. The mean of a few
        # vectors is unreliable, so it is shrunk towards zero.
        mean = sample.sum(axis=0) / np.float32(len(sample) + 1)
        axes = np.eye(dimension, dtype=np.float32)
        if dimension > MAX_RANK:
            axes = _compute_principal_axes(sample - mean)
        landmark_count = np.clip(len(vectors) // ITEMS_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS)
        return cls(mean, axes, _normalize_rows((sample[:landmark_count] - mean) @ axes))

    def project_embeddings(self, embeddings: Sequence[Floats | None]) -> Floats:
        """Return unit vectors `[item_count, rank]`; zeros where no embedding has this dimension."""
        vectors = np.zeros((len(embeddings), self.axes.shape[1]), np.float32)
        rows = [
            row
            for row, vector in enumerate(embeddings)
            if vector is not None and len(vector) == len(self.mean) and vector.any()
        ]
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows[start : start + BATCH_SIZE]
            normalized = _normalize_rows(np.array([embeddings[row] for row in batch]))
            vectors[batch] = _normalize_rows((normalized - self.mean) @ self.axes)
        return vectors

    def encode_landmarks(self, vectors: Floats) -> ScipyMatrix:
        """Return `[item_count, landmark_count]`: unit-norm weights of the nearest landmarks."""
        batches, count = [], min(NEAREST_LANDMARK_COUNT, len(self.landmarks))
        for batch in np.split(vectors, range(BATCH_SIZE, len(vectors), BATCH_SIZE)):
            cosines = batch @ self.landmarks.T
            threshold = np.partition(cosines, -count, axis=1)[:, [-count]]
            weights = cosines.clip(0) ** 2 * (cosines >= threshold)
            batches.append(sp.csr_array(_normalize_rows(weights)))
        return sp.vstack(batches, format="csr")


EMPTY_PROJECTION = EmbeddingProjection(np.zeros(0, np.float32), *np.zeros((2, 0, 0), np.float32))


def _compute_principal_axes(centred: Floats) -> Floats:
    """Return `[dimension, MAX_RANK]` by subspace iteration, which is linear in the dimension."""
    shape = centred.shape[1], MAX_RANK
    axes: Floats = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(4):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _normalize_rows(vectors: Floats) -> Floats:
    norms = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-300), np.float32)
