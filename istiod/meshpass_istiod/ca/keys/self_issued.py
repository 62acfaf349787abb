"""The serving certificate that istiod issues to itself, keeps in memory and renews."""

import ipaddress
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal.clock import Clock
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keys import Keys

LIFETIME_SECONDS = 24 * 3600


class SelfIssued:
    """Issues istiod's serving certificate, and renews it at half its life or under a new issuer."""

    def __init__(self, keys: Keys, hosts: Iterable[str], clock: Clock) -> None:
        self.roots = keys.roots
        self._issuer = keys.issuer
        self._names = [_general_name(host) for host in sorted(set(hosts))]
        self._clock = clock
        self._pair: KeyPair | None = None
        self._issued_by: Issuer | None = None
        self._issued_at = 0.0
        self._outage = Outage(
            get_logger("front"),
            "cannot renew the serving certificate",
            "renewed the serving certificate",
        )

    def current(self) -> KeyPair | None:
        """Renewing as each connection comes also covers a step of the clock."""
        issuer, now = self._issuer.value, self._clock.now()
        is_fresh = 0 <= now - self._issued_at < LIFETIME_SECONDS / 2
        if issuer and not (is_fresh and issuer is self._issued_by):
            key = ec.generate_private_key(ec.SECP256R1())
            try:
                leaf = issuer.issue(key.public_key(), self._names, now, LIFETIME_SECONDS)
            except MeshpassError as error:
                self._outage.report(error)
            else:
                self._outage.clear()
                self._pair = KeyPair(key, (leaf, *issuer.intermediates, *issuer.bridge))
                self._issued_by, self._issued_at = issuer, now
        return self._pair


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
