"""A new key, and the request to have it signed."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_agent.settings.identity import IdentitySettings

WorkloadKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


def new_key(settings: IdentitySettings) -> WorkloadKey:
    if settings.ecdsa:
        return ec.generate_private_key(
            ec.SECP384R1() if settings.curve == "P384" else ec.SECP256R1()
        )
    return rsa.generate_private_key(65537, settings.rsa_bits)


def signing_request(key: WorkloadKey, settings: IdentitySettings) -> str:
    identity = SpiffeId(
        settings.trust_domain,
        settings.namespace or "default",
        settings.service_account or "default",
    )
    names = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(str(identity))])
    request = (
        x509.CertificateSigningRequestBuilder(subject_name=x509.Name([]))
        .add_extension(names, critical=True)
        .sign(key, hashes.SHA256())
    )
    return request.public_bytes(serialization.Encoding.PEM).decode()
