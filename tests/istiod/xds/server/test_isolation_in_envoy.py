"""A real Envoy rejects one resource of each type, and still gets the others.

istiod lets no known bad value through, so its session is given spoiled resources here.
"""

import queue
import re
import threading

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.http.router.v3.router_pb2 import Router

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, FILTERS, LISTENER, ROUTES
from meshpass._internal.xds.variants import DELTA, VARIANTS
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.clusters import LbEndpoint
from meshpass_istiod.xds.generators.authz.slots import SLOTS, rbac_filter, slot_filters
from meshpass_istiod.xds.generators.clusters.endpoints import assignment
from meshpass_istiod.xds.generators.fragments import FROM_ADS, extension
from meshpass_istiod.xds.generators.listeners import filters
from meshpass_istiod.xds.server.session import Session
from tests.support.ports import free_port
from tests.support.web import fetch

NAMES = ("a", "b", "c")


class Mesh:
    """Each name is a listener, a route table, a cluster and an assignment."""

    def __init__(self, world, variant):
        self.ports = {name: free_port() for name in NAMES}
        self._target = world.application().port
        self.tables = {
            CLUSTER: {name: self.cluster(name) for name in NAMES},
            ENDPOINTS: {name: self.endpoints(name) for name in NAMES},
            LISTENER: {name: self.listener(name) for name in NAMES},
            ROUTES: {name: self.routes(name) for name in NAMES},
            FILTERS: {
                name: self.filter(name)
                for name in (it.name_for(Traffic.HTTP) for it in SLOTS[Traffic.HTTP])
            },
        }
        self.session, self.sent = Session(variant, proxy="web.shop"), 0
        self._fake, self._lock = world.fake(), threading.Lock()
        self.agent = world.agent(
            self._fake, envoy=True, ISTIO_DELTA_XDS=str(variant is DELTA).lower()
        )
        self._variant, self._stream, self._server = variant, None, None

    def start(self):
        self.agent.start()
        self._accept()

    def reconnect(self, *listeners):
        """As to another istiod, which has these listeners and knows nothing of the last stream."""
        self._stream.end()
        self._server.join()
        self.tables[LISTENER] |= {item.name: item for item in listeners}
        self.session = Session(self._variant, proxy="web.shop")
        self._accept()

    def _accept(self):
        self._stream = self._fake.stream()
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def put(self, type_url, *resources):
        with self._lock:
            self.tables[type_url] |= {item.name: item for item in resources}
            self.session.look_again_at_all()
            self._push()

    def expect(self, type_url, culprit, **statuses):
        """Waits for the search to end, and for each listener to answer with its status."""

        def has_ended():
            with self._lock:
                subscription = self.session.subscriptions.get(type_url)
                everything = self.session.subscriptions.values()
                if not subscription or any(item.awaiting_answer for item in everything):
                    return False
                reason = subscription.rejection
                return (
                    reason is None
                    if culprit is None
                    else re.search(rf"\b{culprit}[:,] ", reason or "")
                )

        def seen():
            return {name: fetch(self.ports[name]).status for name in statuses}

        self.agent.until(lambda: has_ended() and seen() == statuses, f"{statuses} and {culprit}")

    def cluster(self, name, **fields):
        eds = {"eds_config": FROM_ADS}
        return Resource(name, Cluster(name=name, type="EDS", eds_cluster_config=eds, **fields))

    def endpoints(self, name, address="127.0.0.1"):
        return assignment(name, (LbEndpoint("", address, self._target, 1, False),), False)

    def listener(self, name, routes=None, match=None, **fields):
        rds = {"route_config_name": routes or name, "config_source": FROM_ADS}
        policies = slot_filters(Traffic.HTTP) if name == "a" else ()
        chain = {
            "filters": [filters.http_proxy(name, "BASE", policies, rds=rds)],
            "filter_chain_match": match,
        }
        bind = Address("127.0.0.1", self.ports[name])
        return filters.listener(name, [bind], is_bound=True, filter_chains=[chain], **fields)

    def routes(self, name, status=None, pattern=".*"):
        action = {"direct_response": {"status": status}} if status else {"route": {"cluster": name}}
        route = {"match": {"safe_regex": {"regex": pattern}}, **action}
        host = {"name": name, "domains": ["*"], "routes": [route]}
        return Resource(name, RouteConfiguration(name=name, virtual_hosts=[host]))

    def filter(self, name, content=None):
        fields = extension(name, rbac_filter(Traffic.HTTP) if content is None else content)
        return Resource(name, TypedExtensionConfig(**fields))

    def _serve(self):
        while not self._stream.ended.is_set():
            try:
                request = self._stream.requests.get(timeout=0.2)
            except queue.Empty:
                continue
            with self._lock:
                self.session.receive(request)
                self._push()

    def _push(self):
        def tables_of(type_url):
            return (Table(self.tables.get(type_url, {})),)

        for _, response in self.session.responses(tables_of, None):
            self.sent += 1
            self._stream.responses.put(response.payload)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda item: item.name)
def test_one_bad_resource_of_each_type(world, variant, caplog):
    mesh = Mesh(world, variant)
    mesh.tables[ENDPOINTS]["a"] = mesh.endpoints("a", "10.001.000.009")
    mesh.tables[CLUSTER]["undecodable"] = mesh.cluster("undecodable", connect_timeout={})
    mesh.start()
    mesh.expect(ENDPOINTS, "a", a=503, b=200, c=200)
    mesh.expect(CLUSTER, "undecodable")
    mesh.agent.ready()
    assert "web.shop rejects the ClusterLoadAssignment a," in caplog.text
    mesh.put(ENDPOINTS, mesh.endpoints("a"))
    mesh.expect(ENDPOINTS, None, a=200)

    mesh.put(ROUTES, mesh.routes("a", 201, "("), mesh.routes("b", 202), mesh.routes("c", 203))
    mesh.expect(ROUTES, "a", a=200, b=202, c=203)

    # A policy that Envoy rejects refuses everyone, and does not leave the laxer one in force.
    mesh.put(FILTERS, mesh.filter("http-deny", Router()), mesh.filter("http-audit", Router()))
    mesh.expect(FILTERS, "http-audit", a=403, b=202)
    mesh.put(FILTERS, mesh.filter("http-deny"))
    mesh.expect(FILTERS, "http-audit", a=200)

    # Envoy cannot decode the first, and decodes the second. It keeps both as they were.
    undecodable = mesh.listener("a", "b", max_connections_to_accept_per_socket_event={})
    mesh.put(LISTENER, undecodable, mesh.listener("b", "c"))
    mesh.expect(LISTENER, "a", a=200, b=203, c=203)
    unknown = [{"name": "unknown"}]
    mesh.put(LISTENER, mesh.listener("a", "b", listener_filters=unknown), mesh.listener("c", "b"))
    mesh.expect(LISTENER, "a", a=200, b=203, c=202)

    # The rejected listener would have stopped admitting plain text, so the old one stops.
    strict = mesh.listener("a", match={"transport_protocol": "tls"}, listener_filters=unknown)
    mesh.put(LISTENER, strict)
    mesh.expect(LISTENER, "a", a=0, b=203, c=202)
    mesh.put(LISTENER, mesh.listener("a"))
    mesh.expect(LISTENER, None, a=200)
    assert mesh.sent < 70

    # A new istiod cannot know what the old version admits, so it closes the listener.
    for spoiled, other, status in ((strict, "a", 200), (undecodable, "c", 203)):
        mesh.reconnect(spoiled, mesh.listener("c", other))
        mesh.expect(LISTENER, "a", a=0, b=203, c=status)
        mesh.put(LISTENER, mesh.listener("a"))
        mesh.expect(LISTENER, None, a=200)
