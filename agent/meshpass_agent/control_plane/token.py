"""The bearer token. It is sent as it is on disk, and only the server verifies its claims."""

import base64
import json
import re
from pathlib import Path
from typing import Any

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_text
from meshpass._internal.join_token import is_join_token

MAX_TOKEN_BYTES = 64 * 1024
_LAST_YEAR_9999 = 253_402_300_799
_MESH_ISSUER = "meshpass"
_SUBJECT_PREFIX = "system:serviceaccount:"


class TokenFile:
    """The file of the bearer token, which is read again for each call."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def authorization(self) -> str | None:
        """Returns the header's value.

        With no usable token there is none, and `describe` says why.
        """
        try:
            return f"Bearer {self.read()}"
        except MeshpassError:
            return None

    def claims(self) -> dict[str, Any]:
        """Returns the unverified claims, or none unless the file holds a JWT."""
        try:
            return claims_of(self.read())
        except MeshpassError:
            return {}

    def expiry(self) -> float | None:
        return _expiry_in(self.claims())

    def mesh_service_account(self) -> tuple[str, str] | None:
        """Returns the namespace and service account, if this is a mesh token."""
        claims = self.claims()
        return service_account_in(claims) if claims.get("iss") == _MESH_ISSUER else None

    def why_unusable(self) -> str | None:
        try:
            self.read()
        except MeshpassError as error:
            return str(error)
        return None

    def describe(self, now: float) -> str:
        try:
            claims = claims_of(token := self.read())
        except MeshpassError as error:
            return f"no token was sent: {error}"
        if is_join_token(token):
            return f"its token file is {self._path}"
        if not claims:
            return f"the token in {self._path} is not a JWT, so its audience and expiry are unknown"
        audience = claims.get("aud", "none")
        audiences = ", ".join(map(str, audience)) if isinstance(audience, list) else str(audience)
        if (expiry := _expiry_in(claims)) is None:
            ending = "has no expiry"
        else:
            ending = f"{'expired' if expiry <= now else 'expires'} at {format_time(expiry)}"
        return f"the token in {self._path} has the audience {audiences[:200]} and {ending}"

    def read(self) -> str:
        if self._path is None:
            raise MeshpassError("the agent has joined, and needs a new token to join again")
        token = read_text(self._path, MAX_TOKEN_BYTES).strip()
        if not token:
            raise MeshpassError(f"{self._path} is empty")
        # gRPC would refuse such a header with an error that quotes it.
        if not re.fullmatch(r"[ -~]+", token):
            raise MeshpassError(f"{self._path} must hold the token alone, as one line of ASCII")
        return token


class FixedToken(TokenFile):
    """A token as it was once read, whatever its file holds by now."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path)
        self._text = text

    def read(self) -> str:
        return self._text


def claims_of(token: str) -> dict[str, Any]:
    try:
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}


def service_account_in(claims: dict[str, Any]) -> tuple[str, str] | None:
    subject = str(claims.get("sub"))
    namespace, _, name = subject.removeprefix(_SUBJECT_PREFIX).partition(":")
    return (namespace, name) if subject.startswith(_SUBJECT_PREFIX) else None


def _expiry_in(claims: dict[str, Any]) -> float | None:
    expiry = claims.get("exp")
    return expiry if isinstance(expiry, int | float) and 0 <= expiry <= _LAST_YEAR_9999 else None
