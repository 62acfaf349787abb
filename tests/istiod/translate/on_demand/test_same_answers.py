"""What is found for one name, by istiod or in the agent's copy, is what the full view holds."""

import json
import random

import pytest
import yaml
from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.addresses import Address
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.table import table_of
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, ROUTES, VIRTUAL_HOST
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.outbound.listeners import OutboundListeners
from meshpass_istiod.translate.view_source import ViewSource
from meshpass_istiod.xds.generators.listeners.outbound import outbound_listener
from tests.golden.render import node_message
from tests.golden.test_golden import INPUTS
from tests.istiod.translate.ownership.mesh import Mesh, entry, kube, made_in
from tests.support.cluster import endpoint_slice
from tests.support.manifests import manifest
from tests.support.simulation import Replica, idle
from tests.support.views import resources_in

NAMESPACES = ("shop", "bank", "other", "istio-system")
PORTS = (80, 443, 7000)


class Copy:
    """Reads the layers as the agent does."""

    def __init__(self, layers):
        self._found = {}
        for layer in reversed(layers):
            for item in filter(None, layer.entries()):
                self._found |= {(item.type_url, name): item.resource for name in item.names}

    def find(self, type_url, name):
        return self._found.get((type_url, name))

    def names_of(self, type_url):
        return [name for url, name in self._found if url == type_url]

    def virtual_host(self, routes, host):
        found = (self.find(VIRTUAL_HOST, f"{routes}/{x}") for x in names.domains_for(host))
        return next(filter(None, found))


def matched(hosts, name):
    """As Envoy does: the exact domain, or else the longest wildcard."""
    domains = {domain.lower(): host for host in hosts for domain in host.domains}
    wildcards = [x for x in domains if x[0] == "*" and name.endswith(x[1:]) and name != x[1:]]
    return domains.get(name) or domains[max(wildcards, key=len)]


def same_routes(resource, host):
    found = VirtualHost.FromString(resource.body.value)
    return (found.routes, found.include_request_attempt_count) == (
        host.routes,
        host.include_request_attempt_count,
    )


class Comparison:
    """One proxy's full view, beside istiod's answers on demand and the agent's copy."""

    def __init__(self, snapshot, node, workload):
        self.full, node = snapshot.view_for(node, workload), node._replace(is_on_demand=True)
        self.view = snapshot.view_for(node, workload)
        self.source = ViewSource(self.view, "socket")
        self.copy = Copy(snapshot.layers_for(node, workload))

    def version_of(self, type_url, item):
        tables = self.view.finished(type_url, table_of([item] if item else []), table_of([]))
        return next((x.version for x in tables[0].resources.values()), None)

    def verify_name(self, type_url, name, version):
        assert self.version_of(type_url, self.source.find(type_url, name)) == version, name
        assert getattr(self.copy.find(type_url, name), "version", None) == version, name

    def verify_clusters(self, type_url):
        held = {name: item.version for name, item in resources_in(self.full, type_url).items()}
        for name in {*held, *self.copy.names_of(type_url), "outbound|1||nowhere"}:
            if name.startswith(names.SERVICE_CLUSTER):
                self.verify_name(type_url, name, held.get(name))

    def verify_listeners(self):
        planner, source = OutboundListeners(self.full.outbound.scope), self.source
        plans = {x: y for port in planner.numbers for x, y in planner.plan(port).listeners.items()}
        listed = filter(None, map(names.address_in, self.copy.names_of(LISTENER)))
        for bind in {*plans, *listed, *(Address("10.1.0.1", port) for port in PORTS)}:
            if (plan := plans.get(bind)) or not names.is_wildcard(bind):
                wanted = plan and outbound_listener(plan._replace(is_on_demand=True))
                version = self.version_of(LISTENER, wanted)
                self.verify_name(LISTENER, names.listener_name(bind), version)
        for bind in plans:
            assert bind.port in source.whole_ports | self.view.outbound.on_demand.ports.held
            assert names.listener_name(bind) in {x.name for x in source.listeners_on(bind.port)}
            assert names.is_wildcard(bind) or source.has_address_listeners(bind.port)

    def verify_routes(self):
        domains = {name.partition("/")[2] for name in self.copy.names_of(VIRTUAL_HOST)}
        for name, resource in resources_in(self.full, ROUTES).items():
            if not names.is_shared_by_a_port(name):
                self.verify_name(ROUTES, name, resource.version)
                continue
            hosts = RouteConfiguration.FromString(resource.body.value).virtual_hosts
            whole = self.source.virtual_hosts(name)
            assert [VirtualHost.FromString(item.body.value) for item in whole] == [*hosts]
            for domain in domains.union(*(host.domains for host in hosts)):
                wanted = matched(hosts, host := domain.lower().replace("*", "any"))
                assert same_routes(self.source.virtual_host(name, host).resource, wanted), host
                assert same_routes(self.copy.virtual_host(name, host), wanted), (name, host)


def verify(snapshot, node, workload):
    both = Comparison(snapshot, node, workload)
    both.verify_clusters(CLUSTER)
    both.verify_clusters(ENDPOINTS)
    assert set(both.view.warnings) == set(both.full.warnings)
    if not node.is_gateway:
        both.verify_listeners()
        both.verify_routes()


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name.removesuffix(".in.yaml"))
async def test_a_golden_mesh(path):
    head, *objects = yaml.safe_load_all(path.read_text())
    mesh, _ = parse_mesh_config(json.dumps(head.get("mesh", {})), path)
    publisher = Replica(objects, mesh, revoked=head.get("revoked", ())).publisher
    await idle()

    for name, proxy in head["proxies"].items():
        node = ProxyNode.of(node_message(name, proxy or {}), None, "cluster.local")
        claims = node.claims
        workload = publisher.registry.catalog.workload_of(claims)
        workload = workload or Workload(claims.identity.namespace, claims.labels)
        verify(publisher.snapshot, node._replace(is_proxyless=False), workload)


def mixed_mesh(seed):
    """Services and rules of four namespaces, which compete for few names, addresses and ports."""
    chance = random.Random(seed)
    choose, found, hosts = chance.choice, [], ["a.example", "b.example", "web", "10.1.0.2"]
    wildcards = ["*.example", "*.shop.svc.cluster.local", "*.local"] if seed % 2 else []

    def exports():
        return choose([[], [], [], ["."], ["shop"], ["bank", "."]])

    for number in range(10):
        name, namespace, port = f"{choose(['web', 'db'])}", choose(NAMESPACES), choose(PORTS)
        if (host := f"{name}.{namespace}.svc.cluster.local") in hosts:
            continue
        protocol, address = choose(["http", "http", "tcp", "tls", ""]), f"10.1.0.{number}"
        spec = choose([{}, {}, {}, {"type": "ExternalName", "externalName": choose(hosts)}])
        service = kube(name, choose([address, address, "None"]), port, protocol, namespace, **spec)
        if to := exports():
            service["metadata"]["annotations"] = {"networking.istio.io/exportTo": ",".join(to)}
        members = endpoint_slice(name, {f"10.2.0.{number}": f"{name}-0"}, namespace)
        found += [service, members | {"ports": [{"name": "http", "port": port}]}]
        hosts.append(host)
    for number in range(choose([0, 2, 6])):
        addresses = choose([[], [], ["10.1.0.0/24"], [f"10.1.0.{choose(range(12))}"], ["fd01::1"]])
        found.append(
            entry(
                choose([*hosts[:3], *hosts[4:6], *wildcards]),
                choose(PORTS),
                choose(["HTTP", "HTTP", "TCP", "TLS", ""]),
                choose(NAMESPACES),
                choose([2010, 2030]),
                f"entry{number}",
                addresses=addresses,
                location=choose(["MESH_INTERNAL", "MESH_EXTERNAL"]),
                exportTo=exports(),
            )
        )
    for number in range(choose([1, 4])):
        to = [{"destination": {"host": choose(hosts[:2] + hosts[4:]), "subset": "v1"}}]
        match = choose([{}, {}, {"sourceNamespace": "shop"}, {"sourceLabels": {"app": "web"}}])
        routes = [{"match": [match] if match else [], "route": to}]
        routed = [*{choose([*hosts, "only.routed", *wildcards]) for _ in range(2)}]
        spec = {"hosts": sorted(routed), choose(["http", "http", "tcp"]): routes}
        name, hashing = f"rule{number}", {"consistentHash": {"httpHeaderName": f"h{number}"}}
        rule = manifest("VirtualService", name, choose(NAMESPACES), exportTo=exports(), **spec)
        found.append(made_in(2000 + number, rule))
        spec = {"subsets": [{"name": "v1"}], "trafficPolicy": {"loadBalancer": hashing}}
        spec |= {"host": choose(hosts[:2] + hosts[4:] + wildcards), "exportTo": exports()}
        found.append(manifest("DestinationRule", name, choose(NAMESPACES), **spec))
    return found


@pytest.mark.parametrize("seed", [*range(20), 78, 213, 285])
def test_a_mesh_full_of_conflicts(seed):
    snapshot = Mesh(*mixed_mesh(seed)).snapshot

    for namespace, metadata in (
        ("shop", {}),
        ("bank", {"DNS_CAPTURE": "true", "INSTANCE_IPS": "10.0.0.9,fd00::9"}),
        (NAMESPACES[seed % 4], {"INTERCEPTION_MODE": "NONE"} if seed % 3 else {}),
    ):
        message = node_message(f"web.{namespace}", {"metadata": metadata})
        node = ProxyNode.of(message, None, "cluster.local")
        verify(snapshot, node, Workload(namespace, node.claims.labels))
