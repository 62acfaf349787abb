"""Starts the webhooks."""

import socket

from aiohttp import web

from meshpass._internal.addresses import listen
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import Scope
from meshpass._internal.watched import Watched
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.inject.admission import reviewing
from meshpass_istiod.inject.injector import Injector
from meshpass_istiod.inject.installed import FollowedInjectors
from meshpass_istiod.inject.metrics import counting_injections, counting_validations
from meshpass_istiod.inject.options import CONFIG_MAP, FollowedOptions
from meshpass_istiod.inject.plan import Site
from meshpass_istiod.inject.registration import MUTATING, VALIDATING, WebhookRegistration
from meshpass_istiod.inject.replica_counts import keep_count
from meshpass_istiod.inject.settings import WebhookSettings
from meshpass_istiod.inject.tls import webhook_tls
from meshpass_istiod.inject.validator import validate
from meshpass_istiod.inject.variable_maps import VariableMaps
from meshpass_istiod.kube.objects import VARIABLES_MAP
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.serving.serving_certificate import ServingCertificate
from meshpass_istiod.sources.registry import Registry

log = get_logger("webhook")


def listen_for_webhooks(parts: Assembly, scope: Scope) -> socket.socket | None:
    if not parts.flags.httpsAddr:
        return None
    if not parts.cluster:
        log.warning("--httpsAddr has no effect without a cluster")
        return None
    return scope.hold_sync(listen(parts.flags.httpsAddr, "--httpsAddr"))


def site_of(parts: Assembly) -> Site:
    names, revision = parts.key_settings, parts.settings.revision
    address = f"{parts.revised('istiod')}.{parts.namespace}.svc:15012"
    return Site(revision, address, parts.flags.domain, names.roots_map, names.crls_map)


def follow_injectors(parts: Assembly) -> FollowedInjectors | None:
    """An istiod with no webhook of its own has no tags, and may lack the permission."""
    if not (parts.cluster and WebhookSettings(parts.variables).injector):
        return None
    injectors = FollowedInjectors(parts.cluster)
    parts.run(injectors.informer.run())
    return injectors


async def start_webhooks(
    parts: Assembly,
    port: socket.socket,
    serving: ServingCertificate,
    mesh: Watched[MeshConfig],
    registry: Registry,
) -> None:
    assert parts.cluster
    settings, revision = WebhookSettings(parts.variables), parts.settings.revision
    options = FollowedOptions(parts.cluster, parts.revised(CONFIG_MAP))
    variables_map = parts.revised(VARIABLES_MAP)
    parts.run(VariableMaps(parts.cluster, variables_map, registry, mesh).run())
    injector = Injector(
        parts.cluster, site_of(parts), mesh, options, registry.proxy_configs, variables_map
    )
    routes = [
        web.post("/inject", counting_injections(injector.admit)),
        web.post("/validate", counting_validations(validate)),
        web.post("/replicas", reviewing(keep_count)),
    ]
    await parts.hold(serving_routes(port, routes, webhook_tls(serving)))
    for kind, name in ((MUTATING, settings.injector), (VALIDATING, settings.validator)):
        if name:
            parts.run(WebhookRegistration(parts.cluster, kind, name, serving.roots, revision).run())
