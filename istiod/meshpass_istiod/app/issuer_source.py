"""Chooses the CA's keys: the operator's files, the cluster's Secret, or the state directory's."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NoReturn

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.messages import PinRefusedError
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.issuer import Issuer, RootMaker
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
from meshpass_istiod.ca.keys.self_issued import permitted_hosts
from meshpass_istiod.ca.keys.stored_root import RECORD, StoredRoot, note_mounted_issuer
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.serving.serving_certificate import MountedCertificate

_PIN_RETRY_SECONDS = 1


def root_maker(parts: Assembly, trust_domain: str) -> RootMaker:
    def make(hsm_key: HsmKey | None = None) -> Issuer:
        """While the clock is in doubt, the root is valid whichever reading is right."""
        earliest, latest = sorted(parts.steady_clock.read())
        lifetime = parts.settings.root_ttl + latest - earliest
        return Issuer.self_signed(trust_domain, earliest, lifetime, hsm_key)

    return make


def serving_hosts(parts: Assembly, mesh: MeshConfig) -> list[str]:
    """Every name by which an agent may reasonably dial this server."""
    bound = parts.flags.secureGRPCAddr.host
    return [
        "istiod.istio-system.svc",  # what agents verify when they dial localhost
        *(f"{name}.{parts.namespace}.svc" for name in ("istiod", "istiod-remote", "istio-pilot")),
        f"{parts.revised('istiod')}.{parts.namespace}.svc",
        *("localhost", "127.0.0.1", "::1"),
        *([] if bound in ("", "0.0.0.0", "::") else [bound]),
        Address.parse(mesh.default_config.discovery_address).host,
        *parts.settings.custom_hosts,
    ]


def serving_trial(parts: Assembly, mesh: MeshConfig) -> Callable[[Issuer], object]:
    """Returns a check that an issuer can sign istiod's own certificate, if it will have to."""
    if MountedCertificate.find(parts.flags):
        return bool
    hosts = sorted(set(serving_hosts(parts, mesh)))
    return lambda issuer: permitted_hosts(issuer, hosts, parts.clock.now())


async def issuer_source(parts: Assembly, mesh: MeshConfig) -> IssuerSource:
    """It waits out a refused PIN, as each restart would try it again until the token locked."""
    outage = Outage(get_logger("ca"), "cannot make the root", "the token has taken the PIN")
    parts.checks.append(lambda: outage.reason)
    while True:
        try:
            source = _chosen_source(parts, mesh)
        except PinRefusedError as error:
            outage.report(error)
            await asyncio.sleep(_PIN_RETRY_SECONDS)
        else:
            outage.clear()
            return source


def _chosen_source(parts: Assembly, mesh: MeshConfig) -> IssuerSource:
    settings, trust_domain = parts.settings, mesh.trust_domain
    if not settings.has_ca:
        return FixedIssuer(None, "the serving certificate's root")
    _verify_variables(parts)
    folder = settings.issuer_folder
    with _naming_the_setting():
        contents = contents_of(folder, is_required=_needs_issuer(parts))
    if contents is not FolderContents.ISSUER:
        return _own_root(parts, trust_domain, is_mounted=contents is FolderContents.GENERATED_ROOT)
    trial = serving_trial(parts, mesh)
    with _naming_the_setting():
        mounted = PluggedIn(
            folder, trust_domain, parts.clock, roots_may_change=settings.multi_root, verify=trial
        )
    if parts.state:
        parts.run(note_mounted_issuer(parts.state, folder))
    return mounted


def _own_root(parts: Assembly, trust_domain: str, *, is_mounted: bool) -> IssuerSource:
    """`is_mounted` says that ROOT_CA_DIR shows a Secret with such a root, so one exists."""
    state, token = parts.state, HsmSettings(parts.variables).token

    def refuse() -> NoReturn:
        raise MeshpassError(
            f"{SETTING}: {parts.settings.issuer_folder} has the file {GENERATED_MARK}, so it "
            "stands for the Secret cacerts, and istiod finds no such Secret",
            f"To sign with the files themselves, remove {GENERATED_MARK}.",
        )

    def first_root() -> Issuer:
        return root_maker(parts, trust_domain)(HsmKey.generate(token) if token else None)

    def first_root_now() -> Issuer:
        """Nothing is served yet, so the start may wait for an HSM."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(first_root).result()

    new_root = refuse if is_mounted else first_root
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
    return StoredRoot(state, first_root_now if token else first_root)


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
    if SETTING not in variables:
        verify_spelling(variables)
    else:
        verify_not_empty(variables[SETTING])
