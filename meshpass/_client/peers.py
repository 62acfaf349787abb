"""Who may be at the other end."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.credential import Certificates, Crls
from meshpass._internal.errors import MeshpassError

Peers = str | Iterable[str] | Callable[[str], bool]

_PATTERN = re.compile(r"spiffe://[a-z0-9._-]+(/[A-Za-z0-9._-]+)*/([A-Za-z0-9._-]+|\*)")


@dataclass(frozen=True)
class _Listed:
    patterns: frozenset[str]

    def __call__(self, peer: str) -> bool:
        return any(
            peer.startswith(pattern[:-1]) if pattern.endswith("/*") else peer == pattern
            for pattern in self.patterns
        )


def rule_for(peers: Peers) -> Callable[[str], bool]:
    if inspect.iscoroutinefunction(peers):
        raise MeshpassError("a handshake cannot await a rule for peers", "Give a plain function.")
    if callable(peers):
        return peers
    patterns = frozenset([peers] if isinstance(peers, str) else peers)
    if not patterns:
        raise MeshpassError("no peer is named, so every one would be refused", "Name at least one.")
    for pattern in patterns:
        if not (isinstance(pattern, str) and _PATTERN.fullmatch(pattern)):
            raise MeshpassError(f"{pattern!r} is neither a SPIFFE id nor one that ends in /*")
    return _Listed(patterns)


class RevokedPeers(NamedTuple):
    """The identities and certificates that are refused, whatever the rule for peers says."""

    spiffe_ids: frozenset[str] = frozenset()
    crls: Crls = ()

    def verify(self, path: Certificates) -> None:
        if (peer := spiffe_uri_of(path[0])) in self.spiffe_ids:
            raise MeshpassError(f"{peer} has been revoked")
        for certificate in path:
            serial = certificate.serial_number
            for crl in (crl for crl in self.crls if crl.issuer == certificate.issuer):
                if crl.get_revoked_certificate_by_serial_number(serial) is not None:
                    raise MeshpassError(f"the certificate of {peer} is revoked")


def verify_peer(
    path: Certificates, revocations: RevokedPeers, accepts: Callable[[str], bool]
) -> None:
    """`path` has been verified to a root."""
    if not path:
        raise MeshpassError("the peer showed no certificate")
    revocations.verify(path)
    peer = spiffe_uri_of(path[0])
    try:
        verdict = accepts(peer)
    except Exception as error:
        raise MeshpassError(f"the rule for peers failed on {peer}: {error!r}") from error
    if inspect.isawaitable(verdict):  # which would count as true
        raise MeshpassError("the rule for peers returned an awaitable, not a bool")
    if not verdict:
        raise MeshpassError(f"the peer is {peer}, which is not one of those expected")
