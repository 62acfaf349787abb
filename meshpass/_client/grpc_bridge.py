"""Joins grpcio to TLS through Unix sockets in a private folder."""

import itertools
import os
import shutil
import socket
import ssl
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import quote

import grpc

from meshpass._client.background import Background
from meshpass._client.balancer import SLOTS, Balancer
from meshpass._client.tls_context import FollowingContext
from meshpass._client.tunnel import Tunnel
from meshpass._internal import rpc
from meshpass._internal.addresses import Address, listen, verify_fits_socket
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.errors import MeshpassError
from meshpass._internal.pipes import Carry, accepting
from meshpass._internal.tls_front import TlsFront

# Ports and connections are numbered, so their names grow.
_LONGEST_NAME = "999999/9999999999"


class GrpcBridge:
    """Creates the local sockets through which grpcio's channels and servers get mutual TLS."""

    def __init__(self) -> None:
        self._background = Background()
        self._folder: Path | None = None
        self._remove_folder: Callable[[], object] = lambda: None
        self._numbers = itertools.count()
        self._fronts: list[TlsFront] = []
        self._targets: dict[object, str] = {}

    def target_for(self, server: Address, context: FollowingContext, *, balance: bool) -> str:
        """Returns the target at which a local channel reaches `server`.

        Channels with the same rule share one.
        """
        key = (server, context.accepts, balance)
        if key not in self._targets:
            context.set_alpn_protocols(["h2"])
            carriers: list[Carry] = [Tunnel(server, context).carry]
            if balance:
                balancer = Balancer(server, context)
                carriers = [partial(balancer.carry, slot) for slot in range(SLOTS)]
            paths = [quote(str(self._listen(carry))) for carry in carriers]
            self._targets[key] = f"unix:{','.join(paths)}"
        return self._targets[key]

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

    def caller_of(self, grpc_peer: str) -> str | None:
        for front in self._fronts:
            if (connection := front.connection_of(grpc_peer)) and connection.certificate:
                return spiffe_uri_of(connection.certificate)
        return None

    def close(self) -> None:
        self._background.close()
        self._remove_folder()

    def disown(self) -> None:
        self._background.disown()

    def _listen(self, carry: Carry) -> Path:
        path = self._new_path()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        self._background.enter(accepting(listener, carry))
        return path

    def _new_path(self) -> Path:
        if not self._folder:
            try:
                self._folder = Path(tempfile.mkdtemp(prefix="mp-"))
            except OSError as error:
                raise MeshpassError(
                    f"cannot make a folder for sockets: {error.strerror}", "Check TMPDIR."
                ) from error
            self._remove_folder = weakref.finalize(self, _remove, self._folder, os.getpid())
        verify_fits_socket(self._folder / _LONGEST_NAME, "Shorten TMPDIR.")
        if "," in str(self._folder):  # grpcio would read it as two addresses
            raise MeshpassError(f"the folder {self._folder} has a comma", "Check TMPDIR.")
        return self._folder / str(next(self._numbers))


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child runs its parent's finalizers when it exits
        shutil.rmtree(folder, ignore_errors=True)
