"""The histories of many users, concatenated in CSR layout."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.model.data import Attributes, Interactions
from app.model.history import History
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Ints, Mask

NO_ATTRIBUTES: Attributes = {}


class InteractionLog(NamedTuple):
    users: Ints  # [user_count]: each user's index among all users of the training run
    indptr: Ints  # [user_count + 1]: offsets into `histories`
    histories: History
    attributes: NDArray[np.object_]  # [user_count]

    @classmethod
    def from_interactions(
        cls,
        interactions: Interactions,
        first_user: int,
        attributes_by_key: Mapping[int, Attributes],
    ) -> Self:
        """`interactions` is sorted by user, then time. Users are numbered from `first_user`."""
        keys, counts = np.unique(interactions.users, return_counts=True)
        attributes = [attributes_by_key.get(key, NO_ATTRIBUTES) for key in keys.tolist()]
        return cls(
            first_user + np.arange(len(keys)),
            _build_indptr(counts),
            History.from_interactions(interactions),
            np.array(attributes, object),
        )

    @classmethod
    def from_logs(cls, logs: Sequence[Self]) -> Self:
        columns = zip(*(log.histories for log in logs), strict=True)
        return cls(
            np.concatenate([log.users for log in logs]),
            _build_indptr(np.concatenate([log.history_lengths for log in logs])),
            History(*map(np.concatenate, columns)),
            np.concatenate([log.attributes for log in logs]),
        )

    @property
    def history_lengths(self) -> Ints:
        return np.diff(self.indptr)

    @property
    def user_indices(self) -> Ints:
        """For each interaction, its user's index within this log."""
        return np.repeat(np.arange(len(self.users)), self.history_lengths)

    @property
    def interactions(self) -> Interactions:
        return Interactions(self.user_indices, **self.histories._asdict())

    @property
    def ratings(self) -> CsrMatrix:
        """The rating matrix `[user_count, item_count]`, without events."""
        items, ratings = self.histories.items, self.histories.ratings
        return CsrMatrix(self.indptr, items, ratings).filter_entries(~np.isnan(ratings))

    def get_history(self, user: int) -> History:
        return self.histories.select_interactions(slice(self.indptr[user], self.indptr[user + 1]))

    def filter_interactions(self, mask: Mask) -> InteractionLog:
        """Keep the interactions in `mask`, and every user."""
        indptr = _build_indptr(mask)[self.indptr]
        return self._replace(indptr=indptr, histories=self.histories.select_interactions(mask))

    def filter_users(self, mask: Mask) -> InteractionLog:
        histories = self.histories.select_interactions(np.repeat(mask, self.history_lengths))
        indptr = _build_indptr(self.history_lengths[mask])
        return InteractionLog(self.users[mask], indptr, histories, self.attributes[mask])


def _build_indptr(counts: Ints | Mask) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
