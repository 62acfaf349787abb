"""The serving certificate that istiod issues to itself, keeps in memory and renews."""

import ipaddress
from collections.abc import Iterable, Sequence
from functools import partial

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal.addresses import is_loopback
from meshpass._internal.clock import Clock
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keys import Keys

log = get_logger("front")

LIFETIME_SECONDS = 24 * 3600


class SelfIssued:
    """Issues istiod's serving certificate, and renews it at half its life or under a new issuer."""

    def __init__(self, keys: Keys, hosts: Iterable[str], clock: Clock) -> None:
        self.roots = keys.roots
        self._issuer = keys.issuer
        self._hosts = sorted(set(hosts))
        self._clock = clock
        self._pair: KeyPair | None = None
        self._issued_by: Issuer | None = None
        self._issued_at = 0.0
        self._outage = Outage(
            log, "cannot renew the serving certificate", "renewed the serving certificate"
        )
        keys.hsm.renewals.append(self._renew_in_hsm)

    def current(self) -> KeyPair | None:
        """Renewing as each connection comes also covers a step of the clock."""
        issuer, now = self._issuer.value, self._clock.now()
        if issuer and not issuer.hsm_key and self._is_due(issuer, now):
            try:
                self._take(self._issue(issuer, now), issuer, now)
            except MeshpassError as error:
                self._outage.report(error)
        return self._pair

    async def _renew_in_hsm(self) -> None:
        """No connection waits for an HSM. The last certificate serves until this has the next."""
        issuer, now = self._issuer.value, self._clock.now()
        if issuer and issuer.hsm_key and self._is_due(issuer, now):
            try:
                self._take(await issuer.run(partial(self._issue, issuer, now)), issuer, now)
            except MeshpassError as error:
                self._outage.report(error)

    def _is_due(self, issuer: Issuer, now: float) -> bool:
        is_fresh = 0 <= now - self._issued_at < LIFETIME_SECONDS / 2
        return not (is_fresh and issuer is self._issued_by)

    def _issue(self, issuer: Issuer, now: float) -> KeyPair:
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = permitted_hosts(issuer, self._hosts, now)
        leaf = issuer.issue(key.public_key(), [*map(_general_name, hosts)], now, LIFETIME_SECONDS)
        if issuer is not self._issued_by and hosts != self._hosts:
            left_out = ", ".join(host for host in self._hosts if host not in hosts)
            log.info("name constraints keep %s out of the serving certificate", left_out)
        return KeyPair(key, (leaf, *issuer.intermediates, *issuer.bridge))

    def _take(self, pair: KeyPair, issuer: Issuer, now: float) -> None:
        self._outage.clear()
        self._pair, self._issued_by, self._issued_at = pair, issuer, now


def permitted_hosts(issuer: Issuer, hosts: Sequence[str], now: float) -> list[str]:
    """Applies the name constraints, as one name outside them makes a whole certificate invalid."""

    def verifies(roots: Certificates, *tried: str) -> bool:
        return issuer.is_verified_by(roots, now, [*map(_general_name, tried)])

    permitted = list(hosts)
    if not verifies(issuer.roots, *hosts):
        permitted = [host for host in hosts if verifies(issuer.roots, host)]
        if all(map(is_loopback, permitted)):
            raise MeshpassError(
                f"the issuer's name constraints permit none of istiod's names: {', '.join(hosts)}",
                "Set ISTIOD_CUSTOM_HOST to a name that they permit, and have agents dial it.",
            )
    # An agent that missed a rotation verifies through the old issuer, and its constraints.
    if (old := issuer.bridge[-1:]) and not verifies(old, *permitted):
        remote = [host for host in permitted if not is_loopback(host)]
        return remote if remote and verifies(old, *remote) else permitted
    return permitted


def _general_name(host: str) -> x509.GeneralName:
    if host.startswith("spiffe://"):
        return x509.UniformResourceIdentifier(host)
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
