"""Turns a TLSRoute into the weighted backends of a TCP proxy."""

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.gateway_api.references import BackendRef
from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.translate.gateway_api.backends import Backends, VisibleServices
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.outcomes import RESOLVED_REFS, Condition, Conditions


class ConvertedTlsRoute:
    """One TLSRoute's backends and faults. They depend on no proxy and no service."""

    refusal = None  # no fault keeps it from attaching

    def __init__(self, resource: ConfigResource[TLSRoute], domain: str, grants: Grants) -> None:
        # Rules have no matches, so they all take the same connections.
        self._references: list[tuple[BackendRef, FieldPath]] = [
            (reference, ("spec", "rules", index, "backendRefs", place))
            for index, rule in enumerate(resource.spec.rules)
            for place, reference in enumerate(rule.backend_refs)
        ]
        key = resource.key
        targets = (reference.key(key.namespace) for reference, _ in self._references)
        self._backends = Backends(key, domain, {x for x in targets if not grants.permits(key, x)})
        # With their weights. None is an invalid one, whose share of the connections is closed.
        self.backends = [
            (self._backends.backend(item), item.weight)
            for item, _ in self._references
            if item.weight
        ]

    def conditions(self, services: VisibleServices) -> Conditions:
        faults = (self._backends.fault_of(*item, services) for item in self._references)
        return (next(filter(None, faults), Condition.met(RESOLVED_REFS)),)
