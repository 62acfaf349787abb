"""The guide to Istio's CNI plugin, with that plugin and `tuning` run as a runtime runs them."""

import json
import socket
from functools import partial
from pathlib import Path

import pytest

from tests.agent.capture.pods import dial
from tests.docs.pages import blocks
from tests.istiod.inject.test_cni import SECURITY
from tests.istiod.inject.test_proxy_config import proxy_config
from tests.kubernetes.test_whole_path import (
    CLASSIC,
    privileges,
    ready,
    strict_namespace,
    wait_for_webhooks,
)
from tests.support import chart, needs, upstream
from tests.support.node.workloads import Answer, call, deployment, identity

pytestmark = [upstream.needs_upstream, pytest.mark.timeout(400)]

GUIDE = "guides/istio-cni.md"
TUNING = Path("/usr/lib/cni/tuning")
LINK_LOCAL = "fe80::77"


def run_plugin(node, program, settings, pod):
    address = {"address": f"{pod.address}/24"}
    result = {"cniVersion": "1.0.0", "ips": [address]}
    variables = {
        "CNI_COMMAND": "ADD",
        "CNI_CONTAINERID": pod.metadata["uid"],
        "CNI_NETNS": str(pod.network.path),
        "CNI_IFNAME": "eth0",
        "CNI_PATH": str(program.parent),
        "CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE={pod.namespace};K8S_POD_NAME={pod.name}",
        "CLOUD_PLATFORM": "none",
    }
    network = {"cniVersion": "1.0.0", "name": "pods", "prevResult": result} | settings
    node.hub.run(program, variables=variables, stdin=json.dumps(network))


@pytest.fixture(scope="module")
def istio_cni(shared_node):
    """A pod's name says which plugin its node lacks: `early` Istio's, and `open` `tuning`."""
    node, program = shared_node, upstream.FOLDER / "istio-cni"
    if not (program.exists() and TUNING.exists()):
        needs.unavailable(f"this needs {program}, and the package containernetworking-plugins")
    (folder := node.world.new_folder("cni")).mkdir()
    (folder / "istio-cni-kubeconfig").write_bytes(node.cluster.kubeconfig.read_bytes())
    settings = {"type": "istio-cni", "cni_agent_run_dir": str(folder)}
    capture = partial(run_plugin, node, program, settings)
    [tuning] = map(json.loads, blocks(GUIDE, language="json"))

    def chain(pod):
        pod.network.ip(f"address add {LINK_LOCAL}/64 dev eth0 nodad")
        if not pod.name.startswith("open"):
            run_plugin(node, TUNING, tuning | {"dataDir": str(folder)}, pod)
        if not pod.name.startswith("early"):
            capture(pod)

    node.plugins.append(chain)
    chart.install(node.cluster, "--create-namespace", replicas=1)
    node.ready_pods(chart.HOME, {"app": "istiod"})
    wait_for_webhooks(node, "meshpass-validator-istio-system")
    node.apply(*strict_namespace("shop"))
    node.run("sh", "-ec", *blocks(GUIDE))
    return capture


def workload(name, annotations=None):
    return deployment(name, "shop", annotations, securityContext=SECURITY | {"runAsUser": 1000})


def test_restricted_pods_talk_mutual_tls_and_have_no_other_way_in(node, istio_cni):
    variables = {"ISTIO_META_DNS_CAPTURE": "true", "ISTIO_META_NOTE": "on $(HOST_IP), private"}
    node.apply(proxy_config("all", environmentVariables=variables))
    node.until(
        lambda: node.cluster.get("/api/v1/namespaces/shop/configmaps/meshpass-proxy-variables")
    )
    node.apply(*deployment("plain", "default"))
    (plain,) = ready(node, "default", "plain")
    node.apply(*workload("native"), *workload("classic", CLASSIC))
    native, classic = ready(node, "shop", "native", "classic")

    node.until(lambda: call(native, "http://classic") == Answer(200, identity(native)))
    node.until(lambda: call(classic, "http://native") == Answer(200, identity(classic)))
    for pod in (native, classic):
        assert pod.events[:2] == ["istio-validation runs", "istio-validation exits 0"]
        assert privileges(pod, "istio-proxy") == ("1337", "0", "ro")
        assert call(plain, f"http://{pod.address}:8080") == Answer(0)
        assert "inet6" not in pod.network.run("ip", "address").stdout
        with pytest.raises(OSError, match="already in use"):
            pod.network.call(socket.create_server, ("", 15008))

    rules = native.network.run("sh", "-c", "iptables-nft-save; iptables-legacy-save").stdout
    assert "--to-ports 15053" in rules
    assert rules.count("--dport 15020") == 1  # inbound, and not outbound
    info = json.loads(native.exec("app", "curl", "-s", "localhost:15000/server_info").stdout)
    assert info["node"]["metadata"]["NOTE"] == f"on {node.hub.ipv4}, private"


def stopped_by_validation(node, name, status):
    node.apply(*workload(name))
    (pod,) = node.until(lambda: node.pods_of("shop", {"app": name}))
    node.until(lambda: f"istio-validation exits {status}" in pod.events)
    assert all(event.startswith("istio-validation") for event in pod.events)
    return pod


def test_a_pod_whose_plugin_never_ran_starts_only_once_it_is_repaired(node, istio_cni):
    pod = stopped_by_validation(node, "early", 126)

    istio_cni(pod)

    assert ready(node, "shop", "early") == [pod]


def test_a_pod_with_an_open_link_local_address_does_not_start(node, istio_cni):
    pod = stopped_by_validation(node, "open", 255)

    assert "would bypass the proxy" in pod.log("istio-validation")
    # The plugin's rules do let a neighbour through to whatever listens there.
    listener, neighbour = pod.network.listen(8080, "::"), node.new_network({})
    neighbour.ip("address add fe80::78/64 dev eth0 nodad")
    dial(neighbour, LINK_LOCAL, 8080)
    listener.accept()[0].close()
