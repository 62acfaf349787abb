"""Starts the controller for the Gateway API, once the cluster has a use for it."""

from typing import Any

from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.webhooks import site_of
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.controllers.controller import GatewayController, until_needed
from meshpass_istiod.controllers.deployer.objects import Template
from meshpass_istiod.inject.installed import FollowedInjectors
from meshpass_istiod.inject.options import CONFIG_MAP, FollowedOptions
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.kube.lease import Lease
from meshpass_istiod.xds.server.publisher import Publisher

_SETTINGS_SECONDS = 5


async def run_gateway_controller(
    parts: Assembly,
    publisher: Publisher,
    mesh: Watched[MeshConfig],
    revision: str | None,
    injectors: FollowedInjectors | None,
) -> None:
    cluster, source = parts.cluster, publisher.registry.cluster
    assert cluster
    assert source
    await until_needed(source, publisher)
    options = FollowedOptions(cluster, parts.revised(CONFIG_MAP), is_required=False)
    site, domains = site_of(parts), parts.settings.gateway_pod_annotations
    # It is not the CA's Lease, which a mesh may lack and an older istiod may hold.
    lease = Lease(
        cluster.api,
        parts.namespace,
        parts.revised("meshpass-gateways"),
        parts.server,
        parts.key_settings.lease_seconds,
        lambda: parts.staleness.is_aside.value,
    )
    controller = GatewayController(
        cluster,
        publisher,
        lambda: Template(
            site, mesh.value, options.current(), domains, publisher.registry.proxy_configs()
        ),
        revision,
        lambda name: injectors.current().revision_behind(name) if injectors else name,
        parts.flags.domain,
        lambda: lease.is_held,
    )
    informers: list[Informer[Any]] = [
        options.informer,
        *([injectors.informer] if injectors else []),
    ]
    for informer in informers:
        informer.on_change(lambda _: controller.look_again())
        informer.on_sync(controller.look_again)

    async def lead() -> None:
        for informer in informers:
            await wait_at_most(_SETTINGS_SECONDS, informer.synced.wait())
        await lease.lead(controller.run)

    await first_of(lead(), options.informer.run(), parts.drain.begun.wait())
