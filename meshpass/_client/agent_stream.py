"""Keeps one streaming call to an agent's socket going, on a thread of its own."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from meshpass._client.agent_call import AgentCall, CallError
from meshpass._internal.backoff import Backoff
from meshpass._internal.errors import MeshpassError


def _nothing() -> None:
    pass


class _UnreachableError(Exception):
    pass


class AgentStream:
    """A streaming call to the agent, which its thread opens again whenever it ends."""

    def __init__(
        self,
        path: Path,
        bad_response: str,
        follow: Callable[[], None],
        on_failure: Callable[[], None] = _nothing,
    ) -> None:
        """`follow` uses `call`. `bad_response` is what messages call one that it cannot use."""
        self._path, self._bad_response = path, bad_response
        self._follow, self._on_failure = follow, on_failure
        self._closed = threading.Event()
        self._socket: socket.socket | None = None
        self._socket_lock = threading.Lock()
        self._is_disowned = False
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
        with self._socket_lock, suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)
        if self._thread.is_alive():
            self._thread.join()

    def disown(self) -> None:
        """Closes a forked child's copy of the connection.

        If the parent ended, the agent would otherwise wait for a consumer that never answers.
        """
        self._is_disowned = True
        if self._socket:
            self._socket.close()

    def call(self, method: str, headers: Sequence[tuple[str, str]] = ()) -> AgentCall:
        """Starts a call on a new connection, in place of the last one."""
        self._disconnect()
        with self._socket_lock:
            if self._closed.is_set():
                raise CallError("the stream is closed")
            try:
                self._socket = socket.socket(socket.AF_UNIX)
                self._socket.setblocking(False)  # or a full backlog would hold up `close`
                self._socket.connect(str(self._path))
            except OSError as error:
                raise _UnreachableError(error.strerror) from None
            self._socket.setblocking(True)
            self._unreachable = ""
            return AgentCall(self._socket, method, headers)

    def _disconnect(self) -> None:
        with self._socket_lock:
            if self._socket:
                self._socket.close()

    def _run(self) -> None:
        backoff = Backoff(0.05, 1)
        while not self._closed.is_set():
            self._attempt()
            if self._is_disowned:
                # Under gevent the thread outlives a fork, and its end would print a traceback.
                threading.Event().wait()
            if not self._closed.is_set():
                self._on_failure()
            self._closed.wait(backoff.next_delay())

    def _attempt(self) -> None:
        try:
            self._follow()
            self._failure = f"the agent at {self._path} ended the stream"
        except _UnreachableError as error:
            self._unreachable, self._failure = f"no agent answers at {self._path}: {error}", ""
        except CallError as error:
            self._failure = f"the stream from {self._path} failed: {error}"
        except (MeshpassError, DecodeError) as error:
            self._failure = f"the agent at {self._path} sent {self._bad_response}: {error}"
        finally:
            self._disconnect()
