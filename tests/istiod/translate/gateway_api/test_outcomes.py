"""The conditions of classes, Gateways, listeners and routes, and the diagnostics from them."""

import pytest

from meshpass_istiod.config.gateway_api.gateway_class import CONTROLLER_NAME
from meshpass_istiod.config.gateway_api.namespace import namespace_resource
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.translate.gateway_api.reporting import outcomes_of
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from tests.istiod.translate.gateway_api.gateways import (
    ANYONE,
    client_validation,
    gateway,
    grant,
    listener,
    listener_set,
    resource,
    route,
    terminating,
)
from tests.support import manifests
from tests.support.views import config_of

WEB = manifests.service("web", 80, hosts=["web.shop.svc.cluster.local"])
PASSTHROUGH = {"tls": {"mode": "Passthrough"}}
ANY_SET = {"allowedListeners": {"namespaces": {"from": "All"}}}


def outcomes(*objects):
    """Every credential is usable, unless its name has `absent` in it."""
    labelled = namespace_resource("blue", {"team": "blue"})
    config, catalog = Config([*config_of(WEB, *objects), labelled]), Catalog("cluster.local")
    catalog.update(config)
    return outcomes_of(
        Rules(config, MeshConfig(), "cluster.local"),
        ServiceDirectory(catalog.services.values()),
        lambda name: "it does not exist" if "absent" in name else "",
    )


def faults(conditions):
    """The reason of each condition that is not as it is when all is well."""
    fine = {"Accepted", "Programmed", "ResolvedRefs", "NoConflicts"}
    return {item.type: item.reason for item in conditions if item.reason not in fine}


def only(found):
    [item] = found.values() if isinstance(found, dict) else found
    return item


def test_only_the_gateways_of_our_classes_have_an_outcome():
    def served(*classes):
        names = ("meshpass", "istio", "custom", "nginx")
        gateways = (gateway(listener("a"), name=x, gatewayClassName=x) for x in names)
        found = outcomes(*gateways, *classes, route("to-theirs", name="nginx"))
        assert not found.routes
        return {key.name for key in found.gateways}, [key[1:3] for key in found.classes]

    istios = resource("GatewayClass", "istio", controllerName="istio.io/gateway-controller")
    custom = resource("GatewayClass", "custom", controllerName=CONTROLLER_NAME)

    assert served() == ({"meshpass", "istio"}, [])
    assert served(istios, custom) == ({"meshpass", "custom"}, [("", "custom")])


@pytest.mark.parametrize(
    ("fields", "accepted", "resolved"),
    [
        ({"protocol": "TCP"}, "UnsupportedProtocol", None),
        ({"port": 15021}, "PortUnavailable", None),
        ({"protocol": "HTTPS"}, "UnsupportedValue", None),
        ({"protocol": "HTTPS", **PASSTHROUGH}, "UnsupportedValue", None),
        ({"protocol": "TLS", "tls": {}}, "UnsupportedValue", None),
        (terminating("a"), "UnsupportedValue", None),
        (
            {"protocol": "HTTPS", "tls": terminating("a")["tls"] | {"options": {"a": "MUTUAL"}}},
            "UnsupportedValue",
            None,
        ),
        ({"protocol": "HTTPS", **terminating("a", "absent")}, None, "InvalidCertificateRef"),
        (
            {"protocol": "HTTPS", **terminating({"name": "a", "kind": "ConfigMap"})},
            None,
            "InvalidCertificateRef",
        ),
        (
            {"protocol": "HTTPS", **terminating({"name": "a", "namespace": "vault"})},
            None,
            "RefNotPermitted",
        ),
    ],
)
def test_an_invalid_listener_harms_no_other_and_gives_one_diagnostic(fields, accepted, resolved):
    found = outcomes(gateway(listener("good"), listener("bad", 443) | fields))

    good, bad = only(found.gateways).listeners
    expected = {"Accepted": accepted, "ResolvedRefs": resolved, "Programmed": "Invalid"}
    assert faults(bad.conditions) == {name: reason for name, reason in expected.items() if reason}
    assert faults(good.conditions) == {}
    assert only(found.gateways).conditions[0].status
    assert only(list(found.diagnostics())).field.startswith("spec.listeners[1]")


@pytest.mark.parametrize(
    ("given", "is_granted"),
    [
        (grant("vault", "Gateway", "Secret"), True),
        (grant("vault", "Gateway", "Secret", name="a"), True),
        (grant("vault", "Gateway", "Secret", name="b"), False),
        (grant("vault", "Gateway", "Secret", "other"), False),
        (grant("vault", "Gateway", "Service"), False),
        (grant("vault", "ListenerSet", "Secret"), False),
        (grant("shop", "Gateway", "Secret"), False),
    ],
)
def test_a_grant_must_match_in_every_part(given, is_granted):
    secret = terminating({"name": "a", "namespace": "vault"})

    found = outcomes(gateway(listener("a", 443, "HTTPS", **secret)), given)

    assert (faults(only(found.gateways).conditions) == {}) == is_granted


def test_a_gateway_is_programmed_only_while_some_listener_is():
    broken = listener("bad", 443, "HTTPS", **terminating("absent"))

    def programmed(*objects):
        return faults(only(outcomes(*objects).gateways).conditions).get("Programmed")

    assert programmed(gateway(broken)) == "Invalid"
    assert programmed(gateway(broken, **ANY_SET), listener_set("more", broken | {"port": 444}))
    assert not programmed(gateway(broken, listener("good")))
    assert not programmed(gateway(broken, **ANY_SET), listener_set("more", listener("good")))
    assert len(list(outcomes(gateway(broken)).diagnostics())) == 1


def test_client_validation_needs_one_usable_ca_and_spares_plain_listeners():
    ports = {444: ["absent"], 445: ["absent", "ca"]}
    frontend = {
        "default": client_validation("ca", mode="AllowInsecureFallback"),
        "perPort": [{"port": port, "tls": client_validation(*x)} for port, x in ports.items()],
    }
    secure = (listener(f"p{port}", port, "HTTPS", **terminating("a")) for port in (443, *ports))

    found = only(outcomes(gateway(listener("a"), *secure, tls={"frontend": frontend})).gateways)

    missing = {"ResolvedRefs": "InvalidCACertificateRef"}
    closed = missing | {"Accepted": "NoValidCACertificate", "Programmed": "Invalid"}
    assert [faults(item.conditions) for item in found.listeners] == [{}, {}, closed, missing]
    assert "InsecureFrontendValidationMode" in faults(found.conditions)


def test_no_listener_wins_a_conflict_within_one_gateway():
    found = outcomes(
        gateway(
            listener("a", 443, "HTTPS", "a.example", **terminating("a")),
            listener("b", 443, "TLS", "a.example", **PASSTHROUGH),
            listener("c", 443, "TLS", "c.example", **PASSTHROUGH),
            listener("d", 80),
            listener("e", 80, "TLS", "e.example", **PASSTHROUGH),
        )
    )

    reasons = [faults(item.conditions).get("Conflicted") for item in only(found.gateways).listeners]
    assert reasons == [*["HostnameConflict"] * 2, None, *["ProtocolConflict"] * 2]


def test_a_listener_set_needs_leave_and_yields_to_what_is_older():
    own = listener("own", hostname="own.example")
    sets = (
        listener_set("z-old", listener("a", hostname="a.example"), own, namespace="blue"),
        listener_set("new", listener("a", hostname="a.example"), day=2),
        listener_set("tcp", listener("a", protocol="TCP"), day=2),
    )
    to_set = route("a", kind="HTTPRoute", namespace="blue")
    to_set["spec"]["parentRefs"] = [{"kind": "ListenerSet", "name": "z-old", "sectionName": "a"}]

    found = outcomes(gateway(own, **ANY_SET), *sets, to_set)
    refused = outcomes(gateway(own), *sets, to_set)

    conflicts = {
        key.name: [faults(item.conditions).get("Conflicted") for item in value.listeners]
        for key, value in found.listener_sets.items()
    }
    assert conflicts == {
        "z-old": [None, "HostnameConflict"],
        "new": ["HostnameConflict"],
        "tcp": ["ProtocolConflict"],
    }
    assert only(found.gateways).attached_listener_sets == 1
    assert only(only(found.routes).parents).conditions[0].status
    assert {faults(x.conditions)["Accepted"] for x in refused.listener_sets.values()} == {
        "NotAllowed"
    }
    assert not only(only(refused.routes).parents).conditions[0].status


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"addresses": [{"type": "Hostname", "value": "web"}]}, {}),
        ({"addresses": [{"type": "Hostname", "value": "web.shop.svc.cluster.local"}]}, {}),
        ({"addresses": [{"type": "IPAddress"}]}, {}),
        (
            {"addresses": [{"type": "Hostname", "value": "web.other"}]},
            {"Programmed": "AddressNotUsable"},
        ),
        (
            {"addresses": [{"type": "NamedAddress", "value": "a"}]},
            {"Accepted": "UnsupportedAddress", "Programmed": "Invalid"},
        ),
        (
            {"tls": {"backend": {"clientCertificateRef": {"name": "absent"}}}},
            {"ResolvedRefs": "InvalidClientCertificateRef"},
        ),
    ],
)
def test_a_gateways_own_conditions(spec, expected):
    found = outcomes(gateway(listener("a"), **spec))

    assert faults(only(found.gateways).conditions) == expected
    assert len(list(found.diagnostics())) == bool(expected)


def test_gateways_that_are_bound_to_one_service_share_its_ports():
    bound = {"addresses": [{"type": "Hostname", "value": "web"}]}
    gateways = (gateway(listener("a"), name=x, day=n, **bound) for n, x in ((1, "z"), (2, "a")))

    found = outcomes(*gateways).gateways

    assert {key.name: x.conditions[0].status for key, x in found.items()} == {"z": True, "a": False}


BLUE = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "blue"}}}}
EDGE = gateway(
    listener("own", 80, hostname="*.shop.example"),
    listener("blue", 81, allowedRoutes=BLUE),
    listener("grpc", 82, allowedRoutes={"kinds": [{"kind": "GRPCRoute"}, {"kind": "TCPRoute"}]}),
    listener("tls", 443, "TLS", **PASSTHROUGH, **ANYONE),
)


@pytest.mark.parametrize(
    ("given", "reason", "attached"),
    [
        (route("a"), None, ["own"]),
        (route("a", "a.b.shop.example", "other.example"), None, ["own"]),
        (route("a", "*.example"), None, ["own"]),
        (route("a", "shop.example"), "NoMatchingListenerHostname", []),
        (route("a", kind="GRPCRoute"), None, ["own", "grpc"]),
        (route("a", kind="GRPCRoute", port=82), None, ["grpc"]),
        (route("a", sectionName="own", port=82), "NoMatchingParent", []),
        (route("a", sectionName="tls"), "NotAllowedByListeners", []),
        (route("a", namespace="blue"), None, ["blue"]),
        (route("a", namespace="red"), "NotAllowedByListeners", []),
        (route("a", "a.example", kind="TLSRoute", namespace="red"), None, ["tls"]),
    ],
)
def test_a_route_attaches_where_it_is_allowed(given, reason, attached):
    found = outcomes(EDGE, given)

    assert faults(only(only(found.routes).parents).conditions).get("Accepted") == reason
    listeners = only(found.gateways).listeners
    assert [item.name for item in listeners if item.attached_routes] == attached
    assert listeners[2].supported_kinds == ("GRPCRoute",)
    assert faults(listeners[2].conditions) == {"ResolvedRefs": "InvalidRouteKinds"}


def test_a_named_host_goes_to_http_or_to_grpc_by_age():
    found = outcomes(
        gateway(listener("a")),
        route("old", "*.example", kind="GRPCRoute"),
        route("new", "a.example", day=2),
        route("elsewhere", "a.test", day=2),
        route("any", day=2),
    )

    refused = [
        key.name for key, x in found.routes.items() if not only(x.parents).conditions[0].status
    ]
    assert refused == ["new"]
    assert only(only(found.gateways).listeners).attached_routes == 3


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ({}, None),
        ({"name": "absent"}, "BackendNotFound"),
        ({"port": 81}, "BackendNotFound"),
        ({"kind": "Bucket"}, "InvalidKind"),
        ({"namespace": "other"}, "RefNotPermitted"),
    ],
)
def test_a_tls_route_is_accepted_whatever_its_backends(backend, reason):
    rule = {"backendRefs": [{"name": "web", "port": 80} | backend]}

    found = outcomes(EDGE, route("a", "a.example", kind="TLSRoute", rule=rule))

    expected = {"ResolvedRefs": reason} if reason else {}
    assert faults(only(only(found.routes).parents).conditions) == expected
