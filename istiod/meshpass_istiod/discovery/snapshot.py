"""The mesh at one moment, and each proxy's view of it."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.discovery.destinations import find_destinations
from meshpass_istiod.discovery.inbound import Host, inbound_resources
from meshpass_istiod.discovery.node import Node
from meshpass_istiod.discovery.outbound import Outbound, outbound_resources
from meshpass_istiod.discovery.security import Security
from meshpass_istiod.discovery.workloads import Workloads

_NO_SIDECAR = ConfigResource(Key("Sidecar", "", ""), Sidecar())


class View(NamedTuple):
    resources: Mapping[str, Mapping[str, Resource]]  # by type URL, then by name
    warnings: tuple[str, ...]


class Snapshot:
    def __init__(self, config: Config, mesh: MeshConfig, roots: Resource) -> None:
        self.roots_only = View({type_urls.ROOT_BUNDLE: {roots.name: roots}}, ())
        self._mesh = mesh
        self._workloads = Workloads(config)
        self._security = Security(config, mesh.root_namespace)
        self._destinations = find_destinations(
            config, self._workloads, self._security, mesh.trust_domain
        )
        self._sidecars: dict[str, list[ConfigResource[Sidecar]]] = {}
        for sidecar in config.all(Sidecar):
            self._sidecars.setdefault(sidecar.key.namespace, []).append(sidecar)
        self._outbound: dict[tuple[str, Key, bool], Outbound] = {}

    def view_for(self, node: Node) -> View:
        namespace = node.identity.namespace
        record = self._workloads.record_of(node)
        host = Host(
            namespace,
            labels=record.labels if record else node.claimed_labels,
            address=node.addresses[0],
            captured=node.captured,
        )
        sidecar = self._sidecar_for(host)
        inbound = inbound_resources(host, sidecar.spec, self._security, self._mesh.trust_domain)
        outbound = self._outbound_for(host, sidecar)
        # Envoy rejects a whole update that has two listeners on one address.
        clashes = inbound.listeners.keys() & outbound.listeners.keys()
        warnings = [*inbound.warnings, *outbound.warnings]
        warnings += [
            f"ingress and egress both bind {name}; ingress wins" for name in sorted(clashes)
        ]
        return View(
            {
                type_urls.CLUSTER: ChainMap(inbound.clusters, outbound.clusters),
                type_urls.ENDPOINTS: outbound.assignments,
                type_urls.LISTENER: ChainMap(inbound.listeners, outbound.listeners),
                type_urls.ROUTES: outbound.routes,
                **self.roots_only.resources,
            },
            tuple(warnings),
        )

    def _outbound_for(self, host: Host, sidecar: ConfigResource[Sidecar]) -> Outbound:
        key = (host.namespace, sidecar.key, host.captured)
        if key not in self._outbound:
            self._outbound[key] = outbound_resources(
                host.namespace,
                host.captured,
                sidecar.spec,
                self._destinations,
                self._mesh.trust_domain,
            )
        return self._outbound[key]

    def _sidecar_for(self, host: Host) -> ConfigResource[Sidecar]:
        """One applies: by selector, else the namespace's default, else the mesh's."""
        local = self._sidecars.get(host.namespace, [])
        for sidecar in local:
            selector = sidecar.spec.workload_selector.labels
            if selector and selects(selector, host.labels):
                return sidecar
        candidates = [*local, *self._sidecars.get(self._mesh.root_namespace, [])]
        defaults = (item for item in candidates if not item.spec.workload_selector.labels)
        return next(defaults, _NO_SIDECAR)
