"""A keyring as JSON."""

from typing import Self

import msgspec
from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.certificates import verify_readable
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.uri import is_uri
from meshpass_istiod.ca.keys.issuer import Issuer, SigningKey
from meshpass_istiod.ca.keys.keyring import Keyring, Outcomes, RootRotation
from meshpass_istiod.storage.state_directory import Record, decode_record

# The first is a lone root. A release that reads only that must refuse a rotation, and not miss it.
# The third has a URI in place of a key.
_LONE_ROOT, _KEYRING, _WITH_HSM = 1, 2, 3


class StoredIssuer(msgspec.Struct):
    """An issuer as JSON holds it."""

    path: str  # from its certificate to a root
    key: str  # in PEM, or its URI
    roots: str
    bridge: str = ""
    is_supplied: bool = False

    @classmethod
    def of(cls, issuer: Issuer) -> Self:
        key = issuer.encode_key().decode()
        return cls(
            _text(issuer.path), key, _text(issuer.roots), _text(issuer.bridge), issuer.is_supplied
        )

    def issuer(self, source: object) -> Issuer:
        path = pem.parse_certificates(self.path.encode(), source)
        verify_readable(path[0], source)
        key = _key_of(path[0], self.key.encode(), source)
        roots = pem.parse_certificates(self.roots.encode(), source)
        bridge = _certificates(self.bridge, source)
        return Issuer(path[0], key, roots, path, bridge=bridge, is_supplied=self.is_supplied)


def _key_of(certificate: x509.Certificate, content: bytes, source: object) -> SigningKey:
    if is_uri(content):
        return HsmKey.of(content, certificate, source)
    key = pem.parse_key(content, source)
    if not pem.is_key_of(key, certificate):
        raise MeshpassError(f"the key in {source} is not its root's", "Restore it from a backup.")
    return key


class _LoneRoot(Record):
    certificate: str
    key: str


class _Keyring(Record):
    signer: StoredIssuer
    other: StoredIssuer | None
    rotation: RootRotation
    generation: int
    retired: str
    withdrawn: str
    orders: Outcomes
    # A release without these may open the keyring: what they void is gone from the stored keys.
    token_epoch: int = 0
    compromised_at: int = 0


def encode_keyring(keyring: Keyring) -> bytes:
    signer = StoredIssuer.of(keyring.signer)
    record: Record = _LoneRoot(signer.path, signer.key, version=_LONE_ROOT)
    has_hsm = any(issuer and issuer.hsm_key for issuer in (keyring.signer, keyring.other))
    lone = Keyring(Issuer.of_root(keyring.signer.certificate, keyring.signer.key))
    if has_hsm or keyring != lone:
        record = _Keyring(
            signer,
            StoredIssuer.of(keyring.other) if keyring.other else None,
            keyring.rotation,
            keyring.generation,
            _text(keyring.retired),
            _text(keyring.withdrawn),
            keyring.orders,
            keyring.token_epoch,
            keyring.compromised_at,
            version=_WITH_HSM if has_hsm else _KEYRING,
        )
    return msgspec.json.format(msgspec.json.encode(record))


def decode_keyring(content: bytes, source: object) -> Keyring:
    versions = [_LONE_ROOT, _KEYRING, _WITH_HSM]
    if decode_record(content, Record, versions, source).version == _LONE_ROOT:
        root = decode_record(content, _LoneRoot, versions, source)
        return Keyring(StoredIssuer(root.certificate, root.key, root.certificate).issuer(source))
    stored = decode_record(content, _Keyring, versions, source)
    return Keyring(
        stored.signer.issuer(source),
        stored.other.issuer(source) if stored.other else None,
        stored.rotation,
        stored.generation,
        _certificates(stored.retired, source),
        _certificates(stored.withdrawn, source),
        stored.orders,
        stored.token_epoch,
        stored.compromised_at,
    )


def _text(certificates: Certificates) -> str:
    return pem.encode(certificates).decode()


def _certificates(text: str, source: object) -> Certificates:
    return pem.parse_certificates(text.encode(), source) if text else ()
