"""The validating webhook, and what both take over HTTP."""

import http.client
import json
import ssl
from contextlib import closing

import pytest

from meshpass_istiod.inject.admission import MAX_REVIEW_BYTES
from tests.support.cluster import core, path_of
from tests.support.extensions import LUA, envoy_filter, invalid_filter, patch, typed, waived

pytestmark = pytest.mark.system

FAULTY = [
    ("networking", "VirtualService", {"hosts": ["a"], "http": [{"rout": []}]}, "spec.http[0].rout"),
    ("networking", "ServiceEntry", {"hosts": ["no host"]}, "spec.hosts"),
    ("security", "PeerAuthentication", {"mtls": {"mode": "STRIKT"}}, "spec.mtls.mode"),
    ("security", "AuthorizationPolicy", {"rules": [{"form": []}]}, "spec.rules[0].form"),
    (
        "telemetry",
        "Telemetry",
        {"accessLogging": [{"filter": {"expression": "response.code = 500"}}]},
        "spec.accessLogging[0].filter.expression",
    ),
]


def resource(group, kind, spec, name="faulty", labels=None):
    return core(kind, name, "shop", labels, spec=spec) | {"apiVersion": f"{group}.istio.io/v1"}


@pytest.mark.parametrize(("group", "kind", "spec", "field"), FAULTY, ids=[row[1] for row in FAULTY])
def test_it_refuses_in_the_words_that_discovery_logs(webhooks, group, kind, spec, field):
    refusal = webhooks.refusal(resource(group, kind, spec))
    # The webhook never sees one of another revision, and this istiod then takes the label off.
    smuggled = resource(group, kind, spec, labels={"istio.io/rev": "other"})
    webhooks.cluster.apply(smuggled)
    path = f"{path_of(smuggled)}/faulty"
    try:
        webhooks.cluster.call("PATCH", path, {"metadata": {"labels": None}})

        assert field in refusal
        assert refusal in webhooks.istiod.wait_for_log(f"{kind} shop/faulty.*{field[:9]}")
        assert webhooks.cluster.request("PATCH", path, {"spec": {"more": 1}})[0] == 400
    finally:
        webhooks.cluster.delete(smuggled)


def test_a_field_with_no_effect_is_a_warning(webhooks):
    policy = {"outlierDetection": {"consecutiveErrors": 3}}
    rule = resource("networking", "DestinationRule", {"host": "api", "trafficPolicy": policy})

    assert webhooks.warnings(resource("networking", "Sidecar", {})) == []
    [warning] = webhooks.warnings(rule)
    assert warning.endswith(".consecutiveErrors: not supported, and has no effect")


def test_an_invalid_filter_is_admitted_only_with_its_waiver(webhooks):
    item = invalid_filter(patch())
    mistyped = patch(LUA | {"typed_config": typed("http.lua.v3.Lua", inline_cod="")})
    assert webhooks.warnings(envoy_filter(patch())) == []
    assert "did you mean inline_code?" in webhooks.refusal(envoy_filter(mistyped))
    assert "spec.priority" in webhooks.refusal(item)
    [warning] = webhooks.warnings(waived(item))
    assert "ignored" in warning

    # One that is in the cluster already can be given the annotation.
    item["metadata"]["labels"] = {"istio.io/rev": "other"}
    webhooks.cluster.apply(item)
    path = f"{path_of(item)}/gate"
    try:
        webhooks.cluster.call("PATCH", path, {"metadata": {"labels": None}})
        annotations = waived(item)["metadata"]["annotations"]
        webhooks.cluster.call("PATCH", path, {"metadata": {"annotations": annotations}})
        webhooks.istiod.wait_for_log("EnvoyFilter shop/gate.*ignored as")
    finally:
        webhooks.cluster.delete(item)


def post(webhooks, path, body, content_type="application/json"):
    tls = ssl.create_default_context(cadata=webhooks.istiod.root_pem.decode())
    with closing(http.client.HTTPSConnection("127.0.0.1", webhooks.port, context=tls)) as link:
        link.request("POST", path, body, {"content-type": content_type})
        reply = link.getresponse()
        return reply.status, reply.read()


def review(item):
    request = {"uid": "1", "namespace": "shop", "object": item}
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "request": request})


@pytest.mark.parametrize("path", ["/inject", "/validate"])
def test_what_is_no_review_is_refused(webhooks, path):
    deep = review({"a": "@"}).replace('"@"', "[" * 100_000 + "]" * 100_000)
    bodies = ("", "[]", b"\xff", deep, " " * (MAX_REVIEW_BYTES + 1))

    assert post(webhooks, path, review({}), "text/plain")[0] == 415
    assert [post(webhooks, path, body)[0] for body in bodies] == [400, 400, 400, 400, 413]
    answer = json.loads(post(webhooks, path, review({"metadata": [], "spec": 1}))[1])["response"]
    assert not answer["allowed"]
    assert "metadata" in answer["status"]["message"]
