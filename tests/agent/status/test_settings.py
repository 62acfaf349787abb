import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_agent.settings.readiness_probe import HttpGet, ReadinessProbe
from tests.agent.status.parts import plan_of

ROUTE = "/app-health/web/readyz"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("{", "expected a mapping"),
        ({"/ready": {}}, "/ready is not /app-health/CONTAINER/"),
        ({ROUTE: None}, "readyz: expected a mapping"),
        ({ROUTE: {}}, "exactly one of httpGet, tcpSocket, grpc"),
        ({ROUTE: {"grpc": {"port": 1}, "tcpSocket": {"port": 1}}}, "exactly one"),
        ({ROUTE: {"exec": {"command": ["true"]}}}, "exec is unknown"),
        ({ROUTE: {"httpGet": {"port": "http"}}}, "httpGet.port: expected a whole number"),
        ({ROUTE: {"httpGet": {"port": 1, "scheme": "ftp"}}}, "scheme: expected HTTP or HTTPS"),
        ({ROUTE: {"grpc": {"port": 1}, "timeoutSeconds": -1}}, "timeoutSeconds: expected"),
    ],
)
def test_a_bad_probe_is_named(given, message):
    with pytest.raises(MeshpassError, match=f"^ISTIO_KUBE_APP_PROBERS .*{message}"):
        plan_of(ISTIO_KUBE_APP_PROBERS=given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("[]", "expected a mapping"),
        ({"port": "metrics"}, "port: expected a whole number"),
        ({"port": "15020"}, "15020 is the sidecar's own"),
        ({"targets": [{"port": "15000"}]}, "targets.port: 15000 is the sidecar's own"),
        ({"targets": "80"}, "targets: expected a list"),
    ],
)
def test_a_bad_scrape_target_is_named(given, message):
    with pytest.raises(MeshpassError, match=f"^ISTIO_PROMETHEUS_ANNOTATIONS .*{message}"):
        plan_of(ISTIO_PROMETHEUS_ANNOTATIONS=given)


def test_a_moved_port_of_the_sidecar_is_no_target(serve):
    with pytest.raises(MeshpassError, match="port 16090, the sidecar's own ENVOY_PROMETHEUS_PORT"):
        serve(ISTIO_PROMETHEUS_ANNOTATIONS={"port": "16090"}, ENVOY_PROMETHEUS_PORT=16090)


@pytest.mark.parametrize(
    ("given", "targets"),
    [
        ({"scrape": "true", "path": "", "port": ""}, ((80, "/metrics"),)),
        ({"scrape": "false", "port": "15020"}, ()),
        ({"port": "1", "targets": [{"port": "2", "path": "a b"}] * 2}, ((2, "/a%20b"),)),
    ],
)
def test_scrape_targets(given, targets):
    assert plan_of(ISTIO_PROMETHEUS_ANNOTATIONS=given).config.status.scrape_targets == targets


def test_a_readiness_probe_in_yaml():
    text = "readiness_probe:\n  period_seconds: 3\n  timeoutSeconds: 0\n  http_get: {port: 81}\n"

    probe = plan_of(PROXY_CONFIG=text).config.proxy_config.readiness_probe

    assert probe == ReadinessProbe(HttpGet(81, "/"), 0, 1, 3, 1, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"periodSeconds": 1}, "exactly one of"),
        ({"grpc": {"port": 1}, "period": 1}, "period is unknown"),
        ({"exec": {"command": "true"}}, "exec.command: expected a list"),
        ({"tcpSocket": {"port": 1, "host": "a..b"}}, "tcpSocket.host: expected"),
        ({"httpGet": {"port": 1, "httpHeaders": [{"name": "a b"}]}}, "a header's name"),
        ({"httpGet": {"port": 1, "httpHeaders": [{"name": "a", "value": "\n"}]}}, "printable"),
    ],
)
def test_a_bad_readiness_probe_is_named(given, message):
    with pytest.raises(MeshpassError, match=f"^readinessProbe in PROXY_CONFIG .*{message}"):
        plan_of(PROXY_CONFIG={"readinessProbe": given})


def test_a_bad_probe_stops_the_start_with_one_message(world, fake):
    agent = world.agent(fake, envoy=True, ISTIO_KUBE_APP_PROBERS='{"/x": {}}')

    assert "ISTIO_KUBE_APP_PROBERS" in agent.refusal()
    assert not agent.xds_socket.parent.exists()
