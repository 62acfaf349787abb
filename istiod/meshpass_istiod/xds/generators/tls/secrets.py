"""SDS: the certificates and trusted CAs that a gateway's `credentialName` refers to."""

from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from meshpass._internal.xds.resource import Resource


def key_pair_secret(name: str, chain_pem: bytes, key_pem: bytes) -> Resource:
    certificate = {
        "certificate_chain": {"inline_bytes": chain_pem},
        "private_key": {"inline_bytes": key_pem},
    }
    return Resource(name, Secret(name=name, tls_certificate=certificate))


def trusted_ca_secret(name: str, certificates_pem: bytes, crls_pem: bytes) -> Resource:
    context = {"trusted_ca": {"inline_bytes": certificates_pem}}
    if crls_pem:
        context["crl"] = {"inline_bytes": crls_pem}
    return Resource(name, Secret(name=name, validation_context=context))
