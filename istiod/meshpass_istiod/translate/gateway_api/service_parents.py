"""Attaches HTTPRoutes and GRPCRoutes to Services, so that they route the mesh's own traffic.

A route in the Service's namespace is a producer route, and applies to every caller. One in another
namespace is a consumer route. It applies to that namespace's callers, in place of the producer's.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec.structs import replace

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.gateway_api.grpc_route import GRPCRoute
from meshpass_istiod.config.gateway_api.http_route import HTTPRoute
from meshpass_istiod.config.gateway_api.references import ParentReference
from meshpass_istiod.config.resources import Config, Key
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.ir.routes import RouteRule
from meshpass_istiod.model.services import Port
from meshpass_istiod.translate.gateway_api.backends import FindService, VisibleServices, host_of
from meshpass_istiod.translate.gateway_api.outcomes import ACCEPTED, Condition, Conditions
from meshpass_istiod.translate.gateway_api.resolved_routes import ResolvedRoutes
from meshpass_istiod.translate.gateway_api.route_rules import (
    ConvertedRoute,
    RouteResource,
    convert_route,
)
from meshpass_istiod.translate.routes.resolved_virtual_service import RouteSource


class _Attachment(NamedTuple):
    """One route, at one port of a Service or at all."""

    route: ConvertedRoute
    port: int | None
    port_name: str

    def covers(self, number: int, name: str) -> bool:
        return self.port in (None, number) and self.port_name in ("", name)


class ServiceRoutes(ResolvedRoutes):
    """All the routes that one namespace attaches to one Service, merged by their precedence."""

    def __init__(self, service: Key, host: str, attachments: tuple[_Attachment, ...]) -> None:
        oldest = attachments[0].route
        # Each match states its port, for those who read `rules` to describe a proxy.
        self._attachment_of = {
            RouteRule(rule.route, replace(rule.match, port=item.port or 0), rule.options): item
            for item in attachments
            for rule in item.route.rules
        }
        rules = sorted(self._attachment_of, key=lambda x: x.options.precedence if x.options else ())
        super().__init__(oldest.key, oldest.created, MESH, (host,), tuple(rules))
        self.parent_host, self.imported_as, self._attachments = host, service.namespace, attachments
        self.exported_to = ("*",) if service.namespace == self.namespace else (".",)

    def http_rules(
        self, source: RouteSource, port: int, port_name: str = ""
    ) -> tuple[RouteRule, ...]:
        used = set(self.attached_at(port, port_name))
        return tuple(rule for rule in self.rules if self._attachment_of[rule] in used)

    def attached_at(self, port: int, name: str) -> list[_Attachment]:
        """A port has routes of one kind, and GRPCRoutes displace HTTPRoutes."""
        found = [item for item in self._attachments if item.covers(port, name)]
        return [item for item in found if item.route.is_grpc] or found


_in_use: WeakValueDictionary[object, ServiceRoutes] = WeakValueDictionary()


class ServiceParents:
    """The mesh's routes that have a Service as a parent."""

    def __init__(self, config: Config, domain: str) -> None:
        self._domain = domain
        attached: dict[tuple[str, Key], dict[_Attachment, None]] = {}
        resources: Sequence[RouteResource] = [*config.all(GRPCRoute), *config.all(HTTPRoute)]
        for resource in resources:
            for reference in filter(is_service, resource.spec.parent_refs):
                route, own = convert_route(resource, domain, None), resource.key.namespace
                if route.rules and "." not in reference.name:
                    item = _Attachment(route, reference.port, reference.section_name)
                    attached.setdefault((own, reference.key(own)), {})[item] = None
        self._merged = {key: self._merge(key[1], tuple(found)) for key, found in attached.items()}
        self.resolved = list(self._merged.values())

    def conditions(
        self,
        resource: RouteResource,
        reference: ParentReference,
        find_service: FindService,
        services: VisibleServices,
    ) -> Conditions:
        """Returns all the conditions of a route for one such parent."""
        route = convert_route(resource, self._domain, None)
        path = ("spec", "parentRefs", resource.spec.parent_refs.index(reference))
        fault = self._fault_of(route, reference, find_service)
        accepted = Condition.unmet(ACCEPTED, *fault, path) if fault else Condition.met(ACCEPTED)
        found = (route.refusal or accepted, *route.conditions(services))
        return tuple({item.type: item for item in found}.values())

    def _merge(self, service: Key, attachments: tuple[_Attachment, ...]) -> ServiceRoutes:
        """Returns the same object while nothing changes, so that its routes are not built again."""
        attachments = tuple(sorted(attachments, key=lambda item: item.route.created))
        if (found := _in_use.get((service, attachments))) is None:
            found = ServiceRoutes(service, host_of(service, self._domain), attachments)
            _in_use[service, attachments] = found
        return found

    def _fault_of(
        self, route: ConvertedRoute, reference: ParentReference, find_service: FindService
    ) -> tuple[str, str] | None:
        """Returns the reason and the message, if the route applies to no port of that Service."""
        key = reference.key(route.key.namespace)
        service = find_service(key.namespace, host_of(key, self._domain))
        if not service or "." in key.name:
            return "NoMatchingParent", f"{key} does not exist"
        if service.alias_for and not service.ports:  # it has the ports of its target
            return None
        own = _Attachment(route, reference.port, reference.section_name)
        if not (ports := [item for item in service.ports if own.covers(item.number, item.name)]):
            return "NoMatchingParent", f"{key} has no such port"
        if not (ports := [*filter(_takes_http, ports)]):
            return "UnsupportedValue", f"this names no port of {key} that is read as HTTP"
        if not (route.rules and (merged := self._merged.get((route.key.namespace, key)))):
            return None
        used = [item for port in ports for item in merged.attached_at(port.number, port.name)]
        if own not in used:
            return "Conflicted", f"{used[0].route.key} is attached to the same ports of {key}"
        return None


def is_service(reference: ParentReference) -> bool:
    return reference.kind == "Service" and reference.group in ("", "core")


def _takes_http(port: Port) -> bool:
    return port.protocol.is_http or port.protocol is Protocol.SNIFFED
