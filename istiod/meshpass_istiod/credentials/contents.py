"""A Secret's fields as Envoy's. Envoy rejects a whole response over one, so each is checked."""

from collections.abc import Mapping

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from meshpass._internal import pem
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.resource import Resource

Fields = Mapping[str, bytes]

# Each in Istio's older spelling, which wins, and in Kubernetes'.
_PAIRS = (("cert", "key"), ("tls.crt", "tls.key"))
_ROOTS = (("cacert", "crl"), ("ca.crt", "ca.crl"))
FIELD_NAMES = tuple(name for spelling in (*_PAIRS, *_ROOTS) for name in spelling)

_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_LEAST_RSA_BITS = 2048


def key_pair_in(fields: Fields, origin: str, sds_name: str) -> Resource:
    given = (names for names in _PAIRS if all(map(fields.get, names)))
    if not (names := next(given, None)):
        raise MeshpassError(f"{origin} has neither tls.crt and tls.key, nor cert and key")
    chain, key = names
    pair = KeyPair.parse(fields[chain], fields[key], f"{chain} of {origin}", f"{key} of {origin}")
    _verify_usable(pair, origin)
    certificate = {
        "certificate_chain": {"inline_bytes": pem.encode(pair.chain)},
        "private_key": {"inline_bytes": pem.encode_key(pair.key)},
    }
    return Resource(sds_name, Secret(name=sds_name, tls_certificate=certificate))


def roots_in(fields: Fields, origin: str, sds_name: str) -> Resource:
    if not (names := next((names for names in _ROOTS if fields.get(names[0])), None)):
        raise MeshpassError(f"{origin} has neither ca.crt nor cacert")
    roots = pem.parse_certificates(fields[names[0]], f"{names[0]} of {origin}")
    context = {"trusted_ca": {"inline_bytes": pem.encode(roots)}}
    # In either spelling, as a list that is passed over would admit those that it revokes.
    lists = [name for _, name in _ROOTS if fields.get(name, b"").strip()]
    if crls := [crl for x in lists for crl in pem.parse_crls(fields[x], f"{x} of {origin}")]:
        context["crl"] = {"inline_bytes": pem.encode(crls)}
    return Resource(sds_name, Secret(name=sds_name, validation_context=context))


def _verify_usable(pair: KeyPair, origin: str) -> None:
    key = pair.key
    is_rsa = isinstance(key, rsa.RSAPrivateKey) and key.key_size >= _LEAST_RSA_BITS
    is_ecdsa = isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, _CURVES)
    if not (is_rsa or is_ecdsa):
        raise MeshpassError(
            f"Envoy cannot use the key of {origin}",
            f"Give it RSA of {_LEAST_RSA_BITS} bits or more, or P-256, P-384 or P-521.",
        )
    try:
        extensions = {extension.oid: extension.value for extension in pair.leaf.extensions}
        has_name = bool(pair.leaf.subject) or x509.SubjectAlternativeName.oid in extensions
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
        raise MeshpassError(f"the certificate of {origin} cannot be read: {error}") from None
    if not has_name:
        raise MeshpassError(f"the certificate of {origin} has no subject and no other name")
    features = extensions.get(x509.TLSFeature.oid)
    if isinstance(features, x509.TLSFeature) and x509.TLSFeatureType.status_request in features:
        raise MeshpassError(f"the certificate of {origin} needs an OCSP staple, which is not sent")
