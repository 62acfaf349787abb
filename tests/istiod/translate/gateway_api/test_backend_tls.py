"""BackendTLSPolicy, and the client certificate that a Gateway shows to backends."""

import json
import ssl
from contextlib import closing
from http.client import HTTPConnection

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.translate.gateway_api.backend_tls_outcomes import policy_outcomes
from tests.istiod.translate.gateway_api.gateways import OWN_PODS, gateway, listener, resource, route
from tests.istiod.translate.gateway_api.test_policies import (
    PROXY,
    SERVICE,
    bound,
    in_force,
    targeting,
)
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.routes.gateway_api import rule, service
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.views import resources_in, view_of
from tests.support.web import fetch

WEB = "outbound|80||web.shop.svc.cluster.local"
OWN_CERTIFICATE = {"backend": {"clientCertificateRef": {"name": "client"}}}


def roots(name, kind="ConfigMap"):
    return {"caCertificateRefs": [{"group": "", "kind": kind, "name": name}]}


def policy(target, *, name=None, port=None, day=1, **validation):
    targets = [{"group": "", "kind": "Service", "name": target, "sectionName": port}]
    validation = {"hostname": "web.example"} | roots("ca") | validation
    spec = {"targetRefs": targets, "validation": validation}
    return resource("BackendTLSPolicy", name or target, day=day, **spec)


def test_a_bound_gateway_verifies_its_backends_and_obeys_its_policy(world):
    istiod, port = world.istiod(), free_port()
    context = edge.server_tls(edge.PUBLIC_CA.leaf("web.example", "spiffe://example/web"))
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=pki.pem_of(edge.CLIENT_CA.root).decode())
    secure, plain = world.application(tls=context), world.application()
    by_uri = [{"type": "URI", "uri": "spiffe://example/web"}]
    by_name = [{"type": "Hostname", "hostname": "other.example"}]
    cases = {
        "named": (secure, {}),
        "uri": (secure, {"hostname": "other.example", "subjectAltNames": by_uri}),
        "denied": (secure, {}),
        "misnamed": (secure, {"hostname": "other.example"}),
        "other-san": (secure, {"subjectAltNames": by_name}),
        "other-ca": (secure, roots("other")),
        "wrong-kind": (plain, roots("ca", "Secret")),
        "invalid": (plain, {"hostname": "*"}),
    }
    denial = {"action": "DENY", "rules": [{"to": [{"operation": {"paths": ["/denied"]}}]}]}
    own = bound(port=port)
    own["spec"]["tls"] = OWN_CERTIFICATE
    objects = [own, SERVICE, targeting("AuthorizationPolicy", "edge", **denial)]
    for name, (server, validation) in cases.items():
        objects += service(name, at=server.port), policy(name, **validation)
        objects.append(route(name, rule=rule(f"/{name}", name)))
    istiod.apply(*objects)
    istiod.start().ready()
    folder, client = istiod.state / "credentials/shop/edge", edge.CLIENT_CA.leaf("edge.example")
    save(folder / "ca/ca.crt", pki.pem_of(edge.PUBLIC_CA.root))
    save(folder / "other/ca.crt", pki.pem_of(edge.CLIENT_CA.root))
    save(folder / "client/tls.crt", pki.pem_of(*client.chain))
    save(folder / "client/tls.key", pki.key_pem(client.key))
    proxy = edge.gateway_agent(world, istiod, ISTIO_METAJSON_LABELS=json.dumps(PROXY)).start()

    proxy.until(lambda: fetch(port, "/named").status == 200)

    statuses = {name: fetch(port, f"/{name}").status for name in cases}
    assert statuses == dict.fromkeys(cases, 503) | {"named": 200, "uri": 200, "denied": 403}
    assert not plain.requests

    # A removed listener goes on serving its connections while they drain.
    def denied_request(link):
        link.request("GET", "/denied")
        (reply := link.getresponse()).read()
        return reply.status

    def has_routes():
        return "/denied" in proxy.admin("/config_dump?resource=dynamic_route_configs").text

    first, second = (HTTPConnection("127.0.0.1", port, timeout=15) for _ in range(2))
    with closing(first), closing(second):
        assert denied_request(first) == denied_request(second) == 403
        istiod.apply(*objects[1:])
        proxy.until(lambda: fetch(port, "/named").status == 0)
        assert denied_request(first) == 403
        assert has_routes()

        # A new istiod has never seen the Gateway.
        istiod.kill()
        istiod.start().ready()
        proxy.until(lambda: not has_routes())
        assert denied_request(second) == 404


def gateway_view(*objects, labels=OWN_PODS, is_gateway=True):
    config = in_force(service("web", 80, 81), route("web"), *objects)
    return view_of(config, labels=labels, is_gateway=is_gateway)


def cluster(view, name=WEB):
    return resources_in(view, type_urls.CLUSTER)[name].body.value


def test_it_binds_the_gateway_apis_proxies_alone_and_outranks_a_destination_rule():
    plain = {"host": "web", "trafficPolicy": {"tls": {"mode": "DISABLE"}}}
    objects = [
        gateway(listener("http")),
        manifests.manifest("DestinationRule", "web", **plain),
        policy("web"),
        policy("web", name="port", port="port-81", hostname="port.example", day=2),
    ]

    assert b"web.example" in cluster(view := gateway_view(*objects))
    assert b"port.example" in cluster(view, WEB.replace("80", "81"))
    assert b"example" not in cluster(gateway_view(*objects, labels={}))
    assert b"example" not in cluster(gateway_view(*objects, is_gateway=False))


@pytest.mark.parametrize("mode", ["Passthrough", "Terminate"])
def test_a_connection_that_is_passed_through_gets_no_second_layer_of_tls(mode):
    tls = {"mode": mode, "certificateRefs": [{"name": "keys"}] * (mode == "Terminate")}
    own = gateway(listener("tls", 8443, "TLS", tls=tls))
    view = gateway_view(own, route("tls", "a.example", kind="TLSRoute"), policy("web"))

    (served,) = view.merged_gateway.listeners
    (name,) = (x for x in resources_in(view, type_urls.CLUSTER) if x.encode() in served.body.value)

    assert (b"web.example" in cluster(view, name)) == (mode == "Terminate")
    assert name in resources_in(view, type_urls.ENDPOINTS)


def test_gateways_on_one_proxy_do_not_borrow_a_client_certificate():
    own = bound()
    own["spec"]["tls"] = OWN_CERTIFICATE

    alone, shared = (
        gateway_view(SERVICE, own, policy("web"), *others, labels=PROXY).secret_names
        for others in ([], [bound("other", 81)])
    )

    assert alone - shared == {"kubernetes://client"}


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"port": "port-80"}, ["Accepted", "ResolvedRefs"]),
        ({}, ["Conflicted", "ResolvedRefs"]),
        ({"port": "other"}, ["TargetNotFound", "ResolvedRefs"]),
        ({"port": "port-80", **roots("lost")}, ["NoValidCACertificate", "InvalidCACertificateRef"]),
        ({"port": "port-80", **roots("ca", "Secret")}, ["NoValidCACertificate", "InvalidKind"]),
        (
            {"port": "port-80", "caCertificateRefs": [], "wellKnownCACertificates": "a.example/b"},
            ["Invalid", "ResolvedRefs"],
        ),
    ],
)
def test_the_conditions_of_a_policy_beside_an_older_one(fields, reasons):
    gateways = gateway(listener("http")), gateway(listener("http"), name="unrelated")
    view = gateway_view(*gateways, policy("web"), policy("web", name="new", day=2, **fields))

    _, outcome = policy_outcomes(
        view.outbound.scope.rules,
        lambda _, host: view.outbound.services.get(host),
        lambda name: "it is missing" * ("lost" in name),
    )

    assert [item.reason for item in outcome.conditions] == reasons
    assert [key.name for key in outcome.ancestors] == ["edge"]
