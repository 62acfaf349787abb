"""Captured traffic at the edges: shared ports, subnets, server names, IPv6, and unnamed ports."""

import random
import re
import ssl
from contextlib import suppress
from itertools import product

import pytest

from meshpass._internal.tls import load_key_pair
from tests.support import manifests, pki
from tests.support.captured import CLOSED, LineServer, converse, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system

AUTHORITY = pki.Authority()
VIP, VIP6 = "10.99.0.1", "fd99::1"


def external(name, number, protocol, address, target, **spec):
    """A service whose one endpoint has no sidecar."""
    endpoints = [{"address": address, "ports": {"main": target}}]
    fixed = {"workloadSelector": None, "location": "MESH_EXTERNAL", "endpoints": endpoints}
    return manifests.service(name, number, protocol, **fixed | spec)


def meshed(name, number, protocol, address, **spec):
    endpoints = [{"address": address, "serviceAccount": "api", "labels": {"app": "api"}}]
    fixed = {"workloadSelector": None, "endpoints": endpoints, "addresses": [VIP, VIP6]}
    return manifests.service(name, number, protocol, **fixed | spec)


class Mesh:
    """`web` and `api` have sidecars. `plain` has none."""

    def __init__(self, world):
        network = world.keep(Network())
        self.web, self.api, self.plain = (network.pod() for _ in range(3))
        self._start_applications(world)
        self.istiod = in_hub(world.istiod(), network)
        self.istiod.apply(*self._services(), *self._rules(), self._policy())
        network.hub.call(self.istiod.start().ready)
        self.agents = {
            pod: start_captured(
                world.agent(self.istiod, account=account, envoy=True), pod, ISTIO_DUAL_STACK="true"
            )
            for pod, account in ((self.web, "web"), (self.api, "api"))
        }
        for pod, agent in self.agents.items():
            pod.call(agent.ready)

    def _start_applications(self, world):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        files = AUTHORITY.leaf("*.shop.mesh").files
        load_key_pair(context, files["cert-chain.pem"], files["key.pem"])
        for port, name in ((4431, "one"), (4432, "any"), (443, "unknown")):
            world.keep(self.plain.call(Application, name, "0.0.0.0", port, context))
        for port, name in ((1, "wide"), (2, "narrow"), (3, "exact"), (80, "unknown")):
            world.keep(self.plain.call(LineServer, name, port))
        world.keep(self.plain.call(Application, "site", "0.0.0.0", 8080))
        for port in (8080, 8081):
            world.keep(self.api.call(Application, "api", "0.0.0.0", port))
        world.keep(self.api.call(Application, "local", "127.0.0.1", 8082))
        for port in (7000, 7001, 7002):
            world.keep(self.api.call(LineServer, "api", port))
        world.keep(self.api.call(LineServer, "greeting", 7003, True))
        world.keep(self.api.call(LineServer, "greeting", 7004, True))

    def _services(self):
        plain = self.plain.ipv4
        return [
            external("site", 80, "HTTP", plain, 8080),
            external("wide", 80, "TCP", plain, 1, addresses=["10.98.0.0/16", "fd98::/64"]),
            external("wide-again", 80, "TCP", plain, 2, addresses=["10.98.7.7/16", "FD98:0::/64"]),
            external("narrow", 80, "TCP", plain, 2, addresses=["10.98.1.0/24"]),
            external("exact", 80, "TCP", plain, 3, addresses=["10.98.1.1/32", "fd98:0::1"]),
            external("exact-again", 80, "", plain, 1, addresses=["10.98.1.1", "fd98::1"]),
            external("one", 443, "TLS", plain, 4431, addresses=["0.0.0.0/0"]),
            external("any", 443, "HTTPS", plain, 4432, hosts=["*.shop.mesh"]),
            external("anywhere", 2000, "TCP", plain, 1, hosts=["*.anywhere.mesh"]),
            *(external(f"own{port}", port, "HTTP", plain, 1) for port in (15001, 15006)),
            external("secure", 80, "HTTP", plain, 4433),
            external("split", 3000, "TCP", plain, 3, addresses=[VIP]),
            external("brief", 3001, "TCP", plain, 3, addresses=[VIP]),
            meshed("api", 8080, "HTTP", self.api.ipv4),
            meshed("lines", 7000, "TCP", self.api.ipv6),
            meshed("greeter", 7003, "TCP", self.api.ipv4),
            meshed("open-greeter", 7004, "TCP", self.api.ipv4),
        ]

    def _rules(self):
        def rule(name, **policy):
            host = f"{name}.shop.mesh"
            return manifests.manifest("DestinationRule", name, host=host, trafficPolicy=policy)

        halves = [
            {"destination": {"host": f"{name}.shop.mesh", "port": {"number": 80}}, "weight": 50}
            for name in ("wide", "narrow")
        ]
        return [
            rule("secure", tls={"mode": "SIMPLE", "insecureSkipVerify": True}),
            rule(
                "brief",
                connectionPool={"tcp": {"idleTimeout": "1s", "maxConnectionDuration": "1h"}},
                loadBalancer={"consistentHash": {"useSourceIp": True}},
            ),
            manifests.manifest(
                "VirtualService", "split", hosts=["split.shop.mesh"], tcp=[{"route": halves}]
            ),
        ]

    def _policy(self):
        modes = {7000: "STRICT", 7001: "STRICT", 7004: "DISABLE", 8080: "STRICT"}
        return manifests.mtls(
            "PERMISSIVE",
            selector={"matchLabels": {"app": "api"}},
            portLevelMtls={port: {"mode": mode} for port, mode in modes.items()},
        )

    def get(self, pod, address, port, host="api.shop.mesh"):
        return pod.call(lambda: fetch(port, address=address, headers={"host": host}))

    def admin(self, pod, path):
        return pod.call(self.agents[pod].admin, path).text


@pytest.fixture(scope="module")
def mesh(shared_world):
    return Mesh(shared_world)


@pytest.fixture
def extra(mesh):
    """Applies more objects, for one test."""
    yield lambda *objects: mesh.istiod.apply(*objects, name="extra.yaml")
    (mesh.istiod.config / "extra.yaml").unlink()
    mesh.istiod.until(lambda: mesh.get(mesh.plain, mesh.api.ipv4, 8081).text.count('"api"'))


@pytest.mark.parametrize(
    ("address", "port", "server"),
    [
        *(("10.98.9.9", 80, "wide"), ("10.98.1.9", 80, "narrow"), ("10.98.1.1", 80, "exact")),
        *(("fd98::9", 80, "wide"), ("fd98::1", 80, "exact")),
        *(("10.97.0.1", 2000, "wide"), ("fd97::1", 2000, "wide")),
        *((VIP, 7000, "api"), (VIP6, 7000, "api")),
    ],
)
def test_tcp_goes_to_the_narrowest_address_and_then_the_oldest_service(mesh, address, port, server):
    assert converse(mesh.web, address, port) == server


def test_http_shares_a_port_with_tcp_and_with_unknown_traffic(mesh):
    for address in ("10.97.0.1", "fd97::1"):
        assert mesh.get(mesh.web, address, 80, "site.shop.mesh").json["name"] == "site"
    for address in (mesh.plain.ipv4, mesh.plain.ipv6):
        assert converse(mesh.web, address, 80) == "unknown"


@pytest.mark.parametrize(
    ("host", "server"), [("one.shop.mesh", "one"), ("two.shop.mesh", "any"), ("a.b", "unknown")]
)
def test_tls_goes_by_server_name(mesh, host, server):
    context = ssl.create_default_context(cadata=pki.pem_of(AUTHORITY.root).decode())
    context.check_hostname = False
    with context.wrap_socket(mesh.web.connect(mesh.plain.ipv4, 443), server_hostname=host) as tls:
        tls.sendall(b"GET / HTTP/1.0\r\n\r\n")

        assert f'"name": "{server}"' in tls.makefile().read()


def test_tls_that_the_proxy_starts_offers_none_of_the_meshs_protocols(mesh):
    listener = mesh.plain.listen(4433)
    mesh.web.connect("10.97.0.1", 80).sendall(b"GET / HTTP/1.1\r\nhost: secure.shop.mesh\r\n\r\n")

    with listener.accept()[0] as connection:
        hello = connection.recv(9999)

    assert (b"secure.shop.mesh" in hello, b"istio" in hello) == (True, False)


def test_tcp_is_shared_by_weight(mesh):
    assert {converse(mesh.web, VIP, 3000) for _ in range(40)} == {"wide", "narrow"}


def test_an_idle_connection_is_closed_when_its_rule_says(mesh):
    assert converse(mesh.web, VIP, 3001, speak=False) == CLOSED
    assert converse(mesh.web, VIP, 3001) == "exact"


def test_the_application_sees_the_proxys_own_source_address_and_the_caller(mesh):
    seen = mesh.get(mesh.web, VIP, 8080).json

    assert seen["peer"] == "127.0.0.6"
    assert seen["headers"]["x-forwarded-client-cert"].endswith(pki.WEB)


@pytest.mark.parametrize(("port", "server"), [(7000, CLOSED), (7001, CLOSED), (7002, "api")])
def test_a_ports_mode_holds_whether_or_not_a_service_names_the_port(mesh, port, server):
    for address in (mesh.api.ipv4, mesh.api.ipv6):
        assert converse(mesh.plain, address, port) == server


def test_a_server_can_speak_first(mesh):
    assert converse(mesh.web, VIP, 7003, speak=False) == "greeting"
    assert converse(mesh.plain, mesh.api.ipv4, 7004, speak=False) == "greeting"


def test_a_connection_to_a_capture_port_is_closed_and_does_not_loop(mesh):
    assert converse(mesh.plain, mesh.api.ipv4, 15006, speak=False) == CLOSED
    assert converse(mesh.api, "127.0.0.1", 15001, speak=False) == CLOSED

    dialled = mesh.admin(mesh.api, "/clusters")
    assert not re.search(r"PassthroughCluster::.*:1500[16]::", dialled)


def test_an_invalid_policy_closes_every_port(mesh, extra):
    extra(manifests.mtls("TYPO", "new"))
    mesh.istiod.until(lambda: mesh.get(mesh.plain, mesh.api.ipv4, 8081).status == 403, "the denial")
    mesh.istiod.until(lambda: mesh.get(mesh.web, VIP, 8080).status == 403, "connections to drain")

    assert converse(mesh.plain, mesh.api.ipv4, 7002) == CLOSED
    assert converse(mesh.plain, mesh.api.ipv4, 7004, speak=False) == CLOSED
    assert converse(mesh.web, VIP, 7003, speak=False) == CLOSED


def test_ingress_sends_captured_ports_where_it_says(mesh, extra):
    def ingress(number, **fields):
        return {"port": {"number": number, "protocol": "HTTP", "name": "web"}, **fields}

    def name_at(port):
        with suppress(ValueError):
            return mesh.get(mesh.plain, mesh.api.ipv4, port).json["name"]

    ports = [
        ingress(8081, defaultEndpoint="127.0.0.1:8082"),
        ingress(9000, defaultEndpoint="0.0.0.0:8081"),
        ingress(9001, defaultEndpoint=":8081"),
        ingress(9002, defaultEndpoint=":8082"),
        ingress(8080),
    ]
    extra(manifests.sidecar("api", ingress=ports, egress=[{"hosts": ["*/*"]}]))
    mesh.istiod.until(lambda: name_at(8081) == "local", "the Sidecar to apply")

    assert name_at(9000) == name_at(9001) == "api"
    assert mesh.get(mesh.plain, mesh.api.ipv4, 9002).status == 503  # it listens on loopback only
    mesh.istiod.until(lambda: mesh.get(mesh.web, VIP, 8080).status == 200, "connections to drain")


def test_envoy_accepts_any_mix_of_services_on_a_few_ports(mesh, extra):
    choose = random.Random(7).choice
    spellings = ["10.5.0.1", "10.5.0.1/32", "10.5.0.9/24", "10.5.0.0/24", "0.0.0.0", "0.0.0.0/0"]
    spellings += ["fd05::1", "FD05:0::1", "fd05::/64", "::", "::/0"]
    services = [
        external(
            f"s{index}",
            choose([*range(4000, 4020), 15001, 15006]),
            choose(["HTTP", "GRPC", "TCP", "TLS", "HTTPS", "", "UDP"]),
            mesh.plain.ipv4,
            1,
            hosts=[choose([f"s{index}.mix", f"S{index % 5}.mix", f"*.s{index % 5}.mix"])],
            addresses=[choose(spellings) for _ in range(choose([0, 0, 1, 2]))],
        )
        for index in range(200)
    ]
    extra(*services, external("last", 4999, "TCP", mesh.plain.ipv4, 1, addresses=[VIP]))

    def is_listening(pod):
        """A listener for HTTP is listed later than one for TCP: once it has its routes."""
        for address, port in product((VIP, "10.5.0.1", "fd05::1"), (*range(4000, 4020), 4999)):
            with suppress(OSError):
                pod.connect(address, port).close()  # so that a sidecar on demand loads it
        listed = mesh.admin(pod, "/listeners")
        return "_4999::" in listed and len(re.findall(r"_40\d\d::", listed)) > 40

    mesh.istiod.until(lambda: all(map(is_listening, mesh.agents)), "the services")

    assert converse(mesh.web, VIP, 4999) == "wide"
    for pod in mesh.agents:
        stats = mesh.admin(pod, "/stats?filter=update_rejected")
        assert {line.rpartition(" ")[2] for line in stats.splitlines()} == {"0"}, mesh.istiod.log
