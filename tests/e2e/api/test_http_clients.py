"""Ordinary HTTP clients work with their default settings."""

import gzip
import http.client
import json
import shutil
import socket
import subprocess
from contextlib import ExitStack
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.api.server.http_protocol import MAX_HEAD_BYTES, MAX_URL_BYTES
from app.field_types import MAX_BATCH
from tests.support.processes import Server
from tests.support.sample_store import assert_problem, get_item_ids, make_rating
from tests.support.service import assert_ok, open_client

JSON = {"content-type": "application/json"}
GZIP = JSON | {"content-encoding": "gzip"}
POST = b"POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"

JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(arguments[1])).build();
        var client = HttpClient.newHttpClient();
        var response = client.send(request, HttpResponse.BodyHandlers.ofString());
        System.out.print(response.body());
    }
}
"""
NODE = """
const [url, body] = process.argv.slice(1);
fetch(url, {method: "POST", headers: {"content-type": "application/json"}, body})
    .then(response => response.text()).then(console.log);
"""


@pytest.fixture(scope="module")
def server(new_database):
    with Server(new_database("sqlite")) as started:
        yield started
        assert '"ERROR"' not in started.log and "upgrade" not in started.log.lower()


def make_rating_body():
    return json.dumps(make_rating(uuid4().hex, "heat", 5)).encode()


def open_connection(server):
    return socket.create_connection(("127.0.0.1", server.port), 60)


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def encode_chunked(body):
    return b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


def encode_with_length(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


@pytest.mark.parametrize("program", ["curl", "java", "node"])
def test_a_real_client_posts_a_rating(server, program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (tmp_path / "Post.java").write_text(JAVA)
    url, body = f"{server.url}/ratings", make_rating_body().decode()
    arguments = {
        "curl": ["--silent", "--noproxy", "*", "--http2", url, "--json", body],
        "java": ["Post.java", url, body],
        "node": ["--eval", NODE, url, body],
    }
    output = subprocess.check_output([program, *arguments[program]], cwd=tmp_path, timeout=300)
    assert json.loads(output)["created"] == 1


@given(
    framings=st.lists(
        st.sampled_from([encode_with_length, encode_chunked]), min_size=1, max_size=3
    ),
    cut=st.data(),
)
def test_an_h2c_upgrade_is_ignored_at_any_packet_boundary(server, framings, cut):
    with open_connection(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for framing in framings:
            request = POST + H2C + framing(make_rating_body())
            offset = cut.draw(st.integers(1, len(request) - 1))
            connection.sendall(request[:offset])
            assert_ok(server.client.get("/health/live"))  # by when the first part has been read
            connection.sendall(request[offset:])
            status, response = read_response(connection)
            assert (status, response["created"]) == (200, 1)


def test_chunked_bodies_reserve_only_the_bytes_received(server):
    with ExitStack() as stack:
        connections = [stack.enter_context(open_connection(server)) for _ in range(20)]
        requests = [POST + encode_chunked(make_rating_body()) for _ in connections]
        for part in (slice(-10), slice(-10, None)):
            for connection, request in zip(connections, requests, strict=True):
                connection.sendall(request[part])
            assert_ok(server.client.get("/health/live"))
        assert {read_response(connection)[0] for connection in connections} == {200}


def test_a_query_holds_as_many_ids_as_a_body(server):
    def send_query(query):
        with open_connection(server) as connection:
            connection.sendall(f"GET /popular?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            return read_response(connection)

    assert_ok(
        server.client.post("/ratings", json=[make_rating("u", item, 5) for item in ("heat", "up")])
    )
    others = "".join(f"exclude={uuid4()}&" for _ in range(MAX_BATCH - 1))
    status, response = send_query(others + "exclude=heat")
    assert (status, get_item_ids(response), len(response["unknown_items"])) == (
        200,
        ["up"],
        MAX_BATCH - 1,
    )
    status, response = send_query(others + "exclude=heat&exclude=up")
    assert status == 422 and f"at most {MAX_BATCH}" in response["detail"]
    status, response = send_query("exclude=" + "x" * MAX_URL_BYTES)
    assert status == 414 and "POST" in response["detail"]


def test_oversized_headers_close_the_connection(server):
    with open_connection(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(POST + b"Cookie: " + b"x" * 8 * MAX_HEAD_BYTES)
    assert_ok(server.client.get("/health/live"))


def test_patch_accepts_the_merge_patch_media_type(server):
    assert_ok(server.client.post("/items", json={"id": "heat"}))
    headers = {"content-type": "application/merge-patch+json"}
    response = server.client.patch("/items/heat", content='{"title": "Heat"}', headers=headers)
    assert assert_ok(response)["title"] == "Heat"


def test_a_gzipped_body_is_decompressed(server):
    batch = json.dumps([make_rating(f"packed-{n}", "heat", 4) for n in range(10_000)]).encode()
    joined = gzip.compress(batch[:100]) + gzip.compress(batch[100:])
    assert (
        assert_ok(server.client.post("/ratings", content=joined, headers=GZIP))["created"] == 10_000
    )


def test_an_oversized_or_corrupt_gzip_body_is_rejected(new_database):
    with open_client(new_database("sqlite"), max_body_bytes=10_000) as client:

        def post(content, headers=GZIP):
            return client.post("/ratings", content=content, headers=headers)

        assert "10,000" in assert_problem(
            post(gzip.compress(make_rating_body().ljust(10_001))), 413
        )
        assert "cut short" in assert_problem(post(gzip.compress(make_rating_body())[:-4]), 400)
        assert "gzip" in assert_problem(post(make_rating_body()), 400)
        assert "gzip" in assert_problem(
            post(make_rating_body(), JSON | {"content-encoding": "br"}), 415
        )
        assert assert_ok(client.get("/admin/stats"))["ratings"] == 0
        assert_ok(post(gzip.compress(make_rating_body().ljust(10_000))))
