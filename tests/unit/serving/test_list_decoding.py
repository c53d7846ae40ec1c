"""The kernel that decodes a user's shown lists agrees with a structured NumPy view of them."""

import numpy as np
import pytest

from app.storage.impressions.packing import decode_recent_lists

ENTRY_DTYPE = np.dtype("<i4, u1, u1, ?, ?")  # item, position, repeats, is_clicked, is_counted


@pytest.mark.parametrize("seed", range(20))
def test_decoded_lists_are_stably_sorted_by_time(seed):
    rng, packed, lists, times = np.random.default_rng(seed), b"", [], []
    for time in rng.integers(0, 6, rng.integers(1, 12)):
        entries = np.zeros(rng.integers(0, 5), ENTRY_DTYPE)
        for name, limit in zip(ENTRY_DTYPE.names, (2**31, 256, 256, 2, 2), strict=True):
            entries[name] = rng.integers(0, limit, len(entries))
        packed += (~time).tobytes() + entries.tobytes()
        lists.append(entries)
        times += [time] * len(entries)

    times = np.array(times, np.int64)
    order = times.argsort(kind="stable")
    items, *other_columns = (np.concatenate(lists)[order][name] for name in ENTRY_DTYPE.names)
    expected_columns = items, times[order], *other_columns
    for actual, expected in zip(decode_recent_lists(packed.hex()), expected_columns, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
