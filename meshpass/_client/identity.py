"""A workload's identity, for Python programs."""

import itertools
import os
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import grpc

from meshpass._client.background import Background
from meshpass._client.file_source import FileSource
from meshpass._client.peers import Peers, rule_for
from meshpass._client.socket_source import SocketSource
from meshpass._client.tls_context import FollowingContext
from meshpass._client.tunnel import Tunnel
from meshpass._internal import rpc
from meshpass._internal.addresses import Address, listen
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.clock import to_datetime
from meshpass._internal.credential import WORKLOAD_SOCKET, Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.pipes import accepting
from meshpass._internal.tls_front import TlsFront

ChannelOptions = Sequence[tuple[str, Any]]


class Identity:
    """A certificate that follows rotation, and the connections that are made with it.

    Wherever peers are named, give a SPIFFE id, one that ends in `/*`, several of either, or a
    function from an id to a bool.
    """

    _credential: Credential

    def __init__(self) -> None:
        """Use `from_socket` or `from_files`."""
        self._arrived = threading.Event()
        self._resources = ExitStack()
        self._folder = Path(
            self._resources.enter_context(tempfile.TemporaryDirectory(prefix="mp-"))
        )
        self._background = Background()
        self._resources.callback(self._background.close)
        self._private_names = (self._folder / str(number) for number in itertools.count())
        self._fronts: list[TlsFront] = []
        self._tunnels: dict[object, Path] = {}

    @classmethod
    def from_socket(
        cls, path: str | os.PathLike[str] = WORKLOAD_SOCKET, *, timeout: float = 30
    ) -> Self:
        """Follow an agent's SDS socket. Waits up to `timeout` seconds for the first certificate."""
        identity = cls()
        source = SocketSource(Path(path), identity._receive)
        identity._resources.callback(source.close)
        return identity._once_arrived(timeout, lambda: source.problem)

    @classmethod
    def from_files(cls, folder: str | os.PathLike[str], *, timeout: float = 30) -> Self:
        """Follow a folder such as OUTPUT_CERTS. Waits up to `timeout` seconds for its files."""
        identity = cls()
        source = FileSource(Path(folder).absolute(), identity._receive)
        identity._background.start(source.run())
        return identity._once_arrived(timeout, lambda: source.problem)

    @property
    def spiffe_id(self) -> str:
        return spiffe_uri_of(self._credential.pair.leaf)

    @property
    def expiry(self) -> datetime:
        """When the current certificate ends."""
        return to_datetime(self._credential.pair.expiry)

    def client_context(self, *, expect: Peers) -> ssl.SSLContext:
        """A context whose handshakes fail unless the server is one of `expect`."""
        return FollowingContext(ssl.PROTOCOL_TLS_CLIENT, self._current, rule_for(expect))

    def server_context(self, *, allow: Peers) -> ssl.SSLContext:
        """A context whose handshakes fail unless the client is one of `allow`."""
        return FollowingContext(ssl.PROTOCOL_TLS_SERVER, self._current, rule_for(allow))

    def channel(self, address: str, *, expect: Peers, options: ChannelOptions = ()) -> grpc.Channel:
        """A grpcio channel to `host:port`, whose server must be one of `expect`."""
        return grpc.insecure_channel(*self._through_tunnel(address, expect, options))

    def aio_channel(
        self, address: str, *, expect: Peers, options: ChannelOptions = ()
    ) -> grpc.aio.Channel:
        """As `channel`, for asyncio."""
        return grpc.aio.insecure_channel(*self._through_tunnel(address, expect, options))

    def add_port(self, server: grpc.Server | grpc.aio.Server, address: str, *, allow: Peers) -> int:
        """Have a grpcio server that has not started take calls at `host:port` from `allow` alone.

        Returns the port, which stays open until `close`.
        """
        context = self.server_context(allow=allow)
        context.set_alpn_protocols(["h2"])
        listener = listen(_parsed(Address.parse, address), "the address")
        (private := next(self._private_names)).mkdir()
        front = TlsFront(private, lambda: context)
        rpc.add_socket(server, front.backend, "TMPDIR")
        self._background.enter(front.serving(listener))
        self._fronts.append(front)
        return int(listener.getsockname()[1])

    def caller_of(
        self, context: "grpc.ServicerContext | grpc.aio.ServicerContext[Any, Any]"
    ) -> str:
        """The SPIFFE id behind a call that came through `add_port`."""
        for front in self._fronts:
            if (connection := front.connection_of(context.peer())) and connection.certificate:
                return spiffe_uri_of(connection.certificate)
        raise MeshpassError("the caller has left, or did not come through Identity.add_port")

    def close(self) -> None:
        """Stop following, and close this identity's ports and its channels' connections."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current(self) -> Credential:
        return self._credential

    def _receive(self, credential: Credential) -> None:
        self._credential = credential
        self._arrived.set()

    def _once_arrived(self, timeout: float, problem: Callable[[], str]) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            if not self._arrived.wait(timeout):
                raise MeshpassError(f"no certificate after {timeout:g} s: {problem()}")
            on_failure.pop_all()
        return self

    def _through_tunnel(
        self, address: str, expect: Peers, options: ChannelOptions
    ) -> tuple[str, ChannelOptions]:
        server, rule = _parsed(Address.parse_remote, address), rule_for(expect)
        if (server, rule) not in self._tunnels:
            context = self.client_context(expect=rule)
            context.set_alpn_protocols(["h2"])
            path = next(self._private_names)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(str(path))
            self._background.enter(accepting(listener, Tunnel(server, context).carry))
            self._tunnels[server, rule] = path
        target = rpc.socket_target(self._tunnels[server, rule])
        return target, [*({"grpc.default_authority": address} | dict(options)).items()]


def _parsed(parse: Callable[[str], Address], text: str) -> Address:
    try:
        return parse(text)
    except ValueError as error:
        raise MeshpassError(f"{text!r} is not an address: {error}") from None
