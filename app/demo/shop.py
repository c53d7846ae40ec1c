"""The viewers' attributes and events, with sequential, trending, repeat and basket patterns."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.demo.films import GENRES, HISTORY_DAYS, get_primary_genre, to_slug
from app.storage import EventRows, ItemChange, RatingRows, UserChange

MINUTE, HOUR, DAY = 60, 3600, 86_400
# The items of a pair are bought together, which their attributes do not reveal.
SNACKS = (
    ("Salted Popcorn", "Cherry Cola"),
    ("Tortilla Chips", "Hot Salsa"),
    ("Shortbread", "Earl Grey Tea"),
    ("Pretzels", "Ginger Beer"),
    ("Dark Chocolate", "Cold Brew Coffee"),
    ("Rice Crackers", "Green Tea"),
)
AGE_GROUPS = {
    "under 25": ("Horror", "Comedy"),
    "25-39": ("Sci-Fi", "Animation"),
    "40-59": ("Crime", "Adventure"),
    "60 and over": ("Drama", "Romance"),
}
PLANS = ("basic", "family", "premium")  # independent of taste
SNACK_BUYER_INTERVAL = 3  # every third viewer buys snacks
PURCHASES_PER_VIEWER = 5  # films that are viewed and then bought


class DemoEvent(NamedTuple):
    item_id: str
    type: str
    time: float  # Unix time, in seconds
    value: float = np.nan


class ShopGenerator:
    def __init__(
        self, films: list[ItemChange], ratings: RatingRows, rng: np.random.Generator
    ) -> None:
        self._rng, self._now = rng, time.time()
        self._films = {film["id"]: film for film in films}
        self._by_genre: dict[str, list[str]] = defaultdict(list)
        for film_id, _ in Counter(ratings.item_ids).most_common():
            self._by_genre[get_primary_genre(self._films[film_id])].append(film_id)
        # Each viewer's films, highest rating first, with the Unix time of the rating.
        self._rating_times: dict[str, dict[str, float]] = {user: {} for user in ratings.user_ids}
        for index in np.argsort(-ratings.ratings, kind="stable"):
            viewer, film_id = ratings.user_ids[index], ratings.item_ids[index]
            self._rating_times[viewer][film_id] = ratings.times[index] / 1e6

        self.viewer_ids = list(self._rating_times)
        # Each genre's most rated film has two sequels.
        first_films = [ids[0] for ids in self._by_genre.values()]
        self.series = [(first, f"{first}-2", f"{first}-3") for first in first_films]
        self.snack_pairs = [(to_slug(snack), to_slug(drink)) for snack, drink in SNACKS]
        self.rising_film_id, self.faded_film_id = films[-1]["id"], films[-2]["id"]

    def generate_extra_items(self) -> Iterator[ItemChange]:
        """Yield the sequels and the snacks, which have events but no ratings."""
        for first, *sequels in self.series:
            film = self._films[first]
            for part, sequel in enumerate(sequels, 2):
                yield {**film, "id": sequel, "title": f"{film['title']} {part}"}
        for pair in SNACKS:
            for aisle, title in zip(("Snacks", "Drinks and dips"), pair, strict=True):
                price = int(self._rng.integers(1, 5)) + 0.49
                yield ItemChange(
                    id=to_slug(title), title=title, attributes={"aisle": aisle, "price": price}
                )

    def generate_users(self) -> list[UserChange]:
        """Return the users. Age correlates with the favourite genre, which some declare."""
        rng, users = self._rng, []
        age_by_genre = {genre: age for age, genres in AGE_GROUPS.items() for genre in genres}
        for viewer in self.viewer_ids:
            genre = self._find_favourite_genre(viewer)
            age = age_by_genre[genre if rng.random() < 0.8 else str(rng.choice(list(GENRES)))]
            attributes = {"age_group": age, "plan": str(rng.choice(PLANS))}
            interests = {"genre": [genre]} if rng.random() < 0.3 else {}
            users.append(UserChange(id=viewer, attributes=attributes, interests=interests))
        return users

    def generate_events(self) -> EventRows:
        rows = [
            (viewer, *event)
            for viewer_index, viewer in enumerate(self.viewer_ids)
            for events in (
                self._generate_browsing_events(viewer),
                self._generate_series_events(viewer),
                self._generate_trend_events(),
                self._generate_snack_events(viewer_index // SNACK_BUYER_INTERVAL)
                if viewer_index % SNACK_BUYER_INTERVAL == 0
                else (),
            )
            for event in events
        ]
        user_ids, item_ids, types, times, values = map(list, zip(*rows, strict=True))
        microseconds = np.array(times).astype(np.int64) * 1_000_000
        return EventRows(user_ids, item_ids, types, np.array(values), microseconds)

    def _find_favourite_genre(self, viewer: str) -> str:
        top_rated = list(self._rating_times[viewer])[: 2 * PURCHASES_PER_VIEWER]
        genre_counts = Counter(get_primary_genre(self._films[film]) for film in top_rated)
        return genre_counts.most_common(1)[0][0]

    def _generate_browsing_events(self, viewer: str) -> Iterator[DemoEvent]:
        """Before rating a film, a viewer views one of the same genre, and then buys the film."""
        history = list(self._rating_times[viewer].items())
        purchases = [*history[: PURCHASES_PER_VIEWER - 1], history[-1]]
        for rank, (film, rated_at) in enumerate(purchases):
            start = rated_at - 3 * HOUR
            same_genre = self._by_genre[get_primary_genre(self._films[film])]
            yield DemoEvent(str(self._rng.choice(same_genre)), "view", start)
            yield from _generate_purchase_funnel(film, start + 2 * MINUTE)
            if rank in (0, PURCHASES_PER_VIEWER - 1) and self._rng.random() < 0.3:
                yield DemoEvent(film, "return" if rank else "like", rated_at - MINUTE)

    def _generate_series_events(self, viewer: str) -> Iterator[DemoEvent]:
        """The sequential pattern: most viewers who start a series continue with its next part."""
        for parts in self.series:
            if parts[0] in self._rating_times[viewer]:
                start = min(self._rating_times[viewer][parts[0]], self._now - 6 * HOUR)
                for index, part in enumerate(parts[: self._rng.choice([1, 2, 3, 3, 3])]):
                    yield DemoEvent(part, "purchase", start + 2 * index * HOUR, 1)

    def _generate_trend_events(self) -> Iterator[DemoEvent]:
        for film, days_ago in ((self.rising_film_id, (0, 1.9)), (self.faded_film_id, (85, 100))):
            if self._rng.random() < 0.45:
                start = self._now - HOUR - DAY * self._rng.uniform(*days_ago)
                yield from _generate_purchase_funnel(film, start)

    def _generate_snack_events(self, buyer_index: int) -> Iterator[DemoEvent]:
        """The repeat and basket patterns: a buyer orders the same pair every few weeks."""
        rng = self._rng
        interval = rng.uniform(12, 25)
        for days_ago in np.arange(rng.uniform(0, interval), HISTORY_DAYS, interval):
            pair_index = buyer_index if rng.random() < 0.85 else rng.integers(len(SNACKS))
            for snack in self.snack_pairs[pair_index % len(SNACKS)]:
                yield DemoEvent(
                    snack, "purchase", self._now - DAY * days_ago, int(rng.integers(1, 4))
                )


def _generate_purchase_funnel(film: str, start: float) -> Iterator[DemoEvent]:
    yield DemoEvent(film, "view", start)
    yield DemoEvent(film, "cart", start + MINUTE)
    yield DemoEvent(film, "purchase", start + 3 * MINUTE, 1)
