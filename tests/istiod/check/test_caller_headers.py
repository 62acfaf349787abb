"""What relied on a caller's own headers, or on `:PORT` meaning loopback."""

import pytest

from tests.istiod.check.checking import assert_says, deployment, gateway, mesh_map, route
from tests.istiod.check.test_upgrade import under
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.authz.lab import policy, source, tokens, when
from tests.support.manifests import manifest, mtls

WEB = {"selector": {"matchLabels": {"app": "web"}}}
OFFICE = source(remoteIpBlocks=["198.51.100.0/24"])
TRUSTING = {"proxy.istio.io/config": "gatewayTopology: {numTrustedProxies: 1}"}
OPEN_PORT = mtls("STRICT", "web", portLevelMtls={80: {"mode": "PERMISSIVE"}}, **WEB)


@pytest.mark.parametrize(
    "objects",
    [
        [policy("ALLOW", OFFICE, **WEB), deployment()],
        [policy("DENY", when("request.headers[X-Forwarded-Proto]", "http"))],
        [policy("ALLOW", OFFICE, **WEB), deployment(), OPEN_PORT],
        [policy("ALLOW", OFFICE, namespace="istio-system"), mtls("STRICT")],
    ],
    ids=["an address", "a header", "one port in plain text", "the whole mesh"],
)
def test_a_policy_on_a_forwarded_header_is_reported_where_plain_text_arrives(objects):
    assert_says(under("0.1.0", *objects), ("warning", "AuthorizationPolicy", "numTrustedProxies"))
    assert under("0.2.0", *objects) == []


@pytest.mark.parametrize(
    "objects",
    [
        [policy("ALLOW", OFFICE, **WEB), deployment(), mtls("STRICT")],
        [policy("ALLOW", OFFICE, **WEB), deployment(annotations=TRUSTING)],
        [policy("ALLOW", source(ipBlocks=["10.0.0.0/8"]), **WEB), deployment()],
        [
            policy("ALLOW", OFFICE, selector={"matchLabels": {"istio": "edge"}}),
            deployment(labels={"istio": "edge"}),
            gateway("*"),
        ],
    ],
    ids=["STRICT", "a trusted proxy", "the connection's address", "a gateway"],
)
def test_a_policy_that_is_not_affected_is_not_reported(objects):
    assert under("0.1.0", *objects) == []


@pytest.mark.parametrize("gateways", [["edge"], []])
def test_a_gateways_route_on_a_claims_header_is_reported(gateways):
    routed = route(gateways=gateways)
    routed["spec"]["http"][0]["match"] = [{"headers": {"x-room": {"exact": "r7"}}}]
    claims = tokens(LOGIN.rule(outputClaimToHeaders=[{"header": "X-Room", "claim": "room"}]))
    edge = deployment(labels={"istio": "edge", "app": "web"})

    found = under("0.1.0", routed, claims, gateway("*"), edge)

    assert_says(found, *[("warning", "match[0]", "x-room", "shop/tokens")] * len(gateways))


def test_an_authorizers_headers_are_reported():
    written = {"headersToUpstreamOnAllow": ["authorization", "x-user"]}
    authorizer = {"service": "web.shop.svc.cluster.local", "port": 80} | written
    settings = mesh_map(extensionProviders=[{"name": "sso", "envoyExtAuthzHttp": authorizer}])

    found = under("0.1.0", settings, policy("CUSTOM", {}, provider={"name": "sso"}))

    assert_says(found, ("warning", "copies of x-user will be removed"))


def test_a_default_endpoint_with_no_host_is_reported():
    ingress = [
        {"port": {"number": number}, "defaultEndpoint": endpoint}
        for number, endpoint in enumerate(["127.0.0.1:8080", ":8080", "0.0.0.0:8080"], 80)
    ]

    found = under("0.1.0", manifest("Sidecar", "web", ingress=ingress))

    assert_says(found, ("warning", "ingress[1].defaultEndpoint", "127.0.0.1:8080"))
