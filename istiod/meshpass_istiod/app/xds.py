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
from meshpass_istiod.app.ca_records import Records
from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.autoregistration.registration import AutoRegistration
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.keeper import Credentials
from meshpass_istiod.serving.serving_certificate import ServingCertificate
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.roster import Roster
from meshpass_istiod.xds.server.service import DiscoveryService


def start_discovery(
    parts: Assembly,
    keys: Keys,
    serving: ServingCertificate,
    records: Records,
    mesh: Watched[MeshConfig],
) -> tuple[DiscoveryService, Inspector]:
    registry = Registry(parts, mesh)
    settings = AuthnSettings(parts.variables)
    issuer_keys = IssuerKeys(settings.allowed_networks, settings.key_refresh, parts.clock)
    credentials = Credentials(parts.cluster, parts.state, partial(IstiodKeys.of, keys, serving))
    publisher = Publisher(
        registry,
        mesh,
        keys.mesh_roots,
        records.revocations.in_force,
        issuer_keys,
        credentials,
        partial(Rules, domain=parts.flags.domain, local_gateways=parts.settings.local_gateways),
    )
    parts.checks.append(
        lambda: (
            None if publisher.snapshot else registry.why_unready() or "building the first snapshot"
        )
    )
    parts.run(registry.run(), issuer_keys.run(), credentials.run(), publisher.run())
    registration = AutoRegistration(parts, registry)
    roster, tracker = Roster(), records.tracker
    debug = Istioctl(parts.pod_name, publisher, roster).respond
    of_the_ca = partial(ca_expiries, keys, parts.settings.root_renewal)
    expiry = ExpiryMonitor(parts.clock, of_the_ca, credentials.expiries)
    expiry.add(lambda: expiries_of("root", mesh.value.extra_roots, "of the mesh's caCertificates"))
    parts.run(expiry.run())
    inspector = Inspector(
        parts.server, publisher, roster, tracker.ledger, parts.why_unready, expiry
    )
    REGISTRY.register(StatusMetrics(inspector, roster))
    streams = parts.drain.streams
    return DiscoveryService(
        publisher, registration, tracker.roll, streams, roster, debug
    ), inspector
