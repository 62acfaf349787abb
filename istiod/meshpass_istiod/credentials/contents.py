"""A Secret's fields as Envoy's. Envoy rejects a whole response over one, so each is checked."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.withdrawal import is_emptied
from meshpass_istiod.credentials.ca_keys import is_only_a_ca
from meshpass_istiod.xds.generators.tls.secrets import key_pair_secret, trusted_ca_secret

Fields = Mapping[str, bytes]

# Each in Istio's older spelling, which wins, and in Kubernetes'.
_PAIRS = (("cert", "key"), ("tls.crt", "tls.key"))
_ROOTS = (("cacert", "crl"), ("ca.crt", "ca.crl"))
FIELD_NAMES = tuple(name for spelling in (*_PAIRS, *_ROOTS) for name in spelling)

_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_LEAST_RSA_BITS, _EXPONENT_LIMIT = 2048, 2**33
_NAME_KINDS = (x509.DNSName, x509.IPAddress, x509.UniformResourceIdentifier)


class GoneError(MeshpassError):
    """A credential is deleted, emptied or forbidden. Unlike damage, that ends its last version."""


def key_pair_in(fields: Fields, origin: str, sds_name: str) -> Resource:
    given = (names for names in _PAIRS if not any(is_emptied(fields.get(x, b"")) for x in names))
    if not (names := next(given, None)):
        raise GoneError(f"{origin} has neither tls.crt and tls.key, nor cert and key")
    chain, key = names
    pair = KeyPair.parse(fields[chain], fields[key], f"{chain} of {origin}", f"{key} of {origin}")
    _verify_usable(pair, origin)
    return key_pair_secret(sds_name, pem.encode(pair.chain), pem.encode_key(pair.key))


def roots_in(fields: Fields, origin: str, sds_name: str) -> Resource:
    if not (names := next((names for names in _ROOTS if names[0] in fields), None)):
        raise GoneError(f"{origin} has neither ca.crt nor cacert")
    if is_emptied(fields[names[0]]):
        raise GoneError(f"{names[0]} of {origin} is empty")
    roots = pem.parse_certificates(fields[names[0]], f"{names[0]} of {origin}")
    # In either spelling, as a list that is ignored would admit those that it revokes.
    lists = [name for _, name in _ROOTS if fields.get(name, b"").strip()]
    crls = [crl for x in lists for crl in pem.parse_crls(fields[x], f"{x} of {origin}")]
    return trusted_ca_secret(sds_name, pem.encode(roots), pem.encode(crls))


def joined_roots(parts: Iterable[Fields]) -> Fields:
    """Returns the CAs and CRLs of several objects as those of one. An unusable one adds nothing."""
    roots: list[bytes] = []
    crls: list[bytes] = []
    for fields in parts:
        with suppress(MeshpassError):
            roots_in(fields, "", "")
            roots.append(next(fields[name] for name, _ in _ROOTS if name in fields))
            crls += (fields[name] for _, name in _ROOTS if name in fields)
    return {"ca.crt": b"\n".join(roots), "ca.crl": b"\n".join(crls)}


def _verify_usable(pair: KeyPair, origin: str) -> None:
    if not _is_usual(pair):
        raise MeshpassError(
            f"Envoy cannot use the key of {origin}",
            f"Give it RSA of {_LEAST_RSA_BITS} bits or more, not RSA-PSS,"
            " or P-256, P-384 or P-521 as a named curve.",
        )
    try:
        if is_only_a_ca(pair.leaf):
            raise GoneError(
                f"{origin} has a CA's key, which no proxy is given",
                "Give the proxy a certificate that this CA has issued.",
            )
        problem = _fault_of(pair.leaf)
    except UNREADABLE as error:
        problem = f"cannot be read: {error}"
    if problem:
        raise MeshpassError(f"the certificate of {origin} {problem}")


def _is_usual(pair: KeyPair) -> bool:
    # Python also reads RSA-PSS and spelled-out curves, and writes them back in the usual form.
    if pem.public_key_of(pair.leaf) not in pair.leaf.tbs_certificate_bytes:
        return False
    key = pair.key.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        return key.key_size >= _LEAST_RSA_BITS and key.public_numbers().e < _EXPONENT_LIMIT
    return isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, _CURVES)


def _fault_of(leaf: x509.Certificate) -> str | None:
    common = leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    has_name = bool(common)
    if common and not common[0].value:
        return "has an empty common name"
    for extension in leaf.extensions:
        match extension.value:
            case x509.SubjectAlternativeName() as names:
                has_name |= any(isinstance(name, _NAME_KINDS) for name in names)
            case x509.TLSFeature() as features if x509.TLSFeatureType.status_request in features:
                return "needs an OCSP staple, which is not sent"
            case x509.KeyUsage(digital_signature=False):
                if isinstance(leaf.public_key(), ec.EllipticCurvePublicKey):
                    return "lacks the key usage digitalSignature"
    return None if has_name else "has no common name, and no DNS, IP or URI name"
