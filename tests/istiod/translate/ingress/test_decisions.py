"""Which Ingresses are served, by which proxies, and with whose Secrets."""

import pytest

from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.ingress.servers import Ingresses
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.ingress.ingresses import (
    LABELS,
    ingress,
    ingress_class,
    path,
    rule,
    solver,
    tls,
)
from tests.support.views import config_of, view_of

SHOP = rule("shop.example", path("/", "web"))


def gateway_view(*objects, namespace="istio-system", labels=LABELS, **settings):
    mesh, config = MeshConfig(**settings), config_of(*objects)
    return view_of(config, namespace=namespace, labels=labels, mesh=mesh, is_gateway=True)


@pytest.mark.parametrize(
    ("name", "controller", "settings", "is_served"),
    [
        ("istio", None, {}, True),
        ("meshpass", None, {}, True),
        ("public", "meshpass.io/ingress-controller", {}, True),
        ("public", "istio.io/ingress-controller", {}, True),
        ("public", None, {"ingress_class": "public"}, True),
        (None, None, {"ingress_controller_mode": "DEFAULT"}, True),
        (None, None, {}, False),
        ("istio", "example.com/another", {}, False),
        ("meshpass", None, {"ingress_controller_mode": "OFF"}, False),
        ("istio", None, {"ingress_selector": "internal"}, False),
        ("istio", None, {"ingress_service": "internal"}, False),
    ],
)
def test_the_class_and_the_selector(name, controller, settings, is_served):
    classes = [ingress_class(name, controller)] if controller else []

    view = gateway_view(ingress("shop", SHOP, of_class=name), *classes, **settings)

    assert bool(view.merged_gateway.listeners) == is_served


def test_an_ingresses_own_secret_goes_only_to_a_gateway_that_is_trusted():
    item = ingress("shop", SHOP, tls=tls("key"))

    def secret(namespace, *, is_guess=False, **settings):
        ingresses = Ingresses(config_of(item), MeshConfig(**settings), "a", are_local=False)
        _, secure = ingresses.servers_of(Workload(namespace, pairs_of(LABELS), is_guess=is_guess))
        return secure.spec.tls.credential_name

    assert secret("istio-system") == secret("edge", ingress_namespace="edge") == "secret:shop/key"
    assert secret("shop") == "key"
    assert secret("edge") == secret("istio-system", is_guess=True) == "shop/key"
    assert secret("istio-system", ingress_namespace="edge") == "shop/key"


def test_a_solver_beside_the_gateway_leaves_the_host_to_its_namespace():
    server = edge.server(443, "HTTPS", "shop.example", mode="SIMPLE", credentialName="shop")
    objects = edge.gateway(server), edge.bound("shop", "shop.example", http=[edge.saying("a")])

    view = gateway_view(
        *objects, solver("shop.example", "istio-system"), labels=LABELS | edge.LABELS
    )

    assert view.secret_names == {"kubernetes://shop"}
    assert len(view.merged_gateway.listeners) == 2
    assert not view.warnings


@pytest.mark.parametrize("of_class", ["meshpass", "istio"])
@pytest.mark.parametrize(
    ("host", "secret"),
    [("shop.example", "key"), ("blog.example", "shop/key"), ("blog.example", "secret:shop/key")],
)
def test_another_namespace_gets_neither_the_host_nor_the_secret(host, secret, of_class):
    own = ingress("shop", SHOP, tls=tls("key"), of_class=of_class)
    fields = {"namespace": "blog", "day": 2}
    other = ingress("a", rule(host, path("/", "a")), tls=tls(secret), of_class=of_class, **fields)

    alone, beside = (gateway_view(own, *x) for x in ([], [other, solver("shop.example", **fields)]))

    def secure(view):
        return [x.body.value for x in view.merged_gateway.routes if x.name.startswith("https")]

    assert (beside.secret_names, secure(beside)) == (alone.secret_names, secure(alone))
    assert not any(b"acme-challenge" in item.body.value for item in beside.merged_gateway.routes)


def test_what_cannot_be_served_is_reported():
    bucket = path("/", "web") | {"backend": {"resource": {"kind": "Bucket", "name": "a"}}}

    view = gateway_view(
        ingress("a", SHOP, tls=tls("one")),
        ingress("b", SHOP, tls=tls("two"), day=2),
        ingress("c", rule("c.example", bucket), tls=[{"hosts": ["c.example"]}]),
    )

    assert {(x.resource.name, x.field) for x in view.outbound.scope.rules.warnings} == {
        ("b", "spec.tls[0].secretName"),
        ("c", "spec.tls[0].secretName"),
        ("c", "spec.rules[0].http.paths[0].backend.resource"),
    }
    assert view.secret_names == {"kubernetes://shop/one"}
