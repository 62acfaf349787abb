"""Replicas that lose the API server, or the right to write, and a namespace that refuses writes."""

import json

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.ca.rotation import orders
from meshpass_istiod.kube import kinds
from tests.istiod.ca.keys.cluster_mesh import until_unready
from tests.istiod.ca.rotation.commands import Operator
from tests.support import chart, pki, xds
from tests.support.cable import Cable
from tests.support.calls import bearer, refusal, sign
from tests.support.jwt_svids import sign_jwt
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.system

QUICKLY = {"MESHPASS_STALE_AFTER": "2s", "MESHPASS_LEASE_DURATION": "3s"}


def on_a_cable(mesh, name):
    cluster, istiod = mesh.cluster, mesh.istiod(POD_NAME=name, **QUICKLY)
    cable, token = mesh.world.keep(Cable(cluster.port)), cluster.istiod_token(istiod.environment())
    kubeconfig = cluster.write_kubeconfig(istiod.folder / "by-cable", token, cable.port)
    istiod.command.append(f"--kubeconfig={kubeconfig}")
    return istiod.start().ready(), cable


def stale_duties(istiod):
    metrics = istiod.metrics()
    return [x for x in ("watch", "lease", "write") if metrics[f'meshpass_stale{{duty="{x}"}}']]


def status(mesh):
    where = "-n", mesh.namespace, "--kubeconfig", mesh.cluster.kubeconfig
    result = run("meshpass", "status", "--json", *where)
    return result.returncode, "\n".join(json.loads(result.stdout)["errors"])


def test_a_stale_replica_drains_only_while_another_is_current(world, mesh):
    two, second_cable = on_a_cable(mesh, "two")
    mesh.until_healthy(two)
    one, first_cable = on_a_cable(mesh, "one")
    mesh.until_healthy(one)
    token = one.token()
    stream = world.keep(xds.Stream(one.channel(), headers=bearer(token)))
    stream.subscribe(type_urls.CLUSTER)
    stream.receive()

    first_cable.unplug()
    until_unready(one, "stale, and another replica is current: ")
    assert stream.receive() is None
    assert one.metrics()['meshpass_xds_moved_streams{reason="stale"}'] == 1
    one.until(lambda: {"watch", "lease"} <= set(stale_duties(one)))
    assert not stale_duties(two)

    second_cable.unplug()
    two.until(lambda: stale_duties(two))
    assert [item.readiness().status for item in (one.ready(), two)] == [200, 200]
    assert sign(one, token)

    first_cable.plug()
    until_unready(two, "cannot watch")
    one.until(lambda: mesh.leader() == one.address)
    second_cable.plug()
    two.ready().wait_for_log("is current again")


def test_a_role_that_lacks_the_newer_objects_serves_on_and_says_so(world, mesh):
    """It still counts as current, or a rolling upgrade would drain each new replica."""
    other, cable = on_a_cable(mesh, "other")
    mesh.until_healthy(other)
    istiod = mesh.istiod(POD_NAME="limited", **QUICKLY)
    newer = {"meshpass-jwt-keys", "meshpass-join-tokens", "meshpass-federation"}
    for role in chart.permissions(istiod.environment()):
        if rules := [
            x for x in role.get("rules", ()) if newer.isdisjoint(x.get("resourceNames", ()))
        ]:
            mesh.grant("limited", rules, everywhere=role["kind"] == "ClusterRole")
    entry = {
        "trustDomains": ["west.example"],
        "spiffeBundleUrl": f"https://127.0.0.1:{free_port()}",
    }
    save(settings := istiod.folder / "federated.json", json.dumps({"caCertificates": [entry]}))
    istiod.command += [f"--kubeconfig={mesh.kubeconfig_of('limited')}", f"--meshConfig={settings}"]
    token = istiod.start().ready().token()

    for name in ("meshpass-jwt-keys", "meshpass-federation"):
        mesh.until_problem(istiod, f'"{name}" is forbidden')
    istiod.until(lambda: "watch" in stale_duties(istiod))
    cable.unplug()
    until_unready(other, "stale, and another replica is current: ")

    stream = world.keep(xds.Stream(istiod.channel(), headers=bearer(token)))
    stream.subscribe(type_urls.CLUSTER)
    assert stream.receive()
    assert sign(istiod, token)
    assert istiod.readiness().status == 200
    said = refusal(sign_jwt, istiod, "reports", token=token)
    assert said.startswith("UNAVAILABLE: istiod has no JWT key yet: ")
    assert "meshpass-jwt-keys" in said


def test_a_replica_that_may_not_report_is_named_and_serves_on(world, mesh):
    """With no report, the command does not even know whom to ask."""
    path = kinds.CONFIG_MAPS.path(mesh.namespace)
    mesh.cluster.call("POST", path, {"metadata": {"name": "meshpass-ca-status"}, "immutable": True})
    istiod = mesh.istiod(POD_NAME="one", **QUICKLY)
    ports = {"meshpass-istiod": [istiod.http_port]}
    prometheus = world.keep(Prometheus(world.new_folder("prometheus"), ports=ports)).start()

    istiod.start().ready().wait_for_log("is stale")
    code, errors = status(mesh)

    assert (code, stale_duties(istiod), istiod.readiness().status) == (3, ["write"], 200)
    assert "a write has been failing for over 2s (cannot write the ConfigMap meshpass-ca-" in errors
    assert mesh.status().returncode != 0
    firing = 'ALERTS{alertname="MeshpassIstiodStale", alertstate="firing"}'
    prometheus.ready().until(lambda: prometheus.query(firing, "duty") == {"write": 1}, within=60)


def test_a_namespace_that_cannot_be_written_holds_a_rotation_and_drains_nobody(world, mesh):
    ca = Operator(world, "-n", mesh.namespace, "--kubeconfig", mesh.cluster.kubeconfig)
    mesh.cluster.create_namespace(locked := f"{mesh.namespace}-locked")
    leader = mesh.istiod(POD_NAME="one", **QUICKLY).start().ready()
    mesh.until_published(old := leader.root_pem, locked)
    mesh.istiod(POD_NAME="two", **QUICKLY).start().ready()
    mesh.cluster.apply(mesh.config_map(locked) | {"immutable": True})

    def waiting():
        return " ".join(mesh.status().stdout.split())

    ca("rotate")
    leader.wait_for_log("is stale")
    leader.until(lambda: "the root ConfigMap is out of date in 1 namespace" in waiting())
    assert f"the namespace {locked} cannot be written: the API server answered 422" in waiting()
    assert "is stale: a write has been failing" in waiting()
    assert ca.progress()["rotation"]["step"] == "spreading"
    shown = ca("rotate", "--wait", "--force")

    assert f"the root ConfigMap in the namespace {locked}" in shown
    [new] = pki.certificates_in(mesh.files()["ca-cert.pem"])
    assert pki.certificates_in(mesh.published("default")) == [new] != pki.certificates_in(old)

    # Only the leader reads an order, so the other looks current while it would fail as well.
    path = kinds.SECRETS.path(mesh.namespace, orders.PLACE.name)
    mesh.cluster.apply(mesh.cluster.get(path) | {"stringData": {orders.PLACE.key: "damaged"}})
    leader.wait_for_log("cannot drive a rotation")
    mesh.cluster.delete(mesh.config_map(locked))
    leader.wait_for_log("is stale: .*cannot drive a rotation")
    assert (status(mesh)[0], leader.readiness().status) == (3, 200)
    assert "goes unready" not in leader.log
