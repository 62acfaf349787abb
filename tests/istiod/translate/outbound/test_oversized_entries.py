"""What callers in other namespaces get for a ServiceEntry that is over its limits."""

from ipaddress import ip_address, ip_network

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds import type_urls
from meshpass_istiod.config import service_entry
from meshpass_istiod.config.resources import Config
from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.support.manifests import manifest
from tests.support.views import config_of, resources_in, view_of


def entry(namespace, hosts, protocol="HTTP", **spec):
    ports = [{"name": "main", "number": 80, "protocol": protocol}]
    usual = {"location": "MESH_INTERNAL", "resolution": "STATIC"}
    return manifest("ServiceEntry", "e", namespace, hosts=hosts, ports=ports, **usual | spec)


def view_with(oversized, *others):
    placeholder = parse_cluster_object(oversized).deny_placeholder
    return view_of(Config([placeholder, *config_of(*others)]), captured=True, address="10.0.0.1")


def test_hosts_that_do_not_fit_are_closed_and_take_nobody_elses(monkeypatch):
    monkeypatch.setattr(service_entry, "_MOST_CLUSTERS", 10)
    hosts = [f"h{n}.db.example" for n in range(50)]

    view = view_with(entry("data", hosts), entry("dev", ["dev.db.example"]))

    table = RouteConfiguration.FromString(resources_in(view, type_urls.ROUTES)["80"].body.value)
    routed = {name: x.routes[0].route.cluster for x in table.virtual_hosts for name in x.domains}
    assert routed["*.db.example"] == "outbound|80||*.db.example"
    assert not view.outbound.services["*.db.example"].members
    assert routed["dev.db.example"] == "outbound|80||dev.db.example"
    assert routed["*"] == "PassthroughCluster"


def test_addresses_that_do_not_fit_are_closed(monkeypatch):
    monkeypatch.setattr(service_entry, "_MOST_DESTINATIONS", 10)
    addresses = [f"10.7.0.{n}" for n in range(50)]

    view = view_with(entry("data", ["db.example"], "TCP", addresses=addresses))

    shared = Listener.FromString(resources_in(view, type_urls.LISTENER)["0.0.0.0_80"].body.value)
    (chain,) = shared.filter_chains
    (subnet,) = chain.filter_chain_match.prefix_ranges
    network = ip_network(f"{subnet.address_prefix}/{subnet.prefix_len.value}")
    assert ip_address(addresses[-1]) in network
    assert network.prefixlen == 24
    assert b"||*.db.example" in chain.SerializeToString()
