"""A reverse proxy that serves a service under a path prefix, and nothing outside it."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/team/cimf"


@contextmanager
def run_proxy(upstream, should_disconnect=lambda chunk: False):
    """Yields the URL of the service's root. Each request is a new connection, to any worker.

    It drops a response after forwarding a chunk for which `should_disconnect` is true.
    """
    limits = httpx.Limits(max_keepalive_connections=0)
    client = httpx.Client(timeout=120, trust_env=False, limits=limits)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            url = upstream + self.path.removeprefix(PREFIX)
            headers = [(name, value.encode("latin-1")) for name, value in self.headers.items()]
            with (
                client.stream(self.command, url, headers=headers, content=body) as response,
                suppress(ConnectionError),  # the tab has moved on
            ):
                self.send_response_only(response.status_code)
                for name, value in response.headers.items():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                for chunk in response.iter_raw():
                    self.wfile.write(chunk)
                    if should_disconnect(chunk):
                        break

        do_GET = do_POST = do_PUT = do_DELETE = forward

        def log_message(self, *_):
            pass

    with client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        finally:
            server.shutdown()
