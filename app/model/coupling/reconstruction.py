"""An item as a weighted sum of its coupled neighbours: ridge regression of its features on theirs.

Applied to the neighbours' interactions, the same weights predict who will interact with the item.
This is a local kernel ridge regression from features to users, which stores no users in the model.
"""

import numpy as np
import scipy.sparse as sp

from app.model.coupling.item_coupling import ItemCoupling, find_nearest_neighbours
from app.model.coupling.neighbour_index import NeighbourIndex
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Ints
from app.numerics.workers import Workers

NEIGHBOUR_COUNT = 30
REGULARIZATION = 0.7
ROWS_PER_PARTITION = 4000


def compute_reconstruction_weights(
    rows: Ints, coupling: ItemCoupling, index: NeighbourIndex, workers: Workers
) -> CsrMatrix:
    """Return signed weights `[len(rows), item_count]`. Redundant neighbours share their weight."""
    partitions = np.split(rows, range(ROWS_PER_PARTITION, len(rows), ROWS_PER_PARTITION))
    shared = workers.scatter(coupling), workers.scatter(index)
    matrices = workers.map(_reconstruct_partition, partitions, *shared)
    return CsrMatrix.from_scipy(sp.vstack(matrices, format="csr"))


def _reconstruct_partition(
    rows: Ints, coupling: ItemCoupling, index: NeighbourIndex
) -> ScipyMatrix:
    neighbours, similarity = find_nearest_neighbours(rows, coupling, index, NEIGHBOUR_COUNT)
    ridge = REGULARIZATION * np.eye(NEIGHBOUR_COUNT, dtype=np.float32)
    gram = coupling.compute_similarity_matrices(neighbours) + ridge
    weights = np.linalg.solve(gram, similarity[..., None])[..., 0]
    return CsrMatrix.from_padded(neighbours, weights).to_scipy(len(coupling.inverse_norms))
