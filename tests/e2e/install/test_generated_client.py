"""A client generated from the OpenAPI document does the main job.

The generator pins libraries that the service uses too, so it gets an environment of its own.
"""

import subprocess
import sys

from tests.e2e.install.steps import run_checked
from tests.support.processes import Server

KEY = "a-key-for-the-generated-client"
MAIN_JOB = """
import sys, time
from cimf_client import AuthenticatedClient, models
from cimf_client.api.items import add_items, get_item, list_items
from cimf_client.api.lists import recommend
from cimf_client.api.predictions import predict
from cimf_client.api.ratings import add_ratings, list_ratings
from cimf_client.api.training import get_run, list_runs, retrain
from cimf_client.api.users import list_users

with AuthenticatedClient(sys.argv[1], sys.argv[2], httpx_args={"trust_env": False}) as client:
    items = [{"id": f"film/{n}", "attributes": {"genre": [f"g{n % 2}"]}} for n in range(40)]
    body = [models.NewItem.from_dict(item) for item in items]
    assert add_items.sync(client=client, body=body).created == 40
    body = [
        models.NewRating(f"u{user}", f"film/{n}", 5 if n % 2 == user % 2 else 1)
        for user in range(60) for n in range(40) if (n * 7 + user) % 3
    ]
    assert add_ratings.sync(client=client, body=body).created == len(body)

    run = retrain.sync(client=client)
    while run.status in ("queued", "running"):
        time.sleep(0.2)
        run = get_run.sync(run.id, client=client)
    assert run.status == "succeeded", run

    listed = recommend.sync("u0", client=client, n=3, explain=True, filter_=["genre:g0"])
    assert listed.strategy == "personal" and len(listed.items) == 3
    assert predict.sync("u0", listed.items[0].item_id, client=client).predicted_rating > 4
    assert list_items.sync(client=client, limit=1).items[0].id == "film/0"
    assert list_users.sync(client=client).items[0].id == "u0"
    assert list_ratings.sync("u0", client=client).items[0].rating in (1, 5)
    assert list_runs.sync(client=client).items[0].id == run.id
    assert get_item.sync("absent", client=client).status == 404
"""


def test_a_generated_client_does_the_main_job(new_database, tmp_path):
    run_checked(sys.executable, "-m", "venv", tmp_path / "tools")
    tools = tmp_path / "tools/bin"
    run_checked(tools / "pip", "install", "--quiet", "openapi-python-client~=0.29.1")
    with Server(new_database("sqlite"), admin_key=KEY) as server:
        (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
        generate = "generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning"
        run_checked(
            tools / "openapi-python-client", *generate, cwd=tmp_path, env={"PATH": str(tools)}
        )
        job = [tools / "python", "-c", MAIN_JOB, server.url, KEY]
        assert subprocess.run(job, cwd=tmp_path, timeout=600).returncode == 0
