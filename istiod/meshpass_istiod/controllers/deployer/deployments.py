"""Decides what each Gateway is to own, and whether it can be reached yet."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.gateway_api.deployment_name import deployment_name
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.deployer.deployer import Deployer, Wanted
from meshpass_istiod.controllers.deployer.objects import (
    DeployedGateway,
    GatewayObjects,
    Template,
    objects_of,
    requested_ips,
)
from meshpass_istiod.controllers.services import HOSTNAME, Address, Service, Services
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.kube.objects import Namespace
from meshpass_istiod.sources.stored import StoredObject
from meshpass_istiod.translate.gateway_api.outcomes import PROGRAMMED, Condition
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway

# A load balancer gets this long to assign a requested address, before status calls it unusable.
_ASSIGNING_SECONDS = 3


class Reachability(NamedTuple):
    programmed: Condition
    addresses: tuple[Address, ...] = ()


class _Built(NamedTuple):
    inputs: object
    objects: GatewayObjects | None
    problem: str
    at: float


class Deployments:
    """Builds a Gateway's objects again only when what they are made from has changed."""

    def __init__(
        self,
        deployer: Deployer,
        services: Services,
        namespaces: Informer[Namespace],
        template: Callable[[], Template],
        domain: str,
        look_again: Callable[[], None],
    ) -> None:
        self._deployer, self._services, self._template = deployer, services, template
        self._namespaces = namespaces
        self._domain, self._look_again = domain, look_again
        self._built: dict[Key, _Built] = {}

    def update(
        self, gateways: Mapping[Key, StoredObject], served: Mapping[Key, ServedGateway]
    ) -> dict[Key, Reachability | None]:
        """Returns how each served Gateway can be reached, or None while it is too early to say."""
        wanted = dict(_of_other_classes(gateways, served))
        found: dict[Key, Reachability | None] = {}
        last, self._built = self._built, {}
        for key, gateway in served.items():
            stored = gateways[key]
            name, objects = gateway.deployment_name, None
            if not (gateway.is_accepted and gateway.ports):
                # What it has stays, so that a mistake does not cost it its address.
                found[key] = _unreachable("Invalid", "the Gateway has no listener to serve")
            elif gateway.bound_hosts:
                found[key] = self._of_bound(key, gateway)
                if self._host_of(key.namespace, name) not in gateway.bound_hosts:
                    name = ""
            else:
                built = self._built[key] = self._build(key, gateway, stored, last.get(key))
                objects, found[key] = (
                    built.objects,
                    self._of_deployed(key, gateway, stored.uid, built),
                )
            wanted[key] = Wanted(stored.uid, name, objects.items if objects else {})
        self._deployer.want(wanted)
        return found

    def _build(
        self, key: Key, gateway: ServedGateway, stored: StoredObject, last: _Built | None
    ) -> _Built:
        spec, ports = gateway.resource.spec, tuple(gateway.ports)
        namespace = self._namespaces.items.get(("", key.namespace))
        id_ranges = namespace.id_ranges if namespace else None
        deployed = DeployedGateway(key, stored.uid, stored.annotations, spec, ports, id_ranges)
        services = self._services.in_namespace(key.namespace) if spec.infrastructure.labels else ()
        selectors = [service.selector for service in services]
        try:
            inputs = deployed, self._template(), selectors
            if last and last.inputs == inputs:
                return last
            return _Built(inputs, objects_of(*inputs), "", time.monotonic())
        except MeshpassError as error:
            return _Built(None, None, str(error), 0)

    def _of_deployed(
        self, key: Key, gateway: ServedGateway, uid: str, built: _Built
    ) -> Reachability | None:
        name = gateway.deployment_name
        service = self._services.get(key.namespace, name)
        is_own = service and service.owned and service.owned.gateway_uid == uid
        addresses = service.addresses if service and is_own else ()
        if not built.objects:
            return _unreachable("Invalid", built.problem, addresses)
        if problem := self._deployer.problems.get(key):
            return _unreachable("NoResources", problem, addresses)
        assigned = {address.value for address in addresses}
        if missing := [ip for ip in requested_ips(gateway.resource.spec) if ip not in assigned]:
            if (seconds := built.at + _ASSIGNING_SECONDS - time.monotonic()) > 0:
                asyncio.get_running_loop().call_later(seconds, self._look_again)
                return None
            message = f"the Service {name} has not been given {', '.join(missing)}"
            return _unreachable("AddressNotUsable", message, addresses)
        if not (service and addresses):
            return _unreachable("AddressNotAssigned", f"the Service {name} has no address yet")
        if fault := self._fault_of(key.namespace, name, service, gateway, "Pending"):
            return Reachability(fault, addresses)
        left_out = ", ".join(built.objects.left_out)
        note = f"its pods do not get {left_out}, of spec.infrastructure" if left_out else ""
        return Reachability(Condition.met(PROGRAMMED)._replace(message=note), addresses)

    def _of_bound(self, key: Key, gateway: ServedGateway) -> Reachability:
        addresses: list[Address] = []
        faults: list[Condition | None] = []
        for host in gateway.bound_hosts:
            name = host.partition(".")[0]
            service = self._services.get(key.namespace, name)
            if service and host == self._host_of(key.namespace, name):
                addresses += service.addresses or [Address(HOSTNAME, host)]
                faults.append(
                    self._fault_of(key.namespace, name, service, gateway, "AddressNotUsable")
                )
            else:
                message = f"{host} is not a Service of the namespace {key.namespace}"
                faults.append(Condition.unmet(PROGRAMMED, "AddressNotUsable", message))
        programmed = next(filter(None, faults), Condition.met(PROGRAMMED))
        return Reachability(programmed, tuple(dict.fromkeys(addresses)))

    def _fault_of(
        self, namespace: str, name: str, service: Service, gateway: ServedGateway, for_ports: str
    ) -> Condition | None:
        """`for_ports` is the reason to give if the Service lacks a port."""
        if missing := sorted(set(gateway.ports) - service.ports):
            message = f"the Service {name} has no port {missing[0]}"
            return Condition.unmet(PROGRAMMED, for_ports, message)
        if not self._services.has_ready_pod(namespace, service):
            return Condition.unmet(PROGRAMMED, "Pending", f"the Service {name} has no ready pod")
        return None

    def _host_of(self, namespace: str, name: str) -> str:
        return f"{name}.{namespace}.svc.{self._domain}"


def _of_other_classes(
    gateways: Mapping[Key, StoredObject], served: Mapping[Key, ServedGateway]
) -> Iterator[tuple[Key, Wanted]]:
    """A Gateway that changes its class loses its objects. One whose class is deleted does not."""
    for key in gateways.keys() - served.keys():
        resource = gateways[key].parsed.resource
        if resource and isinstance(resource.spec, KubernetesGateway):
            name = deployment_name(key.name, resource.spec.gateway_class_name)
            yield key, Wanted(gateways[key].uid, name, {})


def _unreachable(reason: str, message: str, addresses: tuple[Address, ...] = ()) -> Reachability:
    return Reachability(Condition.unmet(PROGRAMMED, reason, message), addresses)
