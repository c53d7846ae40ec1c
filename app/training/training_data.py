"""The data that all the fits of one run share. Per-user data stays on the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.event_roles import Role
from app.model.coupling import ItemCoupling
from app.model.coupling.item_content import ItemContent, build_neighbour_graph
from app.model.coupling.neighbour_index import NeighbourIndex
from app.model.coupling.reconstruction import compute_reconstruction_weights
from app.model.daily_counts import deduplicate_log, mark_daily_firsts
from app.model.data import Dataset, Interactions, ItemDescription, Scale
from app.model.features import FeatureSchema, ItemFeatures
from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import PreferenceConfig, build_preference_matrix
from app.numerics.partitioned.array import PartitionedArray, map_partitions, sum_partitions
from app.numerics.partitioned.matrix import ENTRIES_PER_PARTITION, PartitionedMatrix
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Ints, Mask
from app.numerics.workers import Handle, Workers, split_by_cost
from app.storage.event_types import is_browsing_consumption
from app.training.guests import sample_guests
from app.training.user_sample import UserSample, sample_users

# A user attribute value that is rarer than this is dropped, because it could identify its users.
MIN_USERS_PER_ATTRIBUTE_VALUE = 10

# Returns the mask `[interaction_count]` of a log's held-out interactions.
type HoldoutRule = Callable[[InteractionLog], Mask]


class UserFeatures(NamedTuple):
    """The users' encoded attributes."""

    matrix: PartitionedArray[ScipyMatrix]  # [user_count, column_count]
    column_fields: Ints  # [column_count]: the index of each column's field


@dataclass(frozen=True)
class TrainingData:
    """Only warm items are fitted, so the matrices index items by position in `warm_rows`."""

    workers: Workers
    seed: int
    item_keys: Ints  # [item_count]
    preference_config: PreferenceConfig
    coupling: ItemCoupling
    candidate_pool: NeighbourIndex  # of the warm items
    reconstruction: CsrMatrix  # [item_count, item_count]: the weights of coupled neighbours
    user_schema: FeatureSchema
    warm_rows: Ints  # [warm_item_count], ascending
    logs: PartitionedArray[InteractionLog]  # the users that are fitted and sampled
    omitted_guests: PartitionedArray[InteractionLog]  # all other users
    sample: Handle[UserSample]
    user_keys: PartitionedArray[Ints]  # ascending, indexed by `InteractionLog.users`

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        workers: Workers,
        seed: int,
        coupling: ItemCoupling | None = None,
    ) -> Self:
        """Send `dataset` to the workers, draw the user sample and fit the item coupling.

        An earlier run's `coupling` of the same catalogue replaces that fit.
        """
        item_count = len(dataset.item_keys)
        logs, user_keys = _scatter_dataset(dataset, workers)
        interaction_counts = sum_partitions(_count_by_item, logs, item_count)
        rating_count, rating_sum, event_count, conversion_count = sum_partitions(_sum_values, logs)
        mean_rating = rating_sum / rating_count if rating_count else None
        rated_item_count = np.count_nonzero(sum_partitions(_count_ratings, logs, item_count))
        scale = Scale(*map(float, dataset.scale)).get_effective_scale(
            mean_rating, int(rated_item_count), bool(event_count)
        )
        browsing_consumes = bool(is_browsing_consumption(conversion_count, event_count))

        logs, omitted_guests = sample_guests(logs, seed)
        total_count = int(sum_partitions(_count_interactions, logs))
        sampled = map_partitions(sample_users, logs, total_count, seed).partitions
        [sample] = workers.submit(
            UserSample.from_logs, [sampled], scale, browsing_consumes, item_count, workers, seed
        )
        [(config, user_schema)] = workers.map(_fit_encodings, [sample])
        if coupling is None:
            features = workers.scatter(ItemFeatures.from_descriptions(dataset.items))
            [coupling] = workers.map(_fit_coupling, [sample], features)

        warm_rows = np.flatnonzero(interaction_counts)
        candidate_pool, reconstruction = _find_coupled_neighbours(coupling, warm_rows, workers)
        return cls(
            workers=workers,
            seed=seed,
            item_keys=np.asarray(dataset.item_keys, np.int64),
            preference_config=config,
            coupling=coupling,
            candidate_pool=candidate_pool,
            reconstruction=reconstruction,
            user_schema=user_schema,
            warm_rows=warm_rows,
            logs=logs,
            omitted_guests=omitted_guests,
            sample=sample,
            user_keys=user_keys,
        )

    def refit_coupling(self) -> Self:
        """Return this data with the coupling that `from_dataset` would have fitted."""
        coupling = self.run_on_sample(_fit_coupling, self.coupling.features)
        pool, reconstruction = _find_coupled_neighbours(coupling, self.warm_rows, self.workers)
        return replace(self, coupling=coupling, candidate_pool=pool, reconstruction=reconstruction)

    def run_on_sample[*Arguments, Result](
        self, function: Callable[[UserSample, *Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `function(sample, *arguments)` on a worker, and return the result."""
        handles = [self.workers.scatter(argument) for argument in arguments]
        return self.workers.map(function, [self.sample], *handles)[0]

    def build_content(self, rows: Ints) -> ItemContent:
        """Return the features and the warm coupled neighbours of the items in `rows`."""
        features = self.coupling.features
        graph = build_neighbour_graph(self.reconstruction.take_rows(rows), self.warm_rows)
        return ItemContent(features.matrix[rows], features.schema.column_fields, graph)

    @cached_property
    def user_features(self) -> UserFeatures:
        schema = self.logs.broadcast(self.user_schema)
        matrix = map_partitions(_encode_users, self.logs, schema).persist()
        return UserFeatures(matrix, self.user_schema.column_fields)

    def exclude_holdout(self, is_held_out: HoldoutRule) -> Self:
        """Return the train split. `warm_rows` is unchanged, so some may have no interactions."""
        rule = self.workers.scatter(is_held_out)
        [sample] = self.workers.submit(_filter_sample, [self.sample], rule)
        logs, omitted_guests = (
            PartitionedArray.from_partitions(
                self.workers, self.workers.submit(_filter_log, part.partitions, rule)
            )
            for part in (self.logs, self.omitted_guests)
        )
        return replace(self, logs=logs, omitted_guests=omitted_guests, sample=sample)

    def count_item_interactions(self) -> Ints:
        """Return `[item_count]`, by catalogue row, with a user counted once per type and day."""
        counts = sum_partitions(_count_by_item, self.logs, len(self.item_keys))
        return counts + self.count_omitted_guests()

    def count_omitted_guests(self) -> Ints:
        """Return `[item_count]`, by catalogue row."""
        return sum_partitions(_count_by_item, self.omitted_guests, len(self.item_keys))

    def find_user_rows(self, users: Ints) -> Ints:
        """Return the matrix rows of `users`, which are values of `logs`' `users`."""
        return sum_partitions(_count_preceding_users, self.logs, users)

    def build_preference_matrix(self) -> PartitionedMatrix:
        """Return the implicit preferences `[user_count, warm_item_count]`."""
        preferences = map_partitions(_compute_preferences, self.logs, self.preference_config)
        return self._build_warm_matrix(preferences)

    def build_rating_matrix(self) -> PartitionedMatrix:
        """Return the ratings `[user_count, warm_item_count]`."""
        return self._build_warm_matrix(map_partitions(_get_ratings, self.logs))

    def _build_warm_matrix(self, by_user: PartitionedArray[CsrMatrix]) -> PartitionedMatrix:
        warm_indices = np.zeros(len(self.item_keys), np.int32)
        warm_indices[self.warm_rows] = np.arange(len(self.warm_rows))
        reindexed = map_partitions(_map_columns, by_user, by_user.broadcast(warm_indices))
        return PartitionedMatrix.from_user_rows(reindexed, len(self.warm_rows))


def _scatter_dataset(
    dataset: Dataset, workers: Workers
) -> tuple[PartitionedArray[InteractionLog], PartitionedArray[Ints]]:
    logs, user_keys = [], []
    for keys, log in _iter_partitions(dataset):
        logs.append(workers.scatter(log))
        user_keys.append(workers.scatter(keys))
    return PartitionedArray.from_partitions(workers, logs), PartitionedArray.from_partitions(
        workers, user_keys
    )


def _iter_partitions(dataset: Dataset) -> Iterator[tuple[Ints, InteractionLog]]:
    """Yield at least one log, with its users' keys. Users are numbered from 0, each in one log."""
    user_count = 0
    for chunk in filter(len, dataset.chunks):
        attributes = dataset.user_attributes(int(chunk.users[0]), int(chunk.users[-1]))
        keys, starts = np.unique(chunk.users, return_index=True)
        indptr = np.append(starts, len(chunk))
        for users in split_by_cost(np.diff(indptr), ENTRIES_PER_PARTITION):
            interactions = chunk[indptr[users.start] : indptr[users.stop]]
            first_user = user_count + users.start
            yield (
                keys[users],
                InteractionLog.from_interactions(interactions, first_user, attributes),
            )
        user_count += len(indptr) - 1
    if not user_count:
        no_indices = np.zeros(0, np.int32)
        empty = Interactions.from_ratings(no_indices, no_indices, np.zeros(0, np.float32))
        yield no_indices, InteractionLog.from_interactions(empty, 0, {})


def _fit_coupling(sample: UserSample, features: ItemFeatures) -> ItemCoupling:
    return ItemCoupling.fit(features, sample.build_positive_matrix(), sample.workers, sample.seed)


def _find_coupled_neighbours(
    coupling: ItemCoupling, warm_rows: Ints, workers: Workers
) -> tuple[NeighbourIndex, CsrMatrix]:
    """Return the index of the warm items, and every item's weights on its neighbours in it."""
    index, rows = (
        coupling.build_neighbour_index(warm_rows, workers),
        np.arange(len(coupling.features)),
    )
    return index, compute_reconstruction_weights(rows, coupling, index, workers)


def _fit_encodings(sample: UserSample) -> tuple[PreferenceConfig, FeatureSchema]:
    """Return how interactions and user attributes are interpreted."""
    users = [
        ItemDescription(None, attributes) for attributes in sample.log.attributes if attributes
    ]
    user_schema = FeatureSchema.from_descriptions(users, MIN_USERS_PER_ATTRIBUTE_VALUE)
    return sample.preference_config, user_schema


def _count_by_item(log: InteractionLog, item_count: int) -> Ints:
    items = log.histories.items[mark_daily_firsts(log)]
    return np.bincount(items, minlength=item_count).astype(np.int32)


def _count_preceding_users(log: InteractionLog, users: Ints) -> Ints:
    return log.users.searchsorted(users)


def _count_ratings(log: InteractionLog, item_count: int) -> Ints:
    histories = log.histories
    return np.bincount(histories.items[~np.isnan(histories.ratings)], minlength=item_count)


def _count_interactions(log: InteractionLog) -> Ints:
    return np.asarray(len(log.histories.items))


def _sum_values(log: InteractionLog) -> NDArray[np.float64]:
    """Return `[4]`: the ratings' count and sum, and the daily counts of events and conversions."""
    ratings = log.histories.ratings[~np.isnan(log.histories.ratings)]
    roles = log.histories.roles[mark_daily_firsts(log)]
    event_counts = np.sum(roles != Role.RATING), np.sum(roles == Role.CONVERSION)
    return np.array([len(ratings), ratings.sum(dtype=np.float64), *event_counts])


def _encode_users(log: InteractionLog, schema: FeatureSchema) -> ScipyMatrix:
    return schema.encode_attributes(log.attributes).to_scipy(schema.column_count)


def _filter_log(log: InteractionLog, is_held_out: HoldoutRule) -> InteractionLog:
    return log.filter_interactions(~is_held_out(log))


def _filter_sample(sample: UserSample, is_held_out: HoldoutRule) -> UserSample:
    return replace(sample, log=_filter_log(sample.log, is_held_out))


def _map_columns(partition: CsrMatrix, new_indices: Ints) -> CsrMatrix:
    return partition._replace(indices=new_indices[partition.indices])


def _get_ratings(log: InteractionLog) -> CsrMatrix:
    return log.ratings


def _compute_preferences(log: InteractionLog, config: PreferenceConfig) -> CsrMatrix:
    log = deduplicate_log(log)
    return build_preference_matrix(log.indptr, log.histories, config)
