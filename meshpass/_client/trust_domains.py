"""Verifies each peer against the roots of its own trust domain alone.

An OpenSSL context has one pool of roots, and tries only the first whose name and key id fit. In a
shared pool, one domain could publish a lookalike of another's CA and get that domain's peers
refused. So each domain has its own context, to which a handshake moves before the peer is verified.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE, trust_domain_of
from meshpass._internal.credential import Certificates, Credential
from meshpass._internal.errors import MeshpassError

_HANDSHAKE, _CERTIFICATE = 22, 11  # a TLS content type, and a message type within it
_OP_NO_RX_CERTIFICATE_COMPRESSION = 1 << 34  # since OpenSSL 3.2


def context_for(credential: Credential, new: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """Returns the context with which a handshake begins. `new` makes one that has no roots."""

    def trusting(domain: str | None) -> ssl.SSLContext:
        context = new()
        if domain is None:
            context.load_verify_locations(cadata=pem.encode(credential.roots).decode())
            return context
        for root in dict(credential.federated)[domain]:
            with suppress(ssl.SSLError):  # an unusable root does not harm the domain's others
                context.load_verify_locations(cadata=pem.encode([root]).decode())
        return context

    first, of_domain = trusting(None), cache(trusting)

    def on_message(
        connection: ssl.SSLSocket | ssl.SSLObject,
        direction: str,
        version: int,
        content_type: int,
        message_type: int,
        message: bytes,
    ) -> None:
        if (direction, content_type, message_type) == ("read", _HANDSHAKE, _CERTIFICATE):
            with suppress(MeshpassError, x509.InvalidVersion, *UNREADABLE):
                leaf = _leaf_in(message, version)
                connection.context = of_domain(_foreign_domain_of(leaf, credential))

    if credential.federated:
        # `ssl` has no verify callback, and this private one is its only earlier sight of the peer.
        # A handshake that it does not move keeps the mesh's own roots, which refuse a foreign peer.
        first._msg_callback = on_message  # type: ignore[attr-defined]
        if ssl.OPENSSL_VERSION_INFO >= (3, 2):
            first.options |= _OP_NO_RX_CERTIFICATE_COMPRESSION
    return first


def verify_trust_domain(path: Certificates, credential: Credential) -> None:
    """`path` has been verified to a root. This checks that the handshake had the right ones."""
    if path and credential.federated:
        domain = _foreign_domain_of(path[0], credential)
        roots = credential.roots if domain is None else dict(credential.federated)[domain]
        if not any(item in roots for item in path):
            claimed = trust_domain_of(path[0])
            raise MeshpassError(f"the peer's root does not vouch for the trust domain {claimed!r}")


def _foreign_domain_of(leaf: x509.Certificate, credential: Credential) -> str | None:
    """Returns the federated domain that a leaf claims, or None if the mesh's own roots decide."""
    domain = trust_domain_of(leaf)
    is_own = domain == trust_domain_of(credential.pair.leaf)
    return domain if not is_own and domain in dict(credential.federated) else None


def _leaf_in(message: bytes, version: int) -> x509.Certificate:
    """Reads the first entry of a Certificate message. Raises ValueError if it has none."""
    body = message[4:]  # after the type and the length
    if version == ssl.TLSVersion.TLSv1_3:
        body = body[1 + int.from_bytes(body[:1]) :]  # after the request's context
    size = int.from_bytes(body[3:6])  # after the length of the list
    return x509.load_der_x509_certificate(body[6 : 6 + size])
