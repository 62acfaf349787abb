"""A workload's identity, for Python programs."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc

from meshpass._client.balancer import balancing_options
from meshpass._client.file_source import FileSource
from meshpass._client.follower import Follower, OpenSource
from meshpass._client.grpc_bridge import GrpcBridge
from meshpass._client.grpc_forks import note_grpc_start
from meshpass._client.lazy_channel import LazyChannel
from meshpass._client.peers import Peers, rule_for
from meshpass._client.per_process import PerProcess
from meshpass._client.socket_address import socket_path
from meshpass._client.socket_source import SocketSource
from meshpass._client.tls_context import FollowingContext, accepted_peer
from meshpass._internal.addresses import Address
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.clock import to_datetime
from meshpass._internal.credential import Credential
from meshpass._internal.errors import MeshpassError

_CLOSED = "this Identity is closed"
_NOWHERE = "unix:/dev/null"  # where calls get UNAVAILABLE, as on any channel of a closed identity

T = TypeVar("T")
ChannelOptions = Sequence[tuple[str, Any]]


class Identity:
    """A certificate that follows rotation, and the connections that are made with it.

    Wherever peers are named, give a SPIFFE id, one that ends in `/*`, several of either, or a
    function from an id to a bool.
    """

    _follower: Follower
    _bridge: PerProcess[GrpcBridge]

    def __init__(self) -> None:
        raise TypeError("use Identity.from_socket or Identity.from_files")

    @classmethod
    def from_socket(
        cls, path: str | os.PathLike[str] | None = None, *, timeout: float = 30
    ) -> Self:
        """Follow an agent's socket. Waits up to `timeout` seconds for the first certificate.

        With no `path`, it is the socket in SPIFFE_ENDPOINT_SOCKET, or else the agent's default.
        """
        return cls._following(partial(SocketSource, socket_path(path)), timeout)

    @classmethod
    def from_files(cls, folder: str | os.PathLike[str], *, timeout: float = 30) -> Self:
        """Follow a folder such as OUTPUT_CERTS. Waits up to `timeout` seconds for its files."""
        return cls._following(partial(FileSource, Path(folder).absolute()), timeout)

    @property
    def spiffe_id(self) -> str:
        return spiffe_uri_of(self._follower.credential().pair.leaf)

    @property
    def expiry(self) -> datetime:
        """When the current certificate ends."""
        return to_datetime(self._follower.credential().pair.expiry)

    def client_context(self, *, expect: Peers) -> ssl.SSLContext:
        """Returns a context whose handshakes fail unless the server is one of `expect`."""
        return self._context(ssl.PROTOCOL_TLS_CLIENT, expect)

    def server_context(self, *, allow: Peers) -> ssl.SSLContext:
        """Returns a context whose handshakes fail unless the client is one of `allow`."""
        return self._context(ssl.PROTOCOL_TLS_SERVER, allow)

    def peer_of(
        self,
        connection: socket.socket | ssl.SSLObject | asyncio.BaseTransport | asyncio.StreamWriter,
    ) -> str:
        """Returns the peer's SPIFFE id on a connection that uses a context of this identity."""
        if peer := accepted_peer(connection, self._current):
            return peer
        raise MeshpassError("the connection has not finished a handshake with this Identity")

    def channel(
        self,
        address: str,
        *,
        expect: Peers,
        options: ChannelOptions = (),
        balance: bool = False,
        call_credentials: grpc.CallCredentials | None = None,
    ) -> grpc.Channel:
        """Returns a grpcio channel to `host:port`, whose server must be one of `expect`.

        With `balance`, its calls go to each address of the host in turn.
        """
        target = self._tunnel_to(address, expect, balance)
        chosen = _with_defaults(options, address, balance)
        target()  # so that a fault is raised here, and not by the first call
        return LazyChannel(lambda: _open(grpc.secure_channel, target(), call_credentials, chosen))

    def aio_channel(
        self,
        address: str,
        *,
        expect: Peers,
        options: ChannelOptions = (),
        balance: bool = False,
        call_credentials: grpc.CallCredentials | None = None,
    ) -> grpc.aio.Channel:
        """Returns a channel as `channel` does, but for asyncio."""
        target = self._tunnel_to(address, expect, balance)
        chosen = _with_defaults(options, address, balance)
        return _open(grpc.aio.secure_channel, target(), call_credentials, chosen)

    def add_port(self, server: grpc.Server | grpc.aio.Server, address: str, *, allow: Peers) -> int:
        """Have a grpcio server that has not started take calls at `host:port` from `allow` alone.

        Returns the port, which stays open until `close`.
        """
        with self._bridge.lock:
            context = self.server_context(allow=allow)
            return self._bridge.get().add_port(server, _parsed(Address.parse, address), context)

    def caller_of(
        self, context: "grpc.ServicerContext | grpc.aio.ServicerContext[Any, Any]"
    ) -> str:
        """Returns the SPIFFE id behind a call that came through `add_port`."""
        bridge = self._bridge.peek()
        if caller := bridge and bridge.caller_of(context.peer()):
            return caller
        raise MeshpassError("the caller has left, or did not come through Identity.add_port")

    def close(self) -> None:
        """Stop following, and close this identity's ports and its channels' connections."""
        with self._bridge.lock:
            self._follower.close()
            if bridge := self._bridge.peek():
                bridge.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def _following(cls, open_source: OpenSource, timeout: float) -> Self:
        identity = cls.__new__(cls)
        identity._follower = Follower(open_source, timeout)
        identity._bridge = PerProcess(GrpcBridge, GrpcBridge.disown)
        return identity

    def _context(self, protocol: int, peers: Peers) -> FollowingContext:
        if self._follower.is_closed:
            raise MeshpassError(_CLOSED)
        return FollowingContext(
            protocol, self._current, self._follower.revocations, rule_for(peers)
        )

    def _current(self) -> Credential:
        if self._follower.is_closed:  # it would not hear of a revocation or a retired root
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, _CLOSED)
        return self._follower.credential()

    def _tunnel_to(self, address: str, expect: Peers, balance: bool) -> Callable[[], str]:
        """Returns a function that gives the tunnel's target in whichever process calls it."""
        context = self._context(ssl.PROTOCOL_TLS_CLIENT, expect)
        server = _parsed(Address.parse_remote, address)

        def target() -> str:
            with self._bridge.lock:
                if self._follower.is_closed:
                    return _NOWHERE
                return self._bridge.get().target_for(server, context, balance=balance)

        return target


def _open(
    secure_channel: Callable[[str, grpc.ChannelCredentials, ChannelOptions], T],
    target: str,
    call_credentials: grpc.CallCredentials | None,
    options: ChannelOptions,
) -> T:
    note_grpc_start()
    # grpcio sends call credentials only on a private channel, which a Unix socket is.
    credentials = grpc.local_channel_credentials(grpc.LocalConnectionType.UDS)
    if call_credentials:
        credentials = grpc.composite_channel_credentials(credentials, call_credentials)
    return secure_channel(target, credentials, options)


def _with_defaults(options: ChannelOptions, address: str, balance: bool) -> ChannelOptions:
    defaults = {"grpc.default_authority": address, **(balancing_options() if balance else {})}
    return [*(defaults | dict(options)).items()]


def _parsed(parse: Callable[[str], Address], text: str) -> Address:
    try:
        return parse(text)
    except ValueError as error:
        raise MeshpassError(f"{text!r} is not an address: {error}") from None
