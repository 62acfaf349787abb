"""Joins Gateways and their routes, and does again only the work for those that have changed."""

from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.references import Route
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateway_api.attachment import AttachedRoute, Attachment
from meshpass_istiod.translate.gateway_api.displacement import displaced_among
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.listeners import ServedListener
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway, ServedGateways
from meshpass_istiod.translate.gateway_api.service_parents import is_service


class GatewayApi:
    """All that is decided about the mesh's Gateways and their routes. No service affects it."""

    def __init__(self, config: Config, domain: str, last: "GatewayApi | None" = None) -> None:
        self.domain = domain
        inputs = [item for item in config if isinstance(item.spec, ServedGateways.KINDS)]
        self._inputs: tuple[object, Grants] = inputs, Grants(config)
        grants = self._inputs[1]
        if last and last._inputs != self._inputs:
            last = None
        self._served: ServedGateways = (
            last._served if last else ServedGateways(config, grants, domain)
        )
        self.classes, self.gateways = self._served.classes, self._served.gateways
        self.routes: dict[Key, AttachedRoute] = {}
        found: dict[ServedListener, list[Attachment]] = {}
        for resource in config.all(Route):
            route = last.routes.get(resource.key) if last else None
            if not (route and (route.resource is resource or route.resource == resource)):
                route = AttachedRoute(resource, self._served, grants, domain)
            self.routes[resource.key] = route
            for item in route.attachments:
                found.setdefault(item.listener, []).append(item)
        self.displaced = dict(
            pair for items in found.values() for pair in displaced_among(items).items()
        )
        self.attached = {  # oldest first
            listener: tuple(item for item in items if item not in self.displaced)
            for listener, items in found.items()
        }

    def gateways_of(self, workload: Workload, service_hosts: frozenset[str]) -> list[ServedGateway]:
        """`service_hosts` are those of the Services that select the workload."""
        return [x for x in self.gateways.values() if x.is_served_by(workload, service_hosts)]

    @property
    def credential_names(self) -> frozenset[str]:
        """The SDS names of the certificates on whose state some status depends."""
        found = (item for gateway in self.gateways.values() for item in gateway.certificates)
        return frozenset(item.sds_name for item in found if not item.fault)


def differs_in_gateway_routes_alone(old: Config, new: Config) -> bool:
    """Says whether a change concerns only the routes of gateways, and so no sidecar."""
    # Unchanged resources are the same objects, and thousands need not be looked into.
    kept = {*map(id, old)} & {*map(id, new)}
    before, after = (
        [item for item in config if id(item) not in kept and _concerns_others(item)]
        for config in (old, new)
    )
    return before == after


def _concerns_others(item: ConfigResource[Model]) -> bool:
    return not isinstance(item.spec, Route) or any(map(is_service, item.spec.parent_refs))
