"""Patches a route configuration, its virtual hosts and their routes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from envoy.config.route.v3.route_components_pb2 import Route, VirtualHost

from meshpass_istiod.config.envoy_filter.spec import (
    ADDITIONS,
    MERGES,
    TO_ROUTES,
    ApplyTo,
    PatchedRouteMatch,
)
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.patches import GatewayRoutes, Patch
from meshpass_istiod.xds.generators.authz.slots import FilterSlot
from meshpass_istiod.xds.generators.patches.merging import merge, value_of
from meshpass_istiod.xds.generators.patches.run import PatchRun

# A route's RBAC rules take the place of AUDIT alone, so that they lift no policy or revocation.
_SLOTS = {
    "envoy.filters.http.rbac": FilterSlot.AUDIT,
    "envoy.filters.http.ext_authz": FilterSlot.CUSTOM,
    "envoy.filters.http.jwt_authn": FilterSlot.JWT,
}


def patches_to(routes: str, target: ApplyTo, run: PatchRun) -> list[Patch]:
    """Returns those that match the route configuration with this name."""
    if not (patches := run.of(target)):
        return []
    own = dict(run.names.routes).get(routes) or GatewayRoutes(routes, frozenset([_port_in(routes)]))
    return [
        patch
        for patch in patches
        if patch.routes.name in ("", routes, own.name)
        and patch.routes.port_number in (0, *own.ports)
        and (run.context != "GATEWAY" or patch.routes.port_name in ("", own.port_name))
        and (run.context != "GATEWAY" or patch.routes.gateway in ("", own.gateway))
    ]


def patch_routes(routes: Any, run: PatchRun) -> None:
    """On demand a port's routes have no virtual hosts, and `patch_host` gets each of those."""
    name = routes.name
    for patch in patches_to(name, "ROUTE_CONFIGURATION", run):
        run.matched.add(patch)
        merge(routes, value_of(patch, routes), patch)
    routes.name = name  # by which its listener asks for it
    if not routes.HasField("vhds"):
        hosts = routes.virtual_hosts
        to_hosts, to_routes = (patches_to(name, x, run) for x in ("VIRTUAL_HOST", "HTTP_ROUTE"))
        for index in reversed(range(len(hosts)) if to_hosts or to_routes else ()):
            if not patch_host(hosts[index], to_hosts, to_routes, run):
                del hosts[index]
        hosts.extend(added_hosts(to_hosts, run))
        _configure_slots(routes, run)


def _configure_slots(routes: Any, run: PatchRun) -> None:
    """Envoy finds a route's settings by a filter's name, and a slot does not have Istio's."""
    for name, slot in () if run.context == "SIDECAR_OUTBOUND" else _SLOTS.items():
        spelled = name.encode()
        naming = [x for target in TO_ROUTES for x in run.of(target) if spelled in x.value]
        is_locked = slot is not FilterSlot.AUDIT and any(run.locked.forbid(x, name) for x in naming)
        if is_locked or not naming:
            continue
        filters = (x for x in run.of("HTTP_FILTER") if x.operation not in MERGES)
        if any(spelled in x.value for x in filters):
            continue  # the settings are for a filter that a patch adds
        for settings in (x.typed_per_filter_config for x in _levels_in(routes)):
            if name in settings:
                settings[slot.name_for(Traffic.HTTP)].CopyFrom(settings[name])


def _levels_in(routes: Any) -> Iterator[Any]:
    yield routes
    for host in routes.virtual_hosts:
        yield host
        for route in host.routes:
            yield route
            yield from route.route.weighted_clusters.clusters


def added_hosts(patches: Iterable[Patch], run: PatchRun) -> list[Any]:
    run.matched.update(additions := [x for x in patches if x.operation in ADDITIONS])
    return [VirtualHost.FromString(patch.value) for patch in additions]


def patch_host(
    host: Any, to_hosts: Iterable[Patch], to_routes: Iterable[Patch], run: PatchRun
) -> bool:
    """Returns False if the virtual host is removed."""
    for patch in to_hosts:
        if patch.operation not in ADDITIONS and _matches_host(host, patch, run):
            run.matched.add(patch)
            if patch.operation == "REMOVE":
                return False
            if patch.operation == "REPLACE":
                host.Clear()
            merge(host, value_of(patch, host), patch)
    patches = [patch for patch in to_routes if _matches_host(host, patch, run)]
    for index in reversed(range(len(host.routes)) if patches else ()):
        if not _patch_route(host.routes[index], patches, run):
            del host.routes[index]
    for patch in patches:
        if patch.operation in ADDITIONS and (at := _place_for(host.routes, patch)) is not None:
            run.matched.add(patch)
            host.routes.insert(at, Route.FromString(patch.value))
    return True


def _patch_route(route: Any, patches: Iterable[Patch], run: PatchRun) -> bool:
    for patch in patches:
        if patch.operation not in ADDITIONS and _matches_route(route, patch.routes.vhost.route):
            run.matched.add(patch)
            if patch.operation not in MERGES:
                return False
            value = value_of(patch, route)
            if not (route.HasField("route") or value.route.WhichOneof("cluster_specifier")):
                # A redirect or a direct response would turn into a route that leads nowhere.
                value.ClearField("route")
            merge(route, value, patch)
    return True


def _place_for(routes: Sequence[Any], patch: Patch) -> int | None:
    match, operation = patch.routes.vhost.route, patch.operation
    if operation == "ADD" or match is None:
        return len(routes) if operation in ("ADD", "INSERT_AFTER") else 0
    found = next((n for n, route in enumerate(routes) if _matches_route(route, match)), None)
    if found is None:
        return None
    return 0 if operation == "INSERT_FIRST" else found + (operation == "INSERT_AFTER")


def _matches_host(host: Any, patch: Patch, run: PatchRun) -> bool:
    match, names = patch.routes.vhost, ["", host.name]
    if run.context == "SIDECAR_INBOUND":
        port = _port_in(host.name)
        service_port = next((x.service_port for x in run.names.inbound if x.port == port), port)
        names.append(f"inbound|http|{service_port}")
    return match.name in names and match.domain_name in ("", *host.domains)


def _matches_route(route: Any, match: PatchedRouteMatch | None) -> bool:
    action = (route.WhichOneof("action") or "").upper()
    return match is None or (match.name in ("", route.name) and match.action in ("ANY", action))


def _port_in(routes: str) -> int:
    """Reads `80`, `api.shop:80` or `inbound|80||`."""
    digits = routes.removeprefix("inbound|").removesuffix("||").rpartition(":")[2]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 6 else 0
