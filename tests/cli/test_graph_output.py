"""`meshpass graph` joins the replicas' answers, and keeps users' text as text in each format."""

import json
import subprocess
from xml.etree import ElementTree

import msgspec
import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_cli.graph import output
from meshpass_istiod.admin.status.call_graph import MOST_OUTSIDE, CallGraph
from meshpass_istiod.admin.status.facts import Call, Caller, ReplicaAnswer
from tests.support import needs

ODD_NAMES = ['a"]; x -> y [label="', "ends in \\", r"\N\G\l", "&lt;<b>", "new\nline\x1b[2J", "é"]


def caller(name, *calls, account="web", **fields):
    identity = f"spiffe://cluster.local/ns/shop/sa/{account}"
    return Caller(name, "shop", identity, 1, **{"serves": [], "calls": list(calls)} | fields)


def call(host, *, in_mesh=True):
    return Call(host, 80, in_mesh, 1)


def reply(server, *callers):
    return msgspec.json.encode(ReplicaAnswer(1, server, [], [], [], list(callers)))


def graph_of(*callers):
    return CallGraph.of({"one": reply("one", *callers)})


def test_a_workloads_proxies_are_added_up_across_replicas():
    one = reply("one", caller("web", call("api"), call("db")), caller("web", unobserved={"off": 1}))
    two = reply("two", caller("web", call("api")), caller("idle"))

    graph = CallGraph.of({"one": one, "two": two})

    assert output.as_text(graph).splitlines() == [
        "CALLER     CALLS    PROXIES",
        "idle.shop  nothing  1 of 1",
        "web.shop   api:80   2 of 2",
        "web.shop   db:80    1 of 2",
        "",
        "not shown: web.shop: the calls of 1 proxy: off",
        "",
        f"Calls of the last 1h, from {graph.period.start} to {graph.period.end},"
        " by 3 proxies connected now.",
    ]


def test_one_workloads_own_period_does_not_change_the_others():
    periods = {"a": 60, "b": 7200, "c": 7200}

    graph = graph_of(*(caller(name, period_seconds=seconds) for name, seconds in periods.items()))

    notes, summary = output.as_text(graph).split("\n\n")[1:]
    assert notes == "a.shop: its period is the last 1m"
    assert summary.startswith("Calls of the last 2h, ")


def test_a_label_cannot_add_calls_to_another_identitys_workload():
    graph = graph_of(caller("web", call("api")), caller("web", call("db"), account="other"))

    assert [" ".join(line.split()) for line in output.as_text(graph).splitlines()[1:3]] == [
        "web.shop (spiffe://cluster.local/ns/shop/sa/other) db:80 1 of 1",
        "web.shop (spiffe://cluster.local/ns/shop/sa/web) api:80 1 of 1",
    ]


def test_many_outside_hosts_are_cut_short_and_hide_no_service():
    outside = [call(f"a{number}", in_mesh=False) for number in range(MOST_OUTSIDE + 1)]

    graph = graph_of(caller("web", *outside, call("z")))

    assert [item.in_mesh for item in graph.callers[0].calls] == [True, *[False] * MOST_OUTSIDE]
    assert "not shown: web.shop: hosts that are not in the mesh" in output.as_text(graph)


def test_each_replica_that_has_no_graph_is_named():
    released = b'{"version": 1, "server": "old", "proxies": [], "errors": [], "warnings": []}'
    too_large = ReplicaAnswer(1, "big", [], ["big cannot write"], [], is_too_large=True)
    faulty = {"a": MeshpassError("gone is silent"), "b": released}

    graph = CallGraph.of(faulty | {"c": msgspec.json.encode(too_large), "d": reply("good")})

    assert graph.servers == ["good"]
    assert graph.errors == [
        "gone is silent",
        "the istiod old is of an earlier release, which does not know who calls whom",
        "big cannot write; ask for one namespace at a time, with --from",
    ]
    assert "Incomplete: gone is silent" in output.as_dot(graph)
    with pytest.raises(MeshpassError, match="gone is silent"):
        CallGraph.of(faulty)


def odd_graph():
    return graph_of(*(caller(name, call(name), serves=[name]) for name in ODD_NAMES))


def test_odd_names_take_one_line_of_text_and_are_unchanged_in_json():
    text, data = output.as_text(odd_graph()), json.loads(output.as_json(odd_graph()))

    assert len(text.partition("\n\n")[0].splitlines()) == 1 + len(ODD_NAMES)
    assert text.replace("\n", "").isprintable()
    assert [item["calls"][0]["host"] for item in data["callers"]] == sorted(ODD_NAMES)


@pytest.mark.loopback
def test_graphviz_draws_odd_names_as_they_are():
    needs.programs("dot", package="graphviz")
    source = output.as_dot(odd_graph()).encode()

    drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True)

    picture = ElementTree.fromstring(drawn.stdout)
    nodes = picture.iterfind(".//{*}g[@class='node']/{*}text")
    shown = [name.replace("\n", r"\n").replace("\x1b", r"\x1b") for name in ODD_NAMES]
    assert sorted(node.text for node in nodes) == sorted([*shown, *(f"{it}.shop" for it in shown)])
    assert len(picture.findall(".//{*}g[@class='edge']")) == 2 * len(ODD_NAMES)
    assert drawn.stderr == b""
