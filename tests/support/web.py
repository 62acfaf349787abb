"""A plain HTTP client, an application to put behind a sidecar, and steady traffic."""

import http.client
import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple


class Reply(NamedTuple):
    status: int  # 0 if there was none
    body: bytes
    headers: dict

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


def fetch(port, path="/", *, method="GET", headers=None, address="127.0.0.1", timeout=15):
    with closing(http.client.HTTPConnection(address, port, timeout=timeout)) as connection:
        try:
            connection.request(method, path, headers=headers or {})
            reply = connection.getresponse()
            names = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, reply.read(), names)
        except (OSError, http.client.HTTPException) as error:
            return Reply(0, repr(error).encode(), {})


class _Server(ThreadingHTTPServer):
    server_bind = TCPServer.server_bind  # HTTPServer's would ask DNS for the name of 127.0.0.2


class Application:
    """Describes each request in JSON. `routes` maps a path to a function that answers instead."""

    def __init__(self, name="app", address="127.0.0.1", port=0, tls=None):
        self.routes = {}
        self.requests = []
        application = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                seen = {
                    "name": name,
                    "method": self.command,
                    "path": self.path,
                    "peer": self.client_address[0],
                    "headers": {key.lower(): value for key, value in self.headers.items()},
                }
                application.requests.append(seen)
                route = application.routes.get(self.path.partition("?")[0])
                status, body, headers = (
                    route(seen) if route else (200, json.dumps(seen).encode(), {})
                )
                self.send_response(status)
                for header in {"content-length": len(body), **headers}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_PUT = do_DELETE = do_OPTIONS = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = _Server((address, port), Handler)
        self._server.handle_error = lambda *_: None  # clients leave early on purpose
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def traffic(send):
    """Calls `send` over and over until the block ends, and yields the list of its results."""
    results, done = [], threading.Event()

    def run():
        while not done.wait(0.005):
            results.append(send())

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield results
    finally:
        done.set()
        thread.join()
