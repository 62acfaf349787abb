"""Facts about one X.509 certificate."""

from collections.abc import Callable

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId

# The library decodes names and extensions only when they are used.
UNREADABLE = (ValueError, TypeError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)

# The extension in which istiod records a certificate's names and limits. It is a UUID under the arc
# that Microsoft sets aside for those, as Go cannot parse the one large number of the arc 2.25.
GRANT_OID = x509.ObjectIdentifier(
    "1.2.840.113556.1.8000.2554.12095.53970.46682.18265.42973.8291747.16133809.1"
)


def verify_readable(certificate: x509.Certificate, source: object) -> None:
    try:
        _ = certificate.subject, certificate.extensions
    except UNREADABLE as error:
        raise MeshpassError(f"{source} has an unreadable name or extension: {error}") from None


def name_of(certificate: x509.Certificate) -> str:
    return _for_people(lambda: certificate.subject)


def issuer_of(certificate: x509.Certificate) -> str:
    return _for_people(lambda: certificate.issuer)


def _for_people(read: Callable[[], x509.Name]) -> str:
    """OpenSSL takes names, such as Latin-1 ones, that Python cannot read."""
    try:
        return read().rfc4514_string()
    except UNREADABLE:
        return "(an unreadable name)"


def starts_at(certificate: x509.Certificate) -> float:
    return certificate.not_valid_before_utc.timestamp()


def expires_at(certificate: x509.Certificate) -> float:
    return certificate.not_valid_after_utc.timestamp()


def is_current(certificate: x509.Certificate, now: float) -> bool:
    return starts_at(certificate) <= now < expires_at(certificate)


def is_self_signed(certificate: x509.Certificate) -> bool:
    """Says whether a certificate provably signs itself."""
    try:
        certificate.verify_directly_issued_by(certificate)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def extension_value(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> bytes | None:
    """Returns the DER value of an extension, if the certificate has it."""
    found = (item.value.public_bytes() for item in certificate.extensions if item.oid == oid)
    return next(found, None)


def uris_of(certificate: x509.Certificate) -> list[str]:
    return _alternative_names(certificate).get_values_for_type(x509.UniformResourceIdentifier)


def dns_names_of(certificate: x509.Certificate) -> list[str]:
    return _alternative_names(certificate).get_values_for_type(x509.DNSName)


def _alternative_names(certificate: x509.Certificate) -> x509.SubjectAlternativeName:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return x509.SubjectAlternativeName([])
    except UNREADABLE as error:
        raise MeshpassError(f"the certificate's extensions cannot be read: {error}") from error
    return names.value


def verify_is_leaf(certificate: x509.Certificate) -> None:
    """The SPIFFE standard lets no certificate that can sign others prove an identity."""
    verify_readable(certificate, "the certificate")
    for item in certificate.extensions:
        match item.value:
            case x509.BasicConstraints(ca=True) | x509.KeyUsage(key_cert_sign=True):
                raise MeshpassError("the certificate is a CA's")
            case x509.KeyUsage(crl_sign=True):
                raise MeshpassError("the certificate signs CRLs")


def spiffe_uri_of(certificate: x509.Certificate) -> str:
    """Returns a certificate's SPIFFE ID, in whatever form its issuer gave it."""
    match uris_of(certificate):
        case [uri] if uri.startswith("spiffe://"):
            return uri
    raise MeshpassError("the certificate does not name exactly one SPIFFE id")


def trust_domain_of(certificate: x509.Certificate) -> str:
    return spiffe_uri_of(certificate).split("/")[2]


def spiffe_id_of(certificate: x509.Certificate) -> SpiffeId:
    uri = spiffe_uri_of(certificate)
    try:
        return SpiffeId.parse(uri)
    except ValueError as error:
        raise MeshpassError(f"the certificate names {uri!r}: {error}") from None
