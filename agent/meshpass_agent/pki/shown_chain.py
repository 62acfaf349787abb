"""Looks at a server's chain after it has failed verification, only to name the cause."""

import asyncio
import socket

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from meshpass._internal.addresses import Address
from meshpass._internal.credential import Certificates

_PROBE_SECONDS = 2


async def chain_shown_by(address: Address) -> Certificates:
    """Nothing is sent after the handshake. It is empty if that fails."""
    try:
        return await asyncio.to_thread(_shake_hands, address)
    except (OSError, ValueError):
        return ()


def roots_above(chain: Certificates, roots: Certificates) -> Certificates:
    """Those of `roots` that have signed a certificate of the chain."""
    return tuple(root for root in roots if any(_has_signed(root, item) for item in chain))


def _shake_hands(address: Address) -> Certificates:
    import ssl  # only now, as it loads OpenSSL

    from meshpass._internal.tls import unverified_chain

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(address, _PROBE_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname=address.host) as connection,
    ):
        return unverified_chain(connection)


def _has_signed(root: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(root)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True
