"""A synthetic film catalogue, and viewers whose tastes follow its attributes."""

import re
import time
from itertools import product

import numpy as np
from numpy.typing import NDArray

from app.model.data import get_attribute_values
from app.storage import ItemChange, RatingRows

# Each genre's secondary genre, its moods, and the two halves of its titles.
GENRES = {
    "Sci-Fi": (
        "Adventure",
        "cerebral, epic",
        "Signal from, Escape from, The Moons of, Last Ship to, Children of, Orbiting, Dawn over",
        "Titan, Andromeda, Station Nine, the Red Dwarf, Europa, the Outer Rim, Kepler",
    ),
    "Crime": (
        "Drama",
        "gritty, tense",
        "Murder on, The King of, Blood Money on, A Witness on, Dirty Deals on, The Fixer of",
        "Canal Street, Pier Twelve, the East Side, Copper Row, the A Train, Harbor Road, Route 9",
    ),
    "Romance": (
        "Comedy",
        "tender, feel-good",
        "A Summer in, Letters from, Meet Me in, One Night in, The Last Waltz in, Falling for",
        "Lisbon, Verona, Kyoto, Montmartre, Havana, Seville, Old Vienna",
    ),
    "Comedy": (
        "Romance",
        "feel-good, offbeat",
        "My Uncle's, The Accidental, Surviving the, Nobody's, The World's Worst, Operation",
        "Wedding, Road Trip, Bake-Off, Reunion, Book Club, Honeymoon, Talent Show",
    ),
    "Horror": (
        "Sci-Fi",
        "eerie, tense",
        "Whispers in, The Thing in, Never Enter, Curse of, Midnight in, What Waits in",
        "the Cellar, Hollow Wood, Ward Six, the Old Mill, Raven House, the Marsh, the Attic",
    ),
    "Drama": (
        "Crime",
        "tender, cerebral",
        "The Weight of, A Season of, The Price of, Years of, A Portrait of, The End of",
        "Silence, Salt, Small Mercies, Winter, Distant Rain, Ordinary Days, Ashes",
    ),
    "Adventure": (
        "Animation",
        "epic, feel-good",
        "Voyage to, The Treasure of, Race to, Beyond, The Lost Map of, Return to",
        "Serpent Bay, Amber Coast, Storm Peak, the Sunken City, Ember Isle, Tortuga, Zanzibar",
    ),
    "Animation": (
        "Comedy",
        "whimsical, feel-good",
        "Pip and, Luna and, Otto and, The Tale of, Finding, Goodnight to",
        "the Paper Dragon, the Cloud Whale, the Tin Fox, the Moon Bear, Moss, Pickle, the Yeti",
    ),
}
GIVEN_NAMES = (
    "Ada Bruno Chloe Dev Elena Farid Greta Hugo Imani Jonas Keiko Luca Mara Nils Odile Pavel "
    "Quinn Rosa Sami Tess Umar Vera Wen Yara Zeno"
)
FAMILY_NAMES = (
    "Alder Brandt Castell Dunmore Ekwall Ferro Galway Hollis Ibarra Juhl Kestrel Lindqvist "
    "Marlow Novak Okoro Pell Quill Renn Sato Thorne Ueda Voss Wilder Yates"
)
# Each genre's protagonists and their actions, from which descriptions are composed.
PLOTS = {
    "Sci-Fi": (
        "A stranded astronaut, An android pilot, The crew of a starship",
        "decodes an alien signal, charts a dying planet, falls through a wormhole",
    ),
    "Crime": (
        "A weary detective, A getaway driver, The boss of a gang",
        "plans one last heist, hunts a killer, betrays the mob",
    ),
    "Romance": (
        "A shy bookseller, A widowed painter, The guest at a wedding",
        "falls in love abroad, answers a love letter, meets an old flame",
    ),
    "Comedy": (
        "A hapless intern, A clumsy chef, The laziest of three brothers",
        "bungles a family holiday, fakes a talent, turns a prank into chaos",
    ),
    "Horror": (
        "A night nurse, A young priest, The heir to a haunted house",
        "wakes a vengeful ghost, breaks an ancient curse, is stalked by a demon",
    ),
    "Drama": (
        "A grieving father, A retired teacher, The daughter of a miner",
        "faces a family secret, seeks forgiveness, returns to a fading home town",
    ),
    "Adventure": (
        "A daring explorer, A pirate captain, The guide of an expedition",
        "follows a treasure map, crosses the jungle, sails into uncharted seas",
    ),
    "Animation": (
        "A curious fox cub, A little robot, The smallest of the dragons",
        "finds a magic friend, saves the enchanted forest, learns to fly",
    ),
}
COUNTRIES = ("USA", "UK", "France", "Japan", "Korea", "Spain")
FILMS_PER_GENRE, DIRECTORS_PER_GENRE, ACTORS_PER_GENRE = 38, 4, 7
COLD_FILM_COUNT = 12  # films that nobody has rated yet
HISTORY_DAYS = 120


def generate_films_and_ratings(
    viewer_count: int = 600, seed: int = 0
) -> tuple[list[ItemChange], RatingRows]:
    """Return the films, and their ratings by `viewer_count` viewers (at most 600)."""
    rng = np.random.default_rng(seed)
    names = [" ".join(name) for name in product(GIVEN_NAMES.split(), FAMILY_NAMES.split())]
    people = iter(rng.permutation(names).tolist())
    films = []
    for genre in GENRES:
        directors = [next(people) for _ in range(DIRECTORS_PER_GENRE)]
        actors = [next(people) for _ in range(ACTORS_PER_GENRE)]
        films += _generate_genre_films(genre, directors, actors, rng)
    films = [films[position] for position in rng.permutation(len(films))]
    user_ids = [to_slug(name) for name in rng.permutation(names)[:viewer_count].tolist()]
    ratings = _generate_ratings(user_ids, films[:-COLD_FILM_COUNT], rng)
    return [_add_description(film, rng) for film in films], ratings


def get_primary_genre(film: ItemChange) -> str:
    return _get_values(film, "genre")[0]


def _get_values(film: ItemChange, attribute: str) -> list[str]:
    raw_value = (film["attributes"] or {})[attribute]
    return [str(value) for value in get_attribute_values(raw_value)]


def _add_description(film: ItemChange, rng: np.random.Generator) -> ItemChange:
    protagonists, actions = (part.split(", ") for part in PLOTS[get_primary_genre(film)])
    first, second = rng.permutation(actions)[:2]
    description = f"{rng.choice(protagonists)} {first}, and then {second}."
    return {**film, "attributes": {**(film["attributes"] or {}), "description": description}}


def _generate_genre_films(
    genre: str, directors: list[str], actors: list[str], rng: np.random.Generator
) -> list[ItemChange]:
    secondary_genre, moods, openings, endings = GENRES[genre]
    titles = [" ".join(parts) for parts in product(openings.split(", "), endings.split(", "))]
    # A director has one country and one era, so that the attributes are coupled.
    countries = rng.choice(COUNTRIES, len(directors)).tolist()
    debut_years = rng.integers(1975, 2010, len(directors)).tolist()
    films = []
    for title in rng.choice(titles, FILMS_PER_GENRE, replace=False).tolist():
        director = int(rng.integers(len(directors)))
        attributes = {
            "genre": [genre, secondary_genre] if rng.random() < 0.35 else [genre],
            "director": directors[director],
            "actor": rng.choice(actors, 2, replace=False).tolist(),
            "mood": str(rng.choice(moods.split(", "))),
            "country": countries[director],
            "year": debut_years[director] + int(rng.integers(16)),
        }
        films.append(ItemChange(id=to_slug(title), title=title, attributes=attributes))
    return films


def _generate_ratings(
    user_ids: list[str], films: list[ItemChange], rng: np.random.Generator
) -> RatingRows:
    weights = {"genre": 0.7, "director": 0.35, "mood": 0.3, "actor": 0.2, "country": 0.15}
    taste = sum(
        weight * _sample_affinities(films, name, len(user_ids), rng)
        for name, weight in weights.items()
    )
    quality = 0.3 * _sample_affinities(films, "director", 1, rng) + rng.normal(0, 0.25, len(films))
    popularity = quality + rng.normal(0, 0.7, len(films))
    user_bias = rng.normal(2.9, 0.3, (len(user_ids), 1))
    stars = user_bias + quality + taste + rng.normal(0, 0.45, np.shape(taste))

    # Viewers mostly rate popular films, and films that match their taste.
    propensity = 1.2 * taste + popularity + rng.gumbel(size=stars.shape)
    rating_counts = np.clip(rng.lognormal(3.5, 0.5, (len(user_ids), 1)), 8, 150)
    users, items = np.nonzero(np.argsort(np.argsort(-propensity)) < rating_counts)
    # Each film's ratings fall in a window of its own length, so that some films are trending.
    days_ago = rng.uniform(0, HISTORY_DAYS, len(films))[items] * rng.random(len(items))
    return RatingRows(
        [user_ids[user] for user in users],
        [films[item]["id"] for item in items],
        np.clip(stars[users, items].round(), 1, 5),
        (time.time() - days_ago * 86_400).astype(np.int64) * 1_000_000,
    )


def _sample_affinities(
    films: list[ItemChange], attribute: str, viewer_count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return `[viewer_count, film_count]`: the mean affinity for a film's values of `attribute`."""
    values = [_get_values(film, attribute) for film in films]
    affinity = {
        value: rng.normal(size=viewer_count) for film_values in values for value in film_values
    }
    return np.column_stack(
        [np.mean([affinity[value] for value in film_values], axis=0) for film_values in values]
    )


def to_slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower().replace("'", ""))
