"""Holds an identity's latest credential and revocations, in every process that uses it."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from meshpass._client.peers import RevokedPeers
from meshpass._client.per_process import PerProcess
from meshpass._internal.clock import format_time
from meshpass._internal.credential import Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.revoked import Revoked

log = get_logger("client")

# How long a child's first use waits for an agent that has taken its connection and is silent.
_CATCH_UP_SECONDS = 5


class Source(Protocol):
    caught_up: threading.Event

    @property
    def problem(self) -> str: ...
    def close(self) -> None: ...
    def disown(self) -> None: ...


class OpenSource(Protocol):
    def __call__(
        self,
        publish: Callable[[Credential], None],
        publish_revoked: Callable[[Revoked], None],
        /,
        *,
        is_resumed: bool,
    ) -> Source: ...


class Follower:
    """A forked child inherits the values but no thread, so its first use opens the source again."""

    def __init__(self, open_source: OpenSource, timeout: float) -> None:
        """Waits up to `timeout` seconds for a certificate that has not expired."""
        self.is_closed = False
        self._open_source = open_source
        self._credential: Credential | None = None
        self._reported: Credential | None = None
        self._revocations = RevokedPeers()
        self._arrived = threading.Event()
        self._source = PerProcess(self._open, lambda source: source.disown())
        self._revocations_lock = PerProcess(threading.Lock)  # its parts come from two threads
        source = self._source.get()
        try:
            if not self._arrived.wait(min(timeout, threading.TIMEOUT_MAX)):
                cause = source.problem
                if self._credential:
                    cause = f"the last one expired at {format_time(self._credential.pair.expiry)}"
                raise MeshpassError(f"no certificate after {timeout:g} s: {cause}")
        except BaseException:
            self.close()
            raise

    def credential(self) -> Credential:
        self._follow()
        credential = self._credential
        assert credential
        if credential is not self._reported and credential.pair.expiry <= time.time():
            self._reported = credential
            expiry = format_time(credential.pair.expiry)
            log.error("the certificate expired at %s, and no new one has arrived", expiry)
        return credential

    def revocations(self) -> RevokedPeers:
        self._follow()
        return self._revocations

    def close(self) -> None:
        with self._source.lock:
            self.is_closed = True
            if source := self._source.peek():
                source.close()

    def _follow(self) -> None:
        if not (self.is_closed or self._source.peek()):
            with self._source.lock:
                if not self.is_closed:
                    self._source.get()

    def _open(self) -> Source:
        is_resumed = self._credential is not None
        self._arrived = threading.Event()  # the parent's may have been locked at the fork
        source = self._open_source(self._receive, self._receive_revoked, is_resumed=is_resumed)
        if is_resumed and not source.caught_up.wait(_CATCH_UP_SECONDS):
            log.warning("the identity may be stale after a fork: %s", source.problem)
        return source

    def _receive(self, credential: Credential) -> None:
        with self._revocations_lock.get():
            self._revocations = self._revocations._replace(crls=credential.crls)
        self._credential = credential
        # Files outlast their agent, so the first certificate may be an old one.
        if credential.pair.expiry > time.time():
            self._arrived.set()

    def _receive_revoked(self, revoked: Revoked) -> None:
        with self._revocations_lock.get():
            self._revocations = self._revocations._replace(spiffe_ids=revoked.spiffe_ids)
