"""An istiod with no cluster forgets its registered VMs when it restarts."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment

from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS
from meshpass_istiod.autoregistration import returning_vms
from meshpass_istiod.autoregistration.returning_vms import ReturningVms, Vm
from meshpass_istiod.ca.ledger import Leaf, Ledger, WorkloadInstance
from meshpass_istiod.config.kinds import WORKLOAD_GROUP
from meshpass_istiod.storage.documents import FileDocument
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.istiod.autoregistration.test_without_cluster import PROBED
from tests.support import manifests, xds
from tests.support.calls import sign
from tests.support.observer import Observer, report_health


def test_a_caller_that_reconnects_first_is_never_told_that_there_are_no_vms(world):
    istiod, labels = world.istiod(), {"labels": {"app": "api"}}
    group = manifests.manifest("WorkloadGroup", "api", metadata=labels, template={})
    istiod.apply(manifests.service("api", 80), group)
    sign(istiod.start().ready(), istiod.token("shop", "api"))
    ledger = istiod.state / "ledger.json"
    istiod.until(lambda: ledger.exists() and "sa/api" in ledger.read_text())
    istiod.kill()
    mesh = Observer(istiod.start().ready())

    with closing(mesh.connect()) as caller:
        caller.subscribe(CLUSTER, version_info="from before")
        caller.subscribe(ENDPOINTS, "outbound|80||api.shop.mesh")
        assert not mesh.endpoints("api.shop.mesh")  # a new Envoy does not wait
        with closing(mesh.join("api", "127.0.0.1", AUTO_REGISTER_GROUP="api", **PROBED)) as vm:
            report_health(vm)
            first = next(x for x in iter(caller.receive, None) if x.type_url == ENDPOINTS)

    (assignment,) = xds.unpack(first, ClusterLoadAssignment)
    assert "127.0.0.1" in str(assignment)


async def wait_for_vms(folder, known):
    """The ledger has a VM of the one group, and a workload of another service account."""
    ledger = Ledger(FileDocument(StateDirectory(folder), "ledger.json"), lambda *_: True)
    for account, address in (("api", "10.0.0.1"), ("web", "10.0.0.2")):
        identity, node = f"spiffe://td/ns/shop/sa/{account}", f"sidecar~{address}~vm.shop~shop.svc"
        ledger.note_leaf(WorkloadInstance(identity, "", node), Leaf(1, 1, 2, "root", frozenset()))
    spec = SimpleNamespace(template=SimpleNamespace(service_account="api"))
    groups = {WORKLOAD_GROUP.key("shop", "api"): SimpleNamespace(spec=spec)}
    registry = SimpleNamespace(cluster=None, version=Watched(1), groups=groups)
    vms = ReturningVms(ledger, registry, known)
    async with asyncio.timeout(20):
        await first_of(vms.are_back.wait(), vms.run())


async def test_it_waits_only_for_the_workloads_of_a_group(tmp_path, monkeypatch):
    monkeypatch.setattr(returning_vms, "_LONGEST_WAIT_SECONDS", 3600)
    answers = [{Vm("shop", "api", "10.0.0.1")}, {Vm("shop", "web", "10.0.0.1")}, set()]

    await wait_for_vms(tmp_path, answers.pop)

    assert not answers


async def test_a_vm_that_has_left_does_not_hold_proxies_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(returning_vms, "_LONGEST_WAIT_SECONDS", 0.1)

    await wait_for_vms(tmp_path, set)
