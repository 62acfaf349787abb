"""How each kind of service is reached, through two sidecars and a gateway.

`web` captures DNS and `api` does not. `one` and `two` are hosts outside the mesh.
"""

import socket
import threading
from contextlib import suppress

import dns.message
import dns.query
import dns.rdatatype
import dns.rrset
import pytest

from tests.istiod.translate.gateways import edge
from tests.support import manifests
from tests.support.captured import CLOSED, LineServer, converse, in_hub, start_captured
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system


def outside(name, number, protocol="TCP", **spec):
    ports = [{"name": "main", "number": number, "protocol": protocol}]
    defaults = {"hosts": [f"{name}.out.test"], "ports": ports, "resolution": "DNS"}
    return manifests.manifest("ServiceEntry", f"{name}-{number}", **defaults | spec)


def answer_queries(server, addresses):
    with suppress(OSError):
        server.settimeout(None)
        while True:
            wire, client = server.recvfrom(512)
            reply = dns.message.make_response(dns.message.from_wire(wire))
            question = reply.question[0]
            if (ip := addresses.get(str(question.name))) and question.rdtype == dns.rdatatype.A:
                reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", ip))
            server.sendto(reply.to_wire(), client)


class Mesh:
    def __init__(self, world):
        network = world.keep(Network())
        self.web, self.api, self.edge, self.one, self.two = (
            network.pod(ipv6=False) for _ in range(5)
        )
        names = {"one.out.test.": self.one.ipv4, "two.out.test.": self.two.ipv4}
        server = network.hub.listen(53, HUB_IPV4, socket.SOCK_DGRAM)
        threading.Thread(target=answer_queries, args=[server, names], daemon=True).start()
        for name, pod in (("one", self.one), ("two", self.two)):
            for port in (5432, 5433):
                world.keep(pod.call(LineServer, name, port))
            world.keep(pod.call(Application, name, "0.0.0.0", 8080))
        self.istiod = in_hub(world.istiod(), network)
        self.istiod.apply(*self._databases(), *self._sites())
        network.hub.call(self.istiod.start().ready)
        web, api = (world.agent(self.istiod, account=name, envoy=True) for name in ("web", "api"))
        api.proxy_config["drainDuration"] = "1s"
        gateway = edge.gateway_agent(world, self.istiod, INSTANCE_IP=self.edge.ipv4)
        gateway.command[:0] = self.edge.prefix()
        self.agents = {
            self.web: start_captured(web, self.web),
            self.api: start_captured(api, self.api, ISTIO_META_DNS_CAPTURE="false"),
            self.edge: gateway.start(),
        }
        for pod, agent in self.agents.items():
            pod.call(agent.ready)

    def _databases(self):
        moved = outside("moved", 5432, endpoints=[{"address": "two.out.test."}])
        status = {"addresses": [{"host": "moved.out.test", "value": "240.240.0.7"}]}
        ports = [{"name": "main", "number": 5434, "protocol": "TCP", "targetPort": 5432}]
        return [
            *(outside(name, 5433) for name in ("one", "two")),
            *(outside(name, 5432) for name in ("one", "two")),
            moved | {"status": status},
            outside("none", 5434, resolution="NONE", ports=ports),
        ]

    def _sites(self):
        near = manifests.service("near", 80, "HTTP", workloadSelector={"labels": {"app": "pair"}})
        near["metadata"]["annotations"] = {
            "networking.istio.io/traffic-distribution": "PreferClose"
        }
        plain = {"labels": {"app": "pair"}, "serviceAccount": ""}
        return [
            near,
            manifests.service("pair", 80, "HTTP", resolution="NONE"),
            manifests.workload("one", 8080, address=self.one.ipv4, locality="eu/a", **plain),
            manifests.workload("two", 8080, address=self.two.ipv4, locality="eu/b", **plain),
            manifests.workload("web", 1, address=self.web.ipv4, locality="eu/b"),
            edge.gateway(edge.server(8000, "HTTP", "shop.test", "shop.test.")),
            edge.bound("pair", "shop.test.", http=[edge.to("pair")]),
        ]

    def resolve(self, name):
        query = dns.message.make_query(name, "A")
        reply = self.web.call(dns.query.udp, query, HUB_IPV4, 10)
        return reply.answer[0][0].address

    def servers_of(self, pod, address, port, host):
        def name():
            return fetch(port, address=address, headers={"host": host}).json["name"]

        return pod.call(lambda: {name() for _ in range(30)})

    def admin(self, pod, path):
        return pod.call(self.agents[pod].admin, path).text


@pytest.fixture(scope="module")
def mesh(shared_world):
    return Mesh(shared_world)


@pytest.mark.parametrize(("host", "server"), [("one", "one"), ("two", "two"), ("moved", "two")])
def test_with_dns_capture_each_database_has_its_own_address(mesh, host, server):
    address = mesh.resolve(f"{host}.out.test")

    assert converse(mesh.web, address, 5432) == server
    assert (address == "240.240.0.7") == (host == "moved")


def test_without_dns_capture_no_database_gets_anothers_connections(mesh):
    assert [converse(mesh.api, pod.ipv4, 5433) for pod in (mesh.one, mesh.two)] == ["one", "two"]
    # One entry on this port leads away from the address that its callers would dial.
    assert [converse(mesh.api, pod.ipv4, 5432) for pod in (mesh.one, mesh.two)] == [CLOSED] * 2


def test_resolution_none_dials_the_target_port(mesh):
    assert converse(mesh.web, mesh.two.ipv4, 5434) == "two"


@pytest.mark.parametrize("host", ["shop.test", "shop.test."])
def test_a_gateway_balances_over_members_that_sidecars_would_dial(mesh, host):
    assert mesh.servers_of(mesh.edge, "127.0.0.1", 8000, host) == {"one", "two"}


def test_a_caller_stays_in_its_zone(mesh):
    address = mesh.resolve("near.shop.mesh")

    assert mesh.servers_of(mesh.web, address, 80, "near.shop.mesh") == {"two"}


def test_a_service_for_another_port_leaves_connections_open(mesh):
    listener = mesh.api.listen(7000)
    websocket, opaque = (mesh.one.connect(mesh.api.ipv4, 7000) for _ in range(2))
    upgrade = b"connection: upgrade\r\nupgrade: websocket\r\n\r\n"
    websocket.sendall(b"GET / HTTP/1.1\r\nhost: api\r\n" + upgrade)
    with listener.accept()[0] as upgraded:
        upgraded.recv(9999)
        upgraded.sendall(b"HTTP/1.1 101 Switching Protocols\r\n" + upgrade)
        assert b" 101 " in websocket.recv(9999)
        opaque.sendall(b"\x00\x01 not HTTP\n")
        with listener.accept()[0] as accepted:
            accepted.recv(99)
            kinds = enumerate(("HTTP", "GRPC", "HTTPS", ""), 9001)
            ports = [{"name": f"p{n}", "number": n, "protocol": kind} for n, kind in kinds]
            mesh.istiod.apply(manifests.service("api", 0, ports=ports), name="extra.yaml")

            def has_settled():
                is_new = "inbound_0.0.0.0_9001" in mesh.admin(mesh.api, "/config_dump")
                draining = mesh.admin(mesh.api, "/stats?filter=listener_manager.total_.*draining")
                return is_new and {x.rpartition(" ")[2] for x in draining.splitlines()} == {"0"}

            mesh.istiod.until(has_settled, "the new listener, and the end of any drain")

            for client, server in ((websocket, upgraded), (opaque, accepted)):
                client.sendall(b"still")
                assert server.recv(99) == b"still"
