"""An HTTPS server on the certificate files: python ssl_server.py 127.0.0.1:8443"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from meshpass import Identity


class Hello(BaseHTTPRequestHandler):
    def handle(self) -> None:
        try:
            self.connection.do_handshake()
        except OSError as error:
            self.log_error("no handshake: %s", error)
        else:
            super().handle()

    def do_GET(self) -> None:
        caller = dict(self.connection.getpeercert()["subjectAltName"])["URI"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"Hello, {caller}".encode())


host, port = sys.argv[1].split(":")

with Identity.from_files("certs") as identity:  # the agent's OUTPUT_CERTS
    context = identity.server_context(allow="spiffe://cluster.local/ns/shop/*")
    server = ThreadingHTTPServer((host, int(port)), Hello)
    # Each handshake waits for its own thread, so that a silent client holds up no other.
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    print(f"Listening on port {server.server_port}", flush=True)
    server.serve_forever()
