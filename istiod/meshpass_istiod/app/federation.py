"""Builds SPIFFE federation: the bundles of other trust domains, and this mesh's endpoint."""

import socket
from typing import NamedTuple

from prometheus_client import REGISTRY

from meshpass._internal.addresses import listen
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import Scope
from meshpass._internal.watched import Watched
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState, shared_document
from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.self_issued import SelfIssued
from meshpass_istiod.ca.trust_bundle.federation.bundles import FederatedBundles
from meshpass_istiod.ca.trust_bundle.federation.endpoint import BundleEndpoint, endpoint_id
from meshpass_istiod.ca.trust_bundle.federation.store import PLACE, FederationStore
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.inject.tls import webhook_tls
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.serving.serving_certificate import MountedCertificate
from meshpass_istiod.settings.federation import FederationSettings

log = get_logger("federation")

_HINTS_OF_NOTICE = 3  # as the SPIFFE standard recommends


class EndpointPort(NamedTuple):
    listener: socket.socket
    web_certificate: MountedCertificate | None  # with none, the profile is https_spiffe
    refresh_hint: int


def listen_for_federation(parts: Assembly, scope: Scope) -> EndpointPort | None:
    flags, hint = parts.flags, FederationSettings(parts.variables).refresh_hint
    chain, key = flags.bundleEndpointCertFile, flags.bundleEndpointKeyFile
    if (chain or key) and not (chain and key and flags.bundleEndpointAddr):
        raise MeshpassError(
            "--bundleEndpointCertFile and --bundleEndpointKeyFile go together, "
            "and need --bundleEndpointAddr"
        )
    if not flags.bundleEndpointAddr:
        return None
    if not (chain or parts.settings.has_ca):
        raise MeshpassError(
            "ENABLE_CA_SERVER is false, so --bundleEndpointAddr needs a certificate",
            "Give --bundleEndpointCertFile and --bundleEndpointKeyFile.",
        )
    mounted = MountedCertificate(chain, key, chain) if chain else None
    listener = scope.hold_sync(listen(flags.bundleEndpointAddr, "--bundleEndpointAddr"))
    return EndpointPort(listener, mounted, hint)


async def start_federation(
    parts: Assembly,
    port: EndpointPort | None,
    keys: Keys,
    ca_state: CaState,
    mesh: Watched[MeshConfig],
) -> FederatedBundles:
    # Each revision has mesh settings of its own.
    store = FederationStore(shared_document(parts, PLACE._replace(name=parts.revised(PLACE.name))))
    jwt_keys, allowed = ca_state.jwt_keys, AuthnSettings(parts.variables).allowed_networks
    bundles = FederatedBundles(
        mesh, jwt_keys.mesh_roots, jwt_keys.foreign, store, allowed, parts.clock
    )
    REGISTRY.register(bundles)
    parts.checks.append(bundles.why_unready)
    parts.run(bundles.run())
    if port:
        no_keys: Watched[tuple[PublicKey, ...] | None] = Watched(())
        published = jwt_keys.published if parts.settings.has_ca else no_keys
        endpoint = BundleEndpoint(keys.roots, published, port.refresh_hint, store, parts.clock)
        mounted, name = port.web_certificate, endpoint_id(mesh.value.trust_domain)
        tls = webhook_tls(mounted or SelfIssued(keys, [name], parts.clock))
        parts.run(endpoint.run(), *([mounted.run()] if mounted else []))
        await parts.hold(serving_routes(port.listener, endpoint.routes(), tls))
        ca_state.tracker.federation_notice.seconds = _HINTS_OF_NOTICE * port.refresh_hint
        profile = "https_web" if mounted else f"https_spiffe, as {name}"
        log.info("serving the bundle on %s (%s)", parts.flags.bundleEndpointAddr, profile)
    return bundles
