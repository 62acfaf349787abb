"""What a certificate request must be before it is signed."""

from dataclasses import dataclass
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from google.protobuf.message import DecodeError

from meshpass._internal import rpc
from meshpass._internal.dns_names import parse_dns_names
from meshpass._internal.durations import format_duration
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass_istiod.ca.keys.issuer import RSA_BITS, PublicKey
from meshpass_istiod.ca.server.refusals import Cause, RefusalError, UnreadableError

MAX_REQUEST_BYTES = 64 * 1024
MAX_CSR_BYTES = 32 * 1024
_RSA_EXPONENTS = range(3, 2**31, 2)  # Go's TLS takes none that is larger
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)


class SigningRequest(NamedTuple):
    """A certificate request that has passed the cheap checks."""

    csr: bytes
    lifetime: float
    node_id: str  # only our agent gives these three
    is_renewal: bool | None
    keeps_certificate: str = ""
    dns_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lifetimes:
    """The default and the longest lifetime of a workload's certificate."""

    default: float
    longest: float

    def grant(self, asked: int, cap: int | None = None) -> float:
        """`cap` is the credential's own limit, which shortens a lifetime and refuses none."""
        if cap is not None:
            asked = min(asked, cap) if asked > 0 else min(int(self.grant(0)), cap)
        if asked > self.longest:
            raise RefusalError(
                Cause.LIFETIME,
                f"a lifetime of {format_duration(asked)} is over the CA's "
                f"MAX_WORKLOAD_CERT_TTL of {format_duration(self.longest)}",
            )
        return asked if asked > 0 else min(self.default, self.longest)


def read_request(message: bytes, lifetimes: Lifetimes, cap: int | None = None) -> SigningRequest:
    """Parses a request, with the checks that are cheap enough to come before the queue."""
    _verify_size("request", message, MAX_REQUEST_BYTES)
    try:
        request = IstioCertificateRequest.FromString(message)
    except DecodeError:
        raise UnreadableError("the request is not an IstioCertificateRequest") from None
    metadata = dict(request.metadata.items()) if request.HasField("metadata") else {}
    if metadata.get("ImpersonatedIdentity"):
        raise RefusalError(
            Cause.IMPERSONATION, "this CA signs only for the caller: it allows no impersonation"
        )
    _verify_size("CSR", csr := request.csr.encode(), MAX_CSR_BYTES)
    lifetime, node_id = lifetimes.grant(request.validity_duration, cap), metadata.get(rpc.CSR_NODE)
    names = _dns_names(metadata.get(rpc.CSR_DNS_NAMES, ""))
    if not isinstance(node_id, str):
        return SigningRequest(csr, lifetime, "", None, dns_names=names)
    is_renewal, keeps = metadata.get(rpc.CSR_IS_RENEWAL), metadata.get(rpc.CSR_KEEPS_CERTIFICATE)
    keeps = keeps if isinstance(keeps, str) else ""
    return SigningRequest(csr, lifetime, node_id, is_renewal is not False, keeps, names)


def _dns_names(asked: object) -> tuple[str, ...]:
    if not isinstance(asked, str):
        raise RefusalError(Cause.NAME, f"{rpc.CSR_DNS_NAMES} is not a string")
    try:
        return parse_dns_names(asked.split(",")) if asked else ()
    except ValueError as error:
        raise RefusalError(Cause.NAME, f"{rpc.CSR_DNS_NAMES}: {error}") from None


def proven_key(csr_pem: bytes) -> PublicKey:
    """Returns the key that the caller has shown it holds. Nothing else in a CSR is used."""
    try:
        csr = x509.load_pem_x509_csr(csr_pem)
        key = _strong(csr.public_key())
        signed_by_key = csr.is_signature_valid
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise UnreadableError("the CSR is not a PEM certificate request that can be read") from None
    if not signed_by_key:
        raise RefusalError(Cause.CSR, "the CSR's signature does not match its key")
    return key


def _verify_size(what: str, content: bytes, limit: int) -> None:
    if len(content) > limit:
        raise RefusalError(Cause.CSR, f"the {what} is larger than the limit of {limit:,} bytes")


def _strong(key: object) -> PublicKey:
    if isinstance(key, rsa.RSAPublicKey) and key.key_size in RSA_BITS:
        if key.public_numbers().e not in _RSA_EXPONENTS:
            raise RefusalError(Cause.CSR, "the CSR's RSA exponent must be odd, from 3 to 2^31 - 1")
        return key
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, _CURVES):
        return key
    raise RefusalError(
        Cause.CSR,
        f"the CSR's key must be RSA of {RSA_BITS[0]} to {RSA_BITS[-1]} bits, "
        "or ECDSA on P-256, P-384 or P-521",
    )
