"""Builds discovery from the settings."""

from functools import partial

from prometheus_client import REGISTRY

from meshpass._internal.expiry import ExpiryMonitor, expiries_of
from meshpass._internal.watched import Watched
from meshpass_istiod.admin.status.expiries import ca_expiries
from meshpass_istiod.admin.status.inspector import Inspector
from meshpass_istiod.admin.status.istioctl import Istioctl
from meshpass_istiod.admin.status.metrics import StatusMetrics
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState
from meshpass_istiod.app.gateway_controller import run_gateway_controller
from meshpass_istiod.app.webhooks import follow_injectors
from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.autoregistration.entry_store import EntryStore
from meshpass_istiod.autoregistration.registration import AutoRegistration
from meshpass_istiod.autoregistration.returning_vms import ReturningVms
from meshpass_istiod.autoregistration.settings import RegistrationSettings
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.controller import Credentials
from meshpass_istiod.serving.loop_lag import measure_lag
from meshpass_istiod.serving.serving_certificate import ServingCertificate
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.xds.server.ads_service import DiscoveryService
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.publisher import Publisher


async def start_discovery(
    parts: Assembly,
    keys: Keys,
    serving: ServingCertificate,
    ca_state: CaState,
    mesh: Watched[MeshConfig],
    mesh_roots: Watched[MeshRoots],
) -> tuple[DiscoveryService, Inspector, Registry]:
    revision = parts.settings.revision if "REVISION" in parts.settings.origins else None
    registry = Registry(
        mesh,
        parts.flags.configDir,
        parts.cluster,
        parts.flags.domain,
        revision,
        has_gateway_api=parts.settings.has_gateway_api,
    )
    settings = AuthnSettings(parts.variables)
    issuer_keys = IssuerKeys(settings.allowed_networks, settings.key_refresh, parts.clock)
    if parts.settings.has_ca:
        issuer_keys.own = dict.fromkeys(
            parts.own_issuer.sources(mesh.value.trust_domain), parts.own_issuer
        )
    credentials = Credentials(parts.cluster, parts.state, partial(IstiodKeys.of, keys, serving))
    publisher = Publisher(
        registry,
        mesh,
        mesh_roots,
        ca_state.revocations.in_force,
        issuer_keys,
        credentials,
        partial(Rules, domain=parts.flags.domain, local_gateways=parts.settings.local_gateways),
        keys.serial_secrets,
    )
    parts.checks.append(
        lambda: (
            None if publisher.snapshot else registry.why_unready() or "building the first snapshot"
        )
    )
    parts.run(measure_lag())
    await registry.load()
    parts.run(registry.run(), issuer_keys.run(), credentials.run(), publisher.run())
    parts.run(publisher.copies.run())
    injectors = follow_injectors(parts)
    if parts.cluster and parts.settings.has_gateway_api:
        parts.run(run_gateway_controller(parts, publisher, mesh, revision, injectors))
    registration = _start_registration(parts, registry)
    connections, ledger = parts.connections, ca_state.tracker.ledger
    debug = Istioctl(parts.pod_name, publisher, connections).respond
    of_the_ca = partial(ca_expiries, keys, parts.settings.root_renewal)
    expiry = ExpiryMonitor(parts.clock, of_the_ca, credentials.expiries)
    expiry.add(lambda: expiries_of("root", mesh.value.fixed_roots, "of the mesh's caCertificates"))
    parts.run(expiry.run())
    label_problems = injectors.problems if injectors else tuple
    inspector = Inspector(
        parts.server, publisher, connections, ledger, parts.why_unready, expiry, label_problems
    )
    REGISTRY.register(StatusMetrics(inspector, connections))
    vms = ReturningVms(ledger, registry, registration.known_vms)
    parts.run(vms.run())
    service = DiscoveryService(publisher, registration, vms.are_back, connections, ledger, debug)
    return service, inspector, registry


def _start_registration(parts: Assembly, registry: Registry) -> AutoRegistration:
    settings = RegistrationSettings(parts.variables)
    store = EntryStore(parts.cluster.api if parts.cluster else None, registry, parts.clock)
    registration = AutoRegistration(settings, registry, store, parts.server, parts.clock)
    parts.run(registration.run())
    return registration
