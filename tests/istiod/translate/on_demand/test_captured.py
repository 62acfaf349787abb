"""A captured sidecar holds only what it calls, and its first call is like any other."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from meshpass._internal.xds.on_demand.names import MOST_UNKNOWN
from tests.istiod.translate.test_captured_listeners import external, meshed
from tests.support import manifests, pki
from tests.support.captured import CLOSED, LineServer, converse, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system

ANYWHERE = "10.97.0.1"
NAMES = ("idle", "first", "big", "stream", "burst", "mirrored", "shadow", "old", "new")


def route(name, to, **fields):
    routes = [{"route": [{"destination": {"host": f"{to}.shop.mesh"}}], **fields}]
    return manifests.manifest("VirtualService", name, hosts=[f"{name}.shop.mesh"], http=routes)


class Mesh:
    """`web` calls. `api` has a sidecar that takes mutual TLS alone, and `plain` has none."""

    def __init__(self, world):
        network = world.keep(Network())
        self.web, self.api, self.plain = (network.pod() for _ in range(3))
        self.application = world.keep(self.api.call(Application, "api", "0.0.0.0", 8080))
        for port in (8080, 8081, 8082, 8083):
            world.keep(self.plain.call(Application, "plain", "0.0.0.0", port))
        world.keep(self.api.call(LineServer, "greeting", 7000, True))
        world.keep(self.api.call(LineServer, "lines", 7001))
        world.keep(self.plain.call(LineServer, "plain", 7000))
        api = self.api.ipv4
        self.istiod = in_hub(world.istiod(), network)
        self.istiod.apply(
            *(meshed(name, 8080, "HTTP", api, addresses=[]) for name in NAMES),
            *(meshed(f"db{n}", 7000, "TCP", api, addresses=[f"10.99.0.{n}"]) for n in (1, 2, 3)),
            external(
                "starred",
                8083,
                "HTTP",
                api,
                8080,
                location="MESH_INTERNAL",
                endpoints=[{"address": api, "ports": {"main": 8080}, "serviceAccount": "api"}],
            ),
            meshed("db6", 7000, "TCP", api, addresses=["fd99::1"]),
            meshed("sniffed", 7001, "", api, addresses=["10.99.1.1"]),
            *(external(f"on{n}", n, "HTTP", self.plain.ipv4, 8080) for n in (8081, 8082)),
            route("mirrored", "mirrored", mirror={"host": "shadow.shop.mesh"}),
            manifests.mtls("STRICT"),
        )
        network.hub.call(self.istiod.start().ready)
        agents = [
            start_captured(
                world.agent(self.istiod, account=account, envoy=True, MESHPASS_ON_DEMAND="true"),
                pod,
                ISTIO_DUAL_STACK="true",
                ISTIO_META_DNS_CAPTURE="false",
            )
            for pod, account in ((self.web, "web"), (self.api, "api"))
        ]
        for pod, agent in zip((self.web, self.api), agents, strict=True):
            pod.call(agent.ready)
        self.agent = agents[0]

    def get(self, host, path="/", address=ANYWHERE, port=8080):
        return self.web.call(lambda: fetch(port, path, address=address, headers={"host": host}))

    def admin(self, path):
        return self.web.call(self.agent.admin, path).text

    @property
    def services(self):
        names = (line.partition("::")[0] for line in self.admin("/clusters").splitlines())
        return {name.split("|")[3].split(".")[0] for name in names if name.startswith("outbound|")}

    def apply(self, *objects):
        if objects:
            self.istiod.apply(*objects, name="extra.yaml")
        else:
            (self.istiod.config / "extra.yaml").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def mesh(shared_world):
    yield (made := Mesh(shared_world))
    assert "idle" not in made.services
    assert "rejected" not in made.istiod.log


@pytest.mark.parametrize("host", ["FIRST.shop.mesh:8080", "first.shop.mesh.", "first.shop.mesh"])
def test_a_first_request_goes_over_mutual_tls(mesh, host):
    assert mesh.get(host).json["headers"]["x-forwarded-client-cert"].endswith(pki.WEB)
    assert "first" in mesh.services


def test_a_first_request_may_have_a_large_body(mesh):
    def post():
        with closing(http.client.HTTPConnection(ANYWHERE, 8080, timeout=15)) as connection:
            connection.request("POST", "/", b"x" * 5_000_000, {"host": "big.shop.mesh"})
            return json.load(connection.getresponse())

    assert mesh.web.call(post)["headers"]["content-length"] == "5000000"


def test_a_first_request_is_answered_while_it_is_still_being_sent(mesh):
    with mesh.web.connect(ANYWHERE, 8080) as stream:
        headers = b"host: stream.shop.mesh\r\ntransfer-encoding: chunked"
        stream.sendall(b"POST / HTTP/1.1\r\n%s\r\n\r\n" % headers)

        assert stream.recv(12) == b"HTTP/1.1 200"


def test_first_requests_may_come_together_in_any_spelling(mesh):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(mesh.get, (f"burst.shop.mesh:{port}" for port in range(1, 9))))

    assert {reply.status for reply in replies} == {200}


def test_a_first_request_is_mirrored(mesh):
    assert mesh.get("mirrored.shop.mesh", "/once").status == 200

    seen = mesh.application.requests
    mesh.agent.until(lambda: sum(item["path"] == "/once" for item in seen) == 2, "the mirror")


def test_a_route_can_move_to_a_service_that_was_never_called(mesh):
    mesh.apply(route("old", "old"))
    assert mesh.get("old.shop.mesh").status == 200

    mesh.apply(route("old", "new"))

    def has_moved():
        assert mesh.get("old.shop.mesh").status == 200
        return mesh.services & {"old", "new"} == {"new"}

    mesh.agent.until(has_moved, "the old cluster to go")


def test_a_host_may_appear_after_it_was_asked_for_and_go_again(mesh):
    def name():
        reply = mesh.get("late.shop.mesh", address=mesh.plain.ipv4)
        return reply.status == 200 and reply.json["name"]

    assert name() == "plain"
    mesh.apply(meshed("late", 8080, "HTTP", mesh.api.ipv4, addresses=[]))
    mesh.agent.until(lambda: name() == "api", "the new service")
    mesh.apply()
    mesh.agent.until(lambda: name() == "plain", "its deletion")


def test_a_host_with_a_star_passes_through_and_hides_no_service(mesh):
    def get(host):
        return mesh.get(host, address=mesh.plain.ipv4, port=8083).json["name"]

    assert [*map(get, ("*", "*.shop.mesh", "starred.shop.mesh"))] == ["plain", "plain", "api"]


@pytest.mark.parametrize("address", ["10.99.0.1", "fd99::1"])
def test_a_server_can_speak_first_on_a_first_connection(mesh, address):
    assert [converse(mesh.web, address, 7000, speak=False) for _ in range(2)] == ["greeting"] * 2
    assert "db2" not in mesh.services


def test_many_first_connections_may_come_together_and_again_after_a_deletion(mesh):
    def has_port():
        return '"7200"' in mesh.admin("/config_dump?resource=dynamic_listeners")

    for _ in range(2):
        mesh.apply(external("again", 7200, "TCP", mesh.plain.ipv4, 7000, addresses=["10.99.0.9"]))
        mesh.agent.until(has_port, "the service")
        with ThreadPoolExecutor(16) as pool:
            replies = pool.map(lambda _: converse(mesh.web, "10.99.0.9", 7200), range(48))
            assert set(replies) == {"plain"}
        mesh.apply()
        mesh.agent.until(lambda: not (has_port() or "again" in mesh.services), "its deletion")


def test_a_sniffed_port_takes_both_kinds(mesh):
    mesh.apply(meshed("both", 8080, "", mesh.api.ipv4, addresses=["10.99.1.2"]))
    mesh.agent.until(lambda: "10.99.1.2" in mesh.admin("/listeners"), "the service")

    assert mesh.get("any", address="10.99.1.2").status == 200
    assert converse(mesh.web, "10.99.1.1", 7001) == "lines"


def test_an_unknown_address_passes_through_unless_a_sidecar_forbids_it(mesh):
    assert converse(mesh.web, mesh.plain.ipv4, 7000) == "plain"

    only = manifests.manifest("Sidecar", "only", outboundTrafficPolicy={"mode": "REGISTRY_ONLY"})
    mesh.apply(only)
    mesh.agent.until(lambda: converse(mesh.web, mesh.plain.ipv4, 7000) == CLOSED, "the Sidecar")

    assert converse(mesh.web, mesh.plain.ipv6, 7000) == CLOSED
    assert mesh.get("never.asked", address=mesh.plain.ipv4).status == 502
    mesh.apply()
    mesh.agent.until(lambda: converse(mesh.web, mesh.plain.ipv4, 7000) == "plain", "its deletion")


def test_a_new_port_drains_no_connection(mesh):
    def drained():
        return mesh.admin("/stats?filter=total_(filter_chains|listeners)_draining")

    before = drained()
    with mesh.web.connect("10.99.0.3", 7000) as held:
        assert held.recv(99) == b"greeting"
        mesh.apply(external("port", 7100, "TCP", mesh.plain.ipv4, 7000, addresses=["10.99.2.1"]))
        mesh.agent.until(lambda: '"7100"' in mesh.admin("/config_dump"), "the port")

    assert converse(mesh.web, "10.99.2.1", 7100) == "plain"
    assert "filter_chains_draining" in before
    assert drained() == before


def test_a_flood_of_unknown_hosts_ends_the_asking_and_loads_no_cluster(mesh):
    before = mesh.services

    def flood():
        with closing(http.client.HTTPConnection(mesh.plain.ipv4, 8081, timeout=15)) as connection:
            for number in range(MOST_UNKNOWN + 50):
                connection.request("GET", "/", headers={"host": f"h{number}.example"})
                assert json.load(connection.getresponse())["name"] == "plain"

    mesh.web.call(flood)

    assert "h1.example" not in mesh.admin("/config_dump?resource=dynamic_route_configs")
    assert mesh.services <= before
    assert mesh.get("on8081.shop.mesh", port=8081).json["name"] == "plain"


def test_after_istiod_restarts_the_sidecar_holds_what_it_held(mesh):
    def clusters_added():
        return int(mesh.admin("/stats?filter=cluster_manager.cluster_added").split()[-1])

    assert mesh.get("first.shop.mesh").status == 200
    mesh.apply()
    mesh.agent.until(lambda: not mesh.services & {"port", "new"}, "the extra objects to go")
    before, added = mesh.services, clusters_added()

    mesh.istiod.stop()
    mesh.istiod.start().wait_for_log("web.shop connected", 2)

    assert mesh.get("on8082.shop.mesh", port=8082).json["name"] == "plain"
    assert mesh.services == before | {"on8082"}
    assert clusters_added() == added + 1
