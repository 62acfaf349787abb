"""grpcio's own xDS client and server, through our agents."""

import sys
from collections import Counter

import grpc
import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext

from meshpass._internal.pacing import at_once
from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.model.services import Port, Protocol, Service
from meshpass_istiod.translate.proxyless import client_resources
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from tests.istiod.translate.routes import gateway_api
from tests.support import manifests, pki
from tests.support.manifests import manifest
from tests.support.ports import free_port
from tests.support.programs import Program, save
from tests.support.proxyless import EXAMPLES, Callers, ProxylessPair, bootstrap_of
from tests.support.views import config_of, resources_in, view_of
from tests.support.waiting import until
from tests.support.web import traffic

PLAIN = "a plain-text caller"
STRICT = manifests.mtls("STRICT")
SUBSETS = [{"name": name, "labels": {"version": name}} for name in ("v1", "v2")]


class Mesh:
    """Two servers of the account `api`. Each test has a host of its own, and so a new channel."""

    def __init__(self, world):
        self.istiod = world.istiod()
        self.ports = self.v1, self.v2 = free_port(), free_port()
        self._count = 0
        self.istiod.apply(STRICT, name="policy.yaml")
        self.istiod.apply(*self._objects("api", self.ports), name="servers.yaml")
        self.istiod.start().ready()
        client, server = (
            world.agent(self.istiod, account=account, OUTPUT_CERTS="certs").start()
            for account in ("web", "api")
        )
        for bind in (f"127.0.0.1:{self.v1}", f"localhost:{self.v2}"):
            command = [sys.executable, EXAMPLES / "proxyless_server.py", bind]
            program = Program(world.new_folder("grpc"), command, bootstrap_of(server.ready()))
            world.keep(program).start()
        self.call = world.keep(Callers(client.ready())).call
        self.until_seen("api.shop.mesh:80", {(pki.WEB, port) for port in self.ports})

    def until_seen(self, target, outcomes):
        until(lambda: {self.call(target) for _ in range(10)} == outcomes, f"{outcomes}")

    def service(self, *, ports=None, rule=None, http=None, name=None, **spec):
        """Returns its host."""
        self._count += 1
        name = name or f"s{self._count}"
        host, objects = f"{name}.shop.mesh", self._objects(name, ports or self.ports, **spec)
        objects.append(manifest("DestinationRule", name, host=host, subsets=SUBSETS, **rule or {}))
        if http:
            objects.append(manifest("VirtualService", name, hosts=[host], http=http(host)))
        self.istiod.apply(*objects, name=f"{name}.yaml")
        return host

    def _objects(self, name, ports, account="api", address="127.0.0.1", **spec):
        endpoints = [
            {
                "address": address,
                "ports": {"main": port},
                "serviceAccount": account,
                "labels": {"version": "v1" if port == self.v1 else "v2"},
            }
            for port in ports
        ]
        return [
            manifests.service(name, 80, "GRPC", workloadSelector=None, endpoints=endpoints, **spec)
        ]


@pytest.fixture(scope="module")
def mesh(shared_world):
    return Mesh(shared_world)


def to(host, subset, **fields):
    return {"destination": {"host": host, "subset": subset}, **fields}


def when(lane, **action):
    return {"match": [{"headers": {"lane": {"exact": lane}}}], **action}


def test_the_example_carries_mutual_tls(world, istiod):
    pair = ProxylessPair(world, istiod)
    example = (EXAMPLES / "proxyless_mesh.yaml").read_text()
    save(istiod.config / "mesh.yaml", example.replace("9090", str(pair.port)))
    istiod.wait_for_log("serving 3 resources")

    assert pair.start().call() == pki.WEB


@pytest.mark.parametrize("kind", ["GRPCRoute", "HTTPRoute"])
def test_a_route_with_a_service_as_its_parent_routes_calls(mesh, kind):
    def lane(name, match, *backends):
        return gateway_api.rule(match | {"headers": gateway_api.headers(lane=name)}, *backends)

    front = kind.lower()
    ports = {front: mesh.v1, f"{front}-v2": mesh.v2}
    services = [gateway_api.service(x, at=port, protocol="GRPC") for x, port in ports.items()]
    for item in services:
        item["spec"]["endpoints"][0]["serviceAccount"] = "api"
    whole, cut = ({"method": {"service": x}} for x in ("example.Hello", "example.Hell"))
    method = {"method": {"method": "WhoAmI"}}
    if kind == "HTTPRoute":
        paths = ("/example.Hello", "/example.Hell", "/example.Hello/WhoAmI")
        whole, cut, method = map(gateway_api.path, paths)
    rules = [
        gateway_api.rule({}, front),
        lane("whole", whole, f"{front}-v2"),
        lane("cut", cut, f"{front}-v2"),
        lane("method", method, f"{front}-v2"),
        lane("missing", whole, "missing"),
        lane("none", whole),
    ]
    route = gateway_api.route(front, [gateway_api.parent(front)], *rules, kind=kind)
    mesh.istiod.apply(route, *services, name=f"{front}.yaml")
    target = f"{front}.shop.svc.cluster.local:80"
    mesh.until_seen(target, {(pki.WEB, mesh.v1)})

    served = [mesh.call(target, lane=name)[1] for name in ("whole", "cut", "method")]
    assert served == [mesh.v2, mesh.v1, mesh.v2]
    assert [mesh.call(target, lane=name)[0] for name in ("missing", "none")] == ["UNAVAILABLE"] * 2


def test_a_plain_caller_is_refused(mesh):
    plain = grpc.insecure_channel(f"127.0.0.1:{mesh.v1}")

    with plain, pytest.raises(grpc.RpcError) as caught:
        plain.unary_unary("/example.Hello/WhoAmI")(b"", timeout=5)

    assert caught.value.code() is grpc.StatusCode.UNAVAILABLE


def test_a_server_with_another_identity_is_refused(mesh):
    code, text = mesh.call(mesh.service(account="bank"))

    assert code == "UNAVAILABLE"
    assert "SANs" in text


def test_routes_go_by_header_and_by_weight(mesh):
    def http(host):
        abort = {"abort": {"grpcStatus": "ABORTED", "percentage": {"value": 100}}}
        delay = {"delay": {"fixedDelay": "5s", "percentage": {"value": 100}}}
        return [
            when("new", route=[to(host, "v2")], mirror={"host": host}, rewrite={"uri": "/x"}),
            when("lost", route=[to(host, "v3")]),
            when("closed", directResponse={"status": 503}),
            when("faulty", route=[to(host, "v1")], fault=abort),
            when("slow", route=[to(host, "v1")], fault=delay, timeout="0.05s"),
            {"route": [to(host, "v1", weight=80), to(host, "v2", weight=20)]},
        ]

    host = mesh.service(http=http)

    assert {mesh.call(host, lane="new") for _ in range(20)} == {(pki.WEB, mesh.v2)}
    shares = Counter(mesh.call(host)[1] for _ in range(300))
    assert shares[mesh.v1] + shares[mesh.v2] == 300
    assert 20 < shares[mesh.v2] < 110
    assert [mesh.call(host, lane=lane)[0] for lane in ("lost", "closed", "faulty", "slow")] == [
        *("UNAVAILABLE", "UNAVAILABLE", "ABORTED", "DEADLINE_EXCEEDED")
    ]


def test_no_call_fails_while_an_endpoint_moves(mesh):
    host = mesh.service(name="moving", ports=[mesh.v1])
    assert mesh.call(host) == (pki.WEB, mesh.v1)

    with traffic(lambda: mesh.call(host)) as outcomes:
        until(lambda: outcomes)
        mesh.service(name="moving", ports=[mesh.v2])
        until(lambda: outcomes[-1] == (pki.WEB, mesh.v2))

    assert set(outcomes) == {(pki.WEB, port) for port in mesh.ports}


def test_a_header_pins_calls_to_one_server(mesh):
    balancer = {"consistentHash": {"httpHeaderName": "user"}}
    host = mesh.service(rule={"trafficPolicy": {"loadBalancer": balancer}})

    chosen = [{mesh.call(host, user=str(user))[1] for _ in range(3)} for user in range(30)]

    assert set(map(frozenset, chosen)) == {frozenset([port]) for port in mesh.ports}


@pytest.mark.parametrize("algorithm", ["LEAST_REQUEST", "RANDOM"])
def test_what_grpc_would_reject_is_left_out(mesh, algorithm):
    policy = {
        "loadBalancer": {"simple": algorithm},
        "connectionPool": {"http": {"http2MaxRequests": 5}},
        "outlierDetection": {"consecutive5xxErrors": 3},
    }
    host = mesh.service(ports=[*mesh.ports, mesh.v1], rule={"trafficPolicy": policy})

    mesh.until_seen(host, {(pki.WEB, port) for port in mesh.ports})

    assert "rejected" not in mesh.istiod.log


@pytest.mark.parametrize("address", ["127.0.0.1", "localhost"])
def test_a_service_may_be_resolved_by_dns(mesh, address):
    host = mesh.service(ports=[mesh.v1], resolution="DNS", address=address)

    assert mesh.call(host) == (pki.WEB, mesh.v1)


def test_tls_that_grpc_cannot_speak_makes_no_connection(mesh):
    code, text = mesh.call(mesh.service(rule={"trafficPolicy": {"tls": {"mode": "SIMPLE"}}}))

    assert code == "UNAVAILABLE"
    assert "BlackHoleCluster" in text


def test_both_ends_follow_policy_as_it_changes(mesh):
    def apply(*policies):
        mesh.istiod.apply(*policies, name="policy.yaml")

    host = mesh.service(ports=[mesh.v1])
    apply(manifests.mtls("PERMISSIVE"))
    mesh.until_seen(host, {(PLAIN, mesh.v1)})

    apply(STRICT, manifests.mtls("STRICKT", "typo"))
    until(lambda: mesh.call(host)[0] == "PERMISSION_DENIED")

    apply(STRICT)
    mesh.until_seen(host, {(pki.WEB, mesh.v1)})


def accepted_by_a_client(*objects, **mesh):
    config = config_of(manifests.service("api", 80), manifests.workload("api", 81), *objects)
    view = view_of(config, mesh=MeshConfig(**mesh), is_proxyless=True)
    cluster = resources_in(view, CLUSTER)["outbound|80||api.shop.mesh"]
    socket = Cluster.FromString(cluster.body.value).transport_socket
    context = UpstreamTlsContext.FromString(socket.typed_config.value).common_tls_context
    checks = context.combined_validation_context.default_validation_context
    return [name.exact for name in checks.match_subject_alt_names]


def test_a_client_uses_mutual_tls_unasked_only_where_no_server_may_refuse_it():
    api = "spiffe://cluster.local/ns/shop/sa/api"
    loose = manifests.mtls("PERMISSIVE", "one", selector={"matchLabels": {"app": "api"}})
    tls = {"tls": {"mode": "ISTIO_MUTUAL"}}
    rule = manifest("DestinationRule", "api", host="api.shop.mesh", trafficPolicy=tls)

    assert accepted_by_a_client() == []
    assert accepted_by_a_client(STRICT) == [api]
    assert accepted_by_a_client(STRICT, loose) == []
    assert accepted_by_a_client(STRICT, enable_auto_mtls=False) == []
    assert accepted_by_a_client(rule, trust_domain_aliases=("old.example",)) == [
        *(api, api.replace("cluster.local", "old.example"))
    ]


@pytest.mark.parametrize("labels", [{}, {"security.istio.io/tlsMode": "istio"}])
def test_a_permissive_server_goes_by_its_label_on_every_address(labels):
    record = manifests.workload("api", 81, address="10.0.0.1", labels={"app": "api"} | labels)
    config = config_of(manifests.service("api", 80), record)
    view = view_of(config, "api", "api", address="10.0.0.1", is_proxyless=True)
    listeners = resources_in(view, LISTENER)

    for address in ("0.0.0.0", "[::]", "127.0.0.1", "[::1]", "10.0.0.1"):
        listener = listeners[f"xds.istio.io/grpc/lds/inbound/{address}:81"]
        (chain,) = Listener.FromString(listener.body.value).filter_chains
        assert chain.HasField("transport_socket") == bool(labels)


def test_a_service_is_dialled_by_its_short_names_and_its_aliases():
    ports = (Port("grpc", 90, Protocol.HTTP2), Port("admin", 91, Protocol.HTTP))
    api = Service("bank", "api.bank.svc.cluster.local", ports, short_name="api")
    alias = Service("shop", "old.shop.svc.cluster.local", (), short_name="old", alias_for=api.host)
    rules = Rules(Config([]), MeshConfig(), "cluster.local")
    scope = SidecarScope(
        ScopeKey("shop", (), True, (4,)), Sidecar(), rules, ServiceDirectory([api, alias])
    )

    built = at_once(client_resources(scope))
    listeners = {item.name: item.body.value for item in built[LISTENER]}

    for name in ("api.bank", "api.bank.svc", api.host, "old", "old.shop"):
        assert b"|90|" in listeners[name]
        assert b"|91|" in listeners[f"{name}:91"]
    assert "api" not in listeners
