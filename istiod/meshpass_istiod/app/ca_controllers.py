"""Starts what the CA does besides signing: publishing the trust bundle, rotation and reporting."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.admin import replicas
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState
from meshpass_istiod.app.drain import ServerDrain
from meshpass_istiod.app.issuer_source import root_maker, serving_trial
from meshpass_istiod.authn.mesh_tokens import MeshTokens
from meshpass_istiod.ca.keys.keys import KeyringSource, Keys
from meshpass_istiod.ca.rotation.driver import Driver
from meshpass_istiod.ca.rotation.neighbours import Neighbours
from meshpass_istiod.ca.rotation.progress import Progress
from meshpass_istiod.ca.rotation.token_needs import MOST_LISTED, token_needs
from meshpass_istiod.ca.trust_bundle.publishing import ConfigMaps, RootsFile
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.kube.lease import Lease
from meshpass_istiod.replicas.report import CaReport, JoinFacts
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from meshpass_istiod.serving.serving_certificate import MountedCertificate, ServingCertificate


def start_ca_controllers(
    parts: Assembly,
    keys: Keys,
    serving: ServingCertificate,
    ca_state: CaState,
    tokens: MeshTokens | None,
    mesh: Watched[MeshConfig],
    federation_problems: Callable[[], list[str]],
) -> Callable[[], CaReport]:
    settings = parts.key_settings
    pod_name, server = parts.pod_name, parts.server
    cannot_rotate = _why_fixed(parts, keys)
    driver = None if cannot_rotate else _driver(parts, keys, ca_state, mesh.value)
    if driver and parts.cluster:
        revision = parts.settings.revision
        reports = ReplicaStatusStore(parts.cluster.api, parts.namespace, parts.clock).reports
        driver.neighbours = Neighbours(
            parts.cluster, keys, reports, revision, pod_name, parts.clock
        )
        parts.run(driver.neighbours.run())
    outages: list[Outage] = [ca_state.revocations.outage, ca_state.tracker.outage]
    outages += [ca_state.revocations.backup_outage, ca_state.jwt_keys.outage]
    outages += [part.outage for part in (driver, tokens) if part]
    publishers: list[RootsFile | ConfigMaps] = []
    if parts.state:
        publishers.append(roots_file := RootsFile(parts.state, keys))
        with suppress(MeshpassError):  # which `run` reports
            roots_file.write()
        parts.run(roots_file.run())
    if parts.cluster and parts.settings.has_ca:
        publishers.append(config_maps := ConfigMaps(parts.cluster, keys, settings))
        # Named for what it protects, so that only writers of the same ConfigMap compete.
        name = f"meshpass-{settings.roots_map}"
        seconds, is_aside = settings.lease_seconds, parts.staleness.is_aside
        lease = Lease(
            parts.cluster.api, parts.namespace, name, server, seconds, lambda: is_aside.value
        )
        if driver:
            driver.lagging_namespaces = config_maps.lagging
        outages.append(lease.outage)
        parts.run(_lead(lease, keys, config_maps, driver, parts.drain))
    elif driver:
        parts.run(driver.run())

    def report() -> CaReport:
        problems = [*(item.problem for item in publishers), *(item.reason for item in outages)]
        problems += [*parts.staleness.problems(), *federation_problems()]
        others = driver.neighbours.found if driver and driver.neighbours else ()
        keyring, ledger = keys.keyring.value, ca_state.tracker.ledger
        needs = token_needs(keyring, ledger, has_mesh_tokens=bool(tokens)) if keyring else {}
        if others and driver and keyring and driver.is_ending(keyring):
            problems.append("the root is due for rotation, but another control plane shares it")
        if driver and keyring:
            problems.append(driver.why_waiting(keyring))
        if (issuer := keys.issuer.value) and parts.clock.now() < issuer.expiry:
            problems.append(issuer.why_untimely(parts.clock.now()))  # CaReport names an expiry
        progress = ca_state.tracker.progress()
        return msgspec.structs.replace(
            CaReport.of(server, keys, problems, parts.clock.now()),
            trust_domains=[*mesh.value.trust_domains],
            progress=driver.with_outcomes(progress) if driver else progress,
            cannot_rotate=cannot_rotate,
            holders=ca_state.tracker.holdings(),
            revoked=ca_state.revocations.listed,
            revision=parts.settings.revision,
            shared_with=others,
            is_ready=not parts.why_unready(),
            streams=parts.connections.counts(),
            token_key_epoch=tokens.key.epoch if tokens else None,
            token_needs={
                str(workload): str(needs[workload]) for workload in islice(needs, MOST_LISTED)
            },
            token_needs_unlisted=max(len(needs) - MOST_LISTED, 0),
            join=JoinFacts.of(serving, keys, is_in_cluster=bool(parts.cluster)),
        )

    return report


async def _lead(
    lease: Lease, keys: Keys, config_maps: ConfigMaps, driver: Driver | None, drain: ServerDrain
) -> None:
    async def work() -> None:
        await first_of(config_maps.run(), *([driver.run()] if driver else []))

    await keys.roots.wait_for(bool)  # a replica with nothing to publish must not lead
    await first_of(lease.lead(work), drain.begun.wait())  # another leads while this one drains


def _why_fixed(parts: Assembly, keys: Keys) -> str:
    if not parts.settings.has_ca:
        return "ENABLE_CA_SERVER is false, so the root is another CA's"
    if not isinstance(keys.source, KeyringSource):
        return f"istiod signs with the files in {keys.source.origin}, which are yours to replace"
    if MountedCertificate.find(parts.flags):
        return "istiod's serving certificate is mounted, and would not follow the root"
    return ""


def _driver(parts: Assembly, keys: Keys, ca_state: CaState, mesh: MeshConfig) -> Driver:
    ask_all: replicas.InStatusStore | replicas.InStateDirectory
    if parts.cluster:
        ask_all = replicas.InStatusStore(
            ReplicaStatusStore(parts.cluster.api, parts.namespace, parts.clock)
        )
    else:
        assert parts.state is not None  # the command line needs one or the other
        ask_all = replicas.InStateDirectory(parts.state)

    async def reports() -> list[Progress | None]:
        return [
            *await ask_all(),
            ca_state.tracker.progress(),
        ]  # its own, should it fail to publish it

    assert isinstance(keys.source, KeyringSource)
    new_root, fraction = root_maker(parts, mesh.trust_domain), parts.settings.root_renewal
    driver = Driver(keys.source, ca_state.orders, reports, new_root, fraction, parts.steady_clock)
    driver.verify_issuer = serving_trial(parts, mesh)
    if isinstance(ask_all, replicas.InStatusStore):
        driver.heard_from = lambda: ask_all.heard_from
    return driver
