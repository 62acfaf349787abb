"""A workload's identity, for Python programs."""

import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import grpc

from meshpass._client.background import Background
from meshpass._client.file_source import FileSource
from meshpass._client.grpc_bridge import GrpcBridge
from meshpass._client.peers import Peers, RevokedPeers, rule_for
from meshpass._client.socket_source import SocketSource
from meshpass._client.tls_context import FollowingContext
from meshpass._internal.addresses import Address
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.clock import format_time, to_datetime
from meshpass._internal.credential import Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.revoked import Revoked
from meshpass._internal.sidecar.paths import WORKLOAD_SOCKET

_CLOSED = "this Identity is closed"

ChannelOptions = Sequence[tuple[str, Any]]


class Identity:
    """A certificate that follows rotation, and the connections that are made with it.

    Wherever peers are named, give a SPIFFE id, one that ends in `/*`, several of either, or a
    function from an id to a bool.
    """

    _credential: Credential

    def __init__(self) -> None:
        raise TypeError("use Identity.from_socket or Identity.from_files")

    @classmethod
    def from_socket(
        cls, path: str | os.PathLike[str] = WORKLOAD_SOCKET, *, timeout: float = 30
    ) -> Self:
        """Follow an agent's SDS socket. Waits up to `timeout` seconds for the first certificate."""
        with cls._starting() as identity:
            source = SocketSource(Path(path), identity._receive, identity._receive_revoked)
            identity._resources.callback(source.close)
            identity._wait_for_certificate(timeout, lambda: source.problem)
        return identity

    @classmethod
    def from_files(cls, folder: str | os.PathLike[str], *, timeout: float = 30) -> Self:
        """Follow a folder such as OUTPUT_CERTS. Waits up to `timeout` seconds for its files."""
        with cls._starting() as identity:
            source = FileSource(
                Path(folder).absolute(), identity._receive, identity._receive_revoked
            )
            identity._background.start(source.run())
            identity._wait_for_certificate(timeout, lambda: source.problem)
        return identity

    @property
    def spiffe_id(self) -> str:
        return spiffe_uri_of(self._credential.pair.leaf)

    @property
    def expiry(self) -> datetime:
        """When the current certificate ends."""
        return to_datetime(self._credential.pair.expiry)

    def client_context(self, *, expect: Peers) -> ssl.SSLContext:
        """Returns a context whose handshakes fail unless the server is one of `expect`."""
        return self._context(ssl.PROTOCOL_TLS_CLIENT, expect)

    def server_context(self, *, allow: Peers) -> ssl.SSLContext:
        """Returns a context whose handshakes fail unless the client is one of `allow`."""
        return self._context(ssl.PROTOCOL_TLS_SERVER, allow)

    def channel(self, address: str, *, expect: Peers, options: ChannelOptions = ()) -> grpc.Channel:
        """Returns a grpcio channel to `host:port`, whose server must be one of `expect`."""
        return grpc.insecure_channel(*self._through_tunnel(address, expect, options))

    def aio_channel(
        self, address: str, *, expect: Peers, options: ChannelOptions = ()
    ) -> grpc.aio.Channel:
        """Returns a channel as `channel` does, but for asyncio."""
        return grpc.aio.insecure_channel(*self._through_tunnel(address, expect, options))

    def add_port(self, server: grpc.Server | grpc.aio.Server, address: str, *, allow: Peers) -> int:
        """Have a grpcio server that has not started take calls at `host:port` from `allow` alone.

        Returns the port, which stays open until `close`.
        """
        with self._lock:
            context = self.server_context(allow=allow)
            return self._bridge.add_port(server, _parsed(Address.parse, address), context)

    def caller_of(
        self, context: "grpc.ServicerContext | grpc.aio.ServicerContext[Any, Any]"
    ) -> str:
        """Returns the SPIFFE id behind a call that came through `add_port`."""
        return self._bridge.caller_of(context.peer())

    def close(self) -> None:
        """Stop following, and close this identity's ports and its channels' connections."""
        with self._lock:
            self._is_closed = True
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    @contextmanager
    def _starting(cls) -> Iterator[Self]:
        identity = cls.__new__(cls)
        identity._prepare()
        with ExitStack() as on_failure:
            on_failure.callback(identity.close)
            yield identity
            on_failure.pop_all()

    def _prepare(self) -> None:
        self._lock = threading.RLock()
        self._is_closed = False
        self._arrived = threading.Event()
        self._expired = ""
        self._revocations = RevokedPeers()
        self._revocations_lock = threading.Lock()  # its two parts come from two threads
        self._background = Background()
        self._bridge = GrpcBridge(self._background)
        self._resources = ExitStack()
        self._resources.callback(self._bridge.close)
        self._resources.callback(self._background.close)

    def _receive(self, credential: Credential) -> None:
        with self._revocations_lock:
            self._revocations = self._revocations._replace(crls=credential.crls)
        self._credential = credential
        # Files outlast their agent, so the first certificate may be an old one.
        if credential.pair.expiry > time.time():
            self._arrived.set()
        else:
            self._expired = f"the last one expired at {format_time(credential.pair.expiry)}"

    def _receive_revoked(self, revoked: Revoked) -> None:
        with self._revocations_lock:
            self._revocations = self._revocations._replace(spiffe_ids=revoked.spiffe_ids)

    def _wait_for_certificate(self, timeout: float, problem: Callable[[], str]) -> None:
        if not self._arrived.wait(min(timeout, threading.TIMEOUT_MAX)):
            raise MeshpassError(f"no certificate after {timeout:g} s: {self._expired or problem()}")

    def _context(self, protocol: int, peers: Peers) -> FollowingContext:
        if self._is_closed:
            raise MeshpassError(_CLOSED)
        return FollowingContext(protocol, self._current, lambda: self._revocations, rule_for(peers))

    def _current(self) -> Credential:
        if self._is_closed:  # it would not hear of a revocation or a retired root
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, _CLOSED)
        return self._credential

    def _through_tunnel(
        self, address: str, expect: Peers, options: ChannelOptions
    ) -> tuple[str, ChannelOptions]:
        with self._lock:
            context = self._context(ssl.PROTOCOL_TLS_CLIENT, expect)
            target = self._bridge.target_for(_parsed(Address.parse_remote, address), context)
        return target, [*({"grpc.default_authority": address} | dict(options)).items()]


def _parsed(parse: Callable[[str], Address], text: str) -> Address:
    try:
        return parse(text)
    except ValueError as error:
        raise MeshpassError(f"{text!r} is not an address: {error}") from None
