"""A backend's status says that it is resolved exactly if the gateway can reach it."""

import pytest

from meshpass._internal.xds.type_urls import CLUSTER
from tests.istiod.translate.gateway_api.gateways import ANYONE, OWN_PODS, gateway, listener, route
from tests.istiod.translate.ownership.mesh import DOMAIN, Mesh, entry, internal, kube


def alias(name, host):
    return kube(name, "", namespace="blog", type="ExternalName", externalName=host)


def hostname(name, **fields):
    return {"group": "networking.istio.io", "kind": "Hostname", "name": name, **fields}


PRIVATE = kube("private", "10.1.0.3", namespace="blog")
PRIVATE["metadata"]["annotations"] = {"networking.istio.io/exportTo": "."}
OBJECTS = (
    gateway(listener("http", 8080, **ANYONE)),
    kube("web", "10.1.0.1", namespace="blog"),
    kube("vault", "10.1.0.2", namespace="bank"),
    PRIVATE,
    internal("ledger.mesh", namespace="bank"),
    internal("own.mesh", namespace="blog"),
    entry("api.example", namespace="bank"),
    entry(f"squatted.blog.svc.{DOMAIN}", namespace="bank", name="squatter"),
    alias("to-web", f"web.blog.svc.{DOMAIN}"),
    alias("to-vault", f"vault.bank.svc.{DOMAIN}"),
    alias("to-ledger", "ledger.mesh"),
    alias("to-api", "api.example"),
    alias("to-unknown", "unknown.example"),
    alias("loop", f"loop.blog.svc.{DOMAIN}"),
)


@pytest.mark.parametrize(
    ("reference", "reason", "words"),
    [
        ({"name": "to-web"}, "ResolvedRefs", ""),
        ({"name": "to-api"}, "ResolvedRefs", ""),
        (hostname("api.example"), "ResolvedRefs", ""),
        (hostname("own.mesh"), "ResolvedRefs", ""),
        ({"name": "to-vault"}, "RefNotPermitted", "Service bank/vault"),
        ({"name": "to-ledger"}, "RefNotPermitted", "ServiceEntry bank/ledger-mesh"),
        (hostname("ledger.mesh"), "RefNotPermitted", "ServiceEntry bank/ledger-mesh"),
        (hostname(f"VAULT.bank.svc.{DOMAIN}"), "RefNotPermitted", "Service bank/vault"),
        (hostname(f"to-vault.blog.svc.{DOMAIN}"), "RefNotPermitted", "Service bank/vault"),
        (hostname("ledger.mesh", namespace="bank"), "RefNotPermitted", "no namespace"),
        (hostname("unknown.example"), "BackendNotFound", "no Service or ServiceEntry"),
        ({"name": "to-unknown"}, "BackendNotFound", "no Service or ServiceEntry"),
        ({"name": "to-web", "port": 81}, "BackendNotFound", "no port 81"),
        ({"name": "loop"}, "BackendNotFound", "a loop"),
        ({"name": "private"}, "BackendNotFound", "not exported to shop"),
        ({"name": "squatted"}, "BackendNotFound", "does not exist"),
    ],
)
def test_status_and_traffic_agree(reference, reason, words):
    rule = {"backendRefs": [{"port": 80} | reference]}
    mesh = Mesh(*OBJECTS, route("web", namespace="blog", rule=rule))
    edge = mesh.proxy("shop", OWN_PODS, is_gateway=True)
    (outcome,) = mesh.snapshot.gateway_outcomes(lambda _: "").routes.values()
    accepted, resolved = outcome.parents[0].conditions

    assert (accepted.status, resolved.reason) == (True, reason)
    assert words in resolved.message
    assert (edge.call("10.9.0.1", 8080, "a.example") in edge.versions(CLUSTER)) == resolved.status
