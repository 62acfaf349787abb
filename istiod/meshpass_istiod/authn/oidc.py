"""Tokens from the OpenID Connect issuer that JWT_RULE names."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from meshpass._internal.addresses import is_loopback
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError, UndecidedError
from meshpass_istiod.authn.fetcher import Fetcher
from meshpass_istiod.authn.published_keys import KeySet, PublishedKeys, SignatureVerdict
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.urls import LOOPBACK, Network, verify_no_downgrade
from meshpass_istiod.config.fields import parse_url

DISCOVERY_PATH = "/.well-known/openid-configuration"


class _RuleFields(msgspec.Struct):
    issuer: str = ""
    audiences: tuple[str, ...] = ()
    jwks_uri: str = ""
    jwks_uri_in_camel_case: str = msgspec.field(name="jwksUri", default="")


class OidcRule(NamedTuple):
    """The parsed value of JWT_RULE."""

    issuer: str
    audiences: tuple[str, ...]
    jwks_uri: str  # empty to find it by discovery

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            fields = msgspec.json.decode(text, type=_RuleFields)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"expected a JSON object: {error}") from None
        if not (fields.issuer and fields.audiences and all(fields.audiences)):
            raise ValueError("expected an issuer and at least one entry in audiences")
        rule = cls(
            fields.issuer, fields.audiences, fields.jwks_uri or fields.jwks_uri_in_camel_case
        )
        try:
            parse_url(rule.first_url)
        except ValueError:
            raise ValueError("expected an http or https URL in jwks_uri, or else issuer") from None
        return rule

    @property
    def first_url(self) -> str:
        return self.jwks_uri or self.issuer.removesuffix("/") + DISCOVERY_PATH


class OidcTokens:
    """Verifies the tokens of one OpenID Connect issuer."""

    def __init__(self, rule: OidcRule, allowed: Sequence[Network], clock: Clock) -> None:
        self.issuer = rule.issuer
        self.keys = PublishedKeys(rule.issuer, self._fetch_keys, clock)
        self._rule = rule
        # The operator may name this machine. A remote issuer may not lead to it.
        names_loopback = is_loopback(urlsplit(rule.first_url).hostname or "")
        self._fetcher = Fetcher((*allowed, *LOOPBACK) if names_loopback else allowed)

    async def verify(self, token: SignedToken, trust_domain: str, now: float) -> SpiffeId:
        identity = token.verify_claims(self._rule.audiences, trust_domain, now)
        await self.verify_signature(token)
        return identity

    async def verify_signature(self, token: SignedToken) -> None:
        verdict = await self.keys.judge(token)
        if verdict is SignatureVerdict.UNDECIDED:
            raise UndecidedError(f"the token's key is not known, and {self.issuer} cannot be asked")
        if verdict is not SignatureVerdict.SIGNED:
            raise AuthenticationError(f"the token was not signed by {self.issuer}")

    async def _fetch_keys(self) -> KeySet:
        if self._rule.jwks_uri:
            return KeySet.parse(self.issuer, await self._fetcher.get_object(self._rule.jwks_uri))
        return KeySet.parse(self.issuer, await discover_keys(self._fetcher, self.issuer))


async def discover_keys(fetcher: Fetcher, issuer: str) -> dict[str, Any]:
    url = issuer.removesuffix("/") + DISCOVERY_PATH
    document = await fetcher.get_object(url)
    jwks_uri = document.get("jwks_uri")
    if document.get("issuer") != issuer or not isinstance(jwks_uri, str):
        raise MeshpassError(f"{url} names another issuer, or no jwks_uri")
    verify_no_downgrade(url, jwks_uri)
    return await fetcher.get_object(jwks_uri)
