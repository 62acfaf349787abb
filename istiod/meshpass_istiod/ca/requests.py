"""What a certificate request must be before it is signed."""

from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.issuer import PublicKey

MAX_CSR_BYTES = 32 * 1024
RSA_BITS = range(2048, 8192 + 1)
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)


class BadRequestError(MeshpassError):
    """The caller asked for something that is never signed."""


@dataclass(frozen=True)
class Lifetimes:
    default: float
    longest: float

    def grant(self, asked: int) -> float:
        if asked > self.longest:
            raise BadRequestError(
                f"a lifetime of {format_duration(asked)} is over the CA's "
                f"MAX_WORKLOAD_CERT_TTL of {format_duration(self.longest)}"
            )
        return asked if asked > 0 else min(self.default, self.longest)


def proven_key(csr_pem: str) -> PublicKey:
    """The key that the caller has shown it holds. Nothing else in a CSR is used."""
    if len(csr_pem) > MAX_CSR_BYTES:
        raise BadRequestError(f"the CSR is larger than the limit of {MAX_CSR_BYTES:,} bytes")
    try:
        csr = x509.load_pem_x509_csr(csr_pem.encode())
        key = _strong(csr.public_key())
        signed_by_key = csr.is_signature_valid
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise BadRequestError("the CSR is not a PEM certificate request that can be read") from None
    if not signed_by_key:
        raise BadRequestError("the CSR's signature does not match its key")
    return key


def _strong(key: object) -> PublicKey:
    if isinstance(key, rsa.RSAPublicKey) and key.key_size in RSA_BITS:
        return key
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, _CURVES):
        return key
    raise BadRequestError(
        f"the CSR's key must be RSA of {RSA_BITS[0]} to {RSA_BITS[-1]} bits, "
        "or ECDSA on P-256, P-384 or P-521"
    )
