"""Assigns each user to one of a scenario's variants, in proportion to their shares."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

from app.storage.repositories.buckets import BUCKET_COUNT, Buckets, get_bucket


class VariantAssigner:
    """Maps each user's bucket to a variant. Every worker computes the same bucket."""

    def __init__(self, scenario_name: str, shares: Sequence[float], control_index: int = 0) -> None:
        self._scenario_name = scenario_name
        cumulative_shares = list(accumulate(shares))
        self._upper_bounds = [share / cumulative_shares[-1] for share in cumulative_shares]
        first_active_index = bisect(self._upper_bounds, 0)
        self._anonymous_index = control_index if shares[control_index] else first_active_index

    def assign_variant(self, user_id: str | None, inherited: Buckets | None = None) -> int:
        """Return the index of the user's variant, given the buckets `inherited` from guests.

        An anonymous request gets the control or, if its share is 0, the first variant with a
        nonzero share, so that its pages are consistent.
        """
        if user_id is None:
            return self._anonymous_index
        bucket = get_bucket(self._scenario_name, user_id, inherited)
        return bisect(self._upper_bounds, bucket / BUCKET_COUNT)
