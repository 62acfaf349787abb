"""The rules, entries and Gateways that do not get a host, because another namespace owns it."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.ownership.losses import leaves, losses_in, remedy_for
from meshpass_istiod.translate.ownership.reach import Reach


def ownership_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    items = {item.key: item for item in mesh.inventory.of("Service")} | mesh.items
    for loss in (*losses_in(mesh.rules, mesh.directory), *_at_gateways(mesh)):
        assert loss.resource
        yield items[loss.resource].placed(loss)
    if not mesh.inventory.has_all("Service"):
        for loss in _by_names_alone(mesh):
            assert loss.resource
            yield items[loss.resource].placed(loss._replace(severity=Severity.NOTE))


def _at_gateways(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    rules, owners = mesh.rules, mesh.directory.owners(mesh.domain)
    proxies = mesh.ingress_gateways()
    for gateway in mesh.config.all(Gateway):
        own, selector = gateway.key.namespace, gateway.spec.selector
        known = mesh.selected_by(selector, own if mesh.local_gateways else None)
        # Any proxy that it selects has at least these labels, and may be in any namespace.
        proxies += known or [Workload(own if mesh.local_gateways else "", pairs_of(selector))]
    for proxy in dict.fromkeys(proxies):
        reach = Reach(owners, rules.mesh, mesh.domain, proxy.namespace)
        servers = rules.gateways.servers_of(proxy)
        yield from GatewayHostOwnership.of(servers, rules.virtual_services, reach).losses


def _by_names_alone(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    """A Service's host says whose it is, even where the Service itself was not read."""
    reach = Reach(mesh.directory.owners(mesh.domain), mesh.rules.mesh, mesh.domain, "")
    for resolved, exports in mesh.rules.virtual_services.bound_to(MESH):
        if resolved.namespace in reach.unrestricted or not leaves(resolved.namespace, exports):
            continue
        for host in filter(mesh.hosts.is_kubernetes, resolved.hosts):
            namespace = host.removesuffix(f".svc.{mesh.domain}").rpartition(".")[2]
            if namespace not in (resolved.namespace, "*") and not reach.owners.of_host(host):
                text = f"if {host} is a Service, for it this applies in {resolved.namespace} alone"
                remedy = remedy_for(resolved.namespace, f"move it to {namespace}")
                yield Code.HOST_NOT_OWNED.at(resolved.key, ("spec", "hosts"), text, remedy)
