"""The program of the image `application`: it describes each request to port 8080, in JSON.

A path has status 503 while a file of that name is in /tmp/failing.
"""

import json
import signal
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.dumps({"pod": socket.gethostname(), "headers": headers}).encode()
        self.send_response(503 if Path(f"/tmp/failing{self.path}").is_file() else 200)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = ThreadingHTTPServer(("", 8080), Handler)
    server.handle_error = lambda *_: None  # clients leave early
    server.serve_forever()
