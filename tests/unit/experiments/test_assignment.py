"""Assignment of users to variants."""

from collections import Counter

import pytest

from app.experiments.assignment import VariantAssigner

USER_IDS = [f"user-{number}" for number in range(10_000)]


def test_users_are_assigned_in_proportion_to_shares():
    counts = Counter(map(VariantAssigner("home", [0, 70, 0, 30, 0]).assign_variant, USER_IDS))
    assert counts == pytest.approx({1: 7000, 3: 3000}, abs=150)


def test_scenarios_assign_users_independently():
    home, cart = VariantAssigner("home", [1, 1]), VariantAssigner("cart", [1, 1])
    agreements = sum(home.assign_variant(user) == cart.assign_variant(user) for user in USER_IDS)
    assert agreements == pytest.approx(5000, abs=150)


def test_anonymous_request_gets_control_or_first_variant_with_nonzero_share():
    assert VariantAssigner("home", [0, 1, 99]).assign_variant(None) == 1
    assert VariantAssigner("home", [0, 1, 99], control_index=2).assign_variant(None) == 2


def test_assignment_matches_release_0_2_0():
    assigner = VariantAssigner("home", [1] * 10)
    assert (
        "".join(str(assigner.assign_variant(user)) for user in USER_IDS[:20])
        == "28135174095709930119"
    )
