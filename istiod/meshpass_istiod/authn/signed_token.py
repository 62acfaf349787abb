"""Reads and checks a JWT of any issuer.

PyJWT supplies the keys and the algorithms. Its `decode` costs several times the signature check,
so the claims are read here.
"""

import base64
import re
from collections.abc import Collection
from typing import Annotated, Any, NamedTuple, Self

import jwt
import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError

SUBJECT_PREFIX = "system:serviceaccount:"
# An issuer's clock may run ahead of ours. Kubernetes allows as much.
SKEW_SECONDS = 60

_COMPACT = re.compile(r"[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)
_Time = Annotated[float, msgspec.Meta(ge=0, le=253_402_300_799)]  # to the year 9999


class _Header(msgspec.Struct):
    alg: str
    kid: str = ""
    crit: list[str] | None = None


class TokenClaims(msgspec.Struct):
    iss: str = ""
    sub: str = ""
    aud: str | tuple[str, ...] = ()
    exp: _Time | None = None
    nbf: _Time = 0
    kubernetes: msgspec.Raw = msgspec.field(name="kubernetes.io", default=msgspec.Raw())


_read_header = msgspec.json.Decoder(_Header).decode
_read_claims = msgspec.json.Decoder(TokenClaims).decode


class VerifyingKey(NamedTuple):
    id: str
    algorithm: str  # the only one that this key is used with, whatever a token asks for
    public_key: Any


class SignedToken:
    """A parsed JWT. Its claims prove nothing until `is_signed_by` has passed."""

    def __init__(self, text: str, header: _Header, claims: TokenClaims, signature: bytes) -> None:
        self.text = text
        self.key_id = header.kid
        self.claims = claims
        self._algorithm = header.alg
        self._signature = signature

    @classmethod
    def parse(cls, text: str) -> Self:
        if not _COMPACT.fullmatch(text):
            raise AuthenticationError("the token is not a JWT")
        try:
            head, body, signature = (
                base64.urlsafe_b64decode(part + "==") for part in text.split(".")
            )
            header, claims = _read_header(head), _read_claims(body)
        except msgspec.ValidationError as error:  # it names types and fields, and no value
            raise AuthenticationError(f"the token is malformed: {error}") from None
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise AuthenticationError("the token is not a JWT") from None
        if header.crit is not None:
            raise AuthenticationError("the token needs an extension of JWT that is not supported")
        if not (claims.iss and claims.aud and claims.sub and claims.exp is not None):
            raise AuthenticationError("the token lacks its issuer, audience, subject or expiry")
        return cls(text, header, claims, signature)

    def is_signed_by(self, key: VerifyingKey) -> bool:
        if self._algorithm != key.algorithm:
            return False
        signed = self.text.rpartition(".")[0].encode()
        algorithm = jwt.get_algorithm_by_name(key.algorithm)
        return algorithm.verify(signed, key.public_key, self._signature)

    def verify_claims(self, audiences: Collection[str], trust_domain: str, now: float) -> SpiffeId:
        self.verify_audience_and_dates(audiences, now)
        return identity_of_subject(self.claims.sub, trust_domain)

    def all_claims(self) -> dict[str, Any]:
        try:
            body = base64.urlsafe_b64decode(self.text.split(".")[1] + "==")
            return msgspec.json.decode(body, type=dict[str, Any])
        except (ValueError, RecursionError):  # in a claim that `parse` skipped
            raise AuthenticationError("the token has a claim that cannot be read") from None

    def verify_audience_and_dates(self, audiences: Collection[str], now: float) -> None:
        claims = self.claims
        named = (claims.aud,) if isinstance(claims.aud, str) else claims.aud
        if not any(audience in audiences for audience in named):
            raise AuthenticationError(f"the token is not for the audience {' or '.join(audiences)}")
        if now >= (expiry := claims.exp or 0):
            raise AuthenticationError(f"the token expired at {format_time(expiry)}")
        if now + SKEW_SECONDS < claims.nbf:
            raise AuthenticationError("the token is not valid yet")


def identity_of_subject(subject: str, trust_domain: str) -> SpiffeId:
    namespace, _, service_account = subject.removeprefix(SUBJECT_PREFIX).partition(":")
    try:
        if subject.startswith(SUBJECT_PREFIX):
            return SpiffeId.of(trust_domain, namespace, service_account)
    except ValueError:
        pass
    raise AuthenticationError(f"the token's subject is not {SUBJECT_PREFIX}<namespace>:<account>")
