"""Requests from outside, through a real gateway that serves a Gateway from files."""

import json
from types import SimpleNamespace

import pytest

from tests.istiod.translate.gateway_api.gateways import (
    OWN_PODS,
    client_validation,
    gateway,
    grant,
    listener,
    listener_set,
    route,
    terminating,
)
from tests.istiod.translate.gateways.edge import (
    CLIENT_CA,
    PUBLIC_CA,
    gateway_agent,
    https,
    server_tls,
)
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch, traffic

SECOND_CA, STRANGER_CA = pki.Authority(), pki.Authority()
NAMES = ("*.example", "*.wild.example", "*.tls.example")
PASSTHROUGH = {"tls": {"mode": "Passthrough"}}


def marked(name, *hostnames, path="/", **parent):
    """Its responses name it in the header `route`."""
    header = {"set": [{"name": "route", "value": name}]}
    rule = {
        "matches": [{"path": {"value": path}}],
        "filters": [{"type": "ResponseHeaderModifier", "responseHeaderModifier": header}],
        "backendRefs": [{"name": "web", "port": 80}],
    }
    return route(name, *hostnames, rule=rule, **parent)


def tls_route(name, backend, section, **reference):
    rule = {"backendRefs": [{"name": backend, "port": 80, **reference}]}
    return route(name, f"{name}.tls.example", kind="TLSRoute", rule=rule, sectionName=section)


def backend(name, application, protocol):
    hosts = [f"{name}.shop.svc.cluster.local"]
    yield manifests.service(name, 80, protocol, hosts=hosts)
    yield manifests.workload(name, application.port, serviceAccount="")


def resources(ports):
    own, foreign = terminating("own"), terminating({"name": "lent", "namespace": "vault"})
    ungranted = terminating({"name": "kept", "namespace": "vault"})
    lenient = client_validation("clients", mode="AllowInsecureFallback")
    per_port = {ports.mutual: client_validation("clients", "absent", "more"), ports.lax: lenient}
    frontend = {"default": {}, "perPort": [{"port": x, "tls": y} for x, y in per_port.items()]}
    yield gateway(
        listener("any", ports.http),
        listener("wild", ports.http, hostname="*.wild.example"),
        listener("https", ports.tls, "HTTPS", **own),
        listener("lent", ports.tls, "HTTPS", "lent.example", **foreign),
        listener("kept", ports.tls, "HTTPS", "kept.example", **ungranted),
        listener("through", ports.tls, "TLS", "*.tls.example", **PASSTHROUGH),
        listener("ended", ports.tls, "TLS", "ended.tls.example", **own),
        listener("mutual", ports.mutual, "HTTPS", **own),
        listener("lax", ports.lax, "HTTPS", **own),
        tls={"frontend": frontend},
        allowedListeners={"namespaces": {"from": "Same"}},
    )
    yield listener_set("more", listener("added", ports.http, hostname="added.example"))
    yield grant("vault", "Gateway", "Secret", name="lent")
    yield marked("all", path="/all")
    yield marked("any", "a.example", "b.wild.example", "added.example", sectionName="any")
    yield marked("wild", "a.wild.example", path="/wild", sectionName="wild")
    added = marked("added", path="/added")
    added["spec"]["parentRefs"] = [{"kind": "ListenerSet", "name": "more"}]
    yield added
    yield tls_route("through", "secure", "through")
    yield tls_route("ended", "plain", "ended")
    yield tls_route("missing", "absent", "through")
    yield tls_route("ungranted", "secure", "through", namespace="other")


@pytest.fixture(scope="module")
def edge(shared_world):
    world, istiod = shared_world, shared_world.istiod()
    ports = SimpleNamespace(**{name: free_port() for name in ("http", "tls", "mutual", "lax")})
    plain, behind = world.application(), PUBLIC_CA.leaf(*NAMES)
    secure = world.application("secure", tls=server_tls(behind))
    services = [
        *backend("web", plain, "HTTP"),
        *backend("plain", plain, "TCP"),
        *backend("secure", secure, "TLS"),
    ]
    istiod.apply(*services, *resources(ports))
    istiod.start().ready()
    folder, serials = istiod.state / "credentials/shop/edge", {}
    for name in ("own", "vault/lent", "vault/kept"):
        leaf = PUBLIC_CA.leaf(*NAMES, "a.example", "lent.example", "kept.example")
        save(folder / name / "tls.crt", pki.pem_of(*leaf.chain))
        save(folder / name / "tls.key", pki.key_pem(leaf.key))
        serials[leaf.certificate.serial_number] = name
    serials[behind.certificate.serial_number] = "the backend's"
    for name, authority in (("clients", CLIENT_CA), ("more", SECOND_CA)):
        save(folder / name / "ca.crt", pki.pem_of(authority.root))
    agent = gateway_agent(world, istiod, ISTIO_METAJSON_LABELS=json.dumps(OWN_PODS))
    agent.start().ready().until(lambda: https(ports.tls, "a.example", "/all").status == 200)
    yield SimpleNamespace(
        ports=ports, serials=serials, istiod=istiod, agent=agent, services=services
    )
    assert "rejected" not in istiod.log


@pytest.mark.parametrize(
    ("host", "path", "expected"),
    [
        ("a.example", "/", "any"),
        ("unknown.example", "/all", "all"),
        ("unknown.example", "/", 404),
        ("a.wild.example", "/wild", "wild"),
        ("a.wild.example", "/all", "all"),
        ("b.wild.example", "/", 404),
        ("added.example", "/added", "added"),
        ("added.example", "/all", 404),
        ("added.example.", "/all", 404),
        ("b.wild.example.", "/all", 404),
    ],
)
def test_a_request_gets_only_the_routes_of_its_closest_listener(edge, host, path, expected):
    reply = fetch(edge.ports.http, path, headers={"host": host})

    assert reply.headers.get("route", reply.status) == expected


@pytest.mark.parametrize(
    ("name", "certificate"),
    [
        ("a.example", "own"),
        ("lent.example", "vault/lent"),
        ("kept.example", None),
        ("through.tls.example", "the backend's"),
        ("ended.tls.example", "own"),
        ("missing.tls.example", None),
        ("ungranted.tls.example", None),
        ("unrouted.tls.example", None),
    ],
)
def test_a_server_name_picks_its_listener_and_never_falls_to_another(edge, name, certificate):
    reply = https(edge.ports.tls, name, "/all")

    assert reply.status == (200 if certificate else 0)
    assert edge.serials.get(reply.headers.get("serial")) == certificate


@pytest.mark.parametrize(
    ("name", "host"),
    [("a.example", "lent.example"), ("a.example", "kept.example"), ("lent.example", "a.example")],
)
def test_a_request_for_another_listeners_host_is_misdirected(edge, name, host):
    assert https(edge.ports.tls, name, "/all", headers={"host": host}).status == 421


def test_clients_need_a_certificate_from_any_of_the_ports_cas(edge):
    clients = (*(ca.leaf("ann.example") for ca in (CLIENT_CA, SECOND_CA, STRANGER_CA)), None)

    def statuses(port):
        return [https(port, "a.example", "/all", client=item).status for item in clients]

    edge.agent.until(lambda: statuses(edge.ports.mutual) == [200, 200, 0, 0])
    assert statuses(edge.ports.lax) == [200] * 4


def test_an_unverified_certificate_cannot_claim_a_spiffe_id(edge):
    forged = STRANGER_CA.leaf("spiffe://cluster.local/ns/shop/sa/admin")

    assert https(edge.ports.lax, "a.example", "/all").status == 200
    assert https(edge.ports.lax, "a.example", "/all", client=forged).status == 0


def test_no_request_fails_while_routes_change(edge):
    def route_of(host):
        return fetch(edge.ports.http, headers={"host": host}).headers.get("route")

    with traffic(lambda: route_of("a.example")) as results:
        edge.istiod.apply(*edge.services, *resources(edge.ports), marked("new", "new.example"))
        edge.agent.until(lambda: route_of("new.example") == "new")
    assert set(results) == {"any"}
