"""Session boundaries and the replay cursor."""

import numpy as np

from app.model.data import UNDATED
from app.splitting.replay import ReplayCursor
from app.splitting.sessions import find_session_starts


def test_session_starts_at_new_user_or_gap_above_limit():
    users, times = np.array([0, 0, 0, 0, 0, 0, 1]), np.array([UNDATED, UNDATED, 5, 5, 15, 26, 26])

    assert np.flatnonzero(find_session_starts(users, times)).tolist() == [0, 2, 4, 5, 6]
    assert np.flatnonzero(find_session_starts(users, times, max_gap=10)).tolist() == [0, 2, 5, 6]
    assert find_session_starts(users[:0], times[:0]).size == 0


def test_replay_cursor_ingests_each_interaction_once():
    spans = []
    cursor = ReplayCursor(spans.append)

    for offset in (0, 3, 3, 2, 7):
        cursor.advance_to(offset)

    assert spans == [slice(0, 3), slice(3, 7)]
