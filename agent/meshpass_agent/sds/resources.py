"""Envoy's two kinds of secret, in canonical PEM."""

from collections.abc import Iterable, Mapping

from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Crls, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import Federation
from meshpass._internal.logs import get_logger
from meshpass._internal.trust_anchors import trust_anchor
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secret_names import AS_PUBLISHED, FOR_ANY_PEER, FOR_NAMED_PEERS, ROOTS
from meshpass._internal.xds.type_urls import PREFIX, SECRET
from meshpass._proto.secret_pb2 import Secret, SPIFFECertValidatorConfig

_VALIDATOR = "envoy.tls.cert_validator.spiffe"
_VALIDATOR_TYPE = PREFIX + "envoy.extensions.transport_sockets.tls.v3.SPIFFECertValidatorConfig"


def pair_secret(name: str, pair: KeyPair, *, pkcs8: bool) -> Resource:
    secret = Secret(name=name)
    secret.tls_certificate.certificate_chain.inline_bytes = pem.encode(pair.chain)
    secret.tls_certificate.private_key.inline_bytes = pem.encode_key(pair.key, pkcs8=pkcs8)
    return Resource(name, secret, SECRET)


def roots_secret(
    name: str,
    roots: Certificates,
    crls: Crls = (),
    by_domain: Mapping[str, bytes] | None = None,
    accepted_domains: Iterable[str] = (),
) -> Resource:
    """With the PEM of each trust domain in `by_domain`, Envoy verifies by that alone.

    Envoy adds `accepted_domains` to the names that its own configuration accepts.
    """
    secret = Secret(name=name)
    secret.validation_context.trusted_ca.inline_bytes = pem.encode(roots)
    if crls:
        secret.validation_context.crl.inline_bytes = pem.encode(crls)
    for domain in accepted_domains:
        names = secret.validation_context.match_typed_subject_alt_names
        names.add(san_type="URI", matcher={"prefix": f"spiffe://{domain}/"})
    if by_domain:
        config = SPIFFECertValidatorConfig()
        for domain, text in by_domain.items():
            config.trust_domains.add(name=domain).trust_bundle.inline_bytes = text
        validator = secret.validation_context.custom_validator_config
        validator.name, validator.typed_config.type_url = _VALIDATOR, _VALIDATOR_TYPE
        validator.typed_config.value = config.SerializeToString()
    return Resource(name, secret, SECRET)


def federated_forms(roots: Certificates, crls: Crls, federation: Federation) -> dict[str, Resource]:
    """Returns ROOTS with the other trust domains' roots, for each value of FEDERATION_HEADER."""
    published = {domain: pem.encode(found) for domain, found in federation.roots}
    forms = {AS_PUBLISHED: roots_secret(ROOTS, roots, crls, published)}
    try:
        own = pem.encode([*(trust_anchor(root, None) for root in roots), *crls])
        foreign = {
            domain: pem.encode(trust_anchor(root, domain) for root in found)
            for domain, found in federation.roots
            if found
        }
    except MeshpassError as error:
        get_logger("sds").warning("Envoy gets only the mesh's own roots: %s", error)
        return forms
    anchors = foreign | dict.fromkeys(federation.own_domains, own)
    forms[FOR_NAMED_PEERS] = roots_secret(ROOTS, roots, crls, anchors)
    forms[FOR_ANY_PEER] = roots_secret(ROOTS, roots, crls, anchors, foreign)
    return forms
