"""The VMs and pods whose inbound traffic a cluster shows to be captured or refused."""

import pytest

from tests.istiod.check.checking import assert_says, invoke, istiod, mesh_map
from tests.support.cluster import Cluster, core
from tests.support.crds import install_crds
from tests.support.manifests import manifest

pytestmark = pytest.mark.system

BOTH, IPV4 = ("10.1.0.2", "fd01::2"), ("10.1.0.2",)


def run_pod(cluster, name, addresses, init="istio-init", dual_stack="false", port=80, **more):
    env = [{"name": "ISTIO_DUAL_STACK", "value": dual_stack}]
    env += [{"name": name, "value": value} for name, value in more.items()]
    spec = {
        "serviceAccountName": "web",
        "initContainers": [{"name": init, "image": "sidecar", "env": env}],
        "containers": [{"name": "app", "image": "app", "ports": [{"containerPort": port}]}],
    }
    pod = core("Pod", name, "shop", spec=spec)
    pod["metadata"]["generateName"] = name.rstrip("01")
    cluster.apply(pod)
    status = {"podIP": addresses[0], "podIPs": [{"ip": address} for address in addresses]}
    path = f"/api/v1/namespaces/shop/pods/{name}"
    cluster.call("PUT", f"{path}/status", cluster.get(path) | {"status": status})


def test_groups_and_pods_are_found_in_a_cluster(world):
    cluster = Cluster(world)
    install_crds(cluster)
    cluster.create_account("shop", "web")
    template = {"serviceAccount": "web", "ports": {"http": 8080}}
    cluster.apply(
        mesh_map(),
        manifest("WorkloadGroup", "listed", template=template),
        manifest("WorkloadGroup", "plain", template={"serviceAccount": "web"}),
    )
    for name in ("half-0", "half-1"):
        run_pod(cluster, name, BOTH)
    run_pod(cluster, "whole", BOTH, dual_stack="true")
    run_pod(cluster, "single", IPV4)
    run_pod(cluster, "unmeshed", BOTH, init="setup", port=15008)
    run_pod(cluster, "tunnel", IPV4, port=15008)
    run_pod(cluster, "cni", IPV4, init="istio-validation", port=15008)
    run_pod(cluster, "open", IPV4, "istio-validation", MESHPASS_ALLOW_UNCAPTURED_IPV6="true")
    run_pod(cluster, "closed", BOTH, "istio-validation", dual_stack="true")

    def findings(version):
        ours = istiod()
        ours["metadata"]["labels"] = {"app": "istiod", "app.kubernetes.io/version": version}
        cluster.apply(ours)
        return invoke("--kubeconfig", cluster.kubeconfig).stdout.splitlines()[:-1]

    lasting = [
        ("warning", "Pod shop/half-0", "IPv6 address is refused"),
        ("warning", "Pod shop/open", "link-local"),
    ]
    assert_says(
        findings("0.1.0"),
        *lasting,
        ("warning", "WorkloadGroup shop/listed", "spec.template.ports", "every port but 22"),
        ("note", "WorkloadGroup shop/plain", "stay closed"),
        ("warning", "Pod shop/tunnel", "15008"),
        ("warning", "Pod shop/cni", "15008 is closed"),
        ("warning", "Pod shop/cni", "link-local", "does not start"),
    )
    assert_says(findings("0.2.0"), *lasting)
