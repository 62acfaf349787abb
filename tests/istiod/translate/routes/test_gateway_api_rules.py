"""What one HTTPRoute or GRPCRoute becomes: its rules, and the conditions for its faults."""

import pytest
import re2
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds.type_urls import ROUTES
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.validation import Manifest, warnings_about
from meshpass_istiod.translate.gateway_api.backends import VisibleServices
from meshpass_istiod.translate.gateway_api.route_rules import convert_route
from tests.istiod.translate.gateway_api import gateways
from tests.istiod.translate.ownership.mesh import DOMAIN, Mesh, kube
from tests.istiod.translate.routes.gateway_api import (
    backend,
    filtering,
    headers,
    path,
    route,
    rule,
)
from tests.support.views import config_of

BACKENDS = (
    kube("web", "10.1.0.1"),
    kube("vault", "10.1.0.2", namespace="bank"),
    kube("alias", "", type="ExternalName", externalName=f"vault.bank.svc.{DOMAIN}"),
)
BY_HOST = {item.host: item for item in Mesh(*BACKENDS).catalog.services.values()}
SERVICES = VisibleServices("shop", {"shop"}, BY_HOST.get)
GOOD = rule("/good", "web")
PREFIX = {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/new"}


def at_gateway(resource):
    return convert_route(resource, DOMAIN, lambda reference: not reference.namespace)


def converted(*rules, kind="HTTPRoute"):
    (resource,) = config_of(route("web", [{"name": "edge"}], *rules, kind=kind))
    return at_gateway(resource)


def conditions(found):
    return {item.type: item for item in found.conditions(SERVICES)}


def statuses(found):
    return [x.route.direct_response.status if x.route.direct_response else 200 for x in found.rules]


def with_filter(kind, match="/", **settings):
    return rule(match, "web", filters=[filtering(kind, **settings)])


@pytest.mark.parametrize(
    ("match", "words"),
    [
        (path("(", "RegularExpression"), "not a regex"),
        (path("(a{1000}){1000}", "RegularExpression"), "regex"),
        (path("no-slash"), "starts with /"),
        (path("/a?b"), "no query"),
        (path("/", "Glob"), "expected the type"),
        (path("/", method="BREW"), "method: expected one of"),
        (path("/", headers=[{"name": "@request.auth.claims.a", "value": "1"}]), "header's name"),
        (path("/", queryParams=[{"name": "a", "value": "1", "type": "Prefix"}]), "the type"),
    ],
)
def test_an_invalid_match_is_left_out(match, words):
    found, alone = converted(GOOD, rule(match, "web")), converted(rule(match, "web"))
    partly = conditions(found)["PartiallyInvalid"]

    assert statuses(found) == [200]
    assert partly.message.startswith("Dropped Rule 1: ")
    assert words in partly.message
    assert partly.path == ("spec", "rules", 1, "matches", 0)
    assert (alone.refusal.reason, alone.rules) == ("UnsupportedValue", ())
    assert "PartiallyInvalid" not in conditions(alone)


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (with_filter("RequestHeaderModifier", set=headers(a="1\r\nb: 2")), "line break"),
        (with_filter("RequestHeaderModifier", remove=["host"]), "cannot be removed"),
        (with_filter("RequestRedirect"), "cannot go with backendRefs"),
        (rule("/", filters=[filtering("RequestRedirect", statusCode=200)]), "statusCode"),
        (rule("/", filters=[filtering("RequestRedirect", scheme="ftp")]), "scheme"),
        (with_filter("URLRewrite", path("/a", "Exact"), path=PREFIX), "type PathPrefix"),
        (with_filter("URLRewrite", path=PREFIX | {"type": "ReplaceFullPath"}), "with its field"),
        (with_filter("URLRewrite", path=PREFIX | {"replacePrefixMatch": "/\\1"}), "URL's path"),
        (with_filter("URLRewrite", hostname="a b"), "not a host name"),
        (with_filter("CORS", allowOrigins=["a.example"]), "scheme://host"),
        (rule("/", "web", filters=[{"type": "CORS"}]), "CORS needs cors"),
        (rule("/", "web", filters=[filtering("CORS")] * 2), "repeated"),
        (rule("/", backend("web", filters=[filtering("URLRewrite", path=PREFIX)])), "one backend"),
        (rule("/", "web", timeouts={"request": "soon"}), "request: 'soon'"),
    ],
)
def test_a_rule_that_cannot_be_honoured_answers_500(faulty, words):
    found = converted(GOOD, faulty)

    assert statuses(found) == [200, 500]
    assert words in conditions(found)["PartiallyInvalid"].message
    assert converted(faulty).refusal.reason == "UnsupportedValue"


@pytest.mark.parametrize("kind", ["ExtensionRef", "ExternalAuth"])
def test_a_filter_that_may_refuse_callers_is_never_skipped(kind):
    (resource,) = config_of(route("web", [{"name": "edge"}], with_filter(kind, name="login")))
    found = at_gateway(resource)

    assert (found.refusal, statuses(found)) == (None, [500])
    assert conditions(found)["ResolvedRefs"].reason == "InvalidKind"
    assert not [*warnings_about(resource.spec)], "nothing says that it has no effect"


@pytest.mark.parametrize(
    ("reference", "reason", "is_named"),
    [
        (backend("vault", namespace="bank"), "RefNotPermitted", False),
        (backend("web", group="a.example", kind="Bucket"), "InvalidKind", False),
        (backend("vault.bank"), "BackendNotFound", False),
        (backend("w" * 64), "BackendNotFound", False),
        ({"name": "web"}, "BackendNotFound", False),
        (backend("missing"), "BackendNotFound", True),
        (backend("alias"), "RefNotPermitted", True),
    ],
)
def test_a_bad_reference_is_reported_for_a_backend_and_for_a_mirror(reference, reason, is_named):
    mirrored = converted(with_filter("RequestMirror", backendRef=reference))

    for found in (converted(rule("/", "web", reference)), mirrored):
        hosts = {item.host for item in found.rules[0].destinations} - {"unresolved.invalid"}
        assert conditions(found)["ResolvedRefs"].reason == reason
        assert (found.refusal, statuses(found), len(hosts)) == (None, [200], 1 + is_named)


def test_an_invalid_route_is_replaced_by_errors_for_its_own_matches():
    rules = rule("/admin", "web", filter=[]), rule({"paht": {}}, "web")
    manifest = Manifest(route("web", [{"name": "edge"}], *rules))
    with pytest.raises(InvalidError):
        manifest.resource(manifest.key())

    found = at_gateway(manifest.deny_placeholder(manifest.key()))

    assert ([x.match.uri.prefix for x in found.rules], statuses(found)) == (["/admin"], [500])
    assert not conditions(found)["Accepted"].status


def test_grpc_matches_go_by_service_then_method_then_headers():
    matches = [
        {"headers": headers(a="1")},
        {"method": {"method": "Buy"}},
        {"method": {"service": "a.Shop"}},
        {"method": {"service": "a.Shop"}, "headers": headers(a="1")},
        {"method": {"service": "a.Shop", "method": "Buy"}},
    ]
    rules = converted(*(rule(item, "web") for item in matches), kind="GRPCRoute").rules

    assert sorted(rules, key=lambda item: item.options.precedence) == [*reversed(rules)]


def test_a_grpc_regex_matches_whole_names():
    method = {"type": "RegularExpression", "service": r"^a\.(Shop|Bank)$", "method": "Buy|Sell"}
    (found,) = converted(rule({"method": method}, "web"), kind="GRPCRoute").rules
    paths = ("/a.Shop/Sell", "/a.Bank/Buy", "/a.Shop/Buyer", "Sell", "/b.Shop/Buy")

    assert [x for x in paths if re2.fullmatch(found.match.uri.regex, x)] == [*paths[:2]]


def at_edge(*objects):
    edge = gateways.gateway(gateways.listener("http", 8080))
    return Mesh(*BACKENDS, edge, *objects).proxy("shop", gateways.OWN_PODS, is_gateway=True)


def test_a_grpc_route_cannot_take_other_requests_by_its_own_content_type():
    anything = {"headers": [{"name": "Content-Type", "type": "RegularExpression", "value": ".*"}]}
    (found,) = converted(rule(anything, "web"), kind="GRPCRoute").rules

    assert {x.regex or x.prefix for x in found.match.headers.values()} == {".*", "application/grpc"}


def test_a_host_that_routes_every_request_gets_no_copy_of_the_wildcards_routes():
    edge = at_edge(
        route("any", [{"name": "edge"}], rule("/any", "web")),
        route("whole", [{"name": "edge"}], rule("/", "web"), hostnames=["whole.example"]),
        route("part", [{"name": "edge"}], rule("/part", "web"), hostnames=["part.example"]),
    )
    (routes,) = edge.parsed(ROUTES, RouteConfiguration).values()

    assert {x.domains[0]: [route.name for route in x.routes] for x in routes.virtual_hosts} == {
        "*": ["shop.any"],
        "whole.example": ["shop.whole"],
        "part.example": ["shop.part", "shop.any"],
    }
