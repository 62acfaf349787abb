"""Tokens from the issuers in the mesh's oidcIssuers, whose rules map claims to an identity."""

import asyncio
from collections.abc import Sequence
from typing import NoReturn

from meshpass._internal.clock import Clock
from meshpass._internal.dns_names import parse_dns_name
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.authn.caller import AuthenticationError, Caller, UndecidedError
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.authn.oidc import OidcRule, OidcTokens
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.urls import Network
from meshpass_istiod.config.mesh.oidc_issuers import OidcIssuer
from meshpass_istiod.config.mesh.settings import MeshConfig

_VERIFY_SECONDS = 12  # for two fetches; an issuer that is removed meanwhile never answers
_LONGEST_SUBJECT = 300


class OidcIssuers:
    """Follows the mesh's settings, and keeps the keys of each issuer that they name."""

    def __init__(self, mesh: Watched[MeshConfig], allowed: Sequence[Network], clock: Clock) -> None:
        self._mesh, self._allowed, self._clock = mesh, allowed, clock
        self._verifiers: dict[OidcRule, tuple[OidcTokens, asyncio.Task[NoReturn]]] = {}

    def entry_for(self, issuer: str) -> OidcIssuer | None:
        return next((item for item in self._mesh.value.oidc_issuers if item.issuer == issuer), None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            await at_each_change(lambda: self._follow(tasks), self._mesh)

    def _follow(self, tasks: asyncio.TaskGroup) -> None:
        wanted = set(map(_source_of, self._mesh.value.oidc_issuers))
        for source in self._verifiers.keys() - wanted:
            self._verifiers.pop(source)[1].cancel()
        for source in wanted - self._verifiers.keys():
            verifier = OidcTokens(source, self._allowed, self._clock)
            self._verifiers[source] = verifier, tasks.create_task(verifier.keys.run())

    async def verify(self, entry: OidcIssuer, token: SignedToken, trust_domain: str) -> Caller:
        token.verify_audience_and_dates(entry.audiences, self._clock.now())
        try:
            async with asyncio.timeout(_VERIFY_SECONDS):
                await self._verifiers[_source_of(entry)][0].verify_signature(token)
        except (KeyError, TimeoutError):
            raise UndecidedError(f"istiod does not have the keys of {entry.issuer} yet") from None
        claims, subject = token.all_claims(), token.claims.sub[:_LONGEST_SUBJECT]
        rule = next((rule for rule in entry.rules if rule.matches(claims)), None)
        if rule is None:
            raise AuthenticationError(
                f"no rule for {entry.issuer} in oidcIssuers matches the token of {subject!r}"
            )
        names = tuple(map(parse_dns_name, rule.dns_names))
        return Caller(
            SpiffeId.of(trust_domain, rule.namespace, rule.service_account),
            grant=Grant(names, rule.max_lifetime, is_renewable=False, opens_xds=False),
            evidence=(("oidc_issuer", entry.issuer), ("oidc_subject", subject)),
        )


def _source_of(entry: OidcIssuer) -> OidcRule:
    """An edit of the audiences or the rules keeps the keys that were fetched."""
    return OidcRule(entry.issuer, (), entry.jwks_uri)
