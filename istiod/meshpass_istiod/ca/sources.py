"""Chooses the CA's keys: the operator's files, the cluster's Secret, or the state directory's."""

from collections.abc import Callable

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.ca.keys import FixedIssuer, IssuerSource
from meshpass_istiod.ca.plugged_in import PluggedIn, holds_issuer
from meshpass_istiod.ca.secret_root import SecretRoot
from meshpass_istiod.ca.stored_root import RECORD, StoredRoot


def root_maker(parts: Assembly, trust_domain: str) -> Callable[[], Issuer]:
    return lambda: Issuer.self_signed(trust_domain, parts.clock.now(), parts.settings.root_ttl)


def issuer_source(parts: Assembly, trust_domain: str) -> IssuerSource:
    settings, state, new_root = parts.settings, parts.state, root_maker(parts, trust_domain)
    if not settings.has_ca:
        return FixedIssuer(None, "the serving certificate's root")
    if holds_issuer(settings.issuer_folder):
        return PluggedIn(
            settings.issuer_folder, trust_domain, parts.clock, roots_may_change=settings.multi_root
        )
    if parts.cluster and state and state.holds(RECORD):
        raise MeshpassError(
            f"{state.path} holds a root, and with --kubeconfig the root is the cluster's",
            "Leave out one of the two flags, or give an empty --state-dir.",
        )
    if parts.cluster:
        return SecretRoot(parts.cluster, parts.key_settings, new_root, parts.clock)
    assert state is not None  # the command line needs one or the other
    return StoredRoot(state, new_root)
