"""The rarer signs of another control plane, and a rotation that one interrupts."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from meshpass._internal.clock import SystemClock
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.rotation.driver import Driver
from meshpass_istiod.ca.rotation.neighbours import Neighbours
from meshpass_istiod.ca.rotation.progress import Progress
from meshpass_istiod.ca.steady_clock import SteadyClock
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.kubeconfig import load_context
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from tests.e2e.replicas.test_revisions import ISTIOD, istiods_service, operator
from tests.support import pki
from tests.support.cluster import core

OURS, OTHER = (Issuer.self_signed("cluster.local", time.time(), pki.DAY) for _ in range(2))
ISTIOS = ISTIOD | {"operator.istio.io/component": "Pilot"}


def seen_from(mesh, kubeconfig=None):
    """By the default revision, in the pod istiod-0."""

    async def look():
        api = Api(load_context(kubeconfig or mesh.cluster.kubeconfig))
        cluster, keys = Cluster(api, mesh.namespace), SimpleNamespace(roots=Watched(OURS.roots))
        reports = ReplicaStatusStore(api, mesh.namespace, SystemClock()).reports
        neighbours = Neighbours(cluster, keys, reports, "default", "istiod-0", SystemClock())
        try:
            return await first_of(cluster.run(), neighbours.look())
        finally:
            await api.close()

    return " ".join(asyncio.run(look()))


@pytest.mark.system
def test_istios_labels_mark_another_unless_this_pod_has_them(mesh, cluster):
    cluster.apply(service := istiods_service(mesh.namespace))
    assert not seen_from(mesh)
    service["metadata"]["labels"] = ISTIOS
    cluster.apply(service)
    assert f"Service {mesh.namespace}/istiod" in seen_from(mesh)
    cluster.create_pod(mesh.namespace, "istiod-0", "istiod", labels=ISTIOS)
    assert not seen_from(mesh)


@pytest.mark.system
def test_istio_in_its_usual_namespace_counts_unless_it_has_another_root(world, mesh, cluster):
    def publish(issuer):
        data = {"root-cert.pem": issuer.roots_pem.decode()}
        cluster.apply(core("ConfigMap", "istio-ca-root-cert", mesh.namespace, data=data))

    cluster.create_pod("tenant", "pretender", "web", labels=ISTIOD | {"istio.io/rev": "x"})
    assert not seen_from(mesh)
    world.cleanup.callback(cluster.delete, cluster.apply(istiods_service("istio-system")))
    assert "Service istio-system/istiod" in seen_from(mesh)
    publish(OURS)
    assert "Service istio-system/istiod" in seen_from(mesh)
    publish(OTHER)
    assert not seen_from(mesh)


@pytest.mark.system
def test_what_cannot_be_read_counts_as_sharing(mesh):
    resources = ["pods", "services", "serviceaccounts", "namespaces"]
    rules = [{"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}]
    mesh.grant("limited", rules, everywhere=True)
    assert "403" in seen_from(mesh, mesh.kubeconfig_of("limited"))


@pytest.mark.parametrize(
    ("wish", "is_shared", "step"),
    [
        (None, True, Step.SPREADING),
        (None, False, Step.DONE),
        ("force", True, Step.DONE),
        ("abort", True, Step.DONE),
    ],
)
async def test_a_rotation_stands_still_when_another_turns_up(wish, is_shared, step):
    now = time.time()
    begun = Keyring(OURS).begin(OTHER, now).advance(now)
    keyring = Watched({"force": begun.forced(), "abort": begun.abort(now), None: begun}[wish])

    async def change(changed):
        keyring.set(changed(keyring.value))

    async def reports():
        return [Progress.of(keyring.value, {}, is_settled=True)]

    async def look():
        return ("Istio",) if is_shared else ()

    source, neighbours = (
        SimpleNamespace(change=change),
        SimpleNamespace(found=(), look=look, ready_replicas=set),
    )
    driver = Driver(source, None, reports, None, 0, SteadyClock(SystemClock()), neighbours)
    for _ in Step:
        await driver._move(keyring.value)

    assert keyring.value.step is step


@pytest.mark.system
def test_a_rotation_waits_for_a_ready_pod_that_does_not_report(mesh, cluster):
    ca = operator(mesh)
    for number in (0, 1):
        cluster.create_pod(
            mesh.namespace, f"istiod-{number}", "istiod", f"10.1.0.{number + 1}", ISTIOD
        )
    mesh.istiod(POD_NAME="istiod-0").start().ready()

    command = ca.start("rotate", "--wait")

    ca.until_held_up("announcing", "^istiod istiod-1 is ready, and has stopped reporting$")
    cluster.delete(core("Pod", "istiod-1", mesh.namespace))
    assert command.exit_status(60) == 0
