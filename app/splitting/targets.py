"""The relevant items of a test split, against which lists are scored."""

import numpy as np

from app.model.data import Interactions, Scale
from app.model.history import is_relevant
from app.numerics.types import Ints


def group_items_by_user(interactions: Interactions) -> dict[int, Ints]:
    """Return each user's distinct item rows. Users and rows are in ascending order."""
    order = np.argsort(interactions.users, kind="stable")
    users, starts = np.unique(interactions.users[order], return_index=True)
    groups = np.split(interactions.items[order], starts)[1:]
    return dict(zip(users.tolist(), map(np.unique, groups), strict=True))


def collect_relevant_items(
    train: Interactions, test: Interactions, scale: Scale
) -> dict[int, Ints]:
    """Return the relevant items in `test` of each user who also occurs in `train`."""
    return group_items_by_user(test[is_relevant(test, scale) & np.isin(test.users, train.users)])
