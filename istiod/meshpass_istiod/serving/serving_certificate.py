"""istiod's own certificate, which it issues to itself and keeps in memory."""

import ipaddress
import ssl
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal import pem
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import Outage, get_logger
from meshpass._internal.tls import load_key_pair
from meshpass_istiod.ca.issuer import Issuer

LIFETIME_SECONDS = 24 * 3600


class ServingCertificate:
    def __init__(self, issuer: Issuer, hosts: Iterable[str], clock: Clock) -> None:
        self._issuer = issuer
        self._names = [_general_name(host) for host in sorted(set(hosts))]
        self._clock = clock
        self._outage = Outage(
            get_logger("front"),
            "cannot renew the serving certificate",
            "renewed the serving certificate",
        )
        self._renew()

    def context(self) -> ssl.SSLContext:
        """The context for a new connection. Renewing here also covers a step of the clock."""
        if not 0 <= self._clock.now() - self._issued < LIFETIME_SECONDS / 2:
            try:
                self._renew()
                self._outage.clear()
            except MeshpassError as error:
                self._outage.report(error)
        return self._context

    def _renew(self) -> None:
        now = self._clock.now()
        key = ec.generate_private_key(ec.SECP256R1())
        leaf = self._issuer.issue(key.public_key(), self._names, now, LIFETIME_SECONDS)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_key_pair(context, pem.encode([leaf]), pem.encode_key(key))
        context.load_verify_locations(cadata=self._issuer.roots_pem.decode())
        context.verify_mode = ssl.CERT_OPTIONAL
        context.set_alpn_protocols(["h2"])
        # A resumed session would skip the check of the client's certificate.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        self._context, self._issued = context, now


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
