"""Takes a secret away from Envoy.

Envoy keeps using a secret that SDS removes, and rejects an empty one. So a deleted secret is
replaced with one that Envoy accepts and that can complete no handshake. The new TLS context also
has new ticket keys, so no earlier session resumes.
"""

import math
from datetime import UTC, datetime
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from meshpass._internal import pem
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.type_urls import SECRET
from meshpass._proto.secret_pb2 import Secret

# A renewal that deletes a secret and creates it again within this time fails no handshake.
GRACE_SECONDS = 5

_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "withdrawn.invalid")])
_NEVER = datetime(9999, 12, 31, tzinfo=UTC)
_EXPONENT = 65537


def withdrawn_pair(name: str) -> Resource:
    """Builds the secret that replaces a deleted key pair.

    Its key cannot sign, so even a client that verifies no certificate gets no connection.
    """
    certificate = {
        "certificate_chain": {"inline_bytes": pem.encode([_certificate()])},
        "private_key": {"inline_bytes": pem.encode_key(_key())},
    }
    return Resource(name, Secret(name=name, tls_certificate=certificate), SECRET)


def withdrawn_roots(name: str) -> Resource:
    """Builds the secret that replaces deleted CAs.

    Its root is never valid. The pin makes Envoy refuse a peer with no certificate too.
    """
    context = {
        "trusted_ca": {"inline_bytes": pem.encode([_certificate()])},
        "verify_certificate_hash": ["0" * 64],
    }
    return Resource(name, Secret(name=name, validation_context=context), SECRET)


def is_placeholder(certificate: x509.Certificate) -> bool:
    """Says whether it is the certificate that stands in a withdrawn secret."""
    return certificate == _certificate()


def is_emptied(content: bytes) -> bool:
    """Says whether a PEM file has only blank lines and comments. Anything else may be damage."""
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return all(line.lstrip()[:1] in (b"", b"#") for line in lines)


@cache
def _key() -> rsa.RSAPrivateKey:
    # Neither factor is prime. BoringSSL does not test that when it loads a key, but it checks each
    # signature that it makes, finds it wrong, and ends the handshake.
    p, q = 2**1024 - 3, 2**1024 - 5
    d = pow(_EXPONENT, -1, math.lcm(p - 1, q - 1))
    public = rsa.RSAPublicNumbers(_EXPONENT, p * q)
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public)
    return numbers.private_key(unsafe_skip_rsa_key_validation=True)


@cache
def _certificate() -> x509.Certificate:
    # Ed25519's signatures are deterministic, so every replica serves the same version.
    signer = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
    builder = x509.CertificateBuilder(_NAME, _NAME, _key().public_key(), 1, _NEVER, _NEVER)
    return builder.add_extension(x509.BasicConstraints(False, None), True).sign(signer, None)
