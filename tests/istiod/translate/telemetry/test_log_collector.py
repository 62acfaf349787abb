"""Access logs that real Envoys send to an OTLP receiver."""

import re

import pytest

from meshpass._internal.xds import type_urls
from tests.istiod.translate.telemetry.lab import (
    COLLECTOR_HOST,
    TO_COLLECTOR,
    Collector,
    collector_entry,
    telemetry,
    using,
    with_mesh,
)
from tests.istiod.translate.telemetry.test_decisions import view
from tests.support.views import resources_in
from tests.support.web import fetch
from tests.support.world import Pair

[PROVIDER] = TO_COLLECTOR["extensionProviders"]


def provider(name, **log_format):
    fields = {"logName": name, "logFormat": log_format}
    return {"name": name, "envoyOtelAls": PROVIDER["envoyOtelAls"] | fields}


def test_records_reach_a_collector_that_comes_late_and_that_no_sidecar_imports(world):
    nested = {"tier": 1, "list": ["%PROTOCOL%"], "map": {"on": True}}
    nested |= {"either": "%REQ(X-A?USER-AGENT):4%"}
    nested |= {"others": "%TRAILER(X-A)% %RESP(:STATUS)% %REQUESTED_SERVER_NAME%"}
    nested |= {"paths": "%PATH(NQ)% %PATH(NQ:ORIG)% %PATH(WQ:PATH):3%"}
    providers = [
        PROVIDER,
        provider("own", text="saw %REQ_WITHOUT_QUERY(:PATH)%", labels=nested),
        provider("refused", text="kept", labels={"a": "%NO_SUCH_OPERATOR%"}),
    ]
    istiod = with_mesh(world.istiod(), {"extensionProviders": providers})
    entries = [
        using("otel-logs", "refused"),
        using("own", filter={"expression": "request.method == 'GET'"}, match={"mode": "SERVER"}),
    ]
    istiod.apply(telemetry(accessLogging=entries), name="telemetry.yaml")
    pair, collector = Pair(world, istiod.start().ready()).start(), world.keep(Collector())
    istiod.wait_for_log("the provider otel-logs, at .* is no service .*; no access logs are")
    assert pair.call().status == 200

    istiod.apply(collector_entry(collector.port), name="collector.yaml")

    def by_log_and_sender():
        assert pair.call("/a?token=s3cret").status == 200
        found = {(x.sender["log_name"], x.sender["node_name"]): x for x in collector.records}
        return len(found) == 5 and found

    found = pair.client.until(by_log_and_sender, "each log of each proxy")
    [(server, own)] = [(node, item) for (name, node), item in found.items() if name == "own"]
    default, refused = found["otel_envoy_accesslog", server], found["refused", server]
    assert '"GET /a HTTP/1.1" 200 - via_upstream' in default.body
    assert default.tags == {"status": "200", "caller": "spiffe://cluster.local/ns/shop/sa/web"}
    assert (own.body, own.tags["tier"], own.tags.keys()) == ("saw /a", "1", nested.keys())
    assert (refused.body, refused.tags) == ("kept", {})
    assert "the logFormat of the provider refused: a proxy refuses its labels" in istiod.log
    assert "s3cret" not in str(collector.records)

    agents = {"\xff": "not-utf-8", "\xed\xa0\x80": "not-utf-8", "\xc3\xa9 %%": "é %%"}
    for number, sent in enumerate(agents):
        pair.call(f"/odd{number}", **{"user-agent": sent})
    for number, logged in enumerate(agents.values()):
        line = re.compile(f'"GET /odd{number} HTTP/1.1" 200 .* "-" "{logged}" "[-0-9a-f]{{36}}" ')
        pair.client.until(lambda line=line: any(line.search(x.body) for x in collector.records))

    pair.call("/cut", **{"x-a": "abc\xc3\xa9"})
    pair.call("/short", **{"x-a": "abcde"})

    def own_tags(path):
        found = (x.tags for x in collector.records if x.body == f"saw {path}")
        return next(found, None)

    paths = ("/odd0", "/cut", "/short")
    tags = [pair.client.until(lambda x=x: own_tags(x)) for x in paths]
    assert [item["either"] for item in tags] == ["not-", "not-", "abcd"]
    assert tags[0]["others"] == f"- 200 outbound_.{pair.egress}_._.api.shop.mesh"
    assert tags[0]["paths"] == "/odd0 - /od"

    fetch(pair.ingress)  # in plain text, so no filter chain takes it
    pair.server.until(lambda: any('"- - -" 0 NR ' in item.body for item in collector.records))

    collector.close()
    assert pair.call().status == 200


@pytest.mark.parametrize(("namespace", "is_sent"), [("observability", True), ("other", False)])
def test_only_the_named_namespaces_collector_gets_them(namespace, is_sent):
    found = view(TO_COLLECTOR, collector_entry(4317, namespace=namespace))

    listener = resources_in(found, type_urls.LISTENER)["virtualInbound"]
    assert (b"access_loggers.open_telemetry" in listener.body.value) == is_sent
    assert (f"outbound|4317||{COLLECTOR_HOST}" in found.required_clusters) == is_sent
    assert ("no access logs are reported" in str(found.warnings)) != is_sent
