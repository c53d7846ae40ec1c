"""A guest who dislikes famous films gets other well-liked films, on ml-latest-small."""

from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.sample_store import fetch_item_ids, get_item_ids, post_json
from tests.support.service import open_client, train_in_process

STAR_WARS_AND_MATRIX = ("260", "1196", "2571")


def test_dislikes_give_popular_films_unlike_those_for_likes(real_data, new_database, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # the command sets a SIGTERM handler
    url, archive = new_database("sqlite"), real_data / "published" / "ml-latest-small.zip"
    result = CliRunner().invoke(cli, ["import", str(archive)], env={"CIMF_DATABASE_URL": url})
    assert result.exit_code == 0, result.output
    assert train_in_process(url).status == "succeeded"

    with open_client(url) as client:

        def fetch_guest_ids(field, **feedback):
            rows = [{"item_id": item_id, **feedback} for item_id in STAR_WARS_AND_MATRIX]
            return set(get_item_ids(post_json(client, "/recommendations", {field: rows})))

        popular_ids = set(fetch_item_ids(client, "/popular", n=500))
        for_likes = fetch_guest_ids("ratings", rating=5)
        for item_ids in (
            fetch_guest_ids("ratings", rating=1),
            fetch_guest_ids("ratings", rating=2),
            fetch_guest_ids("events", type="thumbs_down"),
        ):
            assert len(item_ids & popular_ids) == 10
            assert len(item_ids & for_likes) <= 1
