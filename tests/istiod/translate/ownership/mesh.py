"""A mesh of several namespaces in this process, and where its proxies would send a call."""

import re
from ipaddress import ip_address, ip_network

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.config.kinds import key_of
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.kube_services import Slice, definition_of_service
from meshpass_istiod.model.services import Workload, pairs_of, wildcards_over
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.support.cluster import core
from tests.support.manifests import manifest
from tests.support.views import config_of, resources_in

DOMAIN = "cluster.local"
PASSED_ON = "PassthroughCluster"


def made_in(year, item):
    item["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return item


def kube(name, address, port=80, protocol="http", namespace="shop", year=2020, **spec):
    ports = [{"name": "http", "appProtocol": protocol, "port": port}]
    spec = {"clusterIPs": [address], "ports": ports} | spec
    return made_in(year, core("Service", name, namespace, spec=spec))


def entry(host, port=80, protocol="HTTP", namespace="other", year=2010, name="entry", **spec):
    """Unless told otherwise it is older than what it competes with."""
    ports = [{"name": "main", "number": port, "protocol": protocol}]
    endpoints = [{"address": f"192.0.2.{len(namespace)}", "serviceAccount": namespace}]
    usual = {"hosts": [host], "ports": ports, "resolution": "STATIC", "endpoints": endpoints}
    return made_in(year, manifest("ServiceEntry", name, namespace, **usual | spec))


def internal(host, *arguments, **spec):
    usual = {"namespace": "shop", "year": 2020, "name": host.strip("*.").replace(".", "-")}
    return entry(host, *arguments, location="MESH_INTERNAL", **usual | spec)


class Mesh:
    def __init__(self, *objects, pods=(), dated=lambda config: config, **settings):
        """`pods` are (namespace, address) pairs. `dated` gives claims their times."""
        catalog, mesh = Catalog(DOMAIN), MeshConfig(**settings)
        for namespace, address in pods:
            pod = Instance(Workload(namespace, ()), (address,), "default", uid=address)
            catalog.put_instance(Key("Pod", namespace, address), pod)
        for item in objects:
            key = key_of(
                item["apiVersion"].rpartition("/")[0],
                item["kind"],
                item["metadata"]["namespace"],
                item["metadata"]["name"],
            )
            if key.kind == "Service":
                catalog.put_definition(key, definition_of_service(item, DOMAIN))
            elif key.kind == "EndpointSlice":
                catalog.put_slice(key, Slice.of(item))
        config = dated(
            config_of(
                *(item for item in objects if re.search("istio.io|networking", item["apiVersion"]))
            )
        )
        catalog.update(config)
        self.catalog = catalog
        self.snapshot = Snapshot(
            Rules(config, mesh, DOMAIN), PolicyIndex(config, mesh, {}), catalog
        )

    @property
    def losses(self):
        return list(map(str, self.snapshot.losses))

    def proxy(self, namespace, labels=None, captured=True, **node):
        labels, addresses = pairs_of(labels or {}), ("10.9.0.1", "fd09::1")
        claims = NodeClaims(SpiffeId(DOMAIN, namespace, "web"), "web", False, addresses, labels)
        workload = Workload(namespace, labels)
        return Proxy(self.snapshot.view_for(ProxyNode(claims, captured, **node), workload))


class Proxy:
    """It chooses listeners, filter chains and virtual hosts in Envoy's order."""

    def __init__(self, view):
        self.view = view

    def versions(self, type_url):
        return {name: item.version for name, item in resources_in(self.view, type_url).items()}

    def parsed(self, type_url, message):
        found = resources_in(self.view, type_url).items()
        return {name: message.FromString(item.body.value) for name, item in found}

    @property
    def names(self):
        table = self.parsed(type_urls.NAME_TABLE, NameTable)["names"].table
        return {name: list(item.ips) for name, item in table.items()}

    def listener(self, address, port):
        listeners = self.parsed(type_urls.LISTENER, Listener)
        shared = "::" if ":" in address else "0.0.0.0"
        return listeners.get(f"{address}_{port}") or listeners.get(f"{shared}_{port}")

    def call(self, address, port, host="", sni="", path="/"):
        """The cluster, a direct response's body or status, or None if the connection closes."""
        if not (listener := self.listener(address, port)):
            return PASSED_ON
        chain = _chain_for(listener, address, sni, is_http=bool(host))
        if not chain.filters:
            return None
        body = chain.filters[-1].typed_config
        if body.type_url.endswith("TcpProxy"):
            return TcpProxy.FromString(body.value).cluster
        manager = http_connection_manager_pb2.HttpConnectionManager.FromString(body.value)
        routes = self.parsed(type_urls.ROUTES, RouteConfiguration)[manager.rds.route_config_name]
        return _route_for(routes, host, path)


def _chain_for(listener, address, sni, is_http):
    def subnet_length(match):
        subnets = [f"{x.address_prefix}/{x.prefix_len.value}" for x in match.prefix_ranges]
        fitting = [x for x in map(ip_network, subnets) if ip_address(address) in x]
        return max((x.prefixlen for x in fitting), default=None) if subnets else 0

    def name_length(match):
        fitting = {sni, *wildcards_over(sni)}.intersection(match.server_names)
        lengths = (999 if name == sni else len(name) for name in fitting)
        return max(lengths, default=None) if match.server_names else 0

    def protocol(match):
        return (1 if is_http else None) if match.application_protocols else 0

    chains = listener.filter_chains
    for closeness in (subnet_length, name_length, protocol):
        scored = [(closeness(chain.filter_chain_match), chain) for chain in chains]
        best = max((score for score, _ in scored if score is not None), default=-1)
        chains = [chain for score, chain in scored if score == best]
    assert len(chains) < 2, "Envoy rejects two chains for one match"
    return chains[0] if chains else listener.default_filter_chain


def _route_for(routes, host, path):
    hosts = [(name, item) for item in routes.virtual_hosts for name in item.domains]
    by_name = dict(hosts)
    assert len(by_name) == len(hosts), "Envoy rejects a domain that stands twice"
    found = next((by_name[x] for x in (host, *wildcards_over(host)) if x in by_name), None)
    for route in found.routes if found else ():
        if path.startswith(route.match.prefix):
            response = route.direct_response
            return route.route.cluster or response.body.inline_bytes.decode() or response.status
    return 404
