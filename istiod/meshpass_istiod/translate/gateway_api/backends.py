"""Resolves a route's reference to a backend."""

from collections.abc import Callable
from functools import partial

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.gateway_api.references import BackendReference
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.services import Service, end_of_aliases
from meshpass_istiod.translate.gateway_api.grants import not_granted
from meshpass_istiod.translate.gateway_api.outcomes import RESOLVED_REFS, Condition

FindService = Callable[[str, str], Service | None]  # by namespace and host


def host_of(service: Key, domain: str) -> str:
    return f"{service.name}.{service.namespace}.svc.{domain}".lower()


def backend_fault(
    route: Key,
    reference: BackendReference,
    path: FieldPath,
    is_permitted: bool,
    domain: str,
    find_service: FindService | None = None,
) -> Condition | None:
    """Says why a backend gets no traffic. Without `find_service`, every Service exists."""
    target = reference.key(route.namespace)

    def fault(reason: str, message: str) -> Condition:
        return Condition.unmet(RESOLVED_REFS, reason, message, path)

    if (target.group, target.kind) != ("", "Service"):
        kind = ".".join(filter(None, (target.kind, target.group)))
        return fault("InvalidKind", f"a backend must be a Service, and this is a {kind}")
    if not is_permitted:
        return fault("RefNotPermitted", not_granted(route, target))
    if "." in target.name:  # its host would be that of a pod, or be in another namespace
        return fault("BackendNotFound", f"{target.name!r} is not a Service's name")
    if reference.port is None:
        return fault("BackendNotFound", f"this names no port of {target}")
    if find_service is None:
        return None
    if not (service := find_service(target.namespace, host_of(target, domain))):
        return fault("BackendNotFound", f"{target} does not exist")
    if not (service.alias_for or any(port.number == reference.port for port in service.ports)):
        return fault("BackendNotFound", f"{target} has no port {reference.port}")
    return None


def alias_fault(
    target: Key, path: FieldPath, domain: str, find_service: FindService
) -> Condition | None:
    """An ExternalName must not lead a gateway into a namespace that has granted nothing."""
    host = end_of_aliases(host_of(target, domain), partial(find_service, target.namespace))
    suffix = f".svc.{domain}"
    if host.endswith(suffix) and not host.endswith(f".{target.namespace}{suffix}"):
        text = f"{target} is an ExternalName for {host}; refer to that Service, with a grant"
        return Condition.unmet(RESOLVED_REFS, "RefNotPermitted", text, path)
    return None
