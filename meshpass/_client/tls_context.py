"""An `ssl.SSLContext` that follows rotation and checks the peer's SPIFFE id.

A context cannot forget a root, so the one that the user holds is only a front. Each connection is
made by an inner context, built for the credential of that moment.
"""

import ssl
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from meshpass._client.peers import RevokedPeers, verify_peer
from meshpass._client.trust_domains import context_for, verify_trust_domain
from meshpass._internal import pem
from meshpass._internal.certificates import is_current, spiffe_uri_of
from meshpass._internal.credential import Certificates, Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tls import load_key_pair, verified_chain

log = get_logger("client")

_MAX_REMEMBERED_PATHS = 20 * 1024  # as many as OpenSSL keeps sessions


class FollowingContext(ssl.SSLContext):
    """An `ssl.SSLContext` that uses the current certificate for each new connection."""

    def __new__(cls, protocol: int, *_: object) -> Self:
        return super().__new__(cls, protocol)

    def __init__(
        self,
        protocol: int,
        current: Callable[[], Credential],
        revocations: Callable[[], RevokedPeers],
        accepts: Callable[[str], bool],
    ) -> None:
        _require_peer_certificate(self)  # with no roots, code that goes around us reaches nobody
        self.current = current
        self.revocations = revocations
        self.accepts = accepts
        self._alpn: tuple[str, ...] = ()
        self._built: tuple[object, ssl.SSLContext] | None = None

    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        self._alpn = tuple(alpn_protocols)

    def load_verify_locations(self, *args: Any, **kwargs: Any) -> None:
        """Only the mesh's roots count, though requests offers the web's for each connection."""

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        return ssl.SSLContext.wrap_socket(self._inner(), *args, **kwargs)

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self._inner().wrap_bio(*args, **kwargs)

    def _inner(self) -> ssl.SSLContext:
        credential, built = self.current(), self._built
        inputs = (credential, self._alpn, self.minimum_version, self.maximum_version)
        if built is None or built[0] != inputs:
            paths: dict[bytes | None, Certificates] = {}
            inner = context_for(credential, lambda: self._without_roots(credential, paths))
            self._built = built = (inputs, inner)
        return built[1]

    def _without_roots(
        self, credential: Credential, paths: dict[bytes | None, Certificates]
    ) -> "_InnerContext":
        inner = _InnerContext(self.protocol)
        inner.front, inner.credential, inner.paths = self, credential, paths
        _require_peer_certificate(inner)
        inner.minimum_version, inner.maximum_version = self.minimum_version, self.maximum_version
        load_key_pair(inner, pem.encode(credential.pair.chain), pem.encode_key(credential.pair.key))
        inner.set_alpn_protocols(self._alpn)
        return inner


def _require_peer_certificate(context: ssl.SSLContext) -> None:
    context.check_hostname = False  # a workload's only name is its SPIFFE id
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # A resumed session shows no certificate to check.
    context.options |= ssl.OP_NO_TICKET
    if context.protocol == ssl.PROTOCOL_TLS_SERVER:
        context.num_tickets = 0


class _AcceptedPeer:
    """The peer of an open connection, which is checked again whenever the revocations change."""

    def __init__(
        self, path: Certificates, revocations: RevokedPeers, current: Callable[[], Credential]
    ) -> None:
        self.current = current  # tells whose connection it is
        self._path, self._checked_against = path, revocations
        self._refusal = ""  # it is final, as bytes may have been dropped

    @property
    def spiffe_id(self) -> str:
        return spiffe_uri_of(self._path[0])

    def verify(self, revocations: RevokedPeers) -> None:
        if revocations is not self._checked_against and not self._refusal:
            try:
                revocations.verify(self._path)
                self._checked_against = revocations
            except MeshpassError as error:
                self._refusal = str(error)
                log.warning("refused an open connection: %s", error)
        if self._refusal:
            raise ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, self._refusal)


def accepted_peer(connection: object, current: Callable[[], Credential]) -> str | None:
    """Returns the peer's SPIFFE id, if a context that uses `current` has accepted it."""
    tls: Any = connection
    if hasattr(tls, "get_extra_info"):
        tls = tls.get_extra_info("ssl_object")
    peer = getattr(tls, "_peer", None)
    return peer.spiffe_id if isinstance(peer, _AcceptedPeer) and peer.current == current else None


def _checking_peer(base: Any) -> Any:
    """`base` with the check in its handshake, and revocations checked at each read and write."""

    class Checked(base):  # type: ignore[misc]
        _peer: _AcceptedPeer | None = None

        def do_handshake(self, *args: Any, **kwargs: Any) -> None:
            super().do_handshake(*args, **kwargs)
            front = self.context.front
            front.current()  # which raises if the identity is closed
            revocations = front.revocations()
            try:
                verify_trust_domain(path := self.context.path_of(self), self.context.credential)
                verify_peer(path, revocations, front.accepts)
            except MeshpassError as error:
                raise ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, str(error)) from None
            self._peer = _AcceptedPeer(path, revocations, front.current)

    def guarded(name: str) -> Callable[..., Any]:
        def method(self: Checked, *args: Any, **kwargs: Any) -> Any:
            if self._peer is None:  # OpenSSL would shake hands here, with no check of ours
                self.do_handshake()
            assert self._peer is not None
            self._peer.verify(self.context.front.revocations())
            result = getattr(base, name)(self, *args, **kwargs)
            if name == "read":  # it may have blocked since before the revocation
                self._peer.verify(self.context.front.revocations())
            return result

        return method

    for name in {"read", "write", "send"}.intersection(dir(base)):
        setattr(Checked, name, guarded(name))
    return Checked


class _InnerContext(ssl.SSLContext):
    front: FollowingContext
    credential: Credential
    paths: dict[bytes | None, Certificates]
    sslsocket_class = _checking_peer(ssl.SSLSocket)
    sslobject_class = _checking_peer(ssl.SSLObject)

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        """A listening socket wraps each connection with the context that it was wrapped with."""
        return self.front.wrap_socket(*args, **kwargs)

    def path_of(self, connection: ssl.SSLSocket | ssl.SSLObject) -> Certificates:
        """TLS 1.2 also resumes by session id, which `ssl` cannot turn off. That keeps no path."""
        leaf = connection.getpeercert(binary_form=True)
        if connection.session_reused:
            path = self.paths.get(leaf, ())
            if not (path and all(is_current(item, time.time()) for item in path)):
                raise MeshpassError("the peer resumed a session that is too old")
            return path
        path = verified_chain(connection)
        if connection.version() != "TLSv1.3":
            if len(self.paths) >= _MAX_REMEMBERED_PATHS:
                self.paths.clear()
            self.paths[leaf] = path
        return path
