"""What resources name, with only files to go by."""

import pytest

from tests.istiod.check.checking import (
    allowing,
    assert_says,
    deployment,
    gateway,
    lines,
    mesh_map,
    route,
    rule,
)
from tests.support.cluster import core, service
from tests.support.manifests import manifest, mtls

WEB = [service("web"), deployment()]
TWO_PORTS = service("api", ports=[{"name": "a", "port": 81}, {"name": "b", "port": 82}])
EDGE = deployment("edge", "ingress", {"istio": "edge"})
SECURE = gateway("*", protocol="HTTPS", tls={"mode": "SIMPLE", "credentialName": "shop-cert"})
CUSTOM = manifest("AuthorizationPolicy", "a", action="CUSTOM", provider={"name": "opa"}, rules=[{}])
DELEGATING = manifest("VirtualService", "web", hosts=["web"], http=[{"delegate": {"name": "part"}}])
LOGGING = manifest("Telemetry", "a", accessLogging=[{"providers": [{"name": "file"}]}]) | {
    "apiVersion": "telemetry.istio.io/v1"
}


def provider(name, port):
    remote = {"service": "web.shop.svc.cluster.local", "port": port}
    return mesh_map(extensionProviders=[{"name": name, "envoyExtAuthzGrpc": remote}])


def part(name="part", **spec):
    return manifest("VirtualService", name, http=route()["spec"]["http"], **spec)


def selecting(namespace="shop", **labels):
    return manifest("AuthorizationPolicy", "a", namespace, selector={"matchLabels": labels})


def weighted():
    item = route()
    item["spec"]["http"][0]["route"] = [
        {"destination": {"host": "web"}, "weight": 100},
        {"destination": {"host": "next", "subset": "canary"}, "weight": 0},
    ]
    return item


FAULTS = {
    "host": ([route(host="wen")], ("note", "destination.host", "no service wen.shop")),
    "near host": ([route(host="webb")], ("note", "did you mean web.shop.svc.cluster.local?")),
    "half a host": ([route(host="web.shop")], ("note", "write web.shop.svc.cluster.local")),
    "other namespace": (
        [route(namespace="bank", hosts=["a.example.com"])],
        ("note", "did you mean web.shop.svc"),
    ),
    "private host": (
        [
            manifest("ServiceEntry", "a", "bank", hosts=["a.example.com"], exportTo=["."]),
            route(host="a.example.com"),
        ],
        ("warning", "not exported to shop"),
    ),
    "subset": ([rule("v1"), route(subset="v11")], ("error", "subset v11", "did you mean v1?")),
    "no rule": ([route(subset="v1")], ("note", "no DestinationRule with the subset v1")),
    "rule out of sight": (
        [rule("v1", namespace="bank", host="web.shop.svc.cluster.local"), route(subset="v1")],
        ("warning", "does not apply in shop"),
    ),
    "empty subset": ([rule("v2"), route(subset="v2")], ("note", "labels of the subset v2")),
    "port": ([route(port={"number": 8080})], ("error", "has no port 8080 (it has 80)")),
    "no port": ([TWO_PORTS, route(host="api")], ("error", "add port.number: 81 or 82")),
    "rule's port": (
        [rule(trafficPolicy={"portLevelSettings": [{"port": {"number": 81}}]})],
        ("warning", "portLevelSettings[0].port.number", "no port 81"),
    ),
    "rule's host": ([rule(host="api")], ("note", "spec.host: no service api")),
    "two routes": ([route(), route("x", hosts=["web"])], ("warning", "by VirtualService shop/web")),
    "two versions": ([rule("v1"), rule("v2")], ("error", "differs from the one at <stdin>:")),
    "gateway": ([gateway("*"), route(gateways=["egde"])], ("note", "did you mean shop/edge?")),
    "gateway's hosts": (
        [gateway("shop.example.com"), route(hosts=["shop.example.org"], gateways=["edge"])],
        ("error", "serves none of these (did you mean shop.example.com?)"),
    ),
    "one of its hosts": (
        [gateway("a.example"), route(hosts=["a.example", "b.test"], gateways=["edge"])],
        ("warning", "hosts[1]: none of its gateways serves b.test"),
    ),
    "gateway's namespaces": (
        [gateway("bank/*"), route(gateways=["edge"])],
        ("error", "other namespaces than shop"),
    ),
    "gateways' conflict": (
        [gateway("*"), gateway("*", name="tcp", protocol="TCP")],
        ("warning", "shop/tcp: spec.servers[0]", "has port 80 for HTTP"),
    ),
    "credential": ([SECURE], ("note", "tls.credentialName: no Secret shop-cert")),
    "credential's place": (
        [SECURE, EDGE, core("Secret", "shop-cert", "shop")],
        ("note", "no Secret ingress/shop-cert", "is in shop"),
    ),
    "delegate": ([DELEGATING, part("parts")], ("note", "http[0].delegate", "mean shop/parts?")),
    "hidden delegate": ([DELEGATING, part(exportTo=["bank"])], ("error", "a route is left out")),
    "account": (
        [allowing(principals=["cluster.local/ns/shop/sa/wed"])],
        ("note", "principals[0]: no ServiceAccount shop/wed", "did you mean shop/web?"),
    ),
    "short account": ([allowing(notServiceAccounts=["api"])], ("note", "Account shop/api")),
    "no principal": ([allowing(principals=["shop/web"])], ("warning", "is no workload's name")),
    "dead principal": ([allowing(principals=["web"])], ("warning", "can never match")),
    "selector": ([selecting(app="wed")], ("note", "spec.selector", "did you mean app=web?")),
    "unknown providers": ([CUSTOM], ("note", "provider.name", "--mesh-config")),
    "provider": ([CUSTOM, provider("opal", 80)], ("error", "did you mean opal?", "is denied")),
    "provider's port": ([CUSTOM, provider("opa", 81)], ("error", "is no service that")),
    "log provider": ([LOGGING, mesh_map()], ("warning", "envoyOtelAls provider 'file'")),
    "egress": (
        [manifest("Sidecar", "a", egress=[{"hosts": ["./web.shop", "./*", "~/*"]}])],
        ("note", "egress[0].hosts[0]"),
    ),
    "discovery's diagnostic": ([mtls("STRICT"), mtls("DISABLE", "x")], ("warning", "gives way")),
    "only the faulty rule": ([rule("v1", exprtTo=[]), route(subset="v1")], ("error", "exprtTo")),
    "only the faulty gateway": ([gateway(), route(gateways=["edge"])], ("error", "name at least")),
}
SOUND = {
    "a subset": [rule("v1", "unused"), route(subset="v1", port={"number": 80})],
    "a wildcard rule": [rule("v1", host="*.shop.svc.cluster.local"), route(subset="v1")],
    "the port that was called": [TWO_PORTS, route("api", host="api")],
    "no traffic yet": [weighted()],
    "an alias": [
        core(
            "Service",
            "www",
            "shop",
            spec={"type": "ExternalName", "externalName": "web.shop.svc.cluster.local"},
        ),
        route(host="www", port={"number": 80}),
    ],
    "a gateway elsewhere": [
        gateway("*.example.com"),
        route(hosts=["a.example.com"], gateways=["edge"]),
    ],
    "a credential": [SECURE, EDGE, core("Secret", "shop-cert", "ingress")],
    "a delegate": [DELEGATING, part()],
    "a provider": [CUSTOM, provider("opa", 80)],
    "other callers": [
        allowing(principals=["*/sa/x", "far.example/ns/shop/sa/x", "cluster.local/ns/bank/sa/x"])
    ],
    "no workloads known": [selecting("bank", app="teller")],
    "a label that is added later": [selecting(**{"service.istio.io/canonical-name": "web"})],
    "a mesh-wide selector": [selecting("istio-system", app="web")],
    "another project's kind": [
        route() | {"apiVersion": "gateway.example.com/v1", "spec": {"x": 1}}
    ],
    "the same twice": [route(), route()],
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_found_once(case):
    objects, expected = FAULTS[case]

    assert_says(lines(*WEB, *objects), expected)


@pytest.mark.parametrize("case", SOUND)
def test_there_is_no_false_alarm(case):
    assert lines(*WEB, *SOUND[case]) == []
