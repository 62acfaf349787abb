"""The status of an Ingress: the addresses of the ingress gateway."""

from collections.abc import Mapping
from typing import NamedTuple

from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.classes import is_istio_running
from meshpass_istiod.controllers.services import IP_ADDRESS, Address, Services
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.sources.stored import StoredObject
from meshpass_istiod.translate.ingress.servers import gateway_labels, gateway_namespace
from meshpass_istiod.translate.rules import Rules


class IngressStatus(NamedTuple):
    """Its entries name no controller, so only those that istiod would write are ever removed."""

    addresses: tuple[Address, ...]
    is_served: bool = True

    def fields(self, stored: StoredObject, now: str) -> Json:
        own = [{"ip" if kind == IP_ADDRESS else "hostname": x} for kind, x in self.addresses]
        is_written = own == stored.status.get("loadBalancer", {}).get("ingress", [])
        if self.is_served:
            return {} if is_written else {"loadBalancer": {"ingress": own or None}}
        return {"loadBalancer": {"ingress": None}} if own and is_written else {}


class IngressStatuses:
    """Remembers which Ingresses were served, to take the addresses off one that changes class."""

    def __init__(self, cluster: Cluster, services: Services) -> None:
        self._cluster, self._services = cluster, services
        self._statuses: dict[Key, IngressStatus] = {}

    def update(
        self, rules: Rules, stored: Mapping[Key, StoredObject]
    ) -> Mapping[Key, IngressStatus]:
        served = rules.ingresses.served
        found = {
            key: item._replace(is_served=False)
            for key, item in self._statuses.items()
            if key in stored and key not in served
        }
        # Once they are gone, the same addresses would be another controller's.
        self._statuses = {key: x for key, x in found.items() if x.fields(stored[key], "")}
        if served:
            status = IngressStatus(self._addresses(rules.mesh))
            yields = is_istio_running(self._cluster)
            self._statuses |= {k: status for k, x in served.items() if not (x.is_istios and yields)}
        return self._statuses

    def _addresses(self, mesh: MeshConfig) -> tuple[Address, ...]:
        namespace, labels = gateway_namespace(mesh), gateway_labels(mesh)
        named = self._services.get(namespace, mesh.ingress_service)
        selecting = (
            item
            for item in self._services.in_namespace(namespace)
            if selects(labels, item.selector) and item.ports & {80, 443}
        )
        return tuple(
            sorted({x for item in ([named] if named else selecting) for x in item.addresses})
        )
