"""Chooses the CA's keys: the operator's files, the cluster's Secret, or the state directory's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import GENERATED_MARK
from meshpass_istiod.ca.keys.issuer_folder import (
    SETTING,
    FolderContents,
    contents_of,
    verify_not_empty,
    verify_spelling,
)
from meshpass_istiod.ca.keys.keys import FixedIssuer, IssuerSource
from meshpass_istiod.ca.keys.plugged_in import PluggedIn
from meshpass_istiod.ca.keys.secret_root import SecretRoot
from meshpass_istiod.ca.keys.stored_root import RECORD, StoredRoot, note_mounted_issuer


def root_maker(parts: Assembly, trust_domain: str) -> Callable[[], Issuer]:
    return lambda: Issuer.self_signed(trust_domain, parts.clock.now(), parts.settings.root_ttl)


def issuer_source(parts: Assembly, trust_domain: str) -> IssuerSource:
    settings = parts.settings
    if not settings.has_ca:
        return FixedIssuer(None, "the serving certificate's root")
    _verify_variables(parts)
    folder = settings.issuer_folder
    with _naming_the_setting():
        contents = contents_of(folder, is_required=_needs_issuer(parts))
    if contents is not FolderContents.ISSUER:
        return _own_root(parts, trust_domain, is_mounted=contents is FolderContents.GENERATED_ROOT)
    with _naming_the_setting():
        mounted = PluggedIn(folder, trust_domain, parts.clock, roots_may_change=settings.multi_root)
    if parts.state:
        note_mounted_issuer(parts.state, folder)
    return mounted


def _own_root(parts: Assembly, trust_domain: str, *, is_mounted: bool) -> IssuerSource:
    """`is_mounted` says that ROOT_CA_DIR shows a Secret with such a root, so one exists."""
    state = parts.state

    def refuse() -> NoReturn:
        raise MeshpassError(
            f"{SETTING}: {parts.settings.issuer_folder} has the file {GENERATED_MARK}, so it "
            "stands for the Secret cacerts, and istiod finds no such Secret",
            f"To sign with the files themselves, remove {GENERATED_MARK}.",
        )

    new_root = refuse if is_mounted else root_maker(parts, trust_domain)
    if parts.cluster and state and state.holds(RECORD):
        raise MeshpassError(
            f"{state.path} holds a root, and with --kubeconfig the root is the cluster's",
            "Leave out one of the two flags, or give an empty --state-dir.",
        )
    if parts.cluster:
        return SecretRoot(parts.cluster, parts.key_settings, new_root, parts.clock)
    if is_mounted:
        refuse()
    assert state is not None  # the command line needs one or the other
    return StoredRoot(state, new_root)


@contextmanager
def _naming_the_setting() -> Iterator[None]:
    try:
        yield
    except MeshpassError as error:
        raise MeshpassError(f"{SETTING}: {error.cause}", error.remedy) from None


def _needs_issuer(parts: Assembly) -> bool:
    """A mount of the Secret that istiod is told to create is empty at first."""
    creates_secret = parts.cluster and parts.key_settings.creates_cacerts
    awaits_secret = creates_secret and parts.settings.issuer_folder.is_dir()
    return SETTING in parts.settings.origins and not awaits_secret


def _verify_variables(parts: Assembly) -> None:
    variables = parts.variables.values
    if variables.get("EXTERNAL_CA", "").strip():
        raise MeshpassError(
            "EXTERNAL_CA is not supported, and istiod would sign with its own key instead",
            "Unset it. For another CA, set ENABLE_CA_SERVER=false and give the agents CA_ADDR.",
        )
    if SETTING not in variables:
        verify_spelling(variables)
    else:
        verify_not_empty(variables[SETTING])
