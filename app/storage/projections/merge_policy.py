"""Size-tiered merging of a log's segments.

Segments merge like the carries of a binary counter, so both the number of segments and the number
of times that a record is rewritten are logarithmic in the log's length.
"""

from collections.abc import Sequence
from math import inf


def find_merge_start(sizes: Sequence[int], *, min_size: int, max_size: float = inf) -> int:
    """Return the index from which the segments should be merged into one. `sizes` is oldest first.

    An older segment is included if it is no larger than `min_size` or than the newer ones together,
    unless the result would exceed `max_size`.
    """
    start, total = len(sizes) - 1, sizes[-1]
    while start and sizes[start - 1] <= min(max(total, min_size), max_size - total):
        start -= 1
        total += sizes[start]
    return start
