"""Checks a connection's certificate at each call, as much may have changed since the handshake."""

from cryptography import x509

from meshpass._internal.certificates import expires_at, spiffe_id_of
from meshpass._internal.credential import Certificates, Crls
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError, UndecidedError
from meshpass_istiod.ca.keys.keys import Keys


class ClientCertificateVerifier:
    """Checks a client's certificate against the current time, trust bundle and CRLs."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._indexed: Crls = ()
        self._revokers: dict[int, list[x509.Name]] = {}  # by serial number

    def verify(self, chain: Certificates, trust_domain: str, now: float) -> SpiffeId:
        """`chain` is the path that the handshake verified, from the leaf to a root."""
        # Not UNAUTHENTICATED: clients retry these, and a new connection shows a new certificate.
        if now >= min(map(expires_at, chain)):
            raise UndecidedError("this connection's client certificate has expired")
        issuer = self._keys.issuer.value  # `roots` follows it only a moment later
        if chain[-1] not in (issuer.roots if issuer else self._keys.roots.value):
            raise UndecidedError("the client certificate is under a withdrawn root")
        if issuer and issuer.lacks_crls:
            raise AuthenticationError("istiod has no good CRLs, so it takes no client certificate")
        if revoked := self._first_revoked(chain):
            which = "" if revoked is chain[0] else "'s issuer"
            raise AuthenticationError(f"the client certificate{which} has been revoked")
        try:
            identity = spiffe_id_of(chain[0])
        except MeshpassError as error:
            raise AuthenticationError(str(error)) from None
        if identity.trust_domain != trust_domain:
            raise AuthenticationError(f"{identity} is outside the trust domain {trust_domain}")
        return identity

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
