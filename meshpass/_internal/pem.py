"""PEM in, canonical PEM out. Every error names its source, and none quotes a key."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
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
# What is left of a block whose markers an editor has changed, or of a file in UTF-16.
_STRAY_BLOCK = re.compile(
    rb"(?<![a-z])BEGIN\W{1,3}(?:[A-Z0-9]{1,12}\W{1,3})?(?:CERTIFICATE|CRL)|B\0E\0G\0I\0N\0",
    re.IGNORECASE,
)
_KEY_LABELS = ("PRIVATE KEY", "PARAMETERS")  # a key often shares a file with its chain
_MOST_NAMED = 5

log = logging.getLogger("meshpass.pem")
_skipped: deque[str] = deque(maxlen=256)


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


def skipped_certificates(pem: bytes) -> str:
    """Names the blocks that `parse_certificates` leaves out of a text that it accepts."""
    return _skipped_in(pem, "", "CERTIFICATE")


def skipped_so_far() -> list[str]:
    """Says which blocks this process has left out of the files that it read."""
    return list(_skipped)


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
    named = _skipped_in(pem, source, wanted)
    if not items:
        only = f", only {named}" if named else ""
        raise MeshpassError(f"{source} holds no PEM {wanted} block{only}", _AS_PEM)
    if named:
        _warn_once(f"{source}: only PEM {wanted} blocks are used; skipped {named}")
    return tuple(items)


def _skipped_in(pem: bytes, source: object, wanted: str) -> str:
    skipped, end = [], 0
    for label, offset, block in _blocks(pem, source):
        skipped += _strays_in(pem, end, offset)
        end = offset + len(block)
        if label != wanted and not label.endswith(_KEY_LABELS):
            skipped.append((offset, f"a {label} block"))
    skipped += _strays_in(pem, end, len(pem))
    named = [f"{what} on line {_line_at(pem, offset)}" for offset, what in skipped[:_MOST_NAMED]]
    if len(skipped) > _MOST_NAMED:
        named.append(f"{len(skipped) - _MOST_NAMED} more")
    return ", ".join(named)


def _strays_in(pem: bytes, start: int, end: int) -> list[tuple[int, str]]:
    """Finds the blocks in the text between two sound ones."""
    return [
        (found.start(), "a block in UTF-16" if 0 in found[0] else "a block with damaged markers")
        for found in _STRAY_BLOCK.finditer(pem, start, end)
    ]


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    """A file is read again at each renewal or connection."""
    log.warning("%s", message)
    _skipped.append(message)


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
    return MeshpassError(f"{source}, line {_line_at(pem, offset)}: {problem}")


def _line_at(pem: bytes, offset: int) -> int:
    return pem.count(b"\n", 0, offset) + 1
