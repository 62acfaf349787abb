"""What `meshpass graph` and `meshpass status` show of real Envoys that load on demand."""

import json
import re
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.istiod.admin.status.test_status import facts, status
from tests.support import manifests, pki
from tests.support.programs import run
from tests.support.waiting import until
from tests.support.world import Pair

ODD_HOST = "a&b'$(c);.example"


def graph(istiod, *arguments):
    return run("meshpass", "graph", *arguments, "--state-dir", istiod.state)


def callers(istiod, *arguments):
    found = json.loads(graph(istiod, "--json", *arguments).stdout)["callers"]
    return {item["name"]: item for item in found}


@pytest.fixture(scope="module")
def mesh(shared_world):
    """`web` calls `api`, which is mirrored to `shadow`, and one unknown host. `idle` is unused."""
    istiod = shared_world.istiod().start().ready()
    pair = Pair(shared_world, istiod)
    pair.server.variables["MESHPASS_ON_DEMAND"] = "false"
    pair.client.variables |= {"MESHPASS_ON_DEMAND": "true", "MESHPASS_ON_DEMAND_IDLE": "2h"}
    rule = {"route": [{"destination": {"host": "api.shop.mesh"}}]}
    http = [rule | {"mirror": {"host": "shadow.shop.mesh"}}]
    istiod.apply(
        *pair.objects,
        *(manifests.service(name, pair.egress) for name in ("shadow", "idle")),
        manifests.manifest("VirtualService", "api", hosts=["api.shop.mesh"], http=http),
    )
    pair.start().call(host=ODD_HOST)
    return SimpleNamespace(istiod=istiod, port=pair.egress)


def test_the_graph_has_only_what_was_called_and_says_over_what_period(mesh):
    text, found = graph(mesh.istiod), callers(mesh.istiod)
    period = json.loads(graph(mesh.istiod, "--json").stdout)["period"]

    assert found["web"]["identity"] == pki.WEB
    assert found["web"]["calls"] == [
        {"host": "api.shop.mesh", "port": mesh.port, "in_mesh": True, "proxies": 1},
        {"host": ODD_HOST, "port": mesh.port, "in_mesh": False, "proxies": 1},
    ]
    assert (text.returncode, text.stderr) == (0, "")
    assert re.search(rf"^web.shop +api.shop.mesh:{mesh.port} +1 of 1$", text.stdout, re.M)
    assert "not shown: api.shop: the calls of 1 proxy: " in text.stdout
    assert "Calls of the last 2h, from " in text.stdout
    start, end = (datetime.fromisoformat(period[name]) for name in ("start", "end"))
    assert (end - start).total_seconds() == period["seconds"] == 7200


def test_graphviz_gets_an_arrow_to_the_service_and_one_on_to_its_workload(mesh):
    source = graph(mesh.istiod, "--dot").stdout

    names = dict(re.findall(r'^  (\w+) \[.*?label="([\w.]+)', source, re.M))
    arrows = {(names[a], names[b]) for a, b in re.findall(r"(\w+) -> (\w+)", source)}
    assert arrows >= {("web.shop", "api.shop.mesh"), ("api.shop.mesh", "api.shop")}


def test_from_keeps_one_namespaces_callers(mesh):
    assert callers(mesh.istiod, "--from", "shop").keys() == {"web", "api"}
    assert callers(mesh.istiod, "--from", "bank") == {}


def test_status_shows_what_each_proxy_has_loaded(mesh):
    listing, detail = status(mesh.istiod).stdout, status(mesh.istiod, "web").stdout
    loaded = facts(mesh.istiod, "web")["proxies"][0]["loaded"]

    assert re.findall(r"^(\w+).shop .* (\w+) +spiffe", listing, re.M) == [
        ("api", "all"),
        ("web", "2"),
    ]
    assert [item["host"] for item in loaded["clusters"]] == ["api.shop.mesh", "shadow.shop.mesh"]
    assert f"called    api.shop.mesh:{mesh.port} -> api.shop.mesh:{mesh.port}, loaded at" in detail
    assert f"called    {ODD_HOST}:{mesh.port} (not in the mesh)" in detail
    assert re.search(r"^loaded +all of its scope: \w", status(mesh.istiod, "api").stdout, re.M)


def test_the_graph_outlasts_a_restart_of_istiod(mesh):
    before = callers(mesh.istiod)

    mesh.istiod.kill()
    absent = graph(mesh.istiod)
    mesh.istiod.start().ready()

    assert (absent.returncode, absent.stdout) == (1, "")
    assert "no istiod is running" in absent.stderr
    until(lambda: callers(mesh.istiod) == before, "the same graph, with no new call")


def test_two_formats_at_once_are_refused(mesh):
    assert graph(mesh.istiod, "--json", "--dot").returncode == 2
