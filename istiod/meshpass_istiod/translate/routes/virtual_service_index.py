"""Finds the VirtualServices that apply to a proxy and a host."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Self

from meshpass_istiod.config import claims
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import host_matches, is_exported
from meshpass_istiod.config.ingress import KubernetesIngress
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import NO_CLAIMS, Config, ConfigResource
from meshpass_istiod.config.sidecar import Egress
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.resolved_routes import ResolvedRoutes
from meshpass_istiod.translate.gateway_api.service_parents import ServiceParents
from meshpass_istiod.translate.routes.resolved_virtual_service import (
    Delegates,
    ResolvedVirtualService,
    delegate_key,
    resolve_virtual_service,
)

Exported = tuple[ResolvedVirtualService, tuple[str, ...]]  # with its exportTo
Precedence = Callable[[ResolvedVirtualService, str], tuple[int, float]]  # for a host, lowest first


class VirtualServiceIndex:
    """The VirtualServices that one Sidecar egress imports, by host and in order of precedence."""

    def __init__(self, resolved: list[ResolvedVirtualService], precedence: Precedence) -> None:
        self.resolved, self._precedence = resolved, precedence
        self._by_host: dict[str, list[ResolvedVirtualService]] = {}
        for virtual_service in resolved:
            for host in virtual_service.hosts:
                self._by_host.setdefault(host, []).append(virtual_service)
        for host, rivals in self._by_host.items():
            if len(rivals) > 1:
                rivals.sort(key=lambda item: precedence(item, host))
        self._has_wildcards = any(host.startswith("*") for host in self._by_host)
        self._connection_ranks = {
            virtual_service: rank
            for rank, virtual_service in enumerate(resolved)
            if virtual_service.tcp or virtual_service.tls
        }
        self._allows: Callable[[str, str], bool] = lambda namespace, host: True

    def limited_by(self, allows: Callable[[str, str], bool]) -> Self:
        """Returns a view that hides the hosts which `allows(namespace, host)` refuses."""
        limited = copy.copy(self)
        limited._allows = allows
        return limited

    def hosts_of(self, virtual_service: ResolvedVirtualService) -> list[str]:
        """Returns the VirtualService's hosts that its namespace may route."""
        return [
            host for host in virtual_service.hosts if self._allows(virtual_service.namespace, host)
        ]

    def names(self, host: str) -> bool:
        return host in self._by_host

    def wildcards_over(self, host: str) -> list[str]:
        """Returns the routed wildcards that cover the host, the most specific first."""
        if not self._has_wildcards:
            return []
        return [pattern for pattern in wildcards_over(host) if pattern in self._by_host]

    def for_requests_to(self, host: str) -> Sequence[ResolvedVirtualService]:
        """Returns the VirtualServices that name the host, or else the closest wildcard's."""
        if host in self._by_host and (resolved := self._allowed(self._by_host[host], host)):
            return resolved
        for wildcard in self.wildcards_over(host) if self._has_wildcards else ():
            for virtual_service in self._by_host[wildcard]:
                if self._allows(virtual_service.namespace, host):
                    return [virtual_service]
        return ()

    def for_connections_to(self, host: str) -> Sequence[ResolvedVirtualService]:
        """Returns those with TCP or TLS routes for the host. A name does not outrank a wildcard."""
        if not self._connection_ranks:
            return ()
        names = [host, *self.wildcards_over(host)]
        if host.startswith("*"):
            names += [name for name in self._by_host if host_matches(host, name)]
        ranks = self._connection_ranks
        found = {
            (self._precedence(virtual_service, name), ranks[virtual_service]): virtual_service
            for name in names
            for virtual_service in self._by_host.get(name, ())
            if virtual_service in ranks and self._allows(virtual_service.namespace, name)
        }
        return self._allowed(dict.fromkeys(found[rank] for rank in sorted(found)), host)

    def destination_hosts(self) -> set[str]:
        """Returns the hosts that these routes lead to, for which the proxy needs clusters too."""
        used = (
            virtual_service for virtual_service in self.resolved if self.hosts_of(virtual_service)
        )
        return {host for virtual_service in used for host in virtual_service.destination_hosts}

    def _allowed(
        self, resolved: Iterable[ResolvedVirtualService], host: str
    ) -> list[ResolvedVirtualService]:
        return [
            virtual_service
            for virtual_service in resolved
            if self._allows(virtual_service.namespace, host)
        ]


class VirtualServices:
    """All the mesh's VirtualServices, resolved and indexed by the gateways that they bind to.

    The HTTPRoutes and GRPCRoutes that are attached to a Service count as one of them.
    """

    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self._default_export = mesh.default_virtual_service_export_to
        resources = config.all(VirtualService)
        self._delegates = {item.key: item.spec for item in resources if not item.spec.hosts}
        self._resolved = [
            (
                resolve_virtual_service(item, self._delegates_of(item), domain),
                self._exports(item.spec),
            )
            for item in resources
            if item.spec.hosts
        ]
        self._created = {item.key: item.created for item in resources}
        claimants = (*resources, *config.all(KubernetesIngress))
        self._claimed = {item.key: item.claimed for item in claimants if item.claimed}
        self._created |= {item.key: item.created for item in config.all(KubernetesIngress)}
        self.service_parents = ServiceParents(config, domain)
        if attached := self.service_parents.resolved:
            self._created |= {item.key: item.created for item in attached}
            self._resolved += [(item, item.exported_to) for item in attached]
            self._resolved.sort(key=lambda item: self._created[item[0].key])
        self._exported_to = dict(self._resolved)
        self._by_gateway: dict[str, list[Exported]] = {}
        for virtual_service, exports in self._resolved:
            for gateway in virtual_service.gateways:
                self._by_gateway.setdefault(gateway, []).append((virtual_service, exports))
        self.warnings = [
            item for virtual_service, _ in self._resolved for item in virtual_service.warnings
        ]
        self.warnings += self._rivalries()
        # The keys of the client labels that any route depends on.
        self.label_keys = frozenset(
            key
            for virtual_service, _ in self._resolved
            if MESH in virtual_service.gateways
            for key in virtual_service.label_keys
        )
        self._indexes: dict[tuple[str, tuple[str, ...]], VirtualServiceIndex] = {}

    @cached_property
    def routed_subsets(self) -> set[tuple[str, str]]:
        """Each host and subset that any route or mirror leads to."""
        return {item for virtual_service, _ in self._resolved for item in virtual_service.subsets}

    def bind(self, routes: Iterable[ResolvedRoutes]) -> None:
        """Adds routes that are for gateways alone, such as those of Ingresses."""
        for item in routes:
            for gateway in item.gateways:
                self._by_gateway.setdefault(gateway, []).append((item, ("*",)))

    def bound_to(self, gateway: str) -> Sequence[Exported]:
        """Returns the gateway's VirtualServices with their `exportTo`, oldest first."""
        return self._by_gateway.get(gateway, ())

    def visible(self, namespace: str, gateway: str) -> list[ResolvedVirtualService]:
        """Returns the gateway's VirtualServices that a namespace sees, in order of precedence.

        Its own private ones come first, then those exported to it by name, then the public ones.
        Within each group the oldest comes first.
        """
        found = [
            (virtual_service, exports)
            for virtual_service, exports in self.bound_to(gateway)
            if is_exported(exports, virtual_service.namespace, namespace)
        ]
        found.sort(key=lambda item: self.group_of(item[0], namespace))
        return [virtual_service for virtual_service, _ in found]

    def group_of(self, item: ResolvedVirtualService, namespace: str) -> int:
        """Returns the place of its group in the order of `visible`."""
        return 2 if "*" in self._exported_to.get(item, ("*",)) else item.namespace != namespace

    def routed_since(self, item: ResolvedVirtualService, host: str) -> float:
        """Returns when its namespace first routed the host at a gateway, as it does now."""
        created = self._created[item.key]
        if not (claimed := self._claimed.get(item.key)):
            return created
        if claims.routed_host(host) not in claimed:
            host = next((x for x in (host, *wildcards_over(host)) if x in item.host_set), host)
        return claimed.get(claims.routed_host(host), created)

    def _precedence(
        self, namespace: str, item: ResolvedVirtualService, host: str
    ) -> tuple[int, float]:
        claimed = self._claimed.get(item.key, NO_CLAIMS)
        since = claimed.get(claims.sidecar_host(host), self._created[item.key])
        return self.group_of(item, namespace), since

    def imported(self, namespace: str, egress: Egress) -> VirtualServiceIndex:
        is_common = "*/*" in egress.hosts and namespace not in self._private
        key = ("" if is_common else namespace, egress.hosts)
        if key not in self._indexes:
            resolved = self.visible(namespace, MESH)
            if "*/*" not in egress.hosts:
                named = {name.lower() for name in egress.namespaces(namespace)}
                near = (
                    virtual_service
                    for virtual_service in resolved
                    if virtual_service.imported_as in named or "*" in named
                )
                resolved = [
                    virtual_service
                    for virtual_service in near
                    if _is_imported(virtual_service, egress, namespace)
                ]
            self._indexes[key] = VirtualServiceIndex(resolved, partial(self._precedence, namespace))
        return self._indexes[key]

    def particular_to(self, namespace: str, *, has_labels: bool) -> list[ResolvedVirtualService]:
        """Returns those that may route otherwise for this namespace's proxies than for others'."""
        found = [*self._private.get(namespace, ()), *self._by_source.get(namespace, ())]
        return found + self._by_source.get("", []) * has_labels

    def leading_to(self, host: str) -> list[ResolvedVirtualService]:
        return self._by_destination.get(host, [])

    def naming(self, host: str) -> list[ResolvedVirtualService]:
        return self._by_host.get(host, [])

    @property
    def hosts(self) -> Iterable[str]:
        """The hosts that sidecars' routes name."""
        return self._by_host

    @property
    def destination_hosts(self) -> Iterable[str]:
        return self._by_destination

    @cached_property
    def _private(self) -> dict[str, list[ResolvedVirtualService]]:
        """Those that are not public, by each namespace that may see them."""
        return self._indexed(lambda item, to: () if "*" in to else {item.namespace, *to})

    @cached_property
    def _by_source(self) -> dict[str, list[ResolvedVirtualService]]:
        """By author, and by each namespace that a match names. Under "" are those with labels."""
        return self._indexed(
            lambda item, _: {item.namespace, *item.source_namespaces, *[""] * bool(item.label_keys)}
        )

    @cached_property
    def _by_destination(self) -> dict[str, list[ResolvedVirtualService]]:
        return self._indexed(lambda item, _: item.destination_hosts)

    @cached_property
    def _by_host(self) -> dict[str, list[ResolvedVirtualService]]:
        return self._indexed(lambda item, _: item.hosts)

    def _indexed(
        self, terms_of: Callable[[ResolvedVirtualService, tuple[str, ...]], Iterable[str]]
    ) -> dict[str, list[ResolvedVirtualService]]:
        found: dict[str, list[ResolvedVirtualService]] = {}
        for item, exports in self.bound_to(MESH):
            for term in terms_of(item, exports):
                found.setdefault(term, []).append(item)
        return found

    def _rivalries(self) -> Iterator[Diagnostic]:
        """Finds each Service that one namespace routes both by a VirtualService and by a route."""
        for routes in self.service_parents.resolved:
            for other in self.naming(routes.parent_host):
                if other.rules and other.namespace == routes.namespace and other is not routes:
                    text = f"{other.key} routes {routes.parent_host} too, and they are not merged"
                    remedy = "keep one of the two"
                    yield Code.OVERRULED.at(routes.key, ("spec", "parentRefs"), text, remedy)

    def _exports(self, spec: VirtualService) -> tuple[str, ...]:
        return spec.export_to or self._default_export

    def _delegates_of(self, root: ConfigResource[VirtualService]) -> Delegates:
        return {
            key: spec
            for route in root.spec.http
            if (key := delegate_key(root.key, route))
            and (spec := self._delegates.get(key))
            and is_exported(self._exports(spec), key.namespace, root.key.namespace)
        }


def _is_imported(
    virtual_service: ResolvedVirtualService, egress: Egress, own_namespace: str
) -> bool:
    """Unlike a service, a wildcard is also imported by any name under it."""
    scopes = (
        "*",
        virtual_service.imported_as,
        *(["."] if virtual_service.imported_as == own_namespace else []),
    )
    entries = (entry.lower().partition("/") for entry in egress.hosts)
    return any(
        host_matches(pattern, host) or host_matches(host, pattern)
        for scope, _, pattern in entries
        if scope in scopes
        for host in virtual_service.hosts
    )
