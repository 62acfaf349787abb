"""The kubelet's port, which the API server calls for `kubectl logs` and `kubectl exec`."""

import json
import ssl
import struct
import threading
import zlib
from datetime import datetime
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

from tests.support import pki
from tests.support.namespaces import HUB_IPV4

PORT = 10250
# SPDY 3.1 carries the streams of `exec`. These are the first words of its control frames.
_SYN_STREAM, _SYN_REPLY, _FIN = 0x80030001, 0x80030002, 1


class KubeletApi(ThreadingTCPServer):
    """It follows no log, and gives a command no input and no terminal."""

    daemon_threads = True

    def __init__(self, node):
        super().__init__((HUB_IPV4, PORT), _Handler)
        self.node = node
        files = pki.Authority().leaf(HUB_IPV4).write(node.folder / "kubelet")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(files / "cert-chain.pem", files / "key.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        _, verb, namespace, name, container_name = url.path.split("/")
        query = parse_qs(url.query, keep_blank_values=True)
        pods = {pod.name: pod for pod in self.server.node.pods_of(namespace, {})}
        container = pods[name].containers.get(container_name) if name in pods else None
        if not container:
            self.send_error(404)
        elif verb == "containerLogs" and query.keys() <= {"sinceTime"}:
            self._send_log(container, query)
        elif verb == "exec" and query.keys() <= {"command", "output", "error"}:
            self._run_command(container, query)
        else:
            self.send_error(501)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass

    def _send_log(self, container, query):
        (since,) = query.get("sinceTime", ["1970-01-01T00:00:00Z"])
        body = container.log_since(datetime.fromisoformat(since).timestamp())
        self.send_response(200)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def _run_command(self, container, query):
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "SPDY/3.1")
        self.send_header("X-Stream-Protocol-Version", "v4.channel.k8s.io")
        self.end_headers()
        # The client opens its streams in this order, so their headers need not be read.
        names = ["status", *(name for name in ("output", "error") if name in query)]
        compressor = zlib.compressobj()
        streams = {name: self._accept_stream(compressor) for name in names}
        done = container.process.exec(*query["command"])
        texts = {"output": done.stdout, "error": done.stderr, "status": _status(done.returncode)}
        for name in reversed(names):
            self._send_frame(streams[name], texts[name].encode())
            self._send_frame(streams[name], b"", _FIN)
        self.rfile.read()  # The client closes the connection when it has everything.
        self.close_connection = True

    def _accept_stream(self, compressor):
        kind = None
        while kind != _SYN_STREAM:
            kind, flags_and_size = struct.unpack("!II", self.rfile.read(8))
            body = self.rfile.read(flags_and_size & 0xFFFFFF)
        no_headers = compressor.compress(bytes(4)) + compressor.flush(zlib.Z_SYNC_FLUSH)
        self._send_frame(_SYN_REPLY, body[:4] + no_headers)
        return int.from_bytes(body[:4])

    def _send_frame(self, first_word, body, flags=0):
        self.wfile.write(struct.pack("!II", first_word, flags << 24 | len(body)) + body)


def _status(exit_code):
    if not exit_code:
        return json.dumps({"status": "Success"})
    details = {"causes": [{"reason": "ExitCode", "message": str(exit_code)}]}
    return json.dumps({"status": "Failure", "reason": "NonZeroExitCode", "details": details})
