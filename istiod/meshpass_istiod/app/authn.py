"""Builds the authenticator from the settings."""

from meshpass._internal.tls_front import TlsFront
from meshpass._internal.watched import Watched
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.authn.client_certificates import ClientCertificateVerifier
from meshpass_istiod.authn.join_tokens import JoinTokens
from meshpass_istiod.authn.kubernetes import ServiceAccounts
from meshpass_istiod.authn.mesh_tokens import MeshTokens
from meshpass_istiod.authn.oidc import OidcTokens
from meshpass_istiod.authn.oidc_issuers import OidcIssuers
from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.ledger import Ledger
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter


def load_token_key(parts: Assembly) -> TokenKey | None:
    """Call it before the root is published, as that file says that all state files exist."""
    return TokenKey.load_or_create(parts.state) if parts.state else None


def start_mesh_tokens(
    parts: Assembly, key: TokenKey | None, keys: Keys, ledger: Ledger
) -> MeshTokens | None:
    if not (parts.state and key):
        return None
    tokens = MeshTokens(parts.state, key, keys.keyring, ledger)
    parts.checks.append(tokens.why_unready)
    parts.run(tokens.run())
    return tokens


def start_authenticator(
    parts: Assembly,
    front: TlsFront,
    limiter: ConnectionLimiter,
    tokens: MeshTokens | None,
    keys: Keys,
    ca_state: CaState,
    mesh: Watched[MeshConfig],
) -> Authenticator:
    settings, clock = AuthnSettings(parts.variables), parts.clock
    rule = settings.jwt_rule
    oidc = OidcTokens(rule, settings.allowed_networks, clock) if rule else None
    accounts = ServiceAccounts(parts.cluster, settings.audiences, clock) if parts.cluster else None
    parts.run(*(issuer.keys.run() for issuer in (oidc, accounts) if issuer))
    issuers = OidcIssuers(mesh, settings.allowed_networks, clock)
    parts.run(issuers.run())
    return Authenticator(
        front,
        limiter,
        ClientCertificateVerifier(keys, settings.renewal_window),
        keys,
        tokens,
        JoinTokens(ca_state.join_records, keys, clock),
        oidc,
        issuers,
        accounts,
        ca_state.revocations,
        mesh.value.trust_domain,
        clock,
    )
