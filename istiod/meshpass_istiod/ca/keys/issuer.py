"""The key that signs, and the certificates that it makes."""

import hmac
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol, Self, TypeVar, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from meshpass._internal import pem
from meshpass._internal.certificates import expires_at, starts_at
from meshpass._internal.chain import verified_path
from meshpass._internal.clock import format_time, to_datetime
from meshpass._internal.credential import Certificates, Crls, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import describe_untimely
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.mesh_roots import id_of, ids_of

T = TypeVar("T")
SigningKey = pem.PrivateKey | HsmKey
PublicKey = rsa.RSAPublicKey | ec.EllipticCurvePublicKey
RSA_BITS = range(2048, 8192 + 1)  # the key sizes that a CSR may have

# A peer whose clock runs behind must still accept a new certificate.
BACKDATE_SECONDS = 120

_LONGEST_BRIDGE = 6
_LONGEST_COMMON_NAME = 64
# No CA constrains this kind of name, so a trial with it tests only the chain.
_ANY_NAME = x509.RegisteredID(x509.ObjectIdentifier("2.999"))
_Extension = x509.Extension[x509.ExtensionType]
_NO_SUBJECT = x509.Name([])
_NOT_A_CA = x509.BasicConstraints(ca=False, path_length=None)
_EITHER_END = x509.ExtendedKeyUsage(
    [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
)


@dataclass(frozen=True)
class Issuer:
    """A signing key with its certificate, its chain and the roots that workloads are to trust."""

    certificate: x509.Certificate
    key: SigningKey = field(repr=False, compare=False)
    roots: Certificates
    path: Certificates = ()  # from `certificate` to one of the roots, with both ends
    crls: Crls = ()
    bridge: Certificates = ()  # from its root to those before it, for istiod's own certificate
    is_supplied: bool = False  # by the operator, to a rotation
    lacks_crls: bool = False  # its file of CRLs has been bad since the start
    key_uri: str = field(init=False)  # tells a key in an HSM from the same key in a file

    def __post_init__(self) -> None:
        object.__setattr__(self, "key_uri", str(self.hsm_key.uri) if self.hsm_key else "")

    @classmethod
    def of_root(cls, root: x509.Certificate, key: SigningKey) -> Self:
        return cls(root, key, (root,), (root,))

    @classmethod
    def self_signed(
        cls, trust_domain: str, now: float, lifetime: float, hsm_key: HsmKey | None = None
    ) -> Self:
        key = hsm_key or ec.generate_private_key(ec.SECP256R1())
        key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        # Each root has a subject of its own, so that verifiers can tell two apart in a rotation.
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATION_NAME, trust_domain[:64]),
                x509.NameAttribute(NameOID.COMMON_NAME, f"Meshpass root {key_id.digest[:4].hex()}"),
            ]
        )
        domain = x509.UniformResourceIdentifier(f"spiffe://{trust_domain}")
        root = (
            _builder(subject, subject, key.public_key(), now, now + lifetime)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
            .add_extension(x509.SubjectAlternativeName([domain]), critical=False)
            .add_extension(key_id, critical=False)
            .sign(_as_private(key), hashes.SHA256())
        )
        return cls.of_root(root, key)

    @property
    def hsm_key(self) -> HsmKey | None:
        return self.key if isinstance(self.key, HsmKey) else None

    def encode_key(self, *, pkcs8: bool = True) -> bytes:
        """Returns the key in PEM, or its URI if it is in an HSM."""
        if isinstance(self.key, HsmKey):
            return self.key_uri.encode()
        return pem.encode_key(self.key, pkcs8=pkcs8)

    @cached_property
    def serial_secret(self) -> bytes:
        """The secret in the serials of holders that have no Pod. A key in an HSM gives none."""
        return b"" if self.hsm_key else hmac.digest(self.encode_key(), b"serials", "sha256")

    async def run(self, work: Callable[[], T]) -> T:
        """Runs work that signs. The event loop goes on meanwhile, if the key is in an HSM."""
        return await self.hsm_key.run(work) if self.hsm_key else work()

    def issue(
        self,
        key: PublicKey,
        names: Sequence[x509.GeneralName],
        now: float,
        lifetime: float,
        common_name: str = "",
        extra: Sequence[x509.ExtensionType] = (),
        serial: int | None = None,
    ) -> x509.Certificate:
        """Signs a leaf for either end of a connection. It never outlives this issuer."""
        own_expiry = self.expiry
        if now >= own_expiry:
            raise MeshpassError(f"the CA's certificate expired at {format_time(own_expiry)}")
        expiry = min(now + lifetime, own_expiry)
        subject = self._leaf_subject(common_name)
        extensions = [
            _extension(x509.SubjectAlternativeName(names), critical=not subject),  # by RFC 5280
            *_leaf_extensions(enciphers=isinstance(key, rsa.RSAPublicKey)),
            _extension(self._authority_key_id, critical=False),
            _extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False),
            *(_extension(value, critical=False) for value in extra),
        ]
        builder = _builder(subject, self._subject, key, now, expiry, extensions, serial)
        return builder.sign(_as_private(self.key), self._digest)

    def _leaf_subject(self, common_name: str) -> x509.Name:
        """A constraint on directory names binds only a certificate that has a subject."""
        if not 0 < len(common_name) <= _LONGEST_COMMON_NAME or any(
            isinstance(name, x509.DirectoryName) for name in self.constrained_names
        ):
            return _NO_SUBJECT
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])

    @cached_property
    def constrained_names(self) -> tuple[x509.GeneralName, ...]:
        """The subtrees that the name constraints on its path permit or exclude."""
        return tuple(
            name
            for certificate in self.path
            for item in certificate.extensions
            if isinstance(item.value, x509.NameConstraints)
            for name in (
                *(item.value.permitted_subtrees or ()),
                *(item.value.excluded_subtrees or ()),
            )
        )

    def bridged_from(self, old: "Issuer", now: float) -> Self:
        """Returns it with its root cross-signed by `old`, so an offline agent can rejoin."""
        root, expiry = self.anchor, min(old.expiry, expires_at(self.anchor))
        if root in old.roots or expiry <= now:
            return replace(self, bridge=old.bridge if root in old.roots else ())
        extensions = [
            _extension(x509.BasicConstraints(ca=True, path_length=None), critical=True),
            _extension(_key_usage(signs_certificates=True), critical=True),
            _extension(old._authority_key_id, critical=False),
            *(
                item
                for item in root.extensions
                if isinstance(item.value, x509.SubjectKeyIdentifier)
            ),
        ]
        start = min(now, starts_at(root) + BACKDATE_SECONDS)  # valid whenever the root is
        builder = _builder(root.subject, old._subject, root.public_key(), start, expiry, extensions)
        bridge = (builder.sign(_as_private(old.key), old._digest), *old.intermediates, *old.bridge)
        return replace(self, bridge=bridge[:_LONGEST_BRIDGE])

    def is_verified_by(
        self, roots: Certificates, now: float, names: Sequence[x509.GeneralName] = (_ANY_NAME,)
    ) -> bool:
        """Whether one who knows only `roots` would take istiod's own certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        leaf = self.issue(key.public_key(), names, now, BACKDATE_SECONDS)
        try:
            verified_path(KeyPair(key, (leaf, *self.intermediates, *self.bridge)), roots)
        except MeshpassError:
            return False
        return True

    def why_untimely(self, now: float) -> str | None:
        """Names a certificate on the path that is not valid now, if there is one."""
        return describe_untimely(self.path[::-1], now)

    @property
    def anchor(self) -> x509.Certificate:
        return self.path[-1]

    @property
    def intermediates(self) -> Certificates:
        return self.path[:-1]

    @cached_property
    def expiry(self) -> float:
        return min(map(expires_at, (self.certificate, *self.path)))

    @cached_property
    def anchor_id(self) -> str:
        return id_of(self.anchor)

    @cached_property
    def root_ids(self) -> frozenset[str]:
        return ids_of(self.roots)

    @cached_property
    def roots_pem(self) -> bytes:
        return pem.encode(self.roots)

    @cached_property
    def chain_after_leaf(self) -> tuple[str, ...]:
        """The rest of Istio's reply: each intermediate, and then all roots as one item."""
        intermediates = (pem.encode([item]).decode() for item in self.intermediates)
        return (*intermediates, self.roots_pem.decode())

    @property
    def _digest(self) -> hashes.SHA256 | None:
        return None if isinstance(self.key, ed25519.Ed25519PrivateKey) else hashes.SHA256()

    @cached_property
    def _subject(self) -> x509.Name:
        return self.certificate.subject

    @cached_property
    def _authority_key_id(self) -> x509.AuthorityKeyIdentifier:
        """Verifiers compare it with the issuer's own id, however that was made."""
        try:
            own = self.certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
        except x509.ExtensionNotFound:
            return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own.value)


class RootMaker(Protocol):
    """Makes a self-signed root, with a new software key unless it is given one."""

    def __call__(self, hsm_key: HsmKey | None = None, /) -> Issuer: ...


def _as_private(key: SigningKey) -> pem.PrivateKey:
    """An HsmKey is registered as one of these types, which a type checker cannot see."""
    return cast(pem.PrivateKey, key)


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: CertificatePublicKeyTypes,
    now: float,
    expiry: float,
    extensions: Sequence[_Extension] = (),
    serial: int | None = None,
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=subject,
        issuer_name=issuer,
        public_key=key,
        serial_number=serial or x509.random_serial_number(),
        not_valid_before=to_datetime(now - BACKDATE_SECONDS),
        # X.509 counts whole seconds. Rounding down would halve a lifetime of two.
        not_valid_after=to_datetime(math.ceil(expiry)),
        extensions=list(extensions),
    )


@cache
def _leaf_extensions(*, enciphers: bool) -> tuple[_Extension, ...]:
    return (
        _extension(_NOT_A_CA, critical=True),
        _extension(_key_usage(enciphers=enciphers), critical=True),
        _extension(_EITHER_END, critical=False),
    )


def _extension(value: x509.ExtensionType, *, critical: bool) -> _Extension:
    return x509.Extension(value.oid, critical, value)


def _key_usage(*, signs_certificates: bool = False, enciphers: bool = False) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not signs_certificates,
        key_encipherment=enciphers,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
