"""Envoy's two kinds of secret, in canonical PEM."""

from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Crls, KeyPair
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.type_urls import SECRET
from meshpass._proto.secret_pb2 import Secret


def pair_secret(name: str, pair: KeyPair, *, pkcs8: bool) -> Resource:
    secret = Secret(name=name)
    secret.tls_certificate.certificate_chain.inline_bytes = pem.encode(pair.chain)
    secret.tls_certificate.private_key.inline_bytes = pem.encode_key(pair.key, pkcs8=pkcs8)
    return Resource(name, secret, SECRET)


def roots_secret(name: str, roots: Certificates, crls: Crls = ()) -> Resource:
    secret = Secret(name=name)
    secret.validation_context.trusted_ca.inline_bytes = pem.encode(roots)
    if crls:
        secret.validation_context.crl.inline_bytes = pem.encode(crls)
    return Resource(name, secret, SECRET)
