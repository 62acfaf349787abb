"""Builds the JWT keys, the server that signs with them, and the port for OIDC discovery."""

import socket

from meshpass._internal.addresses import listen
from meshpass._internal.errors import MeshpassError
from meshpass._internal.scope import Scope
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.ca.keys.jwt_keyring import KeyPolicy
from meshpass_istiod.ca.keys.jwt_keys import JwtKeys
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.server.jwt_signing import JwtService
from meshpass_istiod.storage.documents import SharedDocument


def listen_for_oidc(parts: Assembly, scope: Scope) -> socket.socket | None:
    has_url = bool(parts.jwt_settings.issuer_url)
    if has_url and not parts.settings.has_ca:
        raise MeshpassError(
            "MESHPASS_JWT_ISSUER is set, but with ENABLE_CA_SERVER=false istiod signs no JWT-SVID"
        )
    if not parts.flags.oidcAddr:
        return None
    if not has_url:
        raise MeshpassError("--oidcAddr needs the issuer's URL", "Set MESHPASS_JWT_ISSUER.")
    return scope.hold_sync(listen(parts.flags.oidcAddr, "--oidcAddr"))


def start_jwt_keys(
    parts: Assembly, keys: Keys, document: SharedDocument, trust_domain: str
) -> JwtKeys:
    given, now = parts.jwt_settings, parts.steady_clock.ordering_time
    policy = KeyPolicy(given.algorithm, given.lifetime, given.key_lifetime, given.key_notice)
    jwt_keys = JwtKeys(document, keys, policy, trust_domain, now, parts.own_issuer.keys)
    if parts.settings.has_ca:
        parts.checks.append(jwt_keys.why_unready)
    parts.run(jwt_keys.run() if parts.settings.has_ca else jwt_keys.publish())
    return jwt_keys


def jwt_service(parts: Assembly, keys: JwtKeys, authenticator: Authenticator) -> JwtService:
    issuer = parts.own_issuer.name(authenticator.trust_domain)
    return JwtService(keys, authenticator, issuer, parts.jwt_settings.lifetime, parts.clock)
