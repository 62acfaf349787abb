"""Turns a call's credential into an identity, for the CA and for discovery alike."""

import grpc
from cryptography import x509

from meshpass._internal import rpc
from meshpass._internal.certificates import expires_at, spiffe_id_of
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tls_front import TlsFront
from meshpass_istiod.authn.caller import AuthenticationError, Caller
from meshpass_istiod.authn.tokens import TokenKey

log = get_logger("authn")


class Authenticator:
    def __init__(
        self, front: TlsFront, tokens: TokenKey | None, trust_domain: str, clock: Clock
    ) -> None:
        self._front = front
        self._tokens = tokens
        self._trust_domain = trust_domain
        self._clock = clock

    async def identify(self, context: rpc.Context) -> Caller:
        """The caller's identity. Otherwise the call ends, and is told which check failed."""
        try:
            return await self.authenticate(context)
        except AuthenticationError as error:
            log.warning("refused a caller from %s: %s", error.address, error)
            await context.abort(error.code, str(error))

    async def authenticate(self, context: rpc.Context) -> Caller:
        """Raises AuthenticationError, and leaves it to the caller to log and to end the call."""
        connection = self._front.connection_of(context.peer())
        if connection is None:
            raise AuthenticationError("the call bypassed the TLS front")
        certificate, address = connection.certificate, connection.address
        if certificate and self._clock.now() >= expires_at(certificate):
            # Not UNAUTHENTICATED: clients retry this, and a new connection shows a new certificate.
            connection.close_soon()
            expired = "this connection's client certificate has expired"
            raise AuthenticationError(expired, grpc.StatusCode.UNAVAILABLE, address)
        try:
            if certificate:
                return Caller(self._by_certificate(certificate), address=address)
            return Caller(self._by_token(rpc.header(context, "authorization")), address=address)
        except MeshpassError as error:
            raise AuthenticationError(str(error), address=address) from None

    def _by_certificate(self, certificate: x509.Certificate) -> SpiffeId:
        identity = spiffe_id_of(certificate)
        if identity.trust_domain != self._trust_domain:
            raise MeshpassError(f"{identity} is outside the trust domain {self._trust_domain}")
        return identity

    def _by_token(self, authorization: str) -> SpiffeId:
        scheme, _, token = authorization.partition(" ")
        if scheme != "Bearer" or not token or not self._tokens:
            raise MeshpassError("the call has neither a bearer token nor a client certificate")
        return self._tokens.verify(token, self._trust_domain, self._clock.now())
