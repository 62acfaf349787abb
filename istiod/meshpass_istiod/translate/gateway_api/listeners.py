"""Judges the listeners of a Gateway or a ListenerSet, each by itself and against the others."""

from collections.abc import Sequence

from meshpass._internal.sidecar import ports as proxy_ports
from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway, ListenerSet
from meshpass_istiod.config.gateway_api.references import GROUP
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.translate.gateway_api.certificates import client_cas, key_pair
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.outcomes import (
    ACCEPTED,
    CONFLICTED,
    RESOLVED_REFS,
    Condition,
)

ListenerOwner = ConfigResource[KubernetesGateway | ListenerSet]

_HTTP_KINDS = ("HTTPRoute", "GRPCRoute")
_ROUTE_KINDS = {"HTTP": _HTTP_KINDS, "HTTPS": _HTTP_KINDS, "TLS": ("TLSRoute",)}  # by protocol
_PROTOCOL_CONFLICT = "ProtocolConflict"


class ServedListener:
    """One listener, with all that is decided about it before routes attach."""

    def __init__(
        self,
        owner: ListenerOwner,
        position: int,
        gateway: ConfigResource[KubernetesGateway],
        grants: Grants,
    ) -> None:
        self.owner, self.position, self.gateway = owner.key, position, gateway.key
        self.created, self.claimed = max(owner.created, gateway.created), owner.claimed
        self.spec = spec = owner.spec.listeners[position]
        self.path: FieldPath = ("spec", "listeners", position)
        self.hostname = spec.hostname or "*"
        self.is_tls = spec.protocol in ("HTTPS", "TLS")
        self.terminates = bool(self.is_tls and spec.tls and spec.tls.mode == "Terminate")
        references = spec.tls.certificate_refs if spec.tls and self.terminates else ()
        path = (*self.path, "tls", "certificateRefs")
        self.certificates = tuple(
            key_pair(owner.key, item, (*path, index), grants, "InvalidCertificateRef")
            for index, item in enumerate(references)
        )
        self.client_cas = client_cas(gateway, spec.port, grants) if self.terminates else None
        self.kinds, self.kinds_fault = self._route_kinds()
        self.refusal = self._refusal()
        self.conflict: Condition | None = None
        # An invalid listener keeps its host name, or a wildcard listener would get its traffic.
        self.holds_hostname = spec.protocol in _ROUTE_KINDS and spec.port not in proxy_ports.BOUND

    @property
    def is_served(self) -> bool:
        has_cas = not self.client_cas or bool(self.client_cas.credentials)
        has_certificates = not any(item.fault for item in self.certificates)
        return has_cas and has_certificates and not (self.refusal or self.conflict)

    def __str__(self) -> str:
        return f"the listener {self.spec.name} of {self.owner}"

    def _route_kinds(self) -> tuple[tuple[str, ...], Condition | None]:
        possible = _ROUTE_KINDS.get(self.spec.protocol, ())
        if not (asked := self.spec.allowed_routes.kinds):
            return possible, None
        wrong = [item for item in asked if item.group != GROUP or item.kind not in possible]
        kinds = tuple(dict.fromkeys(item.kind for item in asked if item not in wrong))
        if not wrong:
            return kinds, None
        message = f"a listener for {self.spec.protocol} takes no {wrong[0].kind}"
        path = (*self.path, "allowedRoutes", "kinds", asked.index(wrong[0]))
        return kinds, Condition.unmet(RESOLVED_REFS, "InvalidRouteKinds", message, path)

    def _refusal(self) -> Condition | None:
        spec = self.spec
        if spec.protocol not in _ROUTE_KINDS:
            path = (*self.path, "protocol")
            return Condition.unmet(
                ACCEPTED, "UnsupportedProtocol", "expected HTTP, HTTPS or TLS", path
            )
        if spec.port in proxy_ports.BOUND:
            message = f"port {spec.port} is one of the proxy's own"
            return Condition.unmet(ACCEPTED, "PortUnavailable", message, (*self.path, "port"))
        if problem := self._tls_problem():
            return Condition.unmet(ACCEPTED, "UnsupportedValue", problem, (*self.path, "tls"))
        return None

    def _tls_problem(self) -> str | None:
        protocol, tls = self.spec.protocol, self.spec.tls
        if not tls:
            return f"{protocol} needs this" if self.is_tls else None
        if not self.is_tls:
            return "HTTP is plain text; for TLS the protocol is HTTPS"
        if tls.options:  # ignoring one could admit the clients that it is meant to keep out
            remedy = "to check clients, use the Gateway's spec.tls.frontend"
            return f"the option {min(tls.options)!r} is not supported; {remedy}"
        if not self.terminates:
            return "HTTPS needs the mode Terminate" if protocol == "HTTPS" else None
        return None if tls.certificate_refs else "the mode Terminate needs certificateRefs"


class PortClaims:
    """The listeners that one proxy has so far, by port and host name."""

    def __init__(self) -> None:
        self._by_port: dict[int, dict[str, ServedListener]] = {}

    def add(self, listeners: Sequence[ServedListener]) -> None:
        """Marks the conflicts of one resource's listeners, and gives them what is free.

        An earlier resource wins. Within one resource, the API lets no listener win.
        """
        for item in listeners:
            if taken := self._by_port.get(item.spec.port):
                rivals = (next(iter(taken.values())), taken.get(item.hostname))
                item.conflict = _conflict(item, [*filter(None, rivals)])
                item.holds_hostname &= not item.conflict
        left = [item for item in listeners if item.holds_hostname]
        for item in left:
            item.conflict = _conflict(item, [other for other in left if other is not item])
            if (item.conflict and item.conflict.reason == _PROTOCOL_CONFLICT) or (
                self._by_port.setdefault(item.spec.port, {}).setdefault(item.hostname, item)
                is not item
            ):
                item.holds_hostname = False


def _conflict(listener: ServedListener, others: list[ServedListener]) -> Condition | None:
    spec = listener.spec
    others = [item for item in others if item.spec.port == spec.port]
    for other in others:
        if other.spec.protocol != spec.protocol and not (other.is_tls and listener.is_tls):
            message = f"{other} has port {spec.port} for {other.spec.protocol}"
            return Condition(CONFLICTED, True, _PROTOCOL_CONFLICT, message, listener.path)
    for other in others:
        if other.hostname == listener.hostname:
            message = f"{other} has the same port and host name"
            return Condition(CONFLICTED, True, "HostnameConflict", message, listener.path)
    return None
