"""What `meshpass check` says of the Gateway API's resources and of Ingresses."""

from tests.istiod.check.checking import assert_says, lines, mesh_map
from tests.istiod.check.test_upgrade import under
from tests.istiod.translate.gateway_api.gateways import (
    gateway,
    listener,
    resource,
    route,
    terminating,
)
from tests.istiod.translate.gateway_api.test_backend_tls import policy
from tests.istiod.translate.gateway_api.test_policies import targeting
from tests.istiod.translate.ingress.ingresses import ingress, path, rule, tls
from tests.support.cluster import core, service

EDGE = gateway(listener("http", hostname="*.example"))
SHOP = rule("shop.example", path("/", "web"))


def test_a_fault_is_an_error_unless_an_unread_object_could_mend_it():
    assert_says(
        lines(
            *(EDGE, service("web"), route("fine")),
            gateway(listener("https", 443, "HTTPS", **terminating("key")), name="secure"),
            route("elsewhere", "shop.test"),
            route("lost", rule={"backendRefs": [{"name": "api", "port": 80}]}),
            route("odd", rule={"backendRefs": [{"name": "a", "kind": "Bucket"}]}),
            route("orphan", name="edgy"),
            resource("HTTPRoute", "mesh", parentRefs=[{"kind": "Service", "name": "web"}]),
        ),
        ("note", "Gateway shop/secure", "Secret shop/key does not exist"),
        ("error", "HTTPRoute shop/elsewhere", "spec.parentRefs[0]", "hostnames"),
        ("note", "HTTPRoute shop/lost", "Service shop/api does not exist"),
        ("error", "HTTPRoute shop/odd", "Bucket"),
        ("note", "HTTPRoute shop/orphan", "did you mean shop/edge?"),
        ("error", "HTTPRoute shop/mesh", 'add group: ""'),
    )


def test_other_controllers_resources_are_left_alone_and_istios_class_is_named():
    claim = resource("GatewayClass", "istio", controllerName="istio.io/gateway-controller")

    assert_says(
        lines(
            claim,
            gateway(listener("http"), name="istios", gatewayClassName="istio"),
            gateway(listener("http"), gatewayClassName="nginx", experimental=True),
            route("theirs", rule={"experimental": True}),
            ingress("theirs", SHOP, of_class="nginx"),
        ),
        ("error", "Gateway shop/istios", "delete the GatewayClass istio"),
    )


def test_policies_that_miss_their_target():
    theirs = gateway(listener("http"), name="theirs", gatewayClassName="nginx")
    policies = (targeting("AuthorizationPolicy", name) for name in ("edge", "edgy", "theirs"))
    ca = core("ConfigMap", "ca", "shop", data={"tls.crt": "a"})

    assert_says(
        lines(EDGE, theirs, *policies, service("web"), route("web"), policy("web"), ca),
        ("note", "AuthorizationPolicy shop/edgy", "did you mean shop/edge?"),
        ("warning", "AuthorizationPolicy shop/theirs", "another controller"),
        ("note", "BackendTLSPolicy shop/web", "neither ca.crt"),
    )


def test_an_ingresses_backends_secret_and_host():
    assert_says(
        lines(
            *(service("web"), service("web", "zoo"), core("Secret", "key", "shop")),
            ingress("fine", SHOP, tls=tls("key")),
            ingress(
                "istios", rule("a.example", path("/", "web")), of_class="istio", tls=tls("key")
            ),
            ingress("port", rule("b.example", path("/", "web", port="htpp"), path("/a", "api"))),
            ingress("late", SHOP, namespace="zoo"),
        ),
        ("note", "Ingress shop/istios", "Secret istio-system/key", "beside the gateway's pods"),
        ("error", "Ingress shop/port", "no port htpp"),
        ("note", "Ingress shop/port", "api.shop.svc"),
        ("warning", "Ingress zoo/late", "shop.example", "belongs to Ingress shop/fine"),
    )


def test_what_the_release_ignored_is_named_until_the_upgrade():
    objects = (
        *(mesh_map(), EDGE, route("web"), ingress("shop", SHOP), targeting("Telemetry", "edge")),
        resource("HTTPRoute", "mesh", parentRefs=[{"group": "", "kind": "Service", "name": "web"}]),
        gateway(listener("http"), name="theirs", gatewayClassName="nginx"),
        route("theirs", name="theirs"),
        ingress("theirs", SHOP, of_class="nginx"),
    )

    assert_says(
        under("0.1.0", *objects),
        ("warning", "Gateway shop/edge", "a Service, edge-meshpass", "gatewayApi.enabled=false"),
        ("warning", "HTTPRoute shop/web", "expose"),
        ("warning", "HTTPRoute shop/mesh", "the mesh's requests"),
        ("warning", "Ingress shop/shop", "expose"),
        ("warning", "Telemetry shop/edge", "will apply"),
    )
    assert under("0.2.0", *objects) == []
