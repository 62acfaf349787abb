"""PEM in, canonical PEM out. Every error names its source, and none quotes a key."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_file

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
T = TypeVar("T")

# An operating system's whole bundle is about 0.2 MiB.
MAX_PEM_BYTES = 8 * MIB

_AS_PEM = "It must be PEM text in UTF-8, not DER or UTF-16."
_MARKER = re.compile(rb"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")


def read_certificates(path: Path) -> tuple[x509.Certificate, ...]:
    return parse_certificates(read_file(path, MAX_PEM_BYTES), path)


def read_crls(path: Path) -> tuple[x509.CertificateRevocationList, ...]:
    """No file means no CRL, and so does an empty one, which is what istiod publishes."""
    content = read_file(path, MAX_PEM_BYTES) if not is_absent(path) else b""
    return parse_crls(content, path) if content.strip() else ()


def parse_certificates(pem: bytes, source: object) -> tuple[x509.Certificate, ...]:
    return _parse_all(pem, source, "CERTIFICATE", _load_certificate)


def _load_certificate(block: bytes) -> x509.Certificate:
    certificate = x509.load_pem_x509_certificate(block)
    _ = certificate.not_valid_before_utc, certificate.not_valid_after_utc  # decoded only when used
    return certificate


def parse_crls(pem: bytes, source: object) -> tuple[x509.CertificateRevocationList, ...]:
    return _parse_all(pem, source, "X509 CRL", x509.load_pem_x509_crl)


def parse_key(pem: bytes, source: object) -> PrivateKey:
    """Read a PKCS#1, PKCS#8 or SEC1 key."""
    blocks = [block for label, _, block in _blocks(pem, source) if label.endswith("PRIVATE KEY")]
    if not blocks:
        raise MeshpassError(f"{source} holds no PEM private key", _AS_PEM)
    if len(blocks) > 1:
        raise MeshpassError(f"{source} holds {len(blocks)} private keys", "Keep one.")
    try:
        key = serialization.load_pem_private_key(blocks[0], password=None)
    except TypeError:
        raise MeshpassError(
            f"the private key in {source} is encrypted", "Decrypt it with 'openssl pkey'."
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise MeshpassError(f"the private key in {source} is damaged") from None
    if not isinstance(key, PrivateKey):
        raise MeshpassError(f"the private key in {source} is not RSA, ECDSA or Ed25519")
    return key


def is_key_of(key: PrivateKey, certificate: x509.Certificate) -> bool:
    try:
        return key.public_key() == certificate.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return False


def public_key_of(certificate: x509.Certificate) -> bytes:
    return certificate.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def encode(items: Iterable[x509.Certificate | x509.CertificateRevocationList]) -> bytes:
    return b"".join(item.public_bytes(serialization.Encoding.PEM) for item in items)


def encode_key(key: PrivateKey, *, pkcs8: bool = True) -> bytes:
    """PKCS#8, or else the key's traditional form: PKCS#1 for RSA and SEC1 for ECDSA."""
    traditional = not pkcs8 and not isinstance(key, ed25519.Ed25519PrivateKey)
    formats = serialization.PrivateFormat
    return key.private_bytes(
        serialization.Encoding.PEM,
        formats.TraditionalOpenSSL if traditional else formats.PKCS8,
        serialization.NoEncryption(),
    )


def encode_der(items: Iterable[x509.Certificate | x509.CertificateRevocationList]) -> list[bytes]:
    return [item.public_bytes(serialization.Encoding.DER) for item in items]


def _parse_all(
    pem: bytes, source: object, wanted: str, load: Callable[[bytes], T]
) -> tuple[T, ...]:
    items = []
    for label, offset, block in _blocks(pem, source):
        if label == wanted:
            try:
                items.append(load(block))
            except (ValueError, x509.InvalidVersion):
                raise _bad_block(pem, offset, source, f"the {label} block is damaged") from None
    if not items:
        raise MeshpassError(f"{source} holds no PEM {wanted} block", _AS_PEM)
    return tuple(items)


def _blocks(pem: bytes, source: object) -> Iterator[tuple[str, int, bytes]]:
    """Returns each block's label, offset and text. The library's loaders would skip a cut block."""
    markers = _MARKER.finditer(pem)
    for begin in markers:
        label = begin[2].decode()
        if begin[1] != b"BEGIN":
            raise _bad_block(pem, begin.start(), source, f"the {label} block has no BEGIN line")
        end = next(markers, None)
        if end is None or end.groups() != (b"END", begin[2]):
            raise _bad_block(pem, begin.start(), source, f"the {label} block has no END line")
        yield label, begin.start(), pem[begin.start() : end.end()]


def _bad_block(pem: bytes, offset: int, source: object, problem: str) -> MeshpassError:
    line = pem.count(b"\n", 0, offset) + 1
    return MeshpassError(f"{source}, line {line}: {problem}")
