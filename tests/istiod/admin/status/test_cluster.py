"""`meshpass status` over a cluster's replicas, and Istio's `istioctl proxy-status`."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import grpc
import pytest
from envoy.service.status.v3.csds_pb2 import ClientConfig

from meshpass_istiod.admin.status import queries
from meshpass_istiod.kube import kinds
from tests.istiod.ca.rotation.test_cluster import kubeconfig_with
from tests.support import chart, manifests, upstream, xds
from tests.support.calls import bearer
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.waiting import until
from tests.support.web import fetch

pytestmark = pytest.mark.system

SYNC = "istio.io/debug/syncz"


@pytest.fixture(scope="module")
def mesh(shared_world):
    world, cluster, plain = shared_world, Cluster(shared_world), free_port()
    install_crds(cluster, "ServiceEntry", "Sidecar")
    one, two = (
        world.keep(ClusterIstiod(world.new_folder("istiod"), cluster, *flags, POD_NAME=name))
        for name, flags in (("one", [f"--grpcAddr=127.0.0.1:{plain}"]), ("two", []))
    )
    for replica in (one.start(), two.start()):
        replica.ready()
    for namespace, name in (("shop", "web"), ("bank", "teller")):
        cluster.create_pod(namespace, name, name)
    port = free_port()
    cluster.apply(
        manifests.service("api", port, exportTo=["."]),
        manifests.sidecar("web", egress=[manifests.egress(port)]),
        manifests.manifest("ServiceEntry", "bad", hosts=["no host"]),
    )
    # The CA is the other replica, so the two must share what they have signed.
    web = world.agent(one, envoy=True, CA_ADDR=two.address, ISTIO_META_CLUSTER_ID="east")
    teller = world.agent(two, namespace="bank", account="teller", envoy=True)
    for agent in (web, teller):
        agent.variables["MESHPASS_ON_DEMAND"] = "true"
    for agent in (web.start(), teller.start()):
        agent.ready()
    return SimpleNamespace(cluster=cluster, one=one, two=two, web=web, plain=plain, port=port)


def status(kubeconfig, *arguments):
    return run("meshpass", "status", *arguments, "--json", "--kubeconfig", kubeconfig)


def test_the_manuals_role_sees_every_replicas_proxies_and_leaves_nothing_behind(mesh):
    reader = kubeconfig_with(mesh.cluster, "reader", "reference/meshpass-status.md")

    def listing():
        found = json.loads(status(reader).stdout)
        is_whole = len(found["servers"]) == 2 and all(x["expiry"] for x in found["proxies"])
        return is_whole and found

    found = until(listing)
    with ThreadPoolExecutor() as pool:
        details = list(pool.map(lambda name: status(reader, name).stdout, ["web", "teller"]))

    assert [(item["name"], item["server"].partition("/")[0]) for item in found["proxies"]] == [
        ("teller.bank", "two"),
        ("web.shop", "one"),
    ]
    [error] = found["errors"]
    assert "ServiceEntry shop/bad: spec.hosts" in error
    assert [json.loads(text)["proxies"][0]["name"] for text in details] == [
        "web.shop",
        "teller.bank",
    ]
    assert not mesh.cluster.get(kinds.CONFIG_MAPS.path(chart.HOME, queries.ANSWERS)).get(
        "binaryData"
    )


def test_the_same_role_gets_a_graph_of_every_replicas_proxies(mesh):
    reader = kubeconfig_with(mesh.cluster, "grapher", "reference/meshpass-status.md")
    fetch(mesh.port, headers={"host": "api.shop.mesh"})

    def whole_graph():
        found = json.loads(run("meshpass", "graph", "--json", "--kubeconfig", reader).stdout)
        return len(found["servers"]) == 2 and found

    found = until(whole_graph)
    narrowed = run("meshpass", "graph", "--from", "bank", "--kubeconfig", reader)

    calls = {item["name"]: [call["host"] for call in item["calls"]] for item in found["callers"]}
    assert (calls, found["errors"]) == ({"teller": [], "web": ["api.shop.mesh"]}, [])
    assert re.findall(r"^\w+\.\w+", narrowed.stdout, re.M) == ["teller.bank"]


def test_a_service_account_with_no_role_is_refused_and_a_silent_replica_is_named(mesh, world):
    token = mesh.cluster.token("shop", "web", audiences=())
    refused = status(mesh.cluster.write_kubeconfig(world.folder / "kubeconfig", token))
    mesh.two.send_signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(run, "meshpass", "graph", "--kubeconfig", mesh.cluster.kubeconfig)
            partial, graph = status(mesh.cluster.kubeconfig), asked.result()
    finally:
        mesh.two.send_signal(signal.SIGCONT)

    assert (refused.returncode, partial.returncode) == (1, 3)
    assert "403" in refused.stderr
    found = json.loads(partial.stdout)
    assert re.match(r"the istiod two/\S+ did not answer", found["errors"][0])
    assert [item["name"] for item in found["proxies"]] == ["web.shop"]
    assert (graph.returncode, "web.shop" in graph.stdout) == (3, True)
    assert graph.stderr.startswith("The graph is incomplete: the istiod two/")


def ask(channel, type_url, *names, token=None):
    with closing(xds.Stream(channel, headers=bearer(token) if token else ())) as stream:
        stream.subscribe(type_url, *names, response_nonce="istioctl sends one")
        return stream.receive()


def test_over_ads_only_the_root_namespace_sees_other_namespaces(mesh):
    def seen(namespace, type_url=SYNC, *names):
        return ask(mesh.one.channel(), type_url, *names, token=mesh.one.token(namespace, "default"))

    [config] = xds.unpack(seen(chart.HOME), ClientConfig)
    dump = ("istio.io/debug/config_dump", "web.shop")

    assert config.node.id == "web.shop"
    assert [len(seen(name).resources) for name in ("shop", "bank")] == [1, 0]
    assert [len(seen(name, *dump).resources) for name in ("shop", "bank")] == [3, 0]
    with pytest.raises(grpc.RpcError, match="needs a credential"):
        ask(grpc.insecure_channel(f"127.0.0.1:{mesh.plain}"), SYNC)


@upstream.needs_upstream
def test_istioctl_lists_the_proxy_and_finds_its_configuration_equal(mesh, world):
    def istioctl(*arguments):
        command = [
            upstream.FOLDER / "istioctl",
            "proxy-status",
            f"--xds-address={mesh.one.address}",
        ]
        variables = {"KUBECONFIG": mesh.cluster.kubeconfig, "CLOUD_PLATFORM": "none"}
        done = subprocess.run([*command, *arguments], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    mesh.cluster.create_account(chart.HOME, "default")
    fetch(mesh.port, headers={"host": "api.shop.mesh"})
    save(world.folder / "dump.json", mesh.web.admin("/config_dump").body)

    assert re.search(r"^web.shop +east +one +1.29.* 4 \(CDS,LDS,EDS,RDS\)", istioctl(), re.M)
    assert re.search(
        r"^web.shop +east +(SYNCED \(\w+\) +|IGNORED +){5}one +1.29", istioctl("-v1"), re.M
    )
    assert re.findall(
        r"^(\w+) Match", istioctl("web.shop", f"--file={world.folder}/dump.json"), re.M
    ) == [
        "Clusters",
        "Listeners",
        "Routes",
    ]
