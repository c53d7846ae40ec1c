"""The role and weight that a type gets from its name, an operator or an upgrade."""

import pytest

from app.event_roles import (
    EventType,
    infer_event_type,
    is_standard_name,
    update_event_type,
    upgrade_event_types,
)

NAMES_BY_TYPE = {
    ("impression", 0): """impression, Impressions, shown, skip, track_skipped, skip_clicked,
        view_item_list, view_promotion, Product List Viewed, Products Searched, list_view,
        promo_view, item_list_viewed, search_results_viewed, recommendation_served, ad_displayed,
        filter_applied, Video Playback Paused, Video Playback Buffer Started, Video Ad Playing,
        playback_error, close_unconvert_lead""",
    ("browse", 1): """view, VIEW, view_item, Product Viewed, page_view, pageview, click,
        select_item, Product Clicked, list_click, display_ad_click, content_block_viewed,
        listing_viewed, job_view, apply_click, order_viewed, return_policy_viewed, email_opened""",
    ("browse", 2): """cart, add_to_cart, addToCart, ADDTOCART, Product Added, add_to_wishlist,
        add_to_watchlist, watch_later, begin_checkout, Checkout Step Completed, add_payment_info,
        Coupon Removed, apply_coupon, payment_failed, Payment Failure, payment_error,
        payment_declined, payment_rejected, payment_cancelled, payment_pending, trns_error,
        payment_method_added, cart_abandoned, Abandoned Checkout, purchase_started,
        application_started, order_incomplete, InitiateCheckout""",
    ("engagement", 1): """interaction, share, Product Shared, Product Reviewed, comment, read,
        download, notification, playlist_add, border, returning_user, 閲覧, 42""",
    ("engagement", 3): "like, Liked, thumbs_up, favourite, add_to_favorites, upvote, swipe_right",
    ("conversion", 4): """purchase, Purchased, buy, Order Completed, order_placed, Payment,
        payment_succeeded, transaction, checkout_complete, cart_purchased, apply, job_applied,
        application_submitted, booking_confirmed, subscribe, generate_lead, close_convert_lead""",
    ("conversion", 1): "play, track_played, watch, listened, video_start, Video Content Started",
    ("negative", -3): """dislike, thumbs_down, thumbsDown, THUMBS-DOWN, downvote, not_interested,
        notinterested, Not Interested Clicked, don't recommend, hide, item_hidden, dismissed,
        show_less, swipe_left, block""",
    ("negative", -4): "return, item_returned, refund, Order Refunded, Order Cancelled, chargeback",
    ("undo", 0): """unlike, un-like, remove_from_cart, removeFromCart, cart_remove, Product Removed,
        Product Removed from Wishlist, unfavorite, unsave, undo_dislike, cart_cleared""",
}


@pytest.mark.parametrize(("expected", "names"), NAMES_BY_TYPE.items(), ids=map(str, NAMES_BY_TYPE))
def test_name_gives_role_and_weight(expected, names):
    actual = {name: infer_event_type(name, {}) for name in map(str.strip, names.split(","))}
    assert actual == dict.fromkeys(actual, expected)


def test_new_synonym_copies_stored_type():
    stored = {"purchase": EventType("conversion", 10), "share": EventType("browse", 2)}
    assert infer_event_type("Order Completed", stored) == stored["purchase"]
    assert infer_event_type("Share", stored) == stored["share"]


def test_standard_name_must_match_as_a_whole():
    assert all(map(is_standard_name, ["Order Completed", "thumbs_down", "Payment", "share"]))
    assert not any(map(is_standard_name, ["view_123", "junk", "purchase-9f3a", "閲覧"]))


@pytest.mark.parametrize(
    ("current", "role", "weight", "expected"),
    [
        (("browse", 2), "conversion", None, ("conversion", 2)),
        (("browse", 2), "negative", None, ("negative", -3)),
        (("impression", 0), "browse", None, ("browse", 1)),
        (("browse", 2), None, -1, ("negative", -1)),
        (("browse", 2), None, 0, ("browse", 0)),
        (("negative", -3), None, 2, ("engagement", 2)),
    ],
)
def test_omitted_setting_changes_only_if_contradicted(current, role, weight, expected):
    assert update_event_type(EventType(*current), role, weight) == expected


def test_upgrade_keeps_every_weight_but_the_default_of_unrecognized_names():
    expected = {
        "purchase": (10, ("conversion", 10)),
        "buy": (4, ("conversion", 4)),
        "Order Completed": (1, ("conversion", 10)),
        "like": (1, ("engagement", 1)),
        "cart": (-1, ("negative", -1)),
        "add_to_cart": (2, ("browse", 2)),
        "thumbs_down": (1, ("negative", -3)),
        "remove_from_cart": (-2, ("negative", -2)),
    }
    upgraded = upgrade_event_types({name: weight for name, (weight, _) in expected.items()})
    assert upgraded == {name: event_type for name, (_, event_type) in expected.items()}
