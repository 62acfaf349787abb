"""Moves keys and certificates between `cryptography` and Python's `ssl`, with no disk."""

import fcntl
import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography import x509

from meshpass._internal.errors import MeshpassError


def load_key_pair(context: ssl.SSLContext, chain_pem: bytes, key_pem: bytes) -> None:
    with _as_path(chain_pem) as chain_path, _as_path(key_pem) as key_path:
        context.load_cert_chain(chain_path, key_path)


def describe_refusal(error: OSError) -> str:
    """Says why a handshake failed, without the source line that `ssl` appends."""
    return getattr(error, "verify_message", None) or error.strerror or str(error)


def verified_chain(connection: ssl.SSLObject | ssl.SSLSocket) -> tuple[x509.Certificate, ...]:
    """Returns the path by which OpenSSL verified the peer, leaf first."""
    if sys.version_info >= (3, 13):
        return tuple(map(x509.load_der_x509_certificate, connection.get_verified_chain()))
    # The same call before it was public. These versions get only security fixes, so it will stay.
    path = connection._sslobj.get_verified_chain() or ()  # type: ignore[union-attr]
    return tuple(x509.load_pem_x509_certificate(item.public_bytes().encode()) for item in path)


def unverified_chain(connection: ssl.SSLSocket) -> tuple[x509.Certificate, ...]:
    """What the peer showed, leaf first. Nothing may be trusted for being in it."""
    if sys.version_info >= (3, 13):
        return tuple(map(x509.load_der_x509_certificate, connection.get_unverified_chain()))
    shown = connection._sslobj.get_unverified_chain() or ()  # type: ignore[attr-defined]
    return tuple(x509.load_pem_x509_certificate(item.public_bytes().encode()) for item in shown)


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    # `ssl` takes keys by path alone. A pipe has one, and works on a read-only file system.
    read_end, write_end = os.pipe()
    try:
        with os.fdopen(write_end, "wb") as pipe:
            if len(content) > (capacity := fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)):
                raise MeshpassError(f"the certificate chain is larger than {capacity:,} bytes")
            pipe.write(content)
        yield f"/dev/fd/{read_end}"
    finally:
        os.close(read_end)
