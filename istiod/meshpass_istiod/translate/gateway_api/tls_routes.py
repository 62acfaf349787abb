"""Turns a TLSRoute into the weighted backends of a TCP proxy."""

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import PortSelector, is_host
from meshpass_istiod.config.gateway_api.references import BackendRef
from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.ir.routes import ServiceBackend
from meshpass_istiod.translate.gateway_api.backends import (
    FindService,
    alias_fault,
    backend_fault,
    host_of,
)
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.outcomes import RESOLVED_REFS, Condition, Conditions


class ConvertedTlsRoute:
    """One TLSRoute's backends and faults. They depend on no proxy and no service."""

    refusal = None  # no fault keeps it from attaching

    def __init__(self, resource: ConfigResource[TLSRoute], domain: str, grants: Grants) -> None:
        self._key, self._domain, self._grants = resource.key, domain, grants
        # Rules have no matches, so they all take the same connections.
        self._references: list[tuple[BackendRef, FieldPath]] = [
            (reference, ("spec", "rules", index, "backendRefs", place))
            for index, rule in enumerate(resource.spec.rules)
            for place, reference in enumerate(rule.backend_refs)
        ]
        # With their weights. None is an invalid one, whose share of the connections is closed.
        self.backends = [(self._backend(x), x.weight) for x, _ in self._references if x.weight]

    def conditions(self, find_service: FindService) -> Conditions:
        faults = (
            self._fault_of(item, path, find_service)
            or alias_fault(item.key(self._key.namespace), path, self._domain, find_service)
            for item, path in self._references
        )
        return (next(filter(None, faults), Condition.met(RESOLVED_REFS)),)

    def _backend(self, reference: BackendRef) -> ServiceBackend | None:
        service = reference.key(self._key.namespace)
        host = host_of(service, self._domain)
        if reference.port is None or self._fault_of(reference, ()) or not is_host(host):
            return None
        port = PortSelector(number=reference.port)
        return ServiceBackend(host=host, port=port, namespace=service.namespace, is_confined=True)

    def _fault_of(
        self, reference: BackendRef, path: FieldPath, find_service: FindService | None = None
    ) -> Condition | None:
        is_permitted = self._grants.permits(self._key, reference.key(self._key.namespace))
        return backend_fault(self._key, reference, path, is_permitted, self._domain, find_service)
