"""What an operator is told before an upgrade."""

from tests.istiod.check.checking import assert_says, istiod, lines, mesh_map, rule
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.outbound.rules import endpoint, entry, policy
from tests.istiod.translate.telemetry.lab import telemetry
from tests.support import manifests
from tests.support.cluster import core, service
from tests.support.manifests import manifest

SETTINGS = mesh_map(
    meshMTLS={"minProtocolVersion": "TLSV1_3"},
    tlsDefaults={"ecdhCurves": ["P-256"]},
    defaultConfig={"proxyHeaders": {"forwardedClientCert": "SANITIZE", "server": {"value": "a"}}},
    h2UpgradePolicy="UPGRADE",
    accessLogFile="/dev/stdout",
    extensionProviders=[{"name": "log", "envoyFileAccessLog": {}}],
)
RULE = rule(trafficPolicy={"tls": {"mode": "SIMPLE", "caCertificates": "/ca", "sni": "a.test"}})


def under(version, *objects):
    ours = istiod()
    ours["metadata"]["labels"] = {"app": "istiod", "app.kubernetes.io/version": version}
    return lines(ours, service("web"), *objects)


def test_settings_that_change_their_meaning_are_named_until_the_upgrade():
    assert_says(
        under("0.1.0", SETTINGS, RULE),
        ("warning", "meshMTLS"),
        ("warning", "tlsDefaults"),
        ("warning", "X-Forwarded-Client-Cert"),
        ("warning", "changes other headers"),
        ("warning", "h2UpgradePolicy takes effect"),
        ("note", "access logs have no queries"),
        ("note", "extensionProviders"),
        ("warning", "DestinationRule shop/web", "must name a.test"),
    )
    assert under("0.1.0", mesh_map()) == under("0.2.0", SETTINGS, RULE) == []


def test_a_log_provider_that_was_ignored_is_named():
    provider = {"name": "otel", "envoyOtelAls": {"service": "shop/web.shop.svc", "port": 4317}}

    def said(version):
        found = under(version, mesh_map(extensionProviders=[provider]))
        return [line for line in found if "go to its collector" in line]

    assert_says(said("0.1.0"), ("warning", "the provider otel", "not to accessLogFile"))
    assert said("0.2.0") == []


def test_a_telemetry_whose_metrics_were_ignored_is_named():
    item = telemetry(metrics=[{"overrides": [{"disabled": True}]}])

    assert_says(under("0.1.0", mesh_map(), item), ("note", "turns metrics off"))
    assert under("0.2.0", mesh_map(), item) == []


def test_tcp_entries_that_nothing_tells_apart_are_named():
    spec = {"workloadSelector": None, "resolution": "DNS"}
    entries = [manifests.service(name, 5432, "TCP", **spec) for name in ("one", "two")]

    assert_says(
        under("0.1.0", mesh_map(), *entries), ("warning", "shop/one", "port 5432", "is refused")
    )


def test_pods_with_unknown_readers_of_their_files_are_named():
    def pod(name, **variables):
        env = [{"name": key, "value": value} for key, value in variables.items()]
        proxy = {"name": "istio-proxy", "env": [{"name": "OUTPUT_CERTS", "value": "/c"}, *env]}
        return core("Pod", name, "shop", spec={"containers": [proxy]})

    pods = [
        pod("scraper"),
        pod("proxyless", ISTIO_META_GENERATOR="grpc", PKCS8_KEY="true"),
        pod("timed", MESHPASS_RELOAD_TIME="5s", PKCS8_KEY="false"),
    ]

    for change in ("65 minutes", "is PKCS#8"):
        [line] = [line for line in under("0.1.0", mesh_map(), *pods) if change in line]
        assert "scraper" in line
        assert change not in str(under("0.2.0", mesh_map(), *pods))


def test_settings_that_would_be_read_as_the_defaults_are_errors():
    misnamed = mesh_map() | {"data": {"mesh.yaml": "{}"}}

    assert_says(lines(misnamed), ("error", "no key named mesh", "would not start"))
    assert_says(lines(mesh_map(meshConfig={})), ("error", "meshConfig wraps", "would not start"))


def test_a_gateways_route_to_a_port_with_no_protocol_is_named():
    def said(protocol, *others):
        route = {"route": [{"destination": {"host": "old.mesh"}}]}
        site = edge.bound("site", "a.example", http=[route])
        found = under("0.1.0", entry("old", endpoint(80), protocol=protocol), site, *others)
        return [line for line in found if "only HTTP/1.1" in line]

    assert_says(said(""), ("warning", "VirtualService shop/site", "route[0].destination"))
    assert said("GRPC") == []
    assert said("", policy("old", connectionPool={"http": {"useClientProtocol": True}})) == []


def test_limits_that_will_bind_a_server_are_named():
    def said(pool, **spec):
        fields = {"host": "api.mesh", "trafficPolicy": {"connectionPool": pool}}
        rule = manifest("DestinationRule", "api", **fields)
        found = under("0.1.0", entry("api", endpoint(80), **spec), rule)
        return [line for line in found if "each server's sidecar" in line]

    assert_says(said({"tcp": {"maxConnections": 5}}), ("warning", "DestinationRule shop/api"))
    assert said({"tcp": {"maxConnections": 5}}, location="MESH_EXTERNAL") == []
    assert said({"http": {"idleTimeout": "5s"}}) == []


def test_grpc_web_ports_are_named():
    native = core("Service", "rpc", "shop", spec={"ports": [{"name": "grpc-web-a", "port": 70}]})
    declared = entry("old", endpoint(80), protocol="GRPC-Web")

    assert_says(
        [line for line in under("0.1.0", native, declared) if "translated" in line],
        ("warning", "Service shop/rpc"),
        ("warning", "ServiceEntry shop/old"),
    )


def test_a_route_on_a_header_that_a_tokens_check_removes_is_named():
    def said(**fields):
        route = edge.saying("a", match=[{"headers": {"authorization": {}}}])
        login = manifest("RequestAuthentication", "login", jwtRules=[LOGIN.rule(**fields)])
        found = under("0.1.0", edge.bound("site", "a.example", http=[route]), login)
        return [line for line in found if "will be gone" in line]

    assert_says(said(), ("warning", "VirtualService shop/site", "authorization"))
    assert said(forwardOriginalToken=True) == []


def test_a_pods_settings_that_were_ignored_are_named():
    proxy = {"name": "istio-proxy", "env": [{"name": "ISTIO_META_HTTP10", "value": "1"}]}
    pod = core("Pod", "old", "shop", spec={"containers": [proxy]})
    pod["metadata"]["annotations"] = {"proxy.istio.io/config": "proxyHeaders: {server: {value: a}}"}

    assert "its ISTIO_META_HTTP10 and proxyHeaders will take effect" in "".join(under("0.1.0", pod))


def test_services_whose_callers_will_reach_other_endpoints_are_named():
    ports = [{"name": "http", "number": 80, "protocol": "HTTP", "targetPort": 443}]
    objects = [
        service("local", internalTrafficPolicy="Local"),
        service("near", trafficDistribution="PreferClose"),
        manifest("ServiceEntry", "out", hosts=["a.test", "b.test"], ports=ports),
    ]

    assert_says(
        under("0.1.0", mesh_map(), *objects),
        ("warning", "shop/local", "internalTrafficPolicy"),
        ("warning", "shop/near", "traffic distribution"),
        ("warning", "shop/out", "targetPort"),
    )
    assert under("0.2.0", mesh_map(), *objects) == []
