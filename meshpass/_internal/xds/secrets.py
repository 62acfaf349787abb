"""Reads Envoy's secrets."""

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.xds.resource import Resource
from meshpass._proto.secret_pb2 import Secret


def certificates_in(resource: Resource) -> Certificates:
    """Returns the chain or the roots of a secret that has them inline."""
    secret = Secret.FromString(resource.body.value)
    chain, roots = secret.tls_certificate.certificate_chain, secret.validation_context.trusted_ca
    return pem.parse_certificates(chain.inline_bytes or roots.inline_bytes, resource.name)
