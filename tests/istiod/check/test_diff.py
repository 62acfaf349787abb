"""`--diff`, from files."""

import pytest
import yaml

from tests.istiod.check.checking import deployment, gateway, invoke, report, route
from tests.support.cluster import service
from tests.support.extensions import answering, envoy_filter, invalid_filter, lua, patch

INBOUND = {"context": "SIDECAR_INBOUND"}
WEB = deployment(
    containers=[{"name": "app", "image": "app", "ports": [{"name": "app", "containerPort": 8080}]}]
)
SERVICE = service("web")
SERVICE["spec"]["ports"] = [{"name": "http", "port": 80, "targetPort": "app"}]


def text_of(*objects):
    return yaml.safe_dump_all([WEB, SERVICE, *objects])


def diff_of(*objects, workload="shop/web"):
    return report("-", "--diff", workload, stdin=text_of(*objects))["diff"]


def changed_lines(change):
    lines = (line for hunk in change["hunks"] for line in hunk["lines"] if line[0] != " ")
    return [line[0] + line[1:].strip() for line in lines]


def test_it_shows_where_a_filter_goes():
    script = lua("gate", "\n  h:logInfo('a')\n")
    gate = envoy_filter(patch(script, listener={"portNumber": 8080}, **INBOUND))

    result = invoke("-", "--diff=web", "-n", "shop", stdin=text_of(gate))

    lines = result.stdout.splitlines()
    assert result.exit_code == 0
    assert "--- listener virtualInbound" in lines
    places = [line for line in lines if line.startswith("@@")]
    assert places
    assert all("8080" in line and line.endswith(".http_filters @@") for line in places), places
    assert "h:logInfo('a')" in [line[1:].strip() for line in lines if line.startswith("+")]
    assert lines[-2:] == [
        "The sidecar web is selected by EnvoyFilter shop/gate: 1 resource changes.",
        "3 objects: no findings.",
    ]


def test_resources_with_the_same_change_are_shown_once():
    match = {"context": "SIDECAR_OUTBOUND", "cluster": {"portNumber": 80}}
    slower = patch({"connectTimeout": "77s"}, "CLUSTER", "MERGE", **match)
    api = SERVICE | {"metadata": {"name": "api", "namespace": "shop"}}

    [change] = diff_of(api, envoy_filter(slower))["changes"]

    assert change["names"] == [f"outbound|80||{x}.shop.svc.cluster.local" for x in ("api", "web")]
    assert changed_lines(change) == ["-connect_timeout: 10s", "+connect_timeout: 77s"]


def test_whole_resources_are_added_and_removed():
    gone = {"applyTo": "CLUSTER", "patch": {"operation": "REMOVE"}}
    gone["match"] = {"cluster": {"name": "outbound|80||web.shop.svc.cluster.local"}}
    new = patch({"name": "new", "type": "STATIC"}, "CLUSTER", "ADD")

    changes = diff_of(envoy_filter(gone, new, patch(answering(418), "EXTENSION_CONFIG", "ADD")))

    assert [(x["type"], x["action"], *x["names"]) for x in changes["changes"]] == [
        ("cluster", "added", "new"),
        ("cluster", "removed", "outbound|80||web.shop.svc.cluster.local"),
        ("extension config", "added", "gate"),
    ]


def test_labels_stand_for_a_gateway_that_is_not_in_the_files():
    header = {"responseHeadersToAdd": [{"header": {"key": "x-edge", "value": "\x1b[2J"}}]}
    item = envoy_filter(patch(header, "VIRTUAL_HOST", "MERGE", context="GATEWAY"))
    objects = (gateway("*"), route(hosts=["a.example"], gateways=["edge"]), item)

    found = diff_of(*objects, workload="shop/a.example/b=c,istio=edge")

    [change] = found["changes"]
    assert (found["proxy"], change["names"]) == ("gateway", ["http.80"])
    assert "+key: x-edge" in changed_lines(change)
    assert "\x1b" not in invoke("-", "--diff=shop/istio=edge", stdin=text_of(*objects)).stdout
    assert diff_of(*objects)["changes"] == []


def test_a_guard_with_no_anchor_shows_its_denial():
    anchor = {"filter": {"name": "envoy.filters.network.http_connection_manager"}}
    anchor["filter"]["subFilter"] = {"name": "absent"}
    gate = patch(operation="INSERT_BEFORE", listener={"filterChain": anchor}, **INBOUND)

    [change] = diff_of(envoy_filter(gate))["changes"]

    assert any("rbac" in line for line in changed_lines(change))


@pytest.mark.parametrize("item", [envoy_filter(patch(), namespace="bank"), invalid_filter(patch())])
def test_a_filter_that_would_not_apply_changes_nothing(item):
    output = invoke("-", "--diff=shop/web", stdin=text_of(item)).stdout

    assert "The sidecar shop/web is selected by no EnvoyFilter: nothing changes." in output


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        ("shop/wbe", "did you mean shop/web?"),
        ("x/y", "x/app=y"),
        ("a=b,c", "KEY=VALUE"),
        ("", "no"),
    ],
)
def test_an_unknown_workload_leaves_the_check_incomplete(workload, words):
    found = report("-", "--diff", workload, stdin=text_of())

    assert (found["status"], "diff" in found) == (1, False)
    assert words in found["incomplete"][0]
