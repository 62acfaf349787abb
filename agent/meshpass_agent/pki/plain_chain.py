"""Verifies an ordinary chain with `cryptography`, so that most agents never load OpenSSL.

It only ever accepts. OpenSSL judges any chain that it refuses, or on which the two might differ.
"""

from itertools import pairwise

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, ExtensionOID
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from meshpass._internal import pem
from meshpass._internal.certificates import GRANT_OID
from meshpass._internal.clock import to_datetime
from meshpass._internal.credential import Certificates

_MAX_CHAIN_BYTES = 16 * 1024
_PLAIN_EXTENSIONS = {
    ExtensionOID.AUTHORITY_KEY_IDENTIFIER,
    ExtensionOID.BASIC_CONSTRAINTS,
    ExtensionOID.EXTENDED_KEY_USAGE,
    ExtensionOID.KEY_USAGE,
    ExtensionOID.SUBJECT_ALTERNATIVE_NAME,
    ExtensionOID.SUBJECT_KEY_IDENTIFIER,
    GRANT_OID,
}


def plain_path(chain: Certificates, roots: Certificates, now: float) -> Certificates | None:
    """Returns the path from the leaf to one of `roots`, or None if OpenSSL must decide."""
    try:
        verifier = PolicyBuilder().store(Store(list(roots))).time(to_datetime(now))
        path = tuple(verifier.build_client_verifier().verify(chain[0], list(chain[1:])).chain)
        is_plain = (
            len(path) > 1
            and path[:-1] == chain[: len(path) - 1]
            and len(pem.encode(chain)) <= _MAX_CHAIN_BYTES
            and all(map(_suits_a_server, path))
            and all(_is_only_issuer(issuer, item, roots) for item, issuer in pairwise(path))
        )
    except (
        VerificationError,
        ValueError,
        x509.DuplicateExtension,
        x509.ExtensionNotFound,
        x509.UnsupportedGeneralNameType,
    ):
        return None
    return path if is_plain else None


def _suits_a_server(certificate: x509.Certificate) -> bool:
    """The verifier has checked only that it suits a client."""
    for extension in certificate.extensions:
        match extension.value:
            case x509.ExtendedKeyUsage() as usages if ExtendedKeyUsageOID.SERVER_AUTH not in usages:
                return False
            case x509.KeyUsage(digital_signature=False, key_cert_sign=False):
                return False
    return all(extension.oid in _PLAIN_EXTENSIONS for extension in certificate.extensions)


def _is_only_issuer(issuer: x509.Certificate, item: x509.Certificate, roots: Certificates) -> bool:
    """OpenSSL picks an issuer by name and key id, roots first, and then tries no other."""
    wanted = item.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value
    if wanted.authority_cert_serial_number is not None:
        return False
    named = (other for other in (issuer, *roots) if _folded(other.subject) == _folded(item.issuer))
    return {other for other in named if _key_id(other) == wanted.key_identifier} == {issuer}


def _folded(name: x509.Name) -> str:
    return "".join(name.rfc4514_string().lower().split())


def _key_id(certificate: x509.Certificate) -> bytes:
    return certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value.digest
