"""Helpers that run `cimf evaluate` in process, on files of planted ratings."""

import json

from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.planted_ratings import generate_planted_ratings

RATINGS, ATTRIBUTES = generate_planted_ratings()
ROWS = [
    (f"u{user}", f"i{item}", float(rating), 1_600_000_000 + 60 * index)
    for index, (user, item, rating) in enumerate(
        zip(RATINGS.users, RATINGS.items, RATINGS.ratings, strict=True)
    )
]


def write_dataset(directory, rows=ROWS, attributes=ATTRIBUTES):
    """Create `directory` with the (user, item, rating, timestamp) rows, and return it."""
    directory.mkdir()
    lines = ["user,item,rating,timestamp", *(",".join(map(str, row)) for row in rows)]
    (directory / "ratings.csv").write_text("\n".join(lines))
    if attributes:
        items = ({"id": f"i{row}", "attributes": values} for row, values in enumerate(attributes))
        (directory / "items.jsonl").write_text("\n".join(map(json.dumps, items)))
    return directory


def invoke_evaluate(*arguments, database_url="sqlite:////dev/null/unused.db"):
    environment = {"CIMF_DATABASE_URL": database_url, "COLUMNS": "300"}
    return CliRunner().invoke(cli, ["evaluate", *map(str, arguments)], env=environment)


def get_metric_mean(result, metric="rmse"):
    return result["measures"][metric]["mean"]
