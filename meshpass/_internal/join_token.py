"""The text of a join token, which says where the CA is and how to verify it.

It has three parts, as a JWT does, and JWT's names for its identity and expiry, so that any agent
can describe it. It is not signed: istiod knows it by its digest, and believes only its own record.
"""

import base64
import hashlib
import json
import secrets
from typing import Any, NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from meshpass._internal.addresses import Address
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.paths import TOKEN_AUDIENCE
from meshpass._internal.spiffe_id import SpiffeId

_PREFIX, _VERSION = "meshpass-join-", "1"
_LAST_YEAR_9999 = 253_402_300_799


def is_join_token(text: str) -> bool:
    return text.startswith(_PREFIX)


def digest_of(text: str) -> str:
    """Names a token without giving it away."""
    return hashlib.sha256(text.encode()).hexdigest()


class JoinTarget(NamedTuple):
    """The public part of a join token: the CA's address and roots, and the identity to expect."""

    address: Address
    roots: Certificates
    identity: SpiffeId

    def fields(self) -> dict[str, Any]:
        roots = [base64.b64encode(root.public_bytes(Encoding.DER)).decode() for root in self.roots]
        return {"address": str(self.address), "roots": roots, "identity": str(self.identity)}

    @classmethod
    def of_fields(cls, fields: dict[str, Any]) -> Self:
        """Raises ValueError, LookupError or TypeError if a field is bad."""
        try:
            roots = [x509.load_der_x509_certificate(base64.b64decode(r)) for r in fields["roots"]]
        except x509.InvalidVersion as error:
            raise ValueError(error) from None
        if not roots:
            raise ValueError("there is no root")
        address = Address.parse_remote(fields["address"])
        return cls(address, tuple(roots), SpiffeId.parse(fields["identity"]))


class JoinToken(NamedTuple):
    """What a join token says of itself."""

    target: JoinTarget
    expiry: int

    def new_text(self) -> str:
        """Returns a token with a new secret."""
        _, namespace, service_account = self.target.identity
        claims = {
            "iss": "meshpass",
            "aud": [TOKEN_AUDIENCE],
            "sub": f"system:serviceaccount:{namespace}:{service_account}",
            "exp": self.expiry,
            "secret": secrets.token_urlsafe(32),
            **self.target.fields(),
        }
        body = base64.urlsafe_b64encode(json.dumps(claims, separators=(",", ":")).encode())
        head = f"{_PREFIX}{_VERSION}.{body.decode().rstrip('=')}"
        return f"{head}.{_checksum(head)}"

    @classmethod
    def parse(cls, text: str, name: str = "the join token") -> Self:
        """`name` is how an error calls the token. No error quotes it."""
        version, _, rest = text.removeprefix(_PREFIX).partition(".")
        if version != _VERSION and version.isdecimal() and len(version) < 4:
            raise MeshpassError(
                f"{name} has format version {version}, and this release reads version {_VERSION}",
                "Run the release that made it, or a later one.",
            )
        head, _, checksum = text.rpartition(".")
        try:
            if checksum != _checksum(head):
                raise ValueError("wrong checksum")
            claims = json.loads(base64.urlsafe_b64decode(rest.partition(".")[0] + "=="))
            if not 0 <= (expiry := int(claims["exp"])) <= _LAST_YEAR_9999:
                raise ValueError("not a time")
            return cls(JoinTarget.of_fields(claims), expiry)
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise MeshpassError(
                f"{name} is damaged: it was cut short or changed", "Copy it again, as one line."
            ) from None


def _checksum(head: str) -> str:
    """It tells a bad copy from a token of another mesh, and is no protection."""
    return digest_of(head)[:8]
