"""This mesh as an OpenID Connect issuer: its discovery document and its key set."""

from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from meshpass._internal.watched import Watched
from meshpass_istiod.authn.oidc import DISCOVERY_PATH
from meshpass_istiod.ca.keys.jwt_keys import PublishedJwtKeys
from meshpass_istiod.config.request_authentication.spec import KeySource

_KEYS_PATH = "/keys"
# A cache on the way must not keep a compromised key.
_HEADERS = {"Cache-Control": "no-cache", "Access-Control-Allow-Origin": "*"}


class OwnIssuer:
    """Everything that it serves comes from the operator's URL, and nothing from a request."""

    def __init__(self, url: str) -> None:
        """With no `url` it serves nothing."""
        self.keys: PublishedJwtKeys = Watched(None)
        self._url = url
        self._keys_url = url and url.removesuffix("/") + _KEYS_PATH

    def name(self, trust_domain: str) -> str:
        """Returns the `iss` claim of the mesh's JWT-SVIDs."""
        return self._url or f"spiffe://{trust_domain}"

    def sources(self, trust_domain: str) -> set[KeySource]:
        """Returns the ways in which a RequestAuthentication can name these keys."""
        by_url = {KeySource(self._keys_url, "")} if self._url else set()
        return {KeySource("", self.name(trust_domain)), *by_url}

    def key_set(self) -> dict[str, Any]:
        jwks = (key.jwk() for key in self.keys.value or ())
        algorithms = {"EC": "ES256", "RSA": "RS256"}
        return {"keys": [jwk | {"use": "sig", "alg": algorithms[jwk["kty"]]} for jwk in jwks]}

    def routes(self) -> list[web.RouteDef]:
        if not self._url:
            return []
        prefix = urlsplit(self._url).path.removesuffix("/")
        return [
            web.get(prefix + DISCOVERY_PATH, self._serve_document),
            web.get(prefix + _KEYS_PATH, self._serve_keys),
        ]

    async def _serve_document(self, _: web.Request) -> web.Response:
        document = {
            "issuer": self._url,
            "jwks_uri": self._keys_url,
            "authorization_endpoint": "",  # it is required, though nobody logs in here
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            # Both, since verifiers keep this list for longer than a change of algorithm takes.
            "id_token_signing_alg_values_supported": ["ES256", "RS256"],
            "claims_supported": ["iss", "sub", "aud", "iat", "exp", "jti"],
        }
        return web.json_response(document, headers=_HEADERS)

    async def _serve_keys(self, _: web.Request) -> web.Response:
        if self.keys.value is None:  # an empty set would make a verifier drop its good keys
            return web.Response(status=503, text="istiod has not loaded the JWT keys\n")
        return web.json_response(self.key_set(), headers=_HEADERS)
