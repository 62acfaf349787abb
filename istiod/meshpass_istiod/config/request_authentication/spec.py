"""RequestAuthentication."""

from typing import Annotated, Any, NamedTuple

import msgspec

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.headers import (
    require_header_text,
    require_token,
    require_writable,
)
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.config.fields import Model, Name, check_duration, checked, parse_url, require
from meshpass_istiod.config.request_authentication.jwks import LEAST_RSA_BITS, usable_jwks

_STEPS_OF_A_KEY = 100


class KeySource(NamedTuple):
    """The location from which an issuer's keys are fetched."""

    uri: str  # empty to find it by OpenID discovery
    issuer: str  # only for that


class TokenHeader(Model, frozen=True):
    name: str
    prefix: str = ""

    def __post_init__(self) -> None:
        require_token(self.name, "name")
        require_header_text(self.prefix, "prefix")


class ClaimHeader(Model, frozen=True):
    header: str
    claim: Name

    def __post_init__(self) -> None:
        require_writable(self.header, "header")


class JwtRule(Model, frozen=True):
    """One issuer of tokens: its keys, where its tokens are found, and what is passed on."""

    issuer: str = ""
    audiences: tuple[Name, ...] = ()
    jwks_uri: str = ""
    jwks_uri_in_snake_case: str = msgspec.field(name="jwks_uri", default="")
    jwks: str = ""
    from_headers: tuple[TokenHeader, ...] = ()
    from_params: tuple[Name, ...] = ()
    from_cookies: tuple[Name, ...] = ()
    forward_original_token: bool = False
    output_payload_to_header: str = ""
    output_claim_to_headers: tuple[ClaimHeader, ...] = ()
    space_delimited_claims: tuple[Name, ...] = ()
    timeout: str = "5s"

    def __post_init__(self) -> None:
        sources = (self.jwks, self.jwks_uri, self.jwks_uri_in_snake_case)
        require(sum(map(bool, sources)) <= 1, "jwks", "give this or one jwksUri, and not both")
        check_duration("timeout", self.timeout)
        if self.output_payload_to_header:
            require_writable(self.output_payload_to_header, "outputPayloadToHeader")
        source = self.key_source
        if source and source.uri:
            checked(parse_url, "jwksUri", source.uri)
            return
        require(self.issuer, "issuer", "this is needed, unless there is a jwksUri")
        if self.jwks:
            msgspec.structs.force_setattr(self, "jwks", _inline_keys(self.jwks))

    @property
    def key_source(self) -> KeySource | None:
        uri = self.jwks_uri or self.jwks_uri_in_snake_case
        return None if self.jwks else KeySource(uri, "" if uri else self.issuer)

    @property
    def output_headers(self) -> list[str]:
        names = [self.output_payload_to_header, *(x.header for x in self.output_claim_to_headers)]
        return [name.lower() for name in names if name]


class RequestAuthentication(AccessPolicy, frozen=True):
    jwt_rules: Annotated[tuple[JwtRule, ...], msgspec.Meta(max_length=4096)] = ()


def _inline_keys(text: str) -> str:
    """No message quotes them, as they may be secrets."""
    try:
        document: Any = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("jwks: this is not JSON") from None
    budget.current().spend(len(text) // 8 + _STEPS_OF_A_KEY * text.count("{"), "jwks")
    try:
        keys = usable_jwks(document, takes_secrets=True)
    except ValueError as error:
        raise ValueError(f"jwks: {error}") from None
    require(keys, "jwks", f"no key can check a signature; RSA needs {LEAST_RSA_BITS} bits")
    return keys
