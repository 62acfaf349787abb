"""Odd values that a real API server accepts, on their way to a real Envoy."""

import pytest

from tests.support.cluster import Cluster, ClusterIstiod, endpoint_slice, service
from tests.support.crds import install_crds
from tests.support.manifests import manifest
from tests.support.ports import free_port
from tests.support.programs import run

pytestmark = pytest.mark.system


def test_bad_values_are_left_out_and_reported(world):
    cluster, number = Cluster(world), free_port()
    install_crds(cluster, "ServiceEntry")
    cluster.create_pod("shop", "odd", "odd", "10.002.0.1", {"app": "odd"})
    addresses = dict.fromkeys(["10.001.000.009", "10.1.0.1", "::ffff:10.1.0.2", "010.1.0.3"])
    ports = [{"name": "http", "port": 8080}, {"name": "other", "port": 70000}]
    entry = {
        "hosts": ["odd.example"],
        "resolution": "STATIC",
        "ports": [{"name": "http", "number": number, "protocol": "HTTP"}],
        "workloadSelector": {"labels": {"app": "odd"}},
    }
    cluster.apply(
        service("api", ports=[{"name": "http", "port": number}]),
        endpoint_slice("api", addresses) | {"ports": ports},
        endpoint_slice("api", {"10.1.0.1": None}, name="again"),
        endpoint_slice("api", {"fd00::1": None}, name="six") | {"addressType": "IPv6"},
        service("zeros", clusterIP="10.096.000.077", ports=[{"name": "tcp", "port": free_port()}]),
        manifest("ServiceEntry", "odd", **entry),
    )
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    # It is sent no request, so it dials none of these addresses.
    agent = world.agent(istiod, envoy=True, MESHPASS_ON_DEMAND="false").start().ready()

    hosts = {
        host["address"]["socket_address"]["address"]
        for item in agent.admin("/clusters?format=json").json["cluster_statuses"]
        for host in item.get("host_statuses", ())
        if item["name"].startswith(f"outbound|{number}|")
    }
    assert hosts == {"10.1.0.1", "10.1.0.2", "fd00::1"}
    assert " rejected " not in istiod.log
    status = run("meshpass", "status", "--kubeconfig", cluster.kubeconfig)
    said = " ".join(status.stdout.split())
    assert status.returncode == 3
    for finding in (
        "EndpointSlice shop/api: endpoints[0].addresses[0]: '10.001.000.009' is not",
        "it and 1 more are left out",
        "EndpointSlice shop/api: ports[1].port: 70000 is not a port",
        "Pod shop/odd: status.podIPs[0]: '10.002.0.1' is not",
        "it is read as 10.96.0.77",
    ):
        assert finding in said
        assert istiod.log.count(finding) == 1
