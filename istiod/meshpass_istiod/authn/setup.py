"""Builds the authenticator from the settings."""

from meshpass._internal.tls_front import TlsFront
from meshpass._internal.watched import Watched
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.config.mesh_config import MeshConfig


def load_token_key(parts: Assembly) -> TokenKey | None:
    """Before the root is published, as that file says that every record exists."""
    return TokenKey.load_or_create(parts.state) if parts.state else None


def start_authenticator(
    parts: Assembly, front: TlsFront, tokens: TokenKey | None, keys: Keys, mesh: Watched[MeshConfig]
) -> Authenticator:
    return Authenticator(front, tokens, mesh.value.trust_domain, parts.clock)
