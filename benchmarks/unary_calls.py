"""A gRPC client that writes HTTP/2 frames itself.

grpcio would use as much CPU as the server that is measured, and cannot dial one whose certificate
has only a SPIFFE id, as SPIRE's has.
"""

import socket
import struct

from hpack import Encoder

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4


def call_each(connection: socket.socket, method: str, requests: list[bytes]) -> list[bytes]:
    """Sends small requests one at a time, and returns the replies. A refusal is an error."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":authority": "localhost",
        ":path": method,
        "content-type": "application/grpc",
        "te": "trailers",
        "workload.spiffe.io": "true",
    }
    encoder, replies = Encoder(), []
    first, later = encoder.encode(headers), encoder.encode(headers)
    window = _frame(_WINDOW_UPDATE, 0, 0, (2**30).to_bytes(4))
    connection.sendall(_PREFACE + _frame(_SETTINGS, 0, 0, b"") + window)
    with connection, connection.makefile("rb") as frames:
        for number, request in enumerate(requests):
            stream, message = 2 * number + 1, struct.pack(">BI", 0, len(request)) + request
            head = _frame(_HEADERS, _END_HEADERS, stream, later if number else first)
            connection.sendall(head + _frame(_DATA, _END_STREAM, stream, message))
            reply = b""
            while True:
                size, kind, flags, its_stream = struct.unpack(">3sBBI", frames.read(9))
                payload = frames.read(int.from_bytes(size))
                if kind in (_SETTINGS, _PING) and not flags & _ACK:
                    connection.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
                reply += payload if kind == _DATA else b""
                has_ended = kind == _RESET or (kind == _HEADERS and flags & _END_STREAM)
                if kind == _GOAWAY or (has_ended and its_stream == stream):
                    break
            if not reply:
                raise ConnectionError(f"{method} was refused: {payload!r}")
            replies.append(reply[5:])
    return replies


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload
