"""Reads a credential from the messages of SDS, or of the SPIFFE Workload API."""

from collections.abc import Iterator
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from meshpass._internal import pem
from meshpass._internal.credential import Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import federated_roots_in
from meshpass._internal.files import read_file
from meshpass._internal.xds.secret_names import IDENTITY, ROOTS
from meshpass._proto.secret_pb2 import DataSource, Secret, SPIFFECertValidatorConfig
from meshpass._proto.workload_api_pb2 import X509SVIDResponse

_SVID = "the SVID"


def credential_in_secrets(identity: Secret, roots: Secret) -> Credential:
    own, trusted = identity.tls_certificate, roots.validation_context
    crl = _content(trusted.crl)
    others = SPIFFECertValidatorConfig.FromString(
        trusted.custom_validator_config.typed_config.value
    )
    return Credential(
        KeyPair.parse(
            _content(own.certificate_chain), _content(own.private_key), IDENTITY, IDENTITY
        ),
        pem.parse_certificates(_content(trusted.trusted_ca), ROOTS),
        pem.parse_crls(crl, ROOTS) if crl.strip() else (),
        federated_roots_in(
            (item.name, _content(item.trust_bundle)) for item in others.trust_domains
        ),
    )


def credential_in_svids(response: X509SVIDResponse) -> Credential:
    """The first SVID is the workload's default identity."""
    if not response.svids:
        raise MeshpassError("the response has no SVID")
    svid = response.svids[0]
    try:
        chain, roots = _as_pem(svid.x509_svid), _as_pem(svid.bundle)
        federated = federated_roots_in(
            (name.removeprefix("spiffe://"), _as_pem(joined))
            for name, joined in response.federated_bundles.items()
        )
        key = serialization.load_der_private_key(svid.x509_svid_key, None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        crls = tuple(map(x509.load_der_x509_crl, response.crl))
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise MeshpassError(f"{_SVID} has a part that cannot be read as DER") from None
    return Credential(
        KeyPair.parse(chain, key, _SVID, _SVID),
        pem.parse_certificates(roots, "its bundle"),
        crls,
        federated,
    )


def _as_pem(joined: bytes) -> bytes:
    return pem.encode([x509.load_der_x509_certificate(item) for item in _der_items(joined)])


def _content(source: DataSource) -> bytes:
    if source.filename:
        return read_file(Path(source.filename), pem.MAX_PEM_BYTES)
    return source.inline_bytes or source.inline_string.encode()


def _der_items(joined: bytes) -> Iterator[bytes]:
    """Splits DER values that lie end to end. A wrong length gives an item that does not parse."""
    while joined:
        first = int.from_bytes(joined[1:2])
        header = 2 + (first & 0x7F if first & 0x80 else 0)
        end = header + (int.from_bytes(joined[2:header]) if first & 0x80 else first)
        yield joined[:end]
        joined = joined[end:]
