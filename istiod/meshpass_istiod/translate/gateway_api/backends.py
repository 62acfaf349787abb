"""Resolves a route's references to backends. Its status and its proxies go by the same checks."""

from collections.abc import Callable, Container, Set
from typing import NamedTuple

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import PortSelector, is_host
from meshpass_istiod.config.gateway_api.references import BackendReference
from meshpass_istiod.config.kinds import NETWORKING_GROUP
from meshpass_istiod.config.resources import Key
from meshpass_istiod.ir.routes import ServiceBackend
from meshpass_istiod.model.services import Service, end_of_aliases
from meshpass_istiod.translate.gateway_api.grants import not_granted
from meshpass_istiod.translate.gateway_api.outcomes import RESOLVED_REFS, Condition

FindService = Callable[[str, str], Service | None]  # by namespace and host

_SERVICE, _HOSTNAME = ("", "Service"), (NETWORKING_GROUP, "Hostname")  # the latter is Istio's
_NOT_FOUND, _NOT_PERMITTED = "BackendNotFound", "RefNotPermitted"


class VisibleServices(NamedTuple):
    """The services as the proxies of one namespace see them."""

    namespace: str
    unrestricted: Set[str]  # the namespaces whose entries may stand in for any Service
    find: Callable[[str], Service | None]  # by host


class Fault(NamedTuple):
    reason: str
    message: str


class Backends:
    """Resolves the references of one route.

    `denied` has those that lack a grant. It is None under a Service, where none needs one.
    """

    def __init__(self, route: Key, domain: str, denied: Container[Key] | None) -> None:
        self._route, self._domain, self._denied = route, domain, denied

    def backend(self, reference: BackendReference) -> ServiceBackend | None:
        """Returns None for a reference that is invalid whichever services exist."""
        found = self._resolve(reference)
        return None if isinstance(found, Fault) else found

    def fault_of(
        self, reference: BackendReference, path: FieldPath, services: VisibleServices
    ) -> Condition | None:
        found = self._resolve(reference)
        fault = found if isinstance(found, Fault) else _service_fault(found, services)
        return Condition.unmet(RESOLVED_REFS, *fault, path) if fault else None

    def _resolve(self, reference: BackendReference) -> ServiceBackend | Fault:
        target = reference.key(self._route.namespace)
        if (kind := (target.group, target.kind)) not in (_SERVICE, _HOSTNAME):
            given = ".".join(filter(None, (target.kind, target.group)))
            wanted = f"a Service or a Hostname.{NETWORKING_GROUP}"
            return Fault("InvalidKind", f"a backend must be {wanted}, and this is a {given}")
        is_hostname = kind == _HOSTNAME
        if is_hostname and target.namespace != self._route.namespace:
            return Fault(_NOT_PERMITTED, "a Hostname has no namespace")
        if target in (self._denied or ()):
            return Fault(_NOT_PERMITTED, not_granted(self._route, target))
        host = target.name.lower() if is_hostname else host_of(target, self._domain)
        # With a dot, a Service's host would be that of a pod, or be in another namespace.
        if not is_host(host) or ("." in target.name and not is_hostname):
            return Fault(_NOT_FOUND, f"{target.name!r} is not a {target.kind}'s name")
        if reference.port is None:
            return Fault(_NOT_FOUND, f"this names no port of {target}")
        return ServiceBackend(
            host=host,
            port=PortSelector(number=reference.port),
            namespace=target.namespace,
            is_confined=self._denied is not None,
            is_hostname=is_hostname,
        )


def host_of(service: Key, domain: str) -> str:
    return f"{service.name}.{service.namespace}.svc.{domain}".lower()


def ownership_fault(backend: ServiceBackend, services: VisibleServices) -> Fault | None:
    """Another namespace's entry must not stand in for a Service, nor any name evade a grant."""
    if not (named := services.find(backend.host)):
        return None
    if named.namespace != backend.namespace and not backend.is_hostname:
        is_trusted = named.namespace in services.unrestricted
        return None if is_trusted else Fault(_NOT_FOUND, f"{_name_of(backend)} does not exist")
    target = services.find(end_of_aliases(backend.host, services.find))
    if backend.is_confined and target and target.in_mesh and target.namespace != backend.namespace:
        problem = f"{_name_of(backend)} leads to {target.source}, in another namespace"
        return Fault(_NOT_PERMITTED, f"{problem}; refer to a Service there, with a grant")
    return None


def _service_fault(backend: ServiceBackend, services: VisibleServices) -> Fault | None:
    if fault := ownership_fault(backend, services):
        return fault
    name, host = _name_of(backend), end_of_aliases(backend.host, services.find)
    if host != backend.host:
        name = f"{name} is an ExternalName for {host}, which"
    if not (target := services.find(host)):
        if backend.is_hostname or host != backend.host:
            problem = f"has no Service or ServiceEntry that is exported to {services.namespace}"
        elif backend.namespace != services.namespace:
            problem = f"does not exist, or is not exported to {services.namespace}"
        else:
            problem = "does not exist"
        return Fault(_NOT_FOUND, f"{name} {problem}")
    if target.alias_for:
        return Fault(_NOT_FOUND, f"{name} is in a loop of ExternalNames")
    if backend.port and all(port.number != backend.port.number for port in target.ports):
        return Fault(_NOT_FOUND, f"{name} has no port {backend.port.number}")
    return None


def _name_of(backend: ServiceBackend) -> str:
    service = Key("Service", backend.namespace, backend.host.partition(".")[0])
    return backend.host if backend.is_hostname else str(service)
