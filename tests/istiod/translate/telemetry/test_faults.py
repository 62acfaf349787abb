"""No setting of logs or traces, and no collector, costs a proxy its listeners or a request."""

import json
import re

import pytest

from tests.istiod.translate.telemetry.lab import (
    TRACING,
    Collector,
    collector_entry,
    logged,
    quick_to_export,
    telemetry,
    using,
    with_mesh,
)
from tests.support.programs import save
from tests.support.world import Pair


def file_log(name, text, **fields):
    return {"name": name, "envoyFileAccessLog": {"logFormat": {"text": text}, **fields}}


@pytest.mark.parametrize("delta", ["true", "false"])
def test_logs_that_envoy_refuses_are_fixed_one_by_one(world, delta):
    providers = [
        file_log("sound", "sound %REQ_WITHOUT_QUERY(:PATH)% 100%%", path="sound.log"),
        file_log("operator", "%NO_SUCH_OPERATOR%"),
        file_log("cel", "%CEL(request.path ==)%"),
        file_log("file", "homeless %REQ(:PATH)%", path="no/such/folder.log"),
        file_log("filtered", "unfiltered %REQ(:PATH)%"),
    ]
    mesh = {"extensionProviders": providers}
    istiod = with_mesh(world.istiod(), mesh)
    entries = [
        using("operator", "cel", "file"),
        using("sound", filter={"expression": "request.path != '/health'"}),
        using("filtered", filter={"expression": "no_such_function(request.path)"}),
    ]
    istiod.apply(telemetry(accessLogging=entries), name="telemetry.yaml")
    pair = Pair(world, istiod.start().ready(), ISTIO_DELTA_XDS=delta).start()

    assert [pair.call(path).status for path in ("/health", "/a?token=s3cret")] == [200, 200]
    for agent in (pair.client, pair.server):
        for words in ('"GET /a HTTP/1.1" 200', "homeless /a", "unfiltered /a"):
            logged(agent, words)
        file = agent.folder / "sound.log"
        agent.until(lambda file=file: "sound /a 100%\n" in file.read_text())
        assert "/health" not in file.read_text()
    for field in (
        "the logFormat of the provider operator: a proxy refuses it",
        "the logFormat of the provider cel: a proxy refuses it",
        "the path of the provider file: a proxy cannot open 'no/such/folder.log'",
        "Telemetry shop/default: spec.accessLogging[2].filter: a proxy refuses it",
    ):
        assert field in istiod.log
    assert "provider sound" not in istiod.log

    mesh["extensionProviders"][1] = file_log("operator", "corrected %REQ(:PATH)%")
    save(istiod.folder / "mesh", json.dumps(mesh))
    pair.server.until(lambda: pair.call("/b").status == 200 and "corrected /b" in pair.server.log)


def test_a_collector_may_come_late_and_die(world):
    [provider] = TRACING["extensionProviders"]
    export = {"grpc": {"initialMetadata": [{"name": "X-Key", "value": "k"}]}}
    mesh = TRACING | {
        "extensionProviders": [provider | {"opentelemetry": provider["opentelemetry"] | export}],
    }
    istiod = with_mesh(world.istiod(), mesh).start().ready()
    pair, collector = Pair(world, istiod), world.keep(Collector())
    quick_to_export(pair.client).proxy_config["tracing"] = {"sampling": 100, "maxPathTagLength": 9}
    pair.start()
    istiod.wait_for_log("the provider otel, at .* is no service .*; no spans are reported")

    istiod.apply(collector_entry(collector.port), name="collector.yaml")
    pair.client.until(lambda: pair.call("/" + "a" * 20).status == 200 and collector.spans)
    assert collector.metadata["x-key"] == "k"
    assert pair.client.until(
        lambda: any(span.tags["http.url"].endswith("/" + "a" * 8) for span in collector.spans)
    )
    collector.close()

    def has_failed_to_export():
        assert pair.call().status == 200
        return re.search(r"4317.*cx_connect_fail::[1-9]", pair.client.admin("/clusters").text)

    pair.client.until(has_failed_to_export)
    assert pair.call().status == 200
    assert "listener_modified: 0" in pair.client.admin("/stats?filter=listener_modified").text
    assert "rejected" not in istiod.log


def test_spans_go_over_http_until_they_are_disabled(world):
    [provider] = TRACING["extensionProviders"]
    export = {"http": {"headers": [{"name": "x-key", "value": "100%"}]}}
    mesh = {
        "extensionProviders": [provider | {"opentelemetry": provider["opentelemetry"] | export}]
    }
    istiod, collector = with_mesh(world.istiod(), mesh), world.application()
    tags = {"version": {"formatter": {"value": "%PROTOCOL%"}}}
    always = telemetry(tracing=[using("otel", randomSamplingPercentage=100, customTags=tags)])
    objects = [collector_entry(collector.port, "HTTP"), always]
    istiod.apply(*objects, name="telemetry.yaml")
    pair = Pair(world, istiod.start().ready())
    quick_to_export(pair.client)

    assert "traceparent" in pair.start().call().json["headers"]
    seen = pair.client.until(lambda: collector.requests)[0]
    assert (seen["method"], seen["path"], seen["headers"]["x-key"]) == (
        "POST",
        "/v1/traces",
        "100%",
    )
    assert seen["headers"]["content-type"] == "application/x-protobuf"

    always["spec"]["tracing"][0]["disableSpanReporting"] = True
    istiod.apply(*objects, name="telemetry.yaml")
    pair.client.until(lambda: "traceparent" not in pair.call().json["headers"])
