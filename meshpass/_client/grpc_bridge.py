"""Joins grpcio to TLS through Unix sockets in a private folder."""

import itertools
import socket
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

import grpc

from meshpass._client.background import Background
from meshpass._client.tls_context import FollowingContext
from meshpass._client.tunnel import Tunnel
from meshpass._internal import rpc
from meshpass._internal.addresses import Address, listen, verify_fits_socket
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.errors import MeshpassError
from meshpass._internal.pipes import accepting
from meshpass._internal.tls_front import TlsFront

# Ports and connections are numbered, so their names grow.
_LONGEST_NAME = "999999/9999999999"


class GrpcBridge:
    """Creates the local sockets through which grpcio's channels and servers get mutual TLS."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count()
        self._fronts: list[TlsFront] = []
        self._tunnels: dict[object, Path] = {}

    def target_for(self, server: Address, context: FollowingContext) -> str:
        """Returns the target at which a plain channel reaches `server`.

        Channels with the same rule share one.
        """
        key = (server, context.accepts)
        if key not in self._tunnels:
            context.set_alpn_protocols(["h2"])
            path = self._new_path()
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(str(path))
            self._background.enter(accepting(listener, Tunnel(server, context).carry))
            self._tunnels[key] = path
        return rpc.socket_target(self._tunnels[key])

    def add_port(
        self, server: grpc.Server | grpc.aio.Server, address: Address, context: ssl.SSLContext
    ) -> int:
        context.set_alpn_protocols(["h2"])
        with ExitStack() as on_failure:
            listener = on_failure.enter_context(listen(address, "add_port's address"))
            (private := self._new_path()).mkdir()
            front = TlsFront(private, lambda: context)
            rpc.add_socket(server, front.backend, "TMPDIR")
            on_failure.pop_all()
        self._fronts.append(front)
        self._background.enter(front.serving(listener))
        return int(listener.getsockname()[1])

    def caller_of(self, grpc_peer: str) -> str:
        for front in self._fronts:
            if (connection := front.connection_of(grpc_peer)) and connection.certificate:
                return spiffe_uri_of(connection.certificate)
        raise MeshpassError("the caller has left, or did not come through Identity.add_port")

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _new_path(self) -> Path:
        # Made on first use: a program with no grpcio needs no writable folder.
        try:
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="mp-")
        except OSError as error:
            raise MeshpassError(
                f"cannot make a folder for sockets: {error.strerror}", "Check TMPDIR."
            ) from error
        verify_fits_socket(Path(self._folder.name, _LONGEST_NAME), "Shorten TMPDIR.")
        return Path(self._folder.name, str(next(self._numbers)))
