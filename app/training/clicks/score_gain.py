"""How far the score from interactions predicts clicks, once the click model's terms are known.

That score's weights are learned from clicks alone, so they also reward whatever earlier lists
showed most. The likelihood of the impressions has no such bias, and so it sets the score's gain.
"""

from dataclasses import replace

import numpy as np

from app.model.history import EMPTY_HISTORY
from app.model.live_model import LiveModel
from app.model.model import Model
from app.model.parameters.click_model import DEFAULT_SCORE_GAIN, ClickModel
from app.model.ranking.ranker import Ranker
from app.numerics.types import Floats, Ints
from app.splitting.user_cap import sample_capped_rows
from app.training.clicks.regression import build_prior, fit_softmax
from app.training.clicks.replay import ImpressionReplay
from app.training.user_sample import UserSample
from app.training.validation.queries import ValidationQuery
from app.training.validation.replay import QueryReplay

MAX_LISTS = 2000
MIN_LISTS = 30
# Multipliers of the position, age, fatigue, item and attribute terms, and then of the score.
_GAIN_PRIOR = build_prior(
    [1.0] * 5 + [DEFAULT_SCORE_GAIN], [0.2] * 5 + [0.3], [0.0, 0.5, 0.5, 0.5, 0.0, 0.1], 1.5
)
_NO_GAINS = np.zeros(0, np.float32)


def fit_score_gain(
    clicks: ClickModel,
    terms: Floats,
    replay: ImpressionReplay,
    run_users: Ints,
    sample: UserSample,
    validation_model: Model,
    cutoff_time: int,
) -> ClickModel:
    """Refit a multiplier for each of `terms` beside the score, on the lists after `cutoff_time`.

    `validation_model` has seen nothing from that time on. `run_users` gives each impression's user
    as in `InteractionLog.users`, or -1 for a user without interactions.
    """
    spans = _select_lists(replay, run_users, sample, cutoff_time)
    if len(spans) < MIN_LISTS:
        return clicks
    queries = [
        _build_query(sample, int(run_users[span[0]]), int(replay.impressions.times[span[0]]))
        for span in spans
    ]
    statistics = QueryReplay(sample.log.interactions, sample.preference_config.scale, cutoff_time)
    ranker, replayed = (
        Ranker(validation_model),
        statistics.iter_queries(LiveModel(validation_model), queries),
    )
    scores = np.concatenate(
        [
            ranker.score_items(query, replay.impressions.items[span].astype(np.int32))
            for span, (_, query) in zip(spans, replayed, strict=True)
        ]
    )
    rows, indptr = np.concatenate(spans), np.cumsum([0, *map(len, spans)])
    gains = fit_softmax(
        np.column_stack([terms[rows], scores]), replay.clicks[rows], indptr, _GAIN_PRIOR
    )
    # Impressions from a small part of the store say little about the score's value elsewhere.
    gains = clicks.coverage * gains + (1 - clicks.coverage) * _GAIN_PRIOR.means
    _, age_gain, fatigue_gain, item_gain, attribute_gain, score_gain = gains
    return replace(
        clicks,
        age_weights=age_gain * clicks.age_weights,
        mean_age_term=float(age_gain * clicks.mean_age_term),
        fatigue_weights=fatigue_gain * clicks.fatigue_weights,
        item_weights=item_gain * clicks.item_weights,
        attribute_weights=attribute_gain * clicks.attribute_weights,
        score_gain=float(score_gain),
    )


def _select_lists(
    replay: ImpressionReplay, run_users: Ints, sample: UserSample, cutoff_time: int
) -> list[Ints]:
    """Return the impression indices of a sample of the held-out lists with a click, by time."""
    times, users = replay.impressions.times, replay.users
    starts = np.flatnonzero((np.diff(users, prepend=-1) != 0) | (np.diff(times, prepend=0) != 0))
    stops = np.append(starts[1:], len(times))
    is_usable = (times[starts] >= cutoff_time) & (stops - starts > 1)
    is_usable &= np.add.reduceat(replay.clicks, starts) > 0
    is_usable &= np.isin(run_users[starts], sample.log.users)
    indices, rng = np.flatnonzero(is_usable), np.random.default_rng([sample.seed, 7])
    indices = rng.permutation(indices[sample_capped_rows(users[starts[indices]], rng)])[:MAX_LISTS]
    indices = indices[times[starts[indices]].argsort(kind="stable")]
    return [np.arange(starts[index], stops[index]) for index in indices]


def _build_query(sample: UserSample, run_user: int, time: int) -> ValidationQuery:
    user = int(sample.log.users.searchsorted(run_user))
    history = sample.log.get_history(user)
    history = history.select_interactions(slice(history.times.searchsorted(time)))
    no_items, attributes = EMPTY_HISTORY.items, sample.log.attributes[user]
    return ValidationQuery("next", time, user, history, no_items, _NO_GAINS, attributes)
