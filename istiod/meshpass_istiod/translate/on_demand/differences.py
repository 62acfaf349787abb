"""Finds the hosts for which a namespace may be sent something other than every other namespace.

The common scope is that of a namespace that has no resources, and that none names.
"""

from collections.abc import Iterable

from meshpass._internal.xds.on_demand.names import domains_for
from meshpass_istiod.config.fields import host_matches
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.sidecar import Sidecar, SidecarTrafficPolicy
from meshpass_istiod.ir.routes import as_domain
from meshpass_istiod.model.services import end_of_aliases
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope

_NOBODY = "~"  # no namespace can have this name
_FEW = 50


def common_scope_of(scope: SidecarScope) -> tuple[ScopeKey, ConfigResource[Sidecar]]:
    key, by_locality = scope.scope_key, scope.rules.destination_rules.locality_keys
    labels = tuple(pair for pair in key.labels if pair[0] in by_locality)
    policy = SidecarTrafficPolicy(mode="ALLOW_ANY" if scope.passes_unknown else "REGISTRY_ONLY")
    sidecar = Sidecar(outbound_traffic_policy=policy)
    common = key._replace(namespace=_NOBODY, labels=labels, collectors=frozenset())
    return common, ConfigResource(Key("Sidecar", _NOBODY, policy.mode), sidecar)


def is_most_of_the_mesh(scope: SidecarScope) -> bool:
    """Says whether listing the namespace's differences would cost more than listing its scope."""
    own, everything = map(scope.directory.count_in, (scope.scope_key.namespace, "*"))
    return own > max(everything // 2, _FEW)


def hosts_that_differ(scope: SidecarScope, common: SidecarScope) -> set[str]:
    """Errs on the side of too many. It reads every service only for a namespace's own wildcard."""
    namespace, directory = scope.scope_key.namespace, scope.directory
    routes = scope.rules.virtual_services
    local = directory.in_namespaces({namespace})
    hosts = {x for item in local for x in (item.host, item.short_name) if x}
    hosts.update(directory.index.by_export.get(namespace, ()))
    if namespace in scope.rules.mesh.default_service_export_to:
        hosts.add("*")
    hosts |= scope.rules.destination_rules.hosts_particular_to(namespace)
    hosts = _with_aliases(scope, common, _with_rivals(scope, _with_those_under(scope, hosts)))
    routed = [
        *routes.particular_to(namespace, has_labels=bool(scope.scope_key.labels)),
        *(item for host in hosts for item in routes.leading_to(host)),
    ]
    hosts |= _with_those_under(scope, {host for item in routed for host in item.hosts})
    hosts = _with_aliases(scope, common, _with_rivals(scope, hosts))
    # A wildcard service takes the TCP routes of the names under it.
    hosts |= {x.host for x in directory.with_hosts({x for y in hosts for x in domains_for(y)})}
    # A routed host that is no service is served on the ports of its VirtualService's services.
    naming = {item for host in hosts for x in domains_for(host) for item in routes.naming(x)}
    return hosts.union(*(item.hosts for item in naming))


def _with_those_under(scope: SidecarScope, hosts: set[str]) -> set[str]:
    if not (wildcards := [host for host in hosts if host.startswith("*")]):
        return hosts
    services = (item.host for item in scope.directory.in_namespaces({"*"}))
    known: Iterable[str] = (*services, *scope.rules.virtual_services.hosts)
    return hosts | {host for host in known if any(host_matches(x, host) for x in wildcards)}


def _with_rivals(scope: SidecarScope, hosts: set[str]) -> set[str]:
    """Adds the hosts that compete with these for an address, which may be a host too."""
    directory = scope.directory
    addresses = {text for item in directory.with_hosts(hosts) for text in item.addresses}
    domains = {as_domain(text) for text in hosts | addresses}
    rivals = (host for name in domains for host in directory.index.by_domain.get(name, ()))
    named = (
        x for x in addresses if directory.with_hosts({x}) or scope.rules.virtual_services.naming(x)
    )
    return hosts.union(rivals, named)


def _with_aliases(scope: SidecarScope, common: SidecarScope, hosts: set[str]) -> set[str]:
    return hosts | {
        alias.host
        for each in (scope, common)
        for alias in each.aliases
        if alias.alias_for in hosts or end_of_aliases(alias.host, each.services.get) in hosts
    }
