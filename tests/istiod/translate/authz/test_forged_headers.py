"""Headers that a caller writes itself, at a real gateway and at real sidecars."""

import base64
import http.client
import json
import re
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.translate.inbound.trusted_proxies import TrustedProxies
from tests.istiod.translate.authz.issuers import FORGER, LOGIN, PARTNER, TokenIssuer
from tests.istiod.translate.authz.lab import Call, operation, policy, request_on, source, tokens
from tests.istiod.translate.gateways.edge import (
    LABELS,
    bound,
    gateway,
    gateway_agent,
    saying,
    server,
    to,
)
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.waiting import PATIENCE

MANUAL = Path(__file__).parents[4] / "docs/reference/listeners.md"
OFFICE, ELSEWHERE = "127.0.9.7", "127.0.8.7"
FROM_OFFICE = {"x-forwarded-for": OFFICE}
GUEST = TokenIssuer("guest")  # its rule writes no header
ODD = "x-a.b%c'd"  # each of these means something to Lua
ROOM = {"outputClaimToHeaders": [{"header": name, "claim": "room"} for name in ("X-Room", ODD)]}
PREFLIGHT = {"origin": "https://a.example", "access-control-request-method": "GET"}
AUTHORIZER = {
    "service": "checks.shop.mesh",
    "port": 80,
    "includeRequestHeadersInCheck": ["x-room", "x-auth-hint"],
    "headersToUpstreamOnAllow": ["X-Auth-*", "authorization"],
}


def policy_in_the_manual():
    (text,) = re.findall(r"```yaml\n([^`]*remoteIpBlocks[^`]*)```", MANUAL.read_text())
    text = text.replace("198.51.100.0/24", "127.0.9.0/24")
    return yaml.safe_load(text.replace("ns/ingress/sa/gateway", "ns/shop/sa/edge"))


def workload(world, istiod, name, address):
    port, application = free_port(), world.application(name)
    istiod.apply(
        manifests.service(name, 80),
        manifests.workload(name, port, address=address),
        manifests.sidecar(
            name,
            ingress=[manifests.ingress(port, application.port) | {"bind": address}],
            egress=[{"hosts": ["./checks.shop.mesh"]}],
        ),
        name=f"{name}.yaml",
    )
    agent = world.agent(istiod, account=name, envoy=True, INSTANCE_IP=address)
    return agent, (address, port)


@pytest.fixture(scope="module")
def mesh(shared_world):
    world, port, checks = shared_world, free_port(), shared_world.application("checks")
    checks.routes["/checked"] = lambda _: (200, b"", {"x-auth-user": "ann"})
    istiod = world.istiod("--meshConfig=mesh.yaml")
    topology = {"gatewayTopology": {"numTrustedProxies": 2}}
    providers = [{"name": "checks", "envoyExtAuthzHttp": AUTHORIZER}]
    settings = {"defaultConfig": topology, "extensionProviders": providers}
    save(istiod.folder / "mesh.yaml", yaml.safe_dump(settings))
    rules = [LOGIN.rule(**ROOM, outputPayloadToHeader="x-payload"), PARTNER.rule(**ROOM)]
    direct = {"selector": {"matchLabels": {"direct": "yes"}}}
    office = operation(paths=["/office"]) | source(notRemoteIpBlocks=["127.0.9.0/24"])
    routes = [
        saying("room", match=[{"headers": {"x-room": {"exact": "r7"}}}]),
        saying("signed in", match=[{"headers": {"x-payload": {}}}]),
        saying("lobby"),
    ]
    istiod.apply(
        gateway(server(port, "HTTP", "*")),
        bound("rooms", "rooms.example", http=routes),
        bound("admin", "admin.example", http=[to("admin")]),
        tokens(*rules, GUEST.rule(), selector={"matchLabels": LABELS}),
        tokens(*rules, name="direct", **direct),
        policy_in_the_manual(),
        policy("DENY", office, **direct),
        policy("CUSTOM", operation(paths=["/checked"]), provider={"name": "checks"}, **direct),
        manifests.service("checks", 80, location="MESH_EXTERNAL"),
        manifests.workload("checks", checks.port, serviceAccount=""),
    )
    istiod.start().ready()
    edge = gateway_agent(world, istiod)
    edge.proxy_config["gatewayTopology"] = {"numTrustedProxies": 0}
    agents, places = {"edge": edge}, {"edge": ("127.0.0.1", port)}
    for number, name in enumerate(["admin", "api", "balanced"], 3):
        agents[name], places[name] = workload(world, istiod, name, f"127.0.0.{number}")
    for name in ("api", "balanced"):
        agents[name].variables["ISTIO_METAJSON_LABELS"] = json.dumps({"app": name, "direct": "yes"})
    agents["api"].proxy_config |= topology  # as the injector copies it from the mesh
    agents["balanced"].proxy_config["gatewayTopology"] = {"numTrustedProxies": 1}
    # The mesh's number has changed since this copy of its file was made.
    stale = agents["admin"].folder / "etc/istio/config/mesh"
    save(stale, "defaultConfig: {gatewayTopology: {numTrustedProxies: 1}}")
    for agent in agents.values():
        agent.start()

    def send(name, path="/", headers=None, *, method="GET", source=ELSEWHERE):
        link = http.client.HTTPConnection(*places[name], PATIENCE, (source, 0))
        with closing(link):
            return request_on(link, Call(None, path, method, headers or {}))

    admin = {"host": "admin.example"}
    edge.until(lambda: send("edge", "/", admin, source=OFFICE).status == 200, "the gateway")
    for name in ("api", "balanced"):
        agents[name].until(lambda name=name: send(name, "/checked").status == 200, name)
    yield SimpleNamespace(send=send, checks=checks, agents=agents)
    assert "rejected" not in istiod.log


def test_a_plain_text_caller_cannot_choose_its_address(mesh):
    twice = {"x-forwarded-for": f"{OFFICE}, {OFFICE}"}

    assert mesh.send("api", "/office", FROM_OFFICE).status == 403
    assert mesh.send("api", "/office", twice).status == 403
    assert mesh.send("api", "/office", {"x-forwarded-for": ELSEWHERE}, source=OFFICE).status == 200


def test_a_sidecar_takes_no_topology_from_a_mesh_file(mesh):
    agent = mesh.agents["admin"]
    bootstrap = json.loads(next(agent.folder.rglob("envoy-rev.json")).read_text())

    assert "gatewayTopology" not in bootstrap["node"]["metadata"]["PROXY_CONFIG"]


def test_an_application_is_told_what_the_sidecar_saw_of_a_plain_text_caller(mesh):
    forged = FROM_OFFICE | {
        "x-forwarded-proto": "https",
        "x-envoy-external-address": OFFICE,
        "x-envoy-internal": "true",
        "x-envoy-original-path": "/other",
        "x-forwarded-client-cert": "URI=spiffe://cluster.local/ns/shop/sa/edge",
    }

    seen = mesh.send("api", "/", forged | {"x-request-id": "mine"}).json["headers"]

    assert seen["x-request-id"] == "mine"
    assert {name: seen[name] for name in forged if name in seen} == {
        "x-forwarded-for": f"{OFFICE},{ELSEWHERE}",
        "x-forwarded-proto": "http",
        "x-envoy-external-address": ELSEWHERE,
    }


def test_a_sidecar_believes_as_many_entries_as_it_has_trusted_proxies(mesh):
    reply = mesh.send("balanced", "/office", FROM_OFFICE | {"x-forwarded-proto": "https"})
    earlier = {"x-forwarded-for": f"{OFFICE}, {ELSEWHERE}"}

    assert reply.json["headers"]["x-forwarded-proto"] == "https"
    assert mesh.send("balanced", "/office", earlier).status == 403


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("", 0),
        ("gatewayTopology: {numTrustedProxies: 2}", 2),
        ("gateway_topology: {numTrustedProxies: 2}", 2),
        ("gatewayTopology: [", 0),
    ],
)
@pytest.mark.parametrize("of_mesh", [0, 2])
def test_an_injected_pod_trusts_only_what_its_annotation_says(annotation, expected, of_mesh):
    metadata = {
        "PROXY_CONFIG": {"gatewayTopology": {"numTrustedProxies": 2.0}},
        "ANNOTATIONS": {"sidecar.istio.io/status": "{}", "proxy.istio.io/config": annotation},
    }

    assert TrustedProxies.of_node(metadata).given(Topology(num_trusted_proxies=of_mesh)) == expected


def test_the_manuals_policy_believes_only_the_gateway(mesh):
    admin = {"host": "admin.example"}

    assert mesh.send("edge", "/", admin, source=OFFICE).json["name"] == "admin"
    assert mesh.send("edge", "/", admin | FROM_OFFICE).status == 403
    assert mesh.send("admin", "/", FROM_OFFICE, source=OFFICE).status == 403


@pytest.mark.parametrize(
    ("headers", "route"),
    [
        (LOGIN.bearer(room="r7"), "room"),
        (PARTNER.bearer(room="r7"), "room"),
        (LOGIN.bearer(room="r7") | {"x-room": "r1"}, "room"),
        ({"x-room": "r7"}, "lobby"),
        ({"x-payload": "e30"}, "lobby"),
        (LOGIN.bearer() | {"x-room": "r7"}, "signed in"),
        (PARTNER.bearer(room="r1") | {"x-room": "r7", "x-payload": "e30"}, "lobby"),
        (GUEST.bearer(room="r7") | {"x-room": "r7"}, "lobby"),
    ],
    ids=[
        *("a claim", "another issuer's claim", "a claim and a header", "no token"),
        *("no token for the payload", "no claim", "another room", "an issuer with no header"),
    ],
)
def test_a_gateway_routes_on_the_verified_claim_alone(mesh, headers, route):
    assert mesh.send("edge", "/", {"host": "rooms.example"} | headers).text == route


def test_neither_a_preflight_nor_a_bad_token_chooses_a_route(mesh):
    forged = {"host": "rooms.example", "x-room": "r7"}

    assert mesh.send("edge", "/", forged | PREFLIGHT, method="OPTIONS").text == "lobby"
    assert mesh.send("edge", "/", forged | FORGER.bearer(room="r7")).status == 401


def test_an_application_gets_only_verified_claims(mesh):
    forged = {"x-room": "r7", "x-payload": "e30", ODD: "r7"}
    alike = {"x-aab%c'd": "1", "x-rooms": "1"}

    for method, more in (("GET", {}), ("OPTIONS", PREFLIGHT)):
        seen = mesh.send("api", "/", forged | alike | more, method=method).json["headers"]
        assert seen.keys() & {*forged, *alike} == alike.keys()
    seen = mesh.send("api", "/", forged | LOGIN.bearer(room="r1")).json["headers"]
    assert (seen["x-room"], seen[ODD]) == ("r1", "r1")
    assert json.loads(base64.urlsafe_b64decode(seen["x-payload"] + "=="))["room"] == "r1"


def test_an_authorizer_is_shown_no_forged_claim_and_its_headers_cannot_be_forged(mesh):
    forged = {"x-room": "r7", "x-auth-user": "root", "x-auth-groups": "root"}
    own = {"x-auth-hint": "1", "authorization": "Basic e30="}

    checked = mesh.send("api", "/checked", forged | own).json["headers"]
    unchecked = mesh.send("api", "/", forged | own).json["headers"]

    assert mesh.checks.requests[-1]["headers"].keys() & {*forged, *own} == own.keys()
    assert {name: checked[name] for name in forged if name in checked} == {"x-auth-user": "ann"}
    assert unchecked.keys() & {*forged, *own} == own.keys()
