"""Decides to which listeners a route attaches, and for which host names."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from meshpass_istiod.config import claims
from meshpass_istiod.config.gateway_api.references import ParentReference, Route
from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.listeners import ServedListener
from meshpass_istiod.translate.gateway_api.outcomes import ACCEPTED, Condition
from meshpass_istiod.translate.gateway_api.route_rules import (
    ConvertedRoute,
    RouteResource,
    convert_route,
)
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateways
from meshpass_istiod.translate.gateway_api.tls_routes import ConvertedTlsRoute

Converted = ConvertedRoute | ConvertedTlsRoute


class Attachment:
    """One route on one listener. It hashes by identity, and lasts until either one changes."""

    gateways: frozenset[str] = frozenset()  # of Istio's kind, which no such route names

    def __init__(
        self,
        resource: ConfigResource[Route],
        converted: Converted,
        listener: ServedListener,
        hosts: list[str],
    ) -> None:
        self.key, self.namespace = resource.key, resource.key.namespace
        self.created, self.names_hosts = resource.created, bool(resource.spec.hostnames)
        self.converted, self.listener, self.hosts = converted, listener, hosts
        self.grown = max([resource.created, *resource.claimed.values()])  # its newest claim's time
        self._resource = resource

    def since(self, host: str) -> float:
        """Returns when its namespace first routed the host. Among routes, `created` decides."""
        names = self._resource.spec.hostnames or ("*",)
        name = next((x for x in (host, *wildcards_over(host)) if x in names), host)
        return self._resource.since(claims.routed_host(name))


class Parent(NamedTuple):
    """One of a route's parentRefs that names a Gateway or a ListenerSet of Meshpass's."""

    position: int
    namespace: str  # of the Gateway, and so of its proxies
    attachments: tuple[Attachment, ...]
    refusal: Condition | None = None


class AttachedRoute:
    """A route with the listeners that take it."""

    def __init__(
        self, resource: ConfigResource[Route], served: ServedGateways, grants: Grants, domain: str
    ) -> None:
        self.resource, self._served = resource, served
        self.parents: list[Parent] = []
        self.converted: Converted | None = None  # only one with such a parent is converted
        self._by_listener: dict[ServedListener, Attachment] = {}
        for position, reference in enumerate(resource.spec.parent_refs):
            if (parent := reference.key(resource.key.namespace)) in served.listeners:
                self.converted = self.converted or _converted(resource, grants, domain)
                self.parents.append(self._attach(self.converted, position, reference, parent))
        self.attachments = tuple(self._by_listener.values())

    def _attach(
        self, converted: Converted, position: int, reference: ParentReference, parent: Key
    ) -> Parent:
        listeners = self._served.listeners[parent]
        namespace = (listeners[0].gateway if listeners else parent).namespace

        def refused(reason: str, message: str) -> Parent:
            path = ("spec", "parentRefs", position)
            return Parent(position, namespace, (), Condition.unmet(ACCEPTED, reason, message, path))

        key, hostnames = self.resource.key, self.resource.spec.hostnames
        named = [
            item
            for item in listeners
            if reference.section_name in ("", item.spec.name)
            and reference.port in (None, item.spec.port)
        ]
        if not named:
            return refused("NoMatchingParent", f"{parent} serves no such listener")
        if not (allowing := [*filter(self._is_allowed_by, named)]):
            message = f"no listener of {parent} allows {key.kind}s of {key.namespace}"
            return refused("NotAllowedByListeners", message)
        shared = {item: _narrowed(hostnames or ["*"], item.hostname) for item in allowing}
        if not any(shared.values()):
            message = f"no listener of {parent} that allows this route has one of its hostnames"
            return refused("NoMatchingListenerHostname", message)
        if converted.refusal:
            return Parent(position, namespace, (), converted.refusal)
        attachments = (
            self._by_listener.setdefault(item, Attachment(self.resource, converted, item, hosts))
            for item, hosts in shared.items()
            if hosts
        )
        return Parent(position, namespace, tuple(attachments))

    def _is_allowed_by(self, listener: ServedListener) -> bool:
        kind, namespace = self.resource.key[:2]
        allowed, labels = listener.spec.allowed_routes.namespaces, self._served.labels_of(namespace)
        own = listener.owner.namespace
        return kind in listener.kinds and allowed.includes(namespace, labels, own, "Same")


def _narrowed(hosts: Sequence[str], pattern: str) -> list[str]:
    """Returns what these hosts have in common with a listener's host name."""
    found = (
        host if host == pattern or pattern in wildcards_over(host) else pattern
        for host in hosts
        if host == pattern or pattern in wildcards_over(host) or host in wildcards_over(pattern)
    )
    return list(dict.fromkeys(found))


def _converted(resource: ConfigResource[Route], grants: Grants, domain: str) -> Converted:
    key = resource.key
    if isinstance(resource.spec, TLSRoute):
        return ConvertedTlsRoute(cast(ConfigResource[TLSRoute], resource), domain, grants)
    return convert_route(
        cast(RouteResource, resource), domain, lambda x: grants.permits(key, x.key(key.namespace))
    )
