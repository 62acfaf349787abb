"""One gRPC call over a connected socket, without grpcio.

Once grpcio has run in a process, it may hang in that process's forked children. An identity is
often made just before a fork, so it must not be what starts grpcio.
"""

import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

from meshpass._internal import pem

_STREAM = 1
_PREFIX = struct.Struct(">BI")  # of each message: whether it is compressed, and its length
_MAX_MESSAGE_BYTES = 4 * pem.MAX_PEM_BYTES
_READ_BYTES = 64 * 1024
_OK, _UNIMPLEMENTED = "0", "12"


class CallError(Exception):
    """The call ended with a status other than OK, or its connection failed."""


class UnimplementedError(CallError):
    """The server does not have this method."""


class AgentCall:
    """Sends and receives serialised messages. Only one thread may use it."""

    def __init__(
        self, connection: socket.socket, method: str, headers: Sequence[tuple[str, str]] = ()
    ) -> None:
        self._socket = connection
        self._unsent, self._unread = bytearray(), bytearray()
        self._ends_requests = False
        self._http = H2Connection(H2Configuration(client_side=True))
        self._http.initiate_connection()
        self._http.send_headers(
            _STREAM,
            [
                (":method", "POST"),
                (":scheme", "http"),
                (":authority", "localhost"),
                (":path", method),
                ("content-type", "application/grpc"),
                ("te", "trailers"),
                *headers,
            ],
        )

    def send(self, message: bytes, *, is_last: bool = False) -> None:
        """Queues a request, which goes out before the next wait for a response."""
        self._unsent += _PREFIX.pack(0, len(message)) + message
        self._ends_requests = is_last

    def responses(self) -> Iterator[bytes]:
        """Yields each response until the server ends the call with OK."""
        headers: dict[bytes, bytes] = {}
        while True:
            for event in self._exchange():
                match event:
                    case events.ResponseReceived() | events.TrailersReceived():
                        headers.update(event.headers)
                    case events.DataReceived():
                        self._unread += event.data
                        yield from self._whole_messages()
                    case events.StreamEnded():
                        return _raise_for_status(headers)
                    case events.StreamReset() | events.ConnectionTerminated():
                        raise CallError("the server cancelled the call")

    def _exchange(self) -> list[events.Event]:
        try:
            self._frame_requests()
            with suppress(BrokenPipeError):  # the server's last words may still be unread
                self._socket.sendall(self._http.data_to_send(), socket.MSG_NOSIGNAL)
            if not (data := self._socket.recv(_READ_BYTES)):
                raise CallError("the connection closed")
            received = self._http.receive_data(data)
            for event in received:
                if isinstance(event, events.DataReceived):
                    self._http.acknowledge_received_data(event.flow_controlled_length, _STREAM)
        except OSError as error:
            raise CallError(error.strerror) from None
        except H2Error as error:
            raise CallError(f"it does not follow HTTP/2: {error}") from None
        return received

    def _frame_requests(self) -> None:
        while self._unsent:
            window = self._http.local_flow_control_window(_STREAM)
            if (size := min(window, self._http.max_outbound_frame_size)) <= 0:
                return
            chunk, self._unsent = bytes(self._unsent[:size]), self._unsent[size:]
            self._http.send_data(_STREAM, chunk, self._ends_requests and not self._unsent)

    def _whole_messages(self) -> Iterator[bytes]:
        while len(self._unread) >= _PREFIX.size:
            is_compressed, length = _PREFIX.unpack_from(self._unread)
            if is_compressed:
                raise CallError("a response is compressed, which was not asked for")
            if length > _MAX_MESSAGE_BYTES:
                raise CallError(f"a response is larger than {_MAX_MESSAGE_BYTES:,} bytes")
            if len(self._unread) < (end := _PREFIX.size + length):
                return
            message = bytes(self._unread[_PREFIX.size : end])
            del self._unread[:end]
            yield message


def _raise_for_status(headers: dict[bytes, bytes]) -> None:
    status, details = (
        headers.get(name, b"").decode(errors="replace")
        for name in (b"grpc-status", b"grpc-message")
    )
    if not status:
        raise CallError("the answer is not gRPC")
    if status != _OK:
        kind = UnimplementedError if status == _UNIMPLEMENTED else CallError
        raise kind(unquote(details) or f"status {status}")
