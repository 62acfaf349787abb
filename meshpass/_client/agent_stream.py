"""Keeps one streaming call to an agent's socket going, on a thread of its own."""

import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from meshpass._internal import pem, rpc
from meshpass._internal.backoff import Backoff
from meshpass._internal.errors import MeshpassError

_OPTIONS = [
    ("grpc.default_authority", "localhost"),  # Go's servers refuse a path there
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", 4 * pem.MAX_PEM_BYTES),
]


def _nothing() -> None:
    pass


class AgentStream:
    """A streaming call to the agent, which its thread opens again whenever it ends."""

    def __init__(
        self,
        path: Path,
        bad_response: str,
        follow: Callable[[grpc.Channel], None],
        on_failure: Callable[[], None] = _nothing,
    ) -> None:
        """`follow` makes the call. `bad_response` is what messages call one that it cannot use."""
        self._path, self._bad_response = path, bad_response
        self._follow, self._on_failure = follow, on_failure
        self._closed = threading.Event()
        self._cancel: Callable[[], object] = _nothing
        self._unreachable = self._failure = ""
        self._thread = threading.Thread(target=self._run, name="meshpass-sds", daemon=True)

    @property
    def problem(self) -> str:
        return self._unreachable or self._failure

    def start(self) -> None:
        self._thread.start()

    def close(self, wake: Callable[[], None] = _nothing) -> None:
        """`wake` ends whatever else `follow` may be waiting for."""
        self._closed.set()
        wake()
        self._cancel()
        if self._thread.is_alive():
            self._thread.join()

    def responses(self, call: Any) -> Iterator[Any]:
        """Yields the call's responses until it ends or `close` cancels it."""
        self._cancel = call.cancel
        try:
            yield from () if self._closed.is_set() else call
        finally:
            self._cancel = _nothing

    def _run(self) -> None:
        backoff = Backoff(0.05, 1)
        while not self._closed.is_set():
            self._attempt()
            if not self._closed.is_set():
                self._on_failure()
            self._closed.wait(backoff.next_delay())

    def _attempt(self) -> None:
        try:
            with socket.socket(socket.AF_UNIX) as probe:  # its error is plainer than gRPC's
                probe.setblocking(False)
                probe.connect(str(self._path))
        except OSError as error:
            self._unreachable = f"no agent answers at {self._path}: {error.strerror}"
            self._failure = ""
            return
        self._unreachable = ""
        try:
            with grpc.insecure_channel(rpc.socket_target(self._path), _OPTIONS) as channel:
                self._follow(channel)
            self._failure = f"the agent at {self._path} ended the stream"
        except grpc.RpcError as error:
            self._failure = f"the stream from {self._path} failed: {error.details()}"
            # The error is the call, so this frees it now. Left to the program's exit, its
            # finalizer may wait for good on a lock that one of gRPC's stopped threads holds.
            error.__traceback__ = None
        except (MeshpassError, DecodeError) as error:
            self._failure = f"the agent at {self._path} sent {self._bad_response}: {error}"
