"""The ranking score: the sum over signal columns of `weight * asinh(value / unit)`."""

from collections.abc import Callable, Sequence
from itertools import accumulate, compress, pairwise

import numpy as np

from app.model.model import Model
from app.model.parameters.score_weights import (
    CONTEXT_COUNT,
    ITEM_STATE_COUNT,
    STATE_COLD,
    STATE_SEEN,
    STATE_UNSEEN,
    ScoreWeights,
    compute_context_mixture,
)
from app.model.ranking.query import KernelQuery, RankingQuery, compute_negativity
from app.model.ranking.signals import SIGNALS
from app.model.ranking.signals.base import (
    NON_PERSONAL_REASONS,
    REASONS,
    Candidates,
    SignalColumn,
    gather_candidates,
)
from app.numerics.jit.indirect_calls import KernelInterface
from app.numerics.jit.kernels import asinh, kernel
from app.numerics.top_k import find_true_indices
from app.numerics.types import Floats, Ints, Mask

DEFAULT_UNIT = 0.1
# At this live popularity, in typical events, a cold item's weights are half those of a warm item.
COLD_HALF_POPULARITY = 3.0
NO_HISTORY_CONTEXT = 1  # length 0, and active, because an empty history has no idle time
NEGATIVE_HISTORY_GAIN = 0.5  # multiplies the weights of personal columns, for a negative history

_ROWS, _MATRIX, _MASK = np.zeros(0, np.int32), np.zeros((0, 0), np.float32), np.zeros(0, np.bool_)
_RETRIEVE_CANDIDATES = KernelInterface(_MASK, 1, _MASK, 0)
_FILL_VALUES = KernelInterface(Candidates(_ROWS, _MATRIX, _ROWS), _MATRIX, 0)
_call_retrieve_candidates, _call_fill_values = _RETRIEVE_CANDIDATES.call, _FILL_VALUES.call
# The columns of a call table, which has a row for each signal.
_RETRIEVE_ADDRESS, _FILL_ADDRESS, _ARGUMENT, _FIRST_COLUMN, _STOP_COLUMN = range(5)


def list_signal_columns(model: Model) -> list[SignalColumn]:
    return [column for signal in SIGNALS for column in signal.get_columns(model)]


def build_default_weights(columns: Sequence[SignalColumn]) -> ScoreWeights:
    weights = np.array([column.default_weight for column in columns], np.float32)
    units = [column.unit or DEFAULT_UNIT * column.unit_multiplier for column in columns]
    return ScoreWeights(
        [column.name for column in columns],
        np.array(units, np.float32),
        np.tile(weights, (CONTEXT_COUNT, ITEM_STATE_COUNT, 1)),
    )


class Scorer:
    """Scores candidates in a slice of the contexts. Signals with no weight there are skipped."""

    def __init__(self, model: Model, weights: ScoreWeights, contexts: slice) -> None:
        indices = {name: index for index, name in enumerate(weights.column_names)}
        weighted_names = set(compress(indices, weights.table[contexts].any(axis=(0, 1))))
        self.signals = [
            signal
            for signal in SIGNALS
            if any(column.name in weighted_names for column in signal.get_columns(model))
        ]
        columns_by_signal = [signal.get_columns(model) for signal in self.signals]
        self.columns = [column for columns in columns_by_signal for column in columns]
        offsets = accumulate(map(len, columns_by_signal), initial=0)
        self.column_slices = [slice(*bounds) for bounds in pairwise(offsets)]
        # A column that the model has no weight for gets the index -1, and the weight 0.
        order = np.array([indices.get(column.name, -1) for column in self.columns])
        self.units = weights.units[order]
        table = weights.table[:, :, order] * (order >= 0)
        negative_weights = _derive_negative_weights(table, self.columns)
        # `[CONTEXT_COUNT + 1, ITEM_STATE_COUNT, column_count]`.
        self._table = np.ascontiguousarray(np.concatenate([table, negative_weights[None]]))
        reasons = [REASONS.index(column.reason) for column in self.columns]
        # One-hot `[column_count, len(REASONS)]`.
        self.reason_matrix = np.eye(len(REASONS), dtype=np.float32)[reasons]
        self._call_tables: dict[
            int, Ints
        ] = {}  # by the id of the query's numba type: hashing is slow

    def retrieve_candidates(
        self, query: RankingQuery, eligible: Mask, depth: int, added_rows: Ints
    ) -> Ints:
        """Return the union of `added_rows` and the signals' candidate rows, ascending."""
        return self._run_signals(_retrieve_candidates, query, eligible, depth, added_rows)

    def score_candidates(
        self, query: RankingQuery, eligible: Mask, added_rows: Ints
    ) -> tuple[Ints, Floats]:
        """Return the candidates of depth 1 and their scores, with one kernel call."""
        arguments = eligible, added_rows, self.units, self._table
        return self._run_signals(_score_candidates, query, *arguments)

    def compute_values(self, query: RankingQuery, candidates: Candidates) -> Floats:
        """Return the signals' values `[column_count, candidate_count]`."""
        return self._run_signals(_compute_values, query, candidates, len(self.columns))

    def compute_weights(self, query: RankingQuery) -> Floats:
        """Return the weights `[ITEM_STATE_COUNT, column_count]` for the query's context."""
        return _interpolate_weights(query.kernel_query, self._table)

    def score_rows(self, query: RankingQuery, rows: Ints) -> Floats:
        rows = np.ascontiguousarray(rows, np.int32)
        return self._run_signals(_score_rows, query, rows, self.units, self._table)

    def _run_signals[Result](
        self, function: Callable[..., Result], query: RankingQuery, *arguments: object
    ) -> Result:
        """Run a kernel that calls every signal. A call from Python costs as much as a signal."""
        kernel_query = query.kernel_query
        query_type = kernel_query._numba_type_
        if (calls := self._call_tables.get(id(query_type))) is None:
            calls = self._call_tables[id(query_type)] = self._build_call_table(query_type)
        log = query.statistics.trends.recent
        return log.read_optimistically(function, calls, kernel_query, *arguments)

    def _build_call_table(self, query_type: object) -> Ints:
        calls = np.zeros((len(self.signals), _STOP_COLUMN + 1), np.int64)
        for call, signal, columns in zip(calls, self.signals, self.column_slices, strict=True):
            retrieve = _RETRIEVE_CANDIDATES.get_address(signal.retrieve_candidates, query_type)
            fill = _FILL_VALUES.get_address(signal.fill_values, query_type)
            call[:] = retrieve, fill, signal.kernel_argument, columns.start, columns.stop
        return calls


def _derive_negative_weights(table: Floats, columns: Sequence[SignalColumn]) -> Floats:
    """Return the weights `[ITEM_STATE_COUNT, column_count]` for a history of dislikes.

    Weights are learned from positive histories, whose signals largely replace popularity. Negated,
    those signals penalize every well-known item, which leaves only obscure and cold ones. These
    weights start from the list for no history instead, and let the dislikes reorder it. Cold items
    lose their score offset, which is calibrated against scores without penalties.
    """
    weights: Floats = table[NO_HISTORY_CONTEXT].copy()
    is_personal = np.array([column.reason not in NON_PERSONAL_REASONS for column in columns], bool)
    # A negative weight would turn a dislike into a reason for the items that are related to it.
    weights[:, is_personal] = NEGATIVE_HISTORY_GAIN * np.maximum(weights[:, is_personal], 0)
    weights[STATE_COLD] = weights[STATE_UNSEEN]
    return weights


def apply_asinh(values: Floats, units: Floats) -> Floats:
    """Overwrite `values` `[row_count, column_count]` with `asinh(values / units)`, and return it.

    The transform is linear for small values and logarithmic for large ones.
    """
    values /= units
    return np.arcsinh(values, out=values)


@kernel
def compute_query_context(query: KernelQuery) -> Floats:
    """Return the query's interpolation weights `[CONTEXT_COUNT]`."""
    preferences = query.preferences
    return compute_context_mixture(len(preferences.rows), preferences.idle_days, query.is_cart)


def compute_item_states(query: RankingQuery, candidates: Candidates) -> Floats:
    """Return `[candidate_count, ITEM_STATE_COUNT]`, with rows that sum to 1.

    A cold item moves to the unseen state as its live popularity grows.
    """
    return _compute_item_states(query.kernel_query, candidates.rows, candidates.history_positions)


def drop_lower_cold_states(states: Floats, scores_by_state: Floats) -> None:
    """Make a cold item that has interactions wholly unseen if that raises its score, in place.

    The cold weights give a new item exposure, but must not hold back one that is already chosen.
    """
    is_higher = scores_by_state[:, STATE_UNSEEN] > scores_by_state[:, STATE_COLD]
    is_promoted = is_higher & (states[:, STATE_UNSEEN] > 0)
    states[is_promoted, STATE_UNSEEN], states[is_promoted, STATE_COLD] = 1, 0


@kernel
def _compute_item_states(query: KernelQuery, rows: Ints, history_positions: Ints) -> Floats:
    counts, indices, trends = query.model.interaction_counts, query.trend_indices, query.trends
    half_popularity = COLD_HALF_POPULARITY * query.model.preference_config.event_weight
    states = np.zeros((len(rows), ITEM_STATE_COUNT), np.float32)
    for index, row in enumerate(rows):
        if history_positions[index] >= 0:
            states[index, STATE_SEEN] = 1
        elif counts[row]:
            states[index, STATE_UNSEEN] = 1
        else:
            popularity = abs(trends[indices[row], 0]) if indices[row] < len(trends) else 0.0
            states[index, STATE_COLD] = 1 / (1 + popularity / half_popularity)
            states[index, STATE_UNSEEN] = 1 - states[index, STATE_COLD]
    return states


@kernel
def _interpolate_weights(query: KernelQuery, table: Floats) -> Floats:
    weights = np.zeros((ITEM_STATE_COUNT, table.shape[2]), np.float32)
    mixture, negativity = compute_query_context(query), np.float32(compute_negativity(query))
    for context in range(CONTEXT_COUNT + 1):
        share = (
            mixture[context] * (np.float32(1) - negativity)
            if context < CONTEXT_COUNT
            else negativity
        )
        for state in range(ITEM_STATE_COUNT if share else 0):
            for column in range(table.shape[2]):
                weights[state, column] += share * table[context, state, column]
    return weights


@kernel
def _score_candidates(
    calls: Ints, query: KernelQuery, eligible: Mask, added_rows: Ints, units: Floats, table: Floats
) -> tuple[Ints, Floats]:
    rows = _retrieve_candidates(calls, query, eligible, 1, added_rows)
    return rows, _score_rows(calls, query, rows, units, table)


@kernel
def _retrieve_candidates(
    calls: Ints, query: KernelQuery, eligible: Mask, depth: int, added_rows: Ints
) -> Ints:
    retrieved = np.zeros(len(eligible), np.bool_)
    for row in added_rows:
        retrieved[row] = True
    for call in calls:
        arguments = query, eligible, depth, retrieved, call[_ARGUMENT]
        _call_retrieve_candidates(call[_RETRIEVE_ADDRESS], arguments)
    return find_true_indices(retrieved)


@kernel
def _compute_values(
    calls: Ints, query: KernelQuery, candidates: Candidates, column_count: int
) -> Floats:
    values = np.zeros((column_count, len(candidates.rows)), np.float32)
    for call in calls:
        columns = values[call[_FIRST_COLUMN] : call[_STOP_COLUMN]]
        _call_fill_values(call[_FILL_ADDRESS], (query, candidates, columns, call[_ARGUMENT]))
    return values


@kernel
def _score_rows(
    calls: Ints, query: KernelQuery, rows: Ints, units: Floats, table: Floats
) -> Floats:
    candidates = gather_candidates(query, rows)
    values = _compute_values(calls, query, candidates, len(units))
    weights = _interpolate_weights(query, table)
    states = _compute_item_states(query, rows, candidates.history_positions)
    count, flat_values = len(states), values.ravel()
    for column, unit in enumerate(units):
        for index in range(count):
            values[column, index] /= unit
    for index in range(len(flat_values)):
        flat_values[index] = asinh(flat_values[index])
    by_state, scores = np.zeros((ITEM_STATE_COUNT, count), np.float32), np.zeros(count, np.float32)
    for state in range(ITEM_STATE_COUNT):
        for column in range(len(units)):
            weight = weights[state, column]
            for index in range(count):
                by_state[state, index] += weight * values[column, index]
        for index in range(count):
            scores[index] += states[index, state] * by_state[state, index]
    for index in range(count):
        if states[index, STATE_UNSEEN] > 0:  # as in `drop_lower_cold_states`
            scores[index] = max(scores[index], by_state[STATE_UNSEEN, index])
    return scores
