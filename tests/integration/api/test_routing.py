"""Routes are ordinary FastAPI routes, and the fast path returns the same responses."""

from typing import Annotated

import pytest
from fastapi import APIRouter, Body, Depends, Header, Response

from app import main
from app.api.schemas.ratings import NewRating
from app.api.server.routing import BATCH_LIMIT, Route
from app.api.server.service import Reader
from tests.integration.api.test_invalid_input import INVALID_BODIES, INVALID_URLS, JSON_HEADERS
from tests.support.sample_store import LIST_PATHS, SPACE_USER, assert_problem, make_rating
from tests.support.service import assert_ok, open_client


def test_a_new_route_can_use_dependencies(new_database):
    router, ended = APIRouter(route_class=Route), []

    def get_shop(x_shop: Annotated[str, Header()], language: str = "en"):
        yield f"{x_shop} {language}"
        ended.append(x_shop)

    @router.put("/notes/{name}")
    def put_note(
        service: Reader,
        name: str,
        body: Annotated[Annotated[list[NewRating], BATCH_LIMIT], Body()],
        where: Annotated[str, Depends(get_shop)],
        response: Response,
    ) -> list[str]:
        response.headers["x-rows"] = str(len(body))
        return [name, where, body[0]["user_id"]]

    client = open_client(new_database("sqlite"))
    client.app.include_router(router)
    client.headers["x-shop"] = "north"
    with client:
        rows = [make_rating(7, "heat", 5)]
        response = client.put("/notes/AC%2FDC%2525?language=fr", json=rows)
        assert assert_ok(response) == ["AC/DC%25", "north fr", "7"]
        assert (response.headers["x-rows"], ended) == ("1", ["north"])
        assert "query.lang" in assert_problem(client.put("/notes/a?lang=fr", json=rows), 422)
        assert "at most" in assert_problem(client.put("/notes/a", json=rows * 50_001), 422)
        client.app.dependency_overrides[get_shop] = lambda: "south"
        assert assert_ok(client.put("/notes/a", json=rows))[1] == "south"


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_the_fast_path_responds_as_fastapi_does(read_only_client, trained_url, monkeypatch):
    def get_response(client, method, path, body):
        response = client.request(
            method, path, content=body, headers=JSON_HEADERS | {"x-request-id": "1"}
        )
        return (
            response.status_code,
            response.headers["content-type"],
            response.json() | {"list_id": None},
        )

    requests = [
        ("GET", f"{path}?explain=true&include_attributes=true", None) for path in LIST_PATHS
    ]
    requests += [("GET", f"/users/{SPACE_USER}/predictions/love-1", None)]
    requests += [("POST", "/recommendations", f'{{"user_id": "{SPACE_USER}", "n": 3}}')]
    requests += [("GET", path, None) for path, _ in INVALID_URLS]
    requests += [(*route.split(), body) for route, body, _ in INVALID_BODIES]
    monkeypatch.setattr(main, "FastPathMiddleware", lambda app, _: app)
    with open_client(trained_url) as ordinary:
        for request in requests:
            assert get_response(ordinary, *request) == get_response(read_only_client, *request), (
                request[:2]
            )
