"""VMs that register themselves with an istiod that has no cluster."""

from contextlib import closing

import pytest
from grpc import StatusCode

from tests.support import manifests
from tests.support.manifests import manifest
from tests.support.observer import Observer, report_health
from tests.support.waiting import until

PROBED = {"PROXY_CONFIG": {"readinessProbe": {"tcpSocket": {"port": 80}}}}
LISTED_ELSEWHERE = {
    "hosts": ["listed.bank.mesh"],
    "ports": [{"name": "http", "number": 80, "protocol": "HTTP"}],
    "resolution": "STATIC",
    "endpoints": [{"address": "10.4.0.1", "serviceAccount": "db"}],
}


@pytest.fixture(scope="module")
def mesh(shared_world):
    istiod = shared_world.istiod(PILOT_WORKLOAD_ENTRY_GRACE_PERIOD="200ms")
    checked = manifests.workload("checked", 80, address="10.2.0.1")
    checked["metadata"]["annotations"] = {"proxy.istio.io/health-checks-enabled": "true"}
    listed = [{"address": "10.3.0.2", "serviceAccount": "db"}]
    istiod.apply(
        *(manifests.service(name, 80) for name in ("api", "db", "checked")),
        manifests.service("listed", 80, workloadSelector=None, endpoints=listed),
        manifests.workload("db", 80, address="fd00::1"),
        manifests.workload("api-10.3.0.3", 80, address="10.3.0.9", serviceAccount="api"),
        manifest(
            "WorkloadGroup",
            "api",
            metadata={"labels": {"app": "api"}},
            template={"serviceAccount": "api"},
        ),
        checked,
        manifest("WorkloadEntry", "vm-10.4.0.1", "bank", address="10.4.0.1"),
        manifest("ServiceEntry", "listed", "bank", **LISTED_ELSEWHERE),
        manifest("WorkloadGroup", "api", "bank", template={}),
    )
    return Observer(istiod.start().ready())


def test_a_vm_is_an_endpoint_of_its_group_alone_and_only_while_it_is_connected(mesh):
    with closing(mesh.join("api", "10.1.0.1", AUTO_REGISTER_GROUP="api", LABELS={"app": "db"})):
        assert "10.1.0.1" in mesh.endpoints("api.shop.mesh")
        assert list(mesh.endpoints("db.shop.mesh")) == ["fd00::1"]

    until(lambda: "10.1.0.1" not in mesh.endpoints("api.shop.mesh"))


def test_a_probed_vm_gets_traffic_only_while_it_says_that_it_is_healthy(mesh):
    with closing(mesh.join("api", "10.1.0.2", AUTO_REGISTER_GROUP="api", **PROBED)) as vm:
        assert "10.1.0.2" not in mesh.endpoints("api.shop.mesh")
        report_health(vm)
        until(lambda: "10.1.0.2" in mesh.endpoints("api.shop.mesh"))
        report_health(vm, "refused")
        until(lambda: "10.1.0.2" not in mesh.endpoints("api.shop.mesh"))


def test_only_its_own_service_account_reports_a_written_entrys_health(mesh):
    with closing(mesh.join("checked", "10.2.0.1", WORKLOAD_ENTRY="checked")) as vm:
        other = mesh.join("api", "10.2.0.1", WORKLOAD_ENTRY="checked")
        report_health(other, "down")
        assert not mesh.endpoints("checked.shop.mesh")
        report_health(vm)
        until(lambda: mesh.endpoints("checked.shop.mesh"))
        report_health(other)

    with closing(other):
        until(lambda: not mesh.endpoints("checked.shop.mesh"))


@pytest.mark.parametrize(
    ("account", "address", "group", "code", "reason"),
    [
        ("api", "10.1.0.3", "absent", StatusCode.FAILED_PRECONDITION, "shop/absent is missing"),
        ("web", "10.1.0.3", "api", StatusCode.PERMISSION_DENIED, "is not for"),
        ("api", "FD00:0::1", "api", StatusCode.PERMISSION_DENIED, "another identity"),
        ("api", "::ffff:10.2.0.1", "api", StatusCode.PERMISSION_DENIED, "another identity"),
        ("api", "10.3.0.2", "api", StatusCode.PERMISSION_DENIED, "another identity"),
        ("api", "10.3.0.3", "api", StatusCode.PERMISSION_DENIED, "did not register it"),
        ("api", "0.0.0.0", "api", StatusCode.INVALID_ARGUMENT, "cannot be a workload's"),
    ],
)
def test_refusals(mesh, account, address, group, code, reason):
    error = mesh.refusal(account, address, AUTO_REGISTER_GROUP=group)

    assert error.code() == code
    assert reason in error.details()


def test_another_namespace_holds_an_address_by_registering_it_and_not_by_writing_it(mesh):
    with closing(mesh.join("api", "10.4.0.1", AUTO_REGISTER_GROUP="api")):
        assert "10.4.0.1" in mesh.endpoints("api.shop.mesh")
        error = Observer(mesh.istiod, "bank").refusal("api", "10.4.0.1", AUTO_REGISTER_GROUP="api")

    assert error.code() == StatusCode.PERMISSION_DENIED
