"""A real server limits the total size of the request bodies that it is receiving."""

import socket
from contextlib import ExitStack

from tests.support.processes import Server, wait_until
from tests.support.sample_store import assert_problem
from tests.support.service import assert_ok

REQUEST_HEAD = (
    b"POST /items HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Expect: 100-continue\r\nContent-Length: 100000\r\n\r\n"
)


def test_body_bytes_in_flight_are_bounded_and_released_on_disconnect(new_database):
    with Server(new_database("sqlite"), max_body_bytes=100_000) as server:

        def post_user(size, *, is_chunked=False):
            body = b'{"id": "u"}'.ljust(size)
            content, headers = (
                iter([body]) if is_chunked else body,
                {"content-type": "application/json"},
            )
            return server.client.post("/users", content=content, headers=headers)

        with ExitStack() as stack:
            for _ in range(4):
                connection = socket.create_connection(("127.0.0.1", server.port), 60)
                stack.enter_context(connection).sendall(REQUEST_HEAD)
                assert b" 100 " in connection.recv(1000)
            assert "overloaded" in assert_problem(post_user(1000), 503)
            assert "overloaded" in assert_problem(post_user(1000, is_chunked=True), 503)
            assert_ok(post_user(50))
            assert_ok(server.client.get("/health/ready"))
        wait_until(lambda: post_user(1000).is_success)
        assert '"ERROR"' not in server.log
