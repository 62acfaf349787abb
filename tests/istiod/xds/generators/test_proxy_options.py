"""A proxy's own settings cost a copy of its resources only once, and bad ones are reported."""

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.mesh.proxy_headers import OptOut, ProxyHeaders
from meshpass_istiod.config.mesh.proxy_metadata import ListenerMetadata
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config
from tests.istiod.translate.outbound.rules import endpoint, entry
from tests.support.views import config_of, resources_in, view_of

CONFIG = config_of(entry("api", endpoint(80)))
TYPES = (type_urls.LISTENER, type_urls.ROUTES, type_urls.CLUSTER)


def test_proxies_share_all_that_their_settings_leave_equal():
    def sent(**node):
        view = view_of(CONFIG, captured=True, **node)
        return [resources_in(view, type_url) for type_url in TYPES]

    def own():
        headers = ProxyHeaders(preserve_http1_header_case=True, attempt_count=OptOut(disabled=True))
        return sent(proxy_headers=headers)

    usual, first = sent(), own()
    slow = sent(listener_metadata=ListenerMetadata.of({"IDLE_TIMEOUT": "24h"}))

    assert own() == first  # a Resource is equal only to itself
    assert all(set(a.values()).isdisjoint(b.values()) for a, b in zip(usual, first, strict=True))
    assert [a == b for a, b in zip(usual, slow, strict=True)] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "value"), [("HTTP10", "true"), ("IDLE_TIMEOUT", "24"), ("IDLE_TIMEOUT", "1us")]
)
def test_an_unreadable_variable_is_reported_and_changes_nothing(name, value):
    view = view_of(CONFIG, listener_metadata=ListenerMetadata.of({name: value}))

    assert view.proxy_options == view_of(CONFIG).proxy_options
    assert f"ISTIO_META_{name}" in "".join(map(str, view.warnings))


@pytest.mark.parametrize(
    "text",
    [
        "dnsRefreshRate: 1ms",
        "h2UpgradePolicy: ALWAYS",
        "tcpKeepalive: {time: 10h}",
        "defaultHttpRetryPolicy: {attempts: 1, retryOn: never}",
    ],
)
def test_a_bad_mesh_default_is_reported_and_stops_no_other_setting(text):
    mesh, (problem,) = parse_mesh_config(f"connectTimeout: 1s\n{text}", "mesh")

    assert mesh == MeshConfig(connect_timeout="1s")
    assert problem.path[0] == text.partition(":")[0]


def test_no_attempts_turn_retries_off_whatever_is_beside_them():
    mesh, problems = parse_mesh_config("defaultHttpRetryPolicy: {attempts: 0, retryOn: 5xx}", "a")

    assert (mesh.default_http_retry_policy.attempts, problems) == (0, [])
