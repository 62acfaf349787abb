"""One client's Envoy sends requests under each rule, with our istiod and with Istio's."""

import json
import socket
import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.istiod.translate.outbound.rules import endpoint, entry, policy, rule
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch

API = "spiffe://cluster.local/ns/shop/sa/api"
EJECTING = {"consecutive5xxErrors": 1, "baseEjectionTime": "10m", "maxEjectionPercent": 100}
IN_TURN = {"simple": "ROUND_ROBIN"}
PLACES = {"a": "east/one", "b": "east/two", "c": "west/one", "d": "north/one"}


class Mesh:
    def __init__(self, world, istiod):
        self.world, self.port, self.tcp_port = world, free_port(), free_port()
        self.tcp_ports = {name: free_port() for name in ("unnamed", "to-simple", "to-misnamed")}
        self.apps = {name: world.application(name) for name in PLACES}
        self.behind_proxy, self.ingress = world.application("api"), free_port()
        self.limited_port, self.limited_ingress, self.tcp_ingress = (free_port() for _ in range(3))
        self.files = world.new_folder("certificates")
        self.raw = world.keep(socket.create_server(("127.0.0.1", 0)))
        self.handshakes = []  # the server name of each
        self.secure, self.demanding, self.choosy = self._tls_servers()
        istiod.apply(*self._balancing(), *self._mesh_tls(), *self._origination(), *self._sidecars())
        save(istiod.folder / "etc/istio/config/mesh", "trustDomainAliases: [old, cluster.local]")
        istiod.start().ready()
        labels = {"app": "web", "istio-locality": "east/one"}
        self.client = world.agent(
            istiod, envoy=True, INSTANCE_IP="127.0.0.2", ISTIO_METAJSON_LABELS=json.dumps(labels)
        )
        self.client.proxy_config["proxyStatsMatcher"] = {"inclusionSuffixes": ["cx_http2_total"]}
        self.client.start()
        self.server = world.agent(istiod, account="api", envoy=True).start()
        self.client.until(lambda: self.call("automatic").status == 200, "a request to pass")

    def call(self, name, path="/", **headers):
        return fetch(self.port, path, headers={"host": f"{name}.mesh", **headers})

    def answers(self, name, count=20, path="/", **headers):
        return Counter(self.call(name, path, **headers).json["name"] for _ in range(count))

    def _service(self, name, endpoints, sections=None, **spec):
        yield entry(name, *endpoints, **{"port": self.port} | spec)
        if sections:
            yield policy(name, **sections)

    def _balancing(self):
        everywhere = [
            endpoint(app.port, locality=PLACES[name], labels={"version": name})
            for name, app in self.apps.items()
        ]
        nowhere = [endpoint(app.port) for app in self.apps.values()]
        by_header = {"httpHeaderName": "x-user"}
        shares = [{"from": "east/*", "to": {"west/*": 75, "east/two/*": 25}}]
        for name, balancer in {
            "turns": IN_TURN | {"warmup": {"duration": "1ms"}},
            "random": {"simple": "RANDOM"},
            "ring": {"consistentHash": by_header | {"ringHash": {"minimumRingSize": 2048}}},
            "maglev": {"consistentHash": by_header | {"maglev": {"tableSize": 1009}}},
            "shares": {"localityLbSetting": {"distribute": shares}},
        }.items():
            yield from self._service(name, everywhere, {"loadBalancer": balancer})
        for name, setting in {
            "near": {"failover": [{"from": "east", "to": "north"}]},
            "labelled": {"failoverPriority": ["version=c"]},
            "anywhere": {"enabled": False},
        }.items():
            balancer = IN_TURN | {"localityLbSetting": setting}
            sections = {"loadBalancer": balancer, "outlierDetection": EJECTING}
            yield from self._service(name, everywhere, sections)
            if name == "near":
                yield from self._service("near-dns", everywhere, sections, resolution="DNS")
        yield from self._service("ejects", nowhere, {"outlierDetection": EJECTING})
        pool = {
            "tcp": {"maxConnections": 5, "tcpKeepalive": {"time": "2h", "probes": 3}},
            "http": {"http2MaxRequests": 1, "idleTimeout": "1m"},
        }
        sections = {"connectionPool": pool, "retryBudget": {"percent": 10}}
        yield from self._service("narrow", nowhere[:1], sections)
        yield from self._service(
            "proxied", [endpoint(self.raw.getsockname()[1])], {"proxyProtocol": {}}
        )
        yield from self._service("original", nowhere, {"loadBalancer": {"simple": "PASSTHROUGH"}})
        named = [endpoint(self.apps["b"].port, "localhost")]
        yield from self._service("dns", named, resolution="DNS")
        yield from self._service("logical", named, resolution="DNS_ROUND_ROBIN")
        yield from self._service("versions", everywhere)
        subsets = [{"name": name, "labels": {"version": name}} for name in ("b", "gone")]
        yield rule("versions", subsets=subsets)
        routes = [
            {
                "match": [{"uri": {"exact": f"/{name}"}}],
                "route": [{"destination": {"host": "versions.mesh", "subset": name}}],
            }
            for name in ("b", "gone")
        ]
        yield manifests.manifest("VirtualService", "versions", hosts=["versions.mesh"], http=routes)

    def _mesh_tls(self):
        proxied = [endpoint(self.ingress, serviceAccount="api")]
        on_port = [{"port": {"number": self.port}, "tls": {"mode": "ISTIO_MUTUAL"}}]
        yield from self._service("automatic", proxied)
        limited = [endpoint(self.limited_ingress, serviceAccount="api")]
        one_at_a_time = {"connectionPool": {"http": {"http2MaxRequests": 1}}}
        yield from self._service("limited", limited, one_at_a_time, port=self.limited_port)
        yield from self._service("mixed", [*proxied, endpoint(self.apps["a"].port)])
        labelled = [endpoint(self.ingress, labels={"security.istio.io/tlsMode": "istio"})]
        for domain in ("old", "foreign"):
            names = [API.replace("cluster.local", domain)]
            yield from self._service(domain, labelled, subjectAltNames=names)
        yield from self._service("impostor", [endpoint(self.ingress, serviceAccount="bank")])
        for name, sections in {
            "disabled": {"tls": {"mode": "DISABLE"}},
            "by-port": {"tls": {"mode": "DISABLE"}, "portLevelSettings": on_port},
            "other-name": {"tls": {"mode": "ISTIO_MUTUAL", "subjectAltNames": [f"{API}2"]}},
            "upgraded": {"connectionPool": {"http": {"h2UpgradePolicy": "UPGRADE"}}},
        }.items():
            yield from self._service(name, proxied, sections)
        yield from self._service(
            "forced", [endpoint(self.apps["a"].port)], {"tls": {"mode": "ISTIO_MUTUAL"}}
        )

    def _origination(self):
        trusting = {"mode": "SIMPLE", "caCertificates": f"{self.files}/root-cert.pem"}
        own = {
            "mode": "MUTUAL",
            "clientCertificate": f"{self.files}/cert-chain.pem",
            "privateKey": f"{self.files}/key.pem",
        }
        for name, (server, tls) in {
            "simple": (self.secure, trusting),
            "alpn": (self.choosy, trusting),
            "misnamed": (self.secure, trusting),
            "renamed": (self.secure, trusting | {"sni": "x.test", "subjectAltNames": ["own.test"]}),
            "wrong-sni": (self.secure, trusting | {"sni": "x.test"}),
            "right-sni": (self.secure, trusting | {"sni": "own.test"}),
            "unlisted": (self.secure, trusting | {"subjectAltNames": ["other.test"]}),
            "public": (self.secure, {"mode": "SIMPLE"}),
            "careless": (self.secure, {"mode": "SIMPLE", "insecureSkipVerify": True}),
            "revoked": (self.secure, trusting | {"caCrl": f"{self.files}/crl.pem"}),
            "mutual": (self.demanding, trusting | own),
            "anonymous": (self.demanding, trusting),
            "missing": (self.apps["a"], {"mode": "SIMPLE", "caCertificates": f"{self.files}/no"}),
            "secret": (self.apps["a"], {"mode": "SIMPLE", "credentialName": "partner"}),
        }.items():
            yield from self._service(
                name, [endpoint(server.port)], {"tls": tls}, location="MESH_EXTERNAL"
            )
        wildcard = {"hosts": ["*.test"], "location": "MESH_EXTERNAL"}
        yield from self._service("any", [endpoint(self.secure.port)], **wildcard)
        yield manifests.manifest(
            "DestinationRule", "any", host="*.test", trafficPolicy={"tls": trusting}
        )
        for name, port in {"opaque": self.tcp_port, **self.tcp_ports}.items():
            yield from self._service(
                name, [endpoint(self.secure.port)], {"tls": trusting}, port=port, protocol="TCP"
            )
        route = [{"destination": {"host": "misnamed.mesh", "port": {"number": self.port}}}]
        yield from self._service("routed", [endpoint(self.secure.port)], hosts=["routed.example"])
        spec = {"hosts": ["routed.example"], "http": [{"route": route}]}
        yield manifests.manifest("VirtualService", "routed", **spec)
        for name in ("simple", "misnamed"):
            route = [{"destination": {"host": f"{name}.mesh", "port": {"number": self.port}}}]
            spec = {"hosts": [f"to-{name}.mesh"], "tcp": [{"route": route}]}
            yield manifests.manifest("VirtualService", f"to-{name}", **spec)

    def _sidecars(self):
        egress = [
            manifests.egress(self.port),
            *(manifests.egress(port, "TCP") for port in (self.tcp_port, *self.tcp_ports.values())),
        ]
        ingress = [
            manifests.ingress(self.ingress, self.behind_proxy.port),
            manifests.ingress(self.limited_ingress, self.behind_proxy.port),
            manifests.ingress(self.tcp_ingress, self.behind_proxy.port, "TCP"),
        ]
        server = manifests.sidecar(
            "api", ingress=ingress, egress=[manifests.egress(self.limited_port)]
        )
        return manifests.sidecar("web", egress=egress), server

    def _tls_servers(self):
        authority = pki.Authority()
        names = ("simple", "alpn", "public", "revoked", "mutual", "anonymous", "opaque")
        leaf = authority.leaf("own.test", "routed.example", *(f"{name}.mesh" for name in names))
        leaf.write(self.files)
        save(self.files / "crl.pem", pki.pem_of(authority.crl(leaf.certificate)))
        contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(3)]
        for context in contexts:
            context.load_cert_chain(self.files / "cert-chain.pem", self.files / "key.pem")
            context.load_verify_locations(self.files / "root-cert.pem")
            context.sni_callback = lambda _, name, __: self.handshakes.append(name)
        contexts[1].verify_mode = ssl.CERT_REQUIRED
        contexts[2].set_alpn_protocols(["istio", "http/1.1"])
        self.protocols = []  # that the last of them agreed on

        class Noting(ssl.SSLSocket):
            def do_handshake(peer):  # noqa: N805
                super().do_handshake()
                self.protocols.append(peer.selected_alpn_protocol())

        contexts[2].sslsocket_class = Noting
        return [self.world.application("secure", tls=context) for context in contexts]


@pytest.fixture(scope="module", params=["ours", pytest.param("upstream", marks=needs_upstream)])
def mesh(request, shared_world):
    world = shared_world
    is_ours = request.param == "ours"
    istiod = world.istiod() if is_ours else world.keep(UpstreamIstiod(world.new_folder("upstream")))
    made = Mesh(world, istiod)
    made.is_ours, made.istiod = is_ours, istiod
    yield made
    for program in (made.client, made.server, istiod):
        program.stop()


def fail(_):
    return 500, b"", {}


def test_envoy_accepts_every_cluster(mesh):
    stats = mesh.client.admin("/stats?filter=cds.update_(rejected|success)").text

    assert "cds.update_rejected: 0" in stats
    assert "cds.update_success: 0" not in stats


def test_round_robin_takes_turns_over_all_localities(mesh):
    assert mesh.answers("turns") == dict.fromkeys(PLACES, 5)


def test_random_reaches_every_endpoint(mesh):
    assert mesh.answers("random", 80).keys() == PLACES.keys()


@pytest.mark.parametrize("name", ["ring", "maglev"])
def test_a_consistent_hash_keeps_each_user_on_one_endpoint(mesh, name):
    reached = [mesh.answers(name, 4, **{"x-user": f"user{number}"}) for number in range(15)]

    assert all(len(answers) == 1 for answers in reached)
    assert len(sum(reached, Counter())) > 1


def test_distribute_shares_traffic_among_the_named_localities(mesh):
    answers = mesh.answers("shares", 40)

    assert answers.keys() == {"b", "c"}
    assert 29 <= answers["c"] <= 31


@pytest.mark.parametrize("name", ["near", "near-dns"])
def test_traffic_fails_over_from_zone_to_region_to_the_named_region(mesh, name):
    for failing, following in ("ab", "bd", "dc"):
        assert mesh.answers(name, 4).keys() == {failing}
        mesh.apps[failing].routes[f"/{name}"] = fail

        reply = mesh.client.until(
            lambda: (reply := mesh.call(name, f"/{name}")).status == 200 and reply
        )

        assert reply.json["name"] == following


def test_failover_priority_prefers_a_label(mesh):
    assert mesh.answers("labelled").keys() == {"c"}


def test_locality_can_be_turned_off(mesh):
    assert mesh.answers("anywhere").keys() == PLACES.keys()


def test_a_failing_endpoint_is_ejected(mesh):
    mesh.apps["b"].routes["/ejects"] = fail

    mesh.client.until(lambda: mesh.call("ejects", "/ejects").status == 500)

    assert "b" not in mesh.answers("ejects", 40)


@pytest.mark.parametrize("side", ["caller", "server"])
def test_a_request_past_the_pools_limit_is_refused(mesh, side):
    call = (
        partial(mesh.call, "narrow") if side == "caller" else partial(fetch, mesh.limited_ingress)
    )
    arrived, released = threading.Event(), threading.Event()

    def hold(_):
        arrived.set()
        released.wait(20)
        return 200, b"", {}

    mesh.apps["a"].routes["/hold"] = mesh.behind_proxy.routes["/hold"] = hold
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, "/hold")
        assert arrived.wait(20)
        second = call()
        released.set()

    assert (first.result().status, second.status) == (200, 503)
    assert "overflow" in second.text


def test_a_connection_opens_with_the_proxy_protocol(mesh):
    mesh.raw.settimeout(20)
    with ThreadPoolExecutor() as pool:
        pool.submit(mesh.call, "proxied")
        with mesh.raw.accept()[0] as connection:
            opening = connection.recv(4096)

    assert opening.startswith(b"PROXY TCP4 127.0.0.1 ")


@pytest.mark.parametrize("name", ["dns", "logical"])
def test_names_are_resolved(mesh, name):
    assert mesh.answers(name, 1) == {"b": 1}


def test_a_subset_has_the_endpoints_with_its_labels(mesh):
    assert mesh.answers("versions", path="/b").keys() == {"b"}
    assert mesh.call("versions", "/gone")[:2] == (503, b"no healthy upstream")


def is_mutual(reply):
    return f"By={API};" in reply.json["headers"].get("x-forwarded-client-cert", "")


@pytest.mark.parametrize(
    ("name", "expected"), [("automatic", True), ("disabled", False), ("by-port", True)]
)
def test_mutual_tls_is_automatic_unless_a_rule_says_otherwise(mesh, name, expected):
    assert is_mutual(mesh.call(name)) is expected


def test_a_tcp_ports_sidecar_agrees_to_http2(mesh):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=mesh.istiod.root_pem.decode())
    context.set_alpn_protocols(["istio", "h2"])

    with context.wrap_socket(socket.create_connection(("127.0.0.1", mesh.tcp_ingress), 20)) as peer:
        assert peer.selected_alpn_protocol() == "h2"


def test_a_server_is_accepted_under_a_trust_domain_alias(mesh):
    assert is_mutual(mesh.call("old"))


def test_no_identity_of_the_mesh_passes_for_one_of_a_foreign_domain(mesh):
    assert mesh.call("foreign").status == (503 if mesh.is_ours else 200)


def test_only_endpoints_with_a_sidecar_get_mutual_tls(mesh):
    replies = [mesh.call("mixed") for _ in range(40)]

    assert {(item.json["name"], is_mutual(item)) for item in replies} == {
        ("api", True),
        ("a", False),
    }


def test_requests_are_upgraded_to_http2(mesh):
    assert is_mutual(mesh.call("upgraded"))

    cluster = f"outbound|{mesh.port}||upgraded.mesh"
    counted = f'envoy_cluster_upstream_cx_http2_total{{cluster_name="{cluster}"}}'
    assert mesh.client.metrics()[counted] == 1


@pytest.mark.parametrize(
    "name",
    [
        "impostor",
        "other-name",
        "forced",
        "misnamed",
        "unlisted",
        "public",
        "revoked",
        "anonymous",
    ],
)
def test_a_server_that_is_not_the_expected_one_gets_no_request(mesh, name):
    servers = (mesh.behind_proxy, mesh.apps["a"], mesh.secure, mesh.demanding)

    reply = mesh.call(name, f"/{name}")

    assert reply.status == 503
    assert "upstream connect error" in reply.text
    assert f"/{name}" not in [seen["path"] for server in servers for seen in server.requests]


@pytest.mark.parametrize(
    ("name", "sni"),
    [
        ("simple", "simple.mesh"),
        ("renamed", "x.test"),
        ("right-sni", "own.test"),
        ("careless", "careless.mesh"),
        ("mutual", "mutual.mesh"),
    ],
)
def test_the_proxy_originates_tls(mesh, name, sni):
    assert mesh.call(name).json["name"] == "secure"
    assert mesh.handshakes[-1] == sni


def test_the_name_that_is_checked_is_the_requests_own(mesh):
    assert mesh.call("any", host="own.test").json["name"] == "secure"
    assert mesh.call("any", host="other.test").status == 503


def test_the_host_of_a_routed_request_is_the_only_name_that_is_needed(mesh):
    assert mesh.call("misnamed", host="routed.example").json["name"] == "secure"


def test_the_proxy_originates_tls_for_opaque_connections(mesh):
    assert fetch(mesh.tcp_port).json["name"] == "secure"
    assert mesh.handshakes[-1] == ("opaque.mesh" if mesh.is_ours else None)


def test_a_private_ca_vouches_for_no_other_name_than_the_one_asked_for(mesh):
    if not mesh.is_ours:
        pytest.skip("Istio checks no name beside sni, or on a TCP port")

    assert mesh.call("wrong-sni", "/wrong").status == 503
    assert fetch(mesh.tcp_ports["unnamed"], "/wrong").status == 0
    # A TCP route to an HTTP port has no request to take the name from.
    assert fetch(mesh.tcp_ports["to-misnamed"], "/wrong").status == 0
    assert fetch(mesh.tcp_ports["to-simple"]).json["name"] == "secure"
    assert "/wrong" not in [seen["path"] for seen in mesh.secure.requests]


def test_a_server_outside_the_mesh_is_offered_http_and_none_of_the_meshs_protocols(mesh):
    assert mesh.call("alpn").status == 200
    assert mesh.protocols == ["http/1.1"]


def test_a_missing_file_stops_its_own_cluster_alone(mesh):
    assert mesh.call("missing", "/missing").status == 503
    assert "/missing" not in [seen["path"] for seen in mesh.apps["a"].requests]
    mesh.client.ready()


def test_a_credential_name_is_reported_and_never_means_plain_text(mesh):
    if not mesh.is_ours:
        pytest.skip("Istio sends plain text")

    assert mesh.call("secret")[:2] == (503, b"no healthy upstream")
    assert "DestinationRule shop/secret: without a workloadSelector" in mesh.istiod.log
