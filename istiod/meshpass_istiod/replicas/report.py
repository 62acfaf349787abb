"""How one istiod's CA stands. It holds facts about certificates, and never a key."""

from collections.abc import Iterable, Iterator
from typing import Self

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from meshpass._internal import pem
from meshpass._internal.certificates import expires_at, name_of, starts_at
from meshpass._internal.clock import format_time
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.rotation.progress import Progress, RootHolders
from meshpass_istiod.replicas.replies import VERSION, ReplicaReply
from meshpass_istiod.serving.serving_certificate import ServingCertificate
from meshpass_istiod.settings.environment import DEFAULT_REVISION

_LAST_FRACTION_OF_LIFE = 0.1  # Istio and cert-manager both renew well before this


class CertificateFacts(msgspec.Struct, frozen=True):
    """What a report says of one certificate."""

    subject: str
    serial: str
    sha256: str
    expiry: str

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        return cls(
            name_of(certificate),
            f"{certificate.serial_number:x}",
            certificate.fingerprint(hashes.SHA256()).hex(),
            format_time(expires_at(certificate)),
        )


class JoinFacts(msgspec.Struct, frozen=True):
    """What a join token must know of a replica."""

    hosts: list[str]  # the names and addresses in its serving certificate
    roots: str  # in PEM: those that verify it, and those of the certificates that it signs
    is_in_cluster: bool

    @classmethod
    def of(cls, serving: ServingCertificate, keys: Keys, *, is_in_cluster: bool) -> Self:
        pair = serving.current()
        names = [
            name
            for extension in (pair.leaf.extensions if pair else ())
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
        ]
        hosts = [
            str(name.value) for name in names if isinstance(name, x509.DNSName | x509.IPAddress)
        ]
        roots = dict.fromkeys((*keys.roots.value, *serving.roots.value))
        return cls(hosts, pem.encode(roots).decode(), is_in_cluster)


class CaReport(ReplicaReply):
    """One replica's status: its keys, its part in a rotation, its load and its problems."""

    subject = "a CA's status"

    server: str
    source: str
    issuer: CertificateFacts | None
    path: list[CertificateFacts]  # from the issuer to a root, with both ends
    roots: list[CertificateFacts]
    crls: int
    problems: list[str]
    reported_at: float = 0
    trust_domains: list[str] = []
    progress: Progress | None = None  # None if istiod does not keep these keys
    cannot_rotate: str = "this istiod's release does not rotate its root"
    holders: list[RootHolders] = []
    revoked: dict[str, str] = {}  # when, by SPIFFE id
    revision: str = DEFAULT_REVISION
    shared_with: tuple[str, ...] = ()  # the other control planes that have this root
    is_ready: bool = False
    streams: dict[str, int] = {}  # how many, by kind
    token_key_epoch: int | None = None  # None if it takes no mesh token
    token_needs: dict[str, str] = {}  # the most urgent, each with its reason
    token_needs_unlisted: int = 0
    join: JoinFacts | None = None  # None from a release that has no join tokens
    key_uri: str = ""  # of the issuer's key, if it is in an HSM
    has_pkcs11_module: bool = False

    @classmethod
    def of(cls, server: str, keys: Keys, problems: Iterable[str | None], now: float) -> Self:
        issuer = keys.issuer.value
        path = issuer.path if issuer else ()
        of_keys = (keys.why_unready() or keys.source.problem, *keys.hsm.problems())
        found = (*of_keys, *_ending(path, now), *problems)
        return cls(
            VERSION,
            server,
            keys.source.origin,
            CertificateFacts.of(issuer.certificate) if issuer else None,
            [CertificateFacts.of(item) for item in path],
            [CertificateFacts.of(root) for root in keys.roots.value],
            len(issuer.crls) if issuer else 0,
            list(dict.fromkeys(filter(None, found))),
            key_uri=issuer.key_uri if issuer else "",
            has_pkcs11_module=bool(HsmSettings.of_process().module),
        )

    def encode(self, now: float) -> str:
        return msgspec.json.encode(msgspec.structs.replace(self, reported_at=now)).decode()


def _ending(path: Iterable[x509.Certificate], now: float) -> Iterator[str]:
    for certificate in path:
        start, end = starts_at(certificate), expires_at(certificate)
        if end - now < (end - start) * _LAST_FRACTION_OF_LIFE:
            verb = "expires soon," if now < end else "expired"
            yield f"{name_of(certificate)} {verb} at {format_time(end)}"
