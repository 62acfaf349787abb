"""Turns a call's credential into an identity, for the CA and for discovery alike."""

from dataclasses import dataclass, field

import grpc

from meshpass._internal import rpc
from meshpass._internal.clock import Clock
from meshpass._internal.join_token import is_join_token
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.tls_front import FrontConnection, TlsFront
from meshpass_istiod.authn import tokens
from meshpass_istiod.authn.caller import AuthenticationError, Caller, UndecidedError
from meshpass_istiod.authn.client_certificates import ClientCertificateVerifier
from meshpass_istiod.authn.join_tokens import JoinTokens
from meshpass_istiod.authn.kubernetes import ServiceAccounts
from meshpass_istiod.authn.mesh_tokens import MeshTokens
from meshpass_istiod.authn.oidc import OidcTokens
from meshpass_istiod.authn.oidc_issuers import OidcIssuers
from meshpass_istiod.authn.pending_calls import PendingCalls
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.revocation.revocations import Revocations
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter

_REFUSALS = LimitedLog(get_logger("authn"), "refusals")


@dataclass(frozen=True)
class Authenticator:
    """Identifies a gRPC call's caller by its client certificate or its bearer token."""

    front: TlsFront
    limiter: ConnectionLimiter
    certificates: ClientCertificateVerifier
    keys: Keys
    mesh_tokens: MeshTokens | None
    join_tokens: JoinTokens
    oidc: OidcTokens | None
    oidc_issuers: OidcIssuers
    accounts: ServiceAccounts | None
    revocations: Revocations
    trust_domain: str
    clock: Clock
    pending: PendingCalls = field(default_factory=PendingCalls)

    async def identify(self, context: rpc.Context) -> Caller:
        """Returns the caller, or ends the call with the check that failed."""
        try:
            return await self.authenticate(context)
        except AuthenticationError as error:
            _REFUSALS.warning("refused a caller from %s: %s", error.address, error)
            await context.abort(error.code, str(error))

    async def authenticate(self, context: rpc.Context, *, is_for_csr: bool = False) -> Caller:
        """Raises AuthenticationError, and leaves it to the caller to log and to end the call."""
        connection = self.front.connection_of(context.peer())
        if connection is None:
            raise AuthenticationError("the call bypassed the TLS front")
        try:
            async with self.pending.counting():
                if connection.chain:
                    caller = await self._by_certificate(connection, is_for_csr)
                elif is_join_token(token := _bearer_token(context)):
                    caller = await self._by_join_token(token, is_for_csr)
                else:
                    caller = await self._by_token(SignedToken.parse(token))
            self.verify_not_revoked(caller)
            if refusal := self.limiter.authenticate(connection.socket, caller.identity):
                raise UndecidedError(refusal)
        except AuthenticationError as error:
            error.address = connection.address
            raise
        return caller._replace(address=connection.address)

    def verify_not_revoked(self, caller: Caller) -> None:
        if self.revocations.why_unready():
            raise UndecidedError("istiod has not read the revocations: see its /ready")
        if self.revocations.includes(caller.identity[1:]):
            raise AuthenticationError(
                f"{caller.identity} has been revoked", grpc.StatusCode.PERMISSION_DENIED
            )

    async def _by_certificate(self, connection: FrontConnection, is_for_csr: bool) -> Caller:
        now = self.clock.now()
        try:
            caller = self.certificates.verify(connection.chain, self.trust_domain, now, is_for_csr)
        except AuthenticationError:
            connection.close_soon()  # only a new connection can show a better certificate
            raise
        if self.accounts:
            await self.accounts.verify_exists(caller.identity, now)
        return caller

    async def _by_join_token(self, token: str, is_for_csr: bool) -> Caller:
        if not is_for_csr:  # only a CSR counts as a use
            raise AuthenticationError("a join token gets a certificate, and opens no xDS stream")
        caller = await self.join_tokens.verify(token, self.trust_domain)
        if self.accounts:
            await self.accounts.verify_exists(caller.identity, self.clock.now())
        return caller

    async def _by_token(self, token: SignedToken) -> Caller:
        """The issuer that a token claims chooses the one verifier that it must satisfy."""
        # Whoever receives one could otherwise replay it here, whichever issuer signed it.
        if token.claims.sub.lower().startswith("spiffe:"):
            raise AuthenticationError("the token is a JWT-SVID, which is no credential for istiod")
        issuer, now = token.claims.iss, self.clock.now()
        if self.mesh_tokens and issuer == tokens.ISSUER:
            if self.keys.why_unready():  # the keyring says which token key is in force
                raise UndecidedError("istiod has not loaded its keys: see its /ready")
            caller = self.mesh_tokens.verify(token, self.trust_domain, now)
            return caller._replace(checked_against=self.keys.compromised_at)
        # A rule that names the cluster's own issuer must not let a deleted pod in.
        entry = self.oidc_issuers.entry_for(issuer)
        is_for_rule = entry or (self.oidc is not None and issuer == self.oidc.issuer)
        if self.accounts and (not is_for_rule or await self.accounts.has_signed(token)):
            return await self.accounts.verify(token, self.trust_domain, now)
        if entry:
            return await self.oidc_issuers.verify(entry, token, self.trust_domain)
        if self.oidc and is_for_rule:
            return Caller(await self.oidc.verify(token, self.trust_domain, now))
        raise AuthenticationError("the token is not from an issuer that this mesh trusts")


def _bearer_token(context: rpc.Context) -> str:
    scheme, _, token = rpc.header(context, "authorization").partition(" ")
    if scheme != "Bearer" or not token:
        raise AuthenticationError("the call has neither a bearer token nor a client certificate")
    return token.strip()
