"""Requests through a real gateway, to Ingresses that come from files."""

import json

from tests.istiod.translate.gateways import edge
from tests.istiod.translate.ingress.ingresses import (
    LABELS,
    backend,
    ingress,
    path,
    rule,
    solver,
    tls,
)
from tests.istiod.translate.routes.gateway_api import service
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch

HOME = "istio-system"
CHALLENGE = "/.well-known/acme-challenge/t0ken"


def shop():
    paths = (
        path("/", "root"),
        path("/cart/", "cart", port="port-80"),
        path("/cart", "exact", "Exact"),
        path("/old.*", "cart", "ImplementationSpecific"),
        path("/gone", "gone"),
        path("/unnamed", "cart", port="other"),
    )
    second = solver("secure.example", HOME, day=4)["metadata"] | {"name": "second"}
    redirecting = edge.server(80, "HTTP", "secure.example", httpsRedirect=True) | {"bind": ""}
    return [
        ingress("shop", rule("shop.example", *paths), tls=tls("own", "shop.example")),
        ingress("later", rule("shop.example", path("/cart/x", "exact"), path("/", "cart")), day=2),
        ingress(
            "wild",
            rule("*.wild.example", path("/a", "cart")),
            of_class="istio",
            tls=tls("shared", "*.wild.example"),
        ),
        ingress("rest", rule("rest.example", path("/a", "cart")), defaultBackend=backend("root")),
        ingress("foreign", rule("nginx.example", path("/", "root")), of_class="nginx"),
        ingress("thief", rule("shop.example", path("/pay", "thief")), namespace="blog", day=3),
        solver("shop.example", HOME, day=4),
        solver("secure.example", HOME) | {"metadata": second},
        manifests.manifest("Gateway", "edge", selector=LABELS, servers=[redirecting]),
        edge.bound(
            "secure", "secure.example", http=[edge.saying("a", match=[{"uri": {"regex": "/.*"}}])]
        ),
    ]


def test_paths_hosts_and_certificates(world):
    istiod, plain, secure = world.istiod(), free_port(), free_port()
    homes = dict.fromkeys(("root", "cart", "exact"), "shop") | {"thief": "blog", "solver": HOME}
    services = [service(x, namespace=homes[x], at=world.application(x).port) for x in homes]
    ports = [
        {"name": f"p{number}", "number": number, "protocol": "TCP", "targetPort": target}
        for number, target in ((80, plain), (443, secure))
    ]
    own = manifests.service("gateway", 80, ports=ports, workloadSelector={"labels": LABELS})
    own["metadata"]["namespace"] = HOME
    istiod.apply(own, *services, *shop())
    istiod.start().ready()
    for place, name in (("shop/own", "shop.example"), ("shared", "*.wild.example")):
        leaf, folder = edge.PUBLIC_CA.leaf(name), istiod.state / f"credentials/{HOME}/edge/{place}"
        save(folder / "tls.crt", pki.pem_of(*leaf.chain))
        save(folder / "tls.key", pki.key_pem(leaf.key))
    labels = json.dumps(LABELS)
    gateway = edge.gateway_agent(
        world, istiod, namespace=HOME, ISTIO_METAJSON_LABELS=labels
    ).start()

    def answer(url):
        scheme, _, host, rest = url.split("/", 3)
        if scheme == "https:":
            reply = edge.https(secure, host, f"/{rest}")
        else:
            reply = fetch(plain, f"/{rest}", headers={"host": host})
        return reply.json["name"] if reply.status == 200 else reply.status

    expected = {
        "http://shop.example/": "root",
        "http://shop.example/cart": "exact",
        "http://shop.example/cart/": "cart",
        "http://shop.example/cartoon": "root",
        "http://shop.example/cart/x/y": "exact",
        "http://shop.example/older": "cart",
        "http://shop.example/gone": 500,
        "http://shop.example/unnamed": 500,
        "http://shop.example/pay": "root",
        f"http://shop.example{CHALLENGE}": "solver",
        f"http://secure.example{CHALLENGE}": "solver",
        f"http://secure.example{CHALLENGE}/..": 301,
        "http://secure.example/": 301,
        "https://shop.example/cart/x": "exact",
        "https://a.wild.example/a": "cart",
        "http://a.wild.example:8080/a": "cart",
        "http://a.wild.example/b": 404,
        "http://a.b.wild.example/a": 404,
        "http://rest.example/a": "cart",
        "http://rest.example/b": "root",
        "https://rest.example/a": 0,
        "http://nginx.example/": 404,
    }
    gateway.until(lambda: answer("https://shop.example/") == "root")
    gateway.until(lambda: answer("https://a.wild.example/a") == "cart")

    assert {url: answer(url) for url in expected} == expected
