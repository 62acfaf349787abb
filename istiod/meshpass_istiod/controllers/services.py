"""Follows the Services that lead to gateways: their addresses, and whether a pod is ready."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Self

from meshpass_istiod.config.fields import selects
from meshpass_istiod.controllers.deployer.ownership import Owned
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.index import Index

IP_ADDRESS, HOSTNAME = "IPAddress", "Hostname"


class Address(NamedTuple):
    type: str
    value: str


class Service(NamedTuple):
    selector: Mapping[str, str]
    ports: frozenset[int]
    addresses: tuple[Address, ...]  # a load balancer's, or else the Service's own
    owned: Owned | None

    @classmethod
    def of(cls, item: Json) -> Self:
        spec, balancer = item["spec"], item.get("status", {}).get("loadBalancer", {})
        addresses = [
            Address(kind, entry[field])
            for entry in balancer.get("ingress") or ()
            for field, kind in (("ip", IP_ADDRESS), ("hostname", HOSTNAME))
            if entry.get(field)
        ]
        own = () if spec.get("type") == "LoadBalancer" else spec.get("clusterIPs", ())
        ips = spec.get("externalIPs") or [ip for ip in own if ip != "None"]
        addresses += (Address(IP_ADDRESS, ip) for ip in ips)
        ports = frozenset(port["port"] for port in spec.get("ports", ()))
        return cls(spec.get("selector", {}), ports, tuple(dict.fromkeys(addresses)), Owned.of(item))


class Services:
    """Every Service, as the mesh's catalog has no load balancer's address and no owner."""

    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self.informer = Informer(cluster.api, kinds.SERVICES, Service.of, drains=False)
        self._pods = cluster.pods
        self._names: Index[str, Name] = Index()
        self._live_pods: Index[str, Name] = Index()
        self.informer.on_change(self._note_service)
        self.informer.on_change(lambda _: on_change())
        self._pods.on_change(self._note_pod)
        for name in self._pods.items:
            self._note_pod(name)

    def get(self, namespace: str, name: str) -> Service | None:
        return self.informer.items.get((namespace, name))

    def in_namespace(self, namespace: str) -> Iterator[Service]:
        return (self.informer.items[name] for name in self._names[namespace])

    def pods_of(self, namespace: str, service: Service) -> Iterator[Pod]:
        """Yields the pods that it selects, but for those that are ending."""
        pods = (self._pods.items[name] for name in self._live_pods[namespace])
        return (pod for pod in pods if service.selector and selects(service.selector, pod.labels))

    def has_ready_pod(self, namespace: str, service: Service) -> bool:
        return any(pod.is_ready for pod in self.pods_of(namespace, service))

    def _note_service(self, name: Name) -> None:
        self._names.file(name, name[:1] if name in self.informer.items else ())

    def _note_pod(self, name: Name) -> None:
        pod = self._pods.items.get(name)
        is_live = pod and not (pod.deleted_at or pod.has_ended)
        self._live_pods.file(name, name[:1] if is_live else ())
