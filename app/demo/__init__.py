"""A synthetic shop that sells films and snacks. Every item, person and event is generated."""

from typing import NamedTuple

import numpy as np

from app.demo.films import generate_films_and_ratings
from app.demo.shop import ShopGenerator
from app.storage import Store

__all__ = ["DemoExamples", "generate_films_and_ratings", "populate_store"]


class DemoExamples(NamedTuple):
    """Ids that demonstrate the generated patterns. The `cimf demo` tour uses the field names."""

    user: str  # a repeat customer, who buys the same snacks regularly
    film: str  # the first of a series
    sequel: str  # the next film of that series
    snack: str
    companion: str  # the item that is bought in the same basket as `snack`
    rising: str  # a new film that became popular in the last two days
    faded: str  # the best-seller of three months ago


def populate_store(store: Store, viewers: int = 600, seed: int = 0) -> DemoExamples:
    """Write the demo's items, users, ratings and events to `store`."""
    films, ratings = generate_films_and_ratings(viewers, seed)
    shop = ShopGenerator(films, ratings, np.random.default_rng(seed))
    store.items.upsert_many([*films, *shop.generate_extra_items()])
    store.users.upsert_many(shop.generate_users())
    store.ratings.write_batch(ratings, stamp_undated=False)
    store.events.write_batch(shop.generate_events(), stamp_undated=False)
    film, sequel, *_ = shop.series[0]
    snack, companion = shop.snack_pairs[0]
    return DemoExamples(
        shop.viewer_ids[0], film, sequel, snack, companion, shop.rising_film_id, shop.faded_film_id
    )
