"""What keeps one route from making a route table too large, or one that Envoy rejects."""

import pytest
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds.type_urls import ROUTES
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.translate.gateway_api import displacement
from tests.istiod.translate.gateway_api.gateways import OWN_PODS, gateway, listener
from tests.istiod.translate.ownership.mesh import Mesh, kube
from tests.istiod.translate.routes.gateway_api import filtering, path, route, rule

EDGE = [{"name": "edge"}]


def paths(count):
    return rule("/", "web") | {"matches": [path(f"/{n}") for n in range(count)]}


def hosts(count):
    return [f"host-{n}.example" for n in range(count)]


def setting(count, value):
    given = [{"name": f"x-{n}", "value": value} for n in range(count)]
    return {"filters": [filtering("RequestHeaderModifier", set=given)]}


@pytest.mark.parametrize(
    ("faulty", "hostnames", "words"),
    [
        (paths(1) | setting(1001, "1"), [], "250"),
        (paths(64), hosts(400), "is 25600, over 20000"),
        (paths(64) | setting(16, "v" * 4096), hosts(16), "over 20000"),
        (rule("/", filters=[filtering("RequestRedirect", statusCode=2**64)]), [], "over 64 bits"),
    ],
)
def test_a_route_over_a_limit_is_invalid(faulty, hostnames, words):
    manifest = Manifest(route("web", EDGE, faulty, hostnames=hostnames))

    with pytest.raises(InvalidError, match=words):
        manifest.resource(manifest.key())


def test_the_routes_that_would_copy_too_many_matches_give_way_to_older_ones(monkeypatch):
    monkeypatch.setattr(displacement, "MOST_COPIES", 10)
    routes = {
        "any": (paths(3), []),
        "first": (rule("/own", "web"), hosts(3)),  # 9 copies
        "same-hosts": (rule("/more", "web"), hosts(2)),
        "more-hosts": (rule("/own", "web"), ["late.example"]),
        "more-matches": (rule("/wide", "web"), ["*.example"]),
        "part": (rule("/part", "web"), ["whole.example"]),
        "whole": (rule("/", "web"), ["whole.example"]),
    }
    objects = (
        route(name, EDGE, given, hostnames=names, year=year)
        for year, (name, (given, names)) in enumerate(routes.items(), 2000)
    )
    mesh = Mesh(kube("web", "10.1.0.1"), gateway(listener("http", 8080)), *objects)
    outcomes = mesh.snapshot.gateway_outcomes(lambda _: "").routes
    accepted = {key.name: item.parents[0].conditions[0] for key, item in outcomes.items()}
    (table,) = (
        mesh.proxy("shop", OWN_PODS, is_gateway=True).parsed(ROUTES, RouteConfiguration).values()
    )

    refused = {name: item.reason for name, item in accepted.items() if not item.status}
    assert refused == dict.fromkeys(["more-hosts", "more-matches"], "TooManyMatches")
    served = {x.name.removeprefix("shop.") for host in table.virtual_hosts for x in host.routes}
    assert served == routes.keys() - refused.keys()
