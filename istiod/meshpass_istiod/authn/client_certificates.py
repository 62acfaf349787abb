"""Checks a connection's certificate at each call, as much may have changed since the handshake."""

from cryptography import x509

from meshpass._internal.certificates import expires_at, spiffe_id_of, starts_at
from meshpass._internal.clock import format_time
from meshpass._internal.credential import Certificates, Crls
from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.authn.caller import AuthenticationError, Caller, UndecidedError
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.authn.settings import WINDOW_SETTING
from meshpass_istiod.ca.keys.keys import Keys


class ClientCertificateVerifier:
    """Checks a client's certificate against the current time, trust bundle and CRLs."""

    def __init__(self, keys: Keys, renewal_window: float = 0) -> None:
        """For `renewal_window` seconds after it expires, a leaf can still ask for the next."""
        self.renewal_window = renewal_window
        self._keys = keys
        self._indexed: Crls = ()
        self._revokers: dict[int, list[x509.Name]] = {}  # by serial number

    def verify(
        self, chain: Certificates, trust_domain: str, now: float, is_for_csr: bool = False
    ) -> Caller:
        """`chain` is the path that the handshake verified, from the leaf to a root."""
        self._verify_dates(chain, now, self.renewal_window if is_for_csr else 0)
        issuer = self._keys.issuer.value  # `roots` follows it only a moment later
        if chain[-1] not in (issuer.roots if issuer else self._keys.roots.value):
            raise UndecidedError("the client certificate is under a withdrawn root")
        if issuer and issuer.lacks_crls:
            raise AuthenticationError("istiod has no good CRLs, so it takes no client certificate")
        if revoked := self._first_revoked(chain):
            which = "" if revoked is chain[0] else "'s issuer"
            raise AuthenticationError(f"the client certificate{which} has been revoked")
        try:
            identity, grant = spiffe_id_of(chain[0]), Grant.of(chain[0])
        except MeshpassError as error:
            raise AuthenticationError(str(error)) from None
        if identity.trust_domain != trust_domain:
            raise AuthenticationError(f"{identity} is outside the trust domain {trust_domain}")
        if not grant.is_renewable:
            raise AuthenticationError(
                "the client certificate was issued for one job, and cannot renew itself: "
                "use a new token"
            )
        caller = Caller(identity, checked_against=self._keys.compromised_at, grant=grant)
        if now < (expiry := expires_at(chain[0])):
            return caller
        serial = f"{chain[0].serial_number:x}"
        return caller._replace(
            evidence=(("expired_serial", serial), ("expired_at", format_time(expiry)))
        )

    def _verify_dates(self, chain: Certificates, now: float, window: float) -> None:
        # Not UNAUTHENTICATED: clients retry these, and a new connection shows a new certificate.
        leaf, *issuers = map(expires_at, chain)
        if window and now >= leaf + window:
            raise UndecidedError(
                f"this connection's client certificate has expired, at {format_time(leaf)}, which "
                f"is beyond istiod's {WINDOW_SETTING} of {format_duration(window)}"
            )
        if now >= min((leaf + window, *issuers)):
            raise UndecidedError("this connection's client certificate has expired")
        # With a window, the handshake checks no date.
        if self.renewal_window and now < max(map(starts_at, chain)):
            raise UndecidedError("this connection's client certificate is not valid yet")

    def _first_revoked(self, chain: Certificates) -> x509.Certificate | None:
        issuer = self._keys.issuer.value
        if (crls := issuer.crls if issuer else ()) is not self._indexed:
            self._index(crls)
        for item in chain if self._revokers else ():
            if item.issuer in self._revokers.get(item.serial_number, ()):
                return item
        return None

    def _index(self, crls: Crls) -> None:
        """A CRL's own look-up reads every entry."""
        revokers: dict[int, list[x509.Name]] = {}
        for crl in crls:
            name = crl.issuer
            for entry in crl:
                revokers.setdefault(entry.serial_number, []).append(name)
        self._indexed, self._revokers = crls, revokers
