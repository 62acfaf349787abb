"""Which logs and tracer a proxy gets, and what is refused, with no server."""

import json

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config
from meshpass_istiod.config.telemetry import cel
from meshpass_istiod.config.telemetry.spec import TracingDefaults
from meshpass_istiod.xds.server.log_repairs import AccessLogRepairs
from tests.istiod.translate.telemetry.lab import (
    COLLECTOR_HOST,
    TELEMETRY,
    TO_STDOUT,
    TRACING,
    collector_entry,
    telemetry,
    using,
)
from tests.support import manifests
from tests.support.views import config_of, resources_in, view_of

ROOT = "istio-system"
FILES = {"extensionProviders": [{"name": n, "envoyFileAccessLog": {"path": n}} for n in "ab"]}
LEGACY, DEFAULT_A = {"accessLogFile": "m"}, {"defaultProviders": {"accessLogging": ["A"]}}
OFF, SERVER = {"disabled": True}, {"match": {"mode": "SERVER"}}


def view(settings, *objects, app="web", **options):
    mesh, _ = parse_mesh_config(json.dumps(settings), "mesh")
    config = config_of(manifests.service("api", 80), *objects)
    return view_of(config, app, app, labels={"app": app}, mesh=mesh, captured=True, **options)


def logging(*entries, **where):
    return telemetry(where.get("app", "default"), accessLogging=list(entries), **where)


@pytest.mark.parametrize(
    ("mesh", "objects", "client", "server"),
    [
        ({}, [], "", ""),
        (LEGACY, [], "m", "m"),
        (LEGACY | DEFAULT_A, [], "a", "a"),
        (LEGACY, [logging(OFF)], "", ""),
        (LEGACY, [logging(using("b", **SERVER))], "m", "b"),
        (LEGACY, [logging(using("unknown"))], "m", "m"),
        (DEFAULT_A, [logging(OFF | SERVER)], "a", ""),
        ({}, [logging(using("a"), using("b"), namespace=ROOT)], "ab", "ab"),
        ({}, [logging(using("a"), namespace=ROOT), logging(using("b"))], "b", "b"),
        ({}, [logging(using("a", "b"), using("a", **OFF))], "b", "b"),
        ({}, [logging(using("a"), namespace=ROOT), logging(OFF), logging({}, app="web")], "a", "a"),
        ({}, [logging(using("a")), logging(OFF, app="api")], "a", "a"),
        ({}, [logging(using("a"), namespace="other")], "", ""),
        ({}, [logging(using("a"), namespace=ROOT, app="web")], "", ""),
        ({}, [logging(using("a"), targetRefs=[{"kind": "Service", "name": "web"}])], "", ""),
    ],
)
def test_which_logs_hold(mesh, objects, client, server):
    sides = view(FILES | mesh, *objects).telemetry_config or ()

    found = ["".join(log.path for log in side.logs) for side in sides] or ["", ""]
    assert found == [client, server]


def sampling(percentage, **where):
    return telemetry(tracing=[{"randomSamplingPercentage": percentage}], **where)


@pytest.mark.parametrize(
    ("mesh", "objects", "own", "percentage"),
    [
        ({"defaultConfig": {}}, [], None, 1),
        ({}, [], None, 10),
        ({}, [], TracingDefaults(sampling=20), 20),
        ({}, [sampling(30, namespace=ROOT)], TracingDefaults(sampling=20), 30),
        ({}, [sampling(30, namespace=ROOT), sampling(0)], None, 0),
        ({"enableTracing": False}, [sampling(30)], None, None),
        ({}, [telemetry(tracing=[using("unknown")])], None, None),
    ],
)
def test_the_sampling_rate(mesh, objects, own, percentage):
    found = view(TRACING | mesh, collector_entry(1), *objects, tracing=own).telemetry_config

    assert (found and found.server.tracer.percentage) == percentage


def test_the_manuals_telemetry():
    client, server = view(TRACING, collector_entry(1), TELEMETRY, app="api").telemetry_config

    assert (client.logs, server.logs[0].condition) == ((), "response.code >= 400")
    assert (client.tracer.percentage, client.tracer.service_name) == (100, "api.shop")


def test_no_namespace_can_stand_in_for_the_collector():
    found = view(TRACING, collector_entry(1), collector_entry(2, namespace="shop"))

    assert found.telemetry_config.client.tracer is None
    assert f"observability/{COLLECTOR_HOST}:4317, is no service" in str(found.warnings[0])


def test_a_collectors_port_must_take_grpc():
    assert "not declared as GRPC" in str(view(TRACING, collector_entry(1, "HTTP")).warnings[0])


@pytest.mark.parametrize("unmatched", [True, False])
def test_every_captured_chain_logs_and_equal_settings_share_bytes(unmatched):
    mesh = TO_STDOUT | {"disableEnvoyListenerLog": not unmatched}
    web, cart = (resources_in(view(mesh, app=app), type_urls.LISTENER) for app in ("web", "cart"))

    assert web.keys() == {"virtualInbound", "virtualOutbound", "0.0.0.0_80"}
    for name, item in web.items():
        assert item is cart[name]
        listener = Listener.FromString(item.body.value)
        assert len(listener.access_log) == unmatched
        chains = [*listener.filter_chains, listener.default_filter_chain]
        for last in (chain.filters[-1] for chain in chains if chain.filters):
            assert last.typed_config.value.count(b"StdoutAccessLog") == 1


def test_workloads_that_trace_share_all_but_their_http_listeners():
    objects = (collector_entry(1), manifests.service("db", 5432, "TCP"))
    web, cart = (view(TO_STDOUT | TRACING, *objects, app=app) for app in ("web", "cart"))

    def differing(url):
        theirs = resources_in(cart, url)
        return {name for name, item in resources_in(web, url).items() if item is not theirs[name]}

    assert differing(type_urls.LISTENER) == {"0.0.0.0_80", "0.0.0.0_4317", "virtualInbound"}
    assert differing(type_urls.CLUSTER) == differing(type_urls.ROUTES) == set()


def test_a_proxy_that_records_nothing_gets_the_very_same_resources():
    plain, switched_off = view({}), view(TO_STDOUT, logging(OFF))

    for url in (type_urls.LISTENER, type_urls.CLUSTER):
        assert resources_in(plain, url) == resources_in(switched_off, url)


def test_a_port_in_use_is_not_blamed_on_a_format():
    tables = view(TO_STDOUT | {"accessLogFormat": "%PROTOCOL%"}).tables(type_urls.LISTENER)
    repairs = AccessLogRepairs()
    repairs.applied_to(tables)

    repairs.learn_from("Error adding/updating listener(s) a: cannot bind '0.0.0.0:80': in use\n")
    assert repairs.applied_to(tables) == tables
    repairs.learn_from("a: cannot bind '0.0.0.0:80': in use\nb: PROTOCOL requires parameters\n")
    assert repairs.applied_to(tables) != tables


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"accessLogFormat": "50% of it"}, "accessLogFormat: the % at '% of it"),
        ({"accessLogFormat": "[]", "accessLogEncoding": "JSON"}, "expected a JSON object"),
        ({"accessLogFormat": '{"a": ["5%"]}', "accessLogEncoding": "JSON"}, "starts no operator"),
        ({"accessLogFormat": '{"a": "\\ud800"}', "accessLogEncoding": "JSON"}, "expected a JSON"),
        ({"defaultConfig": {"tracing": {"sampling": 101}}}, "defaultConfig.tracing.sampling"),
        ({"defaultProviders": {"metrics": ["prometheus"]}}, "defaultProviders.metrics is not"),
        ({"extensionProviders": [{"name": "z", "zipkin": {}}]}, "[0] is none of"),
        ({"extensionProviders": [{"name": "o", "opentelemetry": {"port": 1}}]}, "`service`"),
    ],
)
def test_a_bad_setting_is_reported_and_stops_no_other(settings, message):
    _, [warning] = parse_mesh_config(json.dumps(TO_STDOUT | settings), "mesh")

    assert message in str(warning)
    listener = resources_in(view(TO_STDOUT | settings), type_urls.LISTENER)["virtualInbound"]
    assert b"%PATH(NQ)%" in listener.body.value  # of the default format


@pytest.mark.parametrize(
    ("entry", "field"),
    [
        ({"randomSamplingPercentage": 101}, "randomSamplingPercentage"),
        ({"match": {"mode": "BOTH"}}, "match.mode"),
        ({"customTags": {"a": {}}}, "customTags"),
        ({"customTags": {"a": {"header": {"name": "a\nb"}}}}, "customTags.header"),
        ({"customTags": {"a": {"formatter": {"value": "%NOPE%"}}}}, "customTags.formatter"),
    ],
)
def test_an_invalid_telemetry_names_its_field(entry, field):
    with pytest.raises(InvalidError) as raised:
        config_of(telemetry(tracing=[entry]))

    assert str(raised.value.finding).startswith(f"spec.tracing[0].{field}")


@pytest.mark.parametrize(
    "expression",
    [
        "!has(response.code) || response.code >= 500 // the rest is noise",
        "!(request.url_path in ['/a', \"/b\",]) && request.headers['x'].startsWith('it\\'s')",
        "(a) - -1.5e-3 > 0x1Fu ? {'k': [] }['k'] : r'\\d'.matches('''a'b''')",
        "[1, 2].exists(n, n % 2 == size(index)) ? a ? b : c : now()",
    ],
)
def test_cel_is_accepted(expression):
    assert config_of(logging({"filter": {"expression": expression}}))


@pytest.mark.parametrize(
    "expression", ["a ==", "a = 1", "(a", "a b", "'a", "a and b", "a ? b", " "]
)
def test_what_is_not_cel_is_refused(expression):
    with pytest.raises(ValueError, match="not CEL"):
        cel.check_syntax(expression)


def test_a_telemetry_that_does_less_than_it_says_is_a_warning():
    config = config_of(telemetry("a", tracing=[using("lost")]), telemetry("b"))

    rules = view_of(config, mesh=MeshConfig(enable_tracing=False)).outbound.scope.rules

    assert list(map(str, rules.warnings)) == [
        "Telemetry shop/a: the mesh has no valid opentelemetry provider 'lost'",
        "Telemetry shop/a: its tracing has no effect, as enableTracing is false",
        "Telemetry shop/b: it has no effect, as Telemetry shop/a has no selector either",
    ]
