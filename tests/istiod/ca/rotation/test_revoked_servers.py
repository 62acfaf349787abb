"""A revoked identity is nobody's endpoint, and no caller accepts it as a server."""

import re

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from hypothesis import example, given
from hypothesis import strategies as st

from meshpass._internal.xds import type_urls
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.xds.generators.tls.server_identities import mesh_matchers
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.translate.gateways import edge
from tests.support import manifests, xds
from tests.support.observer import Observer
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.waiting import until
from tests.support.web import fetch
from tests.support.world import Pair

API = "spiffe://cluster.local/ns/shop/sa/api"


def rule(name, **tls):
    policy = {"tls": {"mode": "ISTIO_MUTUAL", **tls}}
    return manifests.manifest(
        "DestinationRule", name, host=f"{name}.shop.mesh", trafficPolicy=policy
    )


def by_address(name, number, port, *, labels=None, **spec):
    """A service whose endpoint names no service account, so only a handshake shows who it is."""
    endpoint = {"address": "127.0.0.1", "ports": {"main": port}, "labels": labels or {}}
    service = manifests.service(name, number, endpoints=[endpoint], **spec)
    del service["spec"]["workloadSelector"]
    return service


def revoke_many_others(istiod):
    """So many that their regexes are split."""
    names = (f"spiffe://cluster.local/ns/{'n' * 63}/sa/{n}{'a' * 250}" for n in range(3))
    listed = RevocationList(dict.fromkeys(names, "2026-01-01T00:00:00Z"), version=1)
    save(istiod.state / "revocations.json", listed.encode())


def test_sidecars_and_gateways_refuse_it_however_its_service_names_it(world, istiod):
    revoke_many_others(istiod)
    ca, pair = Operator(world, "--state-dir", istiod.state), Pair(world, istiod)
    ports, names = (pair.egress, pair.ingress), ("api", "entry", "rule", "anyone", "auto")
    istiod.apply(
        by_address("entry", *ports, subjectAltNames=[API]),
        by_address("rule", *ports),
        by_address("anyone", *ports),
        by_address("auto", *ports, labels={"security.istio.io/tlsMode": "istio"}),
        *(rule("entry"), rule("rule", subjectAltNames=[API]), rule("anyone")),
        edge.gateway(edge.server(gateway_port := free_port(), "HTTP", "*")),
        *(edge.bound(x, f"{x}.shop.mesh", http=[edge.to(x)]) for x in names),
        name="more.yaml",
    )
    edge.gateway_agent(world, istiod, INSTANCE_IP="127.0.0.3").start()
    pair.start()

    def statuses():
        return {
            fetch(port, "/", headers={"host": f"{name}.shop.mesh"}).status
            for port in (pair.egress, gateway_port)
            for name in names
        }

    until(lambda: statuses() == {200})

    ca("revoke", "--identity", API)

    until(lambda: statuses() == {503}, within=5)
    assert Observer(istiod).endpoints("api.shop.mesh", pair.egress) == {}
    ca("revoke", "--undo", "--identity", API)
    until(lambda: statuses() == {200})
    assert "rejected" not in istiod.log


def test_proxyless_grpc_refuses_it(world, istiod):
    revoke_many_others(istiod)
    pair, number = ProxylessPair(world, istiod), free_port()
    more = [by_address(name, number, pair.port, protocol="GRPC") for name in ("rule", "anyone")]
    istiod.apply(*more, rule("rule", subjectAltNames=[API]), rule("anyone"), name="more.yaml")
    callers = world.keep(Callers(pair.start().client))
    targets = [
        f"api.shop.mesh:{pair.port}",
        *(f"{x}.shop.mesh:{number}" for x in ("rule", "anyone")),
    ]

    def outcomes():
        return {callers.call(target)[0] for target in targets}

    until(lambda: outcomes() == {API.replace("api", "web")})

    Operator(world, "--state-dir", istiod.state)("revoke", "--identity", API)

    until(lambda: outcomes() == {"UNAVAILABLE"}, within=5)


def test_it_leaves_assignments_dns_clusters_and_the_name_table(world, istiod):
    good, bad = "10.0.0.1", "10.0.0.2"
    selecting = {"workloadSelector": {"labels": {"app": "api"}}}
    istiod.apply(
        manifests.workload("good", 80, address=good, labels={"app": "api"}),
        manifests.workload("api", 80, address=bad, labels={"app": "api", "role": "alone"}),
        manifests.service("api", 80),
        manifests.service("alone", 80, workloadSelector={"labels": {"role": "alone"}}),
        manifests.service("dns", 80, resolution="DNS", **selecting),
        manifests.service("headless", 81, "TCP", resolution="NONE", **selecting),
        *(manifests.service("empty", 80), rule("empty")),
    )
    observer = Observer(istiod)

    def addresses():
        clusters = xds.unpack(observer.ask(type_urls.CLUSTER), Cluster)
        [dns] = (item for item in clusters if item.name.endswith("|dns.shop.mesh"))
        inline = (item for group in dns.load_assignment.endpoints for item in group.lb_endpoints)
        [names] = xds.bodies(observer.ask(type_urls.NAME_TABLE))
        return [
            {*observer.endpoints("api.shop.mesh")},
            {item.endpoint.address.socket_address.address for item in inline},
            {*NameTable.FromString(names.value).table["headless.shop.mesh"].ips},
        ]

    until(lambda: "dns.shop.mesh" in observer.hosts())
    assert addresses() == [{good, bad}] * 3

    Operator(world, "--state-dir", istiod.state)("revoke", "--identity", API)

    until(lambda: addresses() == [{good}] * 3, within=5)
    # A call to its address must not fall through to the plain-text passthrough cluster.
    assert any(bad.encode() in listener for listener in observer.inbound())
    clusters = xds.unpack(observer.ask(type_urls.CLUSTER), Cluster)
    [headless] = (item for item in clusters if item.name.endswith("|headless.shop.mesh"))
    assert re.findall(rb"/sa/(good|api)", headless.transport_socket.typed_config.value) == [b"good"]
    # A service with no identity left accepts nobody, and not anyone in the mesh.
    [alone] = (item for item in clusters if item.name.endswith("|alone.shop.mesh"))
    tls = alone.transport_socket_matches[0].transport_socket.typed_config.value
    assert re.findall(rb"spiffe://|revoked://nobody", tls) == [b"revoked://nobody"]
    # The regexes are large, so a service with no endpoint gets them with its first.
    [empty] = (item for item in clusters if item.name.endswith("|empty.shop.mesh"))
    assert b"[^" not in empty.transport_socket.typed_config.value


IDS = st.text("ab-.", max_size=4).map("spiffe://mesh/".__add__)


@given(st.frozensets(IDS, min_size=1), IDS)
@example(frozenset([f"spiffe://mesh/{'a' * 500}"]), f"spiffe://mesh/{'a' * 200}")
def test_the_regexes_match_every_id_of_the_mesh_but_the_revoked(revoked, other):
    matchers = mesh_matchers(["mesh", "alias"], revoked)
    regexes = [item["safe_regex"]["regex"] for item in matchers]
    assert len(matchers) == len(mesh_matchers(["mesh"], revoked))

    def matches(name):
        return any(re.fullmatch(regex, name) for regex in regexes)

    assert not any(map(matches, (*revoked, "spiffe://meshes/a")))
    assert matches(other) == matches(other.replace("mesh", "alias")) == (other not in revoked)
