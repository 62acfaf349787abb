"""A real API server as istiod's source, with exactly the permissions that the chart gives."""

import json
import re
from contextlib import closing

import pytest
from grpc import StatusCode

from meshpass._internal.xds import type_urls
from meshpass_istiod.kube import kinds
from tests.istiod.ca.keys.cluster_mesh import until_unready
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.check import checking
from tests.istiod.check.checking import assert_says, lines
from tests.istiod.translate.authz.lab import operation, policy
from tests.support import chart, manifests, xds
from tests.support.cluster import Cluster, ClusterIstiod, core, endpoint_slice, path_of, service
from tests.support.crds import KINDS, crd, install_crds
from tests.support.extensions import invalid_filter, patch, waived, wasm_plugin
from tests.support.manifests import manifest, mtls
from tests.support.observer import Observer, report_health
from tests.support.waiting import until

pytestmark = pytest.mark.system

ENTRIES = kinds.Kind("networking.istio.io/v1", "workloadentries")


@pytest.fixture(scope="module")
def cluster(shared_world):
    cluster = Cluster(shared_world)
    install_crds(cluster, *KINDS.keys() - {"ServiceEntry"})
    return cluster


def replica(world, cluster):
    folder = world.new_folder("istiod")
    return world.keep(ClusterIstiod(folder, cluster, PILOT_WORKLOAD_ENTRY_GRACE_PERIOD="200ms"))


@pytest.fixture(scope="module")
def istiod(shared_world, cluster):
    return replica(shared_world, cluster).start().ready()


def observer(istiod, namespace, **labels):
    istiod.cluster.create_namespace(namespace, **labels)
    return Observer(istiod, namespace)


def entry_for(name, namespace):
    item = manifests.service(name, 80)
    item["metadata"]["namespace"] = namespace
    return item


def test_endpoints_follow_slices_pods_and_nodes(cluster, istiod):
    mesh, host = observer(istiod, "flow"), "api.flow.svc.cluster.local"
    cluster.apply(service("api", "flow"), endpoint_slice("api", {"10.0.0.1": "a"}, "flow"))
    until(lambda: host in mesh.hosts())
    assert mesh.endpoints(host) == {}

    cluster.create_pod("flow", "a", "api", "10.0.0.1", {"app": "api"})
    until(lambda: mesh.endpoints(host) == {"10.0.0.1": ""})

    binding = core("Binding", "a", "flow", target={"name": "node"})
    cluster.call("POST", f"{kinds.PODS.path('flow', 'a')}/binding", binding)
    cluster.apply(core("Node", "node", None, {"topology.kubernetes.io/region": "eu"}))
    until(lambda: mesh.endpoints(host) == {"10.0.0.1": "eu"})

    cluster.delete(service("api", "flow"))
    until(lambda: host not in mesh.hosts())


def test_a_crd_may_come_late_change_its_version_and_go(cluster, istiod):
    mesh = observer(istiod, "late")
    istiod.apply(manifests.service("filed", 80))

    install_crds(cluster, "ServiceEntry", served=("v1alpha3",))
    cluster.apply(entry_for("old", "late") | {"apiVersion": "networking.istio.io/v1alpha3"})
    until(lambda: mesh.hosts() >= {"old.shop.mesh", "filed.shop.mesh"})

    install_crds(cluster, "ServiceEntry", served=("v1",))
    cluster.apply(entry_for("new", "late"))
    until(lambda: mesh.hosts() >= {"old.shop.mesh", "new.shop.mesh"})

    cluster.delete(crd("ServiceEntry"))
    until(lambda: not mesh.hosts() & {"old.shop.mesh", "new.shop.mesh"})
    assert "filed.shop.mesh" in mesh.hosts()
    assert istiod.readiness().status == 200


def test_a_bad_policy_keeps_its_last_good_version_or_else_denies(cluster, istiod):
    mesh = observer(istiod, "policy")
    permissive = mesh.inbound()
    cluster.apply(mtls("STRICT", namespace="policy"))
    strict = until(lambda: (found := mesh.inbound()) != permissive and found)

    cluster.apply(mtls("OFF", namespace="policy"))
    istiod.wait_for_log("the cluster: PeerAuthentication policy/default: spec.mtls.mode.*last good")
    assert mesh.inbound() == strict

    cluster.apply(manifest("AuthorizationPolicy", "rules", "policy", rulez=[]))
    istiod.wait_for_log("AuthorizationPolicy policy/rules.* is denied")
    [placeholder] = xds.bodies(mesh.ask(type_urls.FILTERS, "http-deny"))
    assert b"invalid AuthorizationPolicy rules" in placeholder.value


def test_a_kind_that_is_not_honoured_is_reported(cluster, istiod):
    # With no phase, a WasmPlugin would deny the whole mesh for the tests that follow.
    cluster.apply(wasm_plugin("extra", "istio-system", phase="STATS"))

    istiod.wait_for_log("WasmPlugin istio-system/extra.*not a supported kind")


def deny_placeholders(mesh):
    [found] = xds.bodies(mesh.ask(type_urls.FILTERS, "http-deny"))
    return re.findall(r"policy\[(.*?)]", found.value.decode(errors="ignore"))


def test_a_guarding_extension_denies_until_it_is_waived(cluster, istiod):
    mesh = observer(istiod, "guarded")
    items = [
        invalid_filter(patch(), namespace="guarded"),
        wasm_plugin("a", "guarded", phase="AUTHN"),
    ]
    cluster.apply(*items)
    until(lambda: len(deny_placeholders(mesh)) == 2)

    cluster.apply(waived(items[0]))
    until(lambda: deny_placeholders(mesh) == ["unsupported WasmPlugin a"])
    cluster.apply(items[0])
    cluster.delete(items[1])
    until(lambda: deny_placeholders(mesh) == ["unsupported EnvoyFilter gate"])


def test_the_check_finds_what_would_be_denied(cluster):
    cluster.create_namespace("checked")
    relabelled = manifest("Sidecar", "b", "checked", outboundTrafficPolicy={})
    relabelled["metadata"]["labels"] = {"istio.io/rev": "old"}
    items = [
        wasm_plugin("a", "checked", phase="AUTHZ"),
        manifest("Sidecar", "a", "checked", egres=[]),
        relabelled,
        policy("DENY", operation(methods=["delete"]), namespace="checked"),
    ]
    cluster.apply(*items)

    found = lines(options=["--kubeconfig", cluster.kubeconfig])

    assert_says(
        [line for line in found if " checked/" in line],
        ("error", "WasmPlugin checked/a", "ports that it matches are denied"),
        ("error", "Sidecar checked/a", "traffic from the workloads that it selects is denied"),
        ("warning", "Sidecar checked/b", "still applies"),
        ("error", "AuthorizationPolicy checked/deny", "can never match"),
    )


def test_an_object_nested_past_the_limit_is_refused_alone(cluster, istiod, monkeypatch):
    item = manifest("Sidecar", "deep", "istio-system", egress="DEEP")
    text = json.dumps(item).replace('"DEEP"', "[" * 2000 + '"]\\""' + "]" * 2000)
    with monkeypatch.context() as patched:
        patched.setattr(json, "dumps", lambda _: text)  # it cannot nest that far itself
        assert cluster.request("POST", path_of(item), item)[0] == 201

    istiod.wait_for_log("Sidecar istio-system/deep: nested deeper than the limit of 64")
    cluster.delete(item)  # it closes the whole mesh meanwhile
    istiod.until(lambda: not deny_placeholders(Observer(istiod, "istio-system")))


def test_discovery_selectors_hide_services_and_lift_no_policy(cluster, istiod):
    outside, host = observer(istiod, "outside"), "api.outside.svc.cluster.local"
    observer(istiod, "inside", mesh="yes")
    cluster.create_pod("outside", "a", "api", "10.0.1.1")
    settings = {"discoverySelectors": [{"matchLabels": {"mesh": "yes"}}]}
    cluster.apply(service("api", "outside"), service("api", "inside"))
    until(lambda: host in outside.hosts())

    cluster.apply(core("ConfigMap", "istio", "istio-system", data={"mesh": json.dumps(settings)}))
    until(lambda: host not in outside.hosts())
    assert "api.inside.svc.cluster.local" in outside.hosts(account="api", pod="a")
    permissive = outside.inbound()
    cluster.apply(mtls("STRICT", namespace="outside"))
    until(lambda: outside.inbound() != permissive)
    invalid = manifest("Sidecar", "default", "outside", outboundTraficPolicy={})
    cluster.apply(invalid)
    until(lambda: not outside.hosts())
    earlier = checking.istiod()
    earlier["metadata"]["labels"] = {"app": "istiod", "app.kubernetes.io/version": "0.1.0"}
    cluster.apply(invalid | {"spec": {}}, earlier)
    found = lines(options=["--kubeconfig", cluster.kubeconfig])
    assert_says([x for x in found if "Sidecar outside/" in x], ("warning", "it applies after"))

    cluster.create_namespace("outside", mesh="yes")
    until(lambda: host in outside.hosts())
    cluster.apply(core("ConfigMap", "istio", "istio-system", data={"mesh": "{}"}))


class Fleet(Observer):
    """A namespace with a group of VMs behind a Service."""

    def __init__(self, istiod, namespace):
        super().__init__(istiod, namespace)
        self.host = f"vm.{namespace}.svc.cluster.local"
        istiod.cluster.create_namespace(namespace)
        istiod.cluster.apply(self.group(), service("vm", namespace))
        until(lambda: self.host in self.hosts())

    def group(self, **labels):
        template = {"labels": {"app": "vm"} | labels}
        return manifest("WorkloadGroup", "vms", self.namespace, template=template)

    def entry(self, address):
        return self.istiod.cluster.get(ENTRIES.path(self.namespace, f"vms-{address}"))

    def controller(self, address):
        return self.entry(address)["metadata"]["annotations"]["istio.io/workloadController"]


def test_a_vm_is_registered_with_its_health_and_removed_after_it_leaves(cluster, istiod):
    fleet, address = Fleet(istiod, "vms"), "10.1.0.1"
    node = {"AUTO_REGISTER_GROUP": "vms", "PROXY_CONFIG": {"readinessProbe": {}}}

    def health():
        conditions = fleet.entry(address).get("status", {}).get("conditions", ())
        return [(item["status"], item["message"]) for item in conditions]

    with closing(fleet.join("vm", address, LABELS={"own": "claim"}, **node)) as vm:
        entry = fleet.entry(address)
        assert entry["spec"] == {
            "address": address,
            "labels": {"app": "vm"},
            "serviceAccount": "vm",
        }
        assert entry["metadata"]["ownerReferences"][0]["name"] == "vms"
        assert not fleet.endpoints(fleet.host)
        report_health(vm, "refused")
        until(lambda: health() == [("False", "refused")])
        report_health(vm)
        until(lambda: fleet.endpoints(fleet.host))
        assert health() == [("True", "")]

        cluster.apply(fleet.group(version="v2"))
        until(lambda: fleet.entry(address)["spec"]["labels"].get("version") == "v2")
        assert fleet.refusal("other", address, **node).code() == StatusCode.PERMISSION_DENIED

    until(lambda: not fleet.entry(address))


def test_a_revoked_vm_is_no_endpoint_and_cannot_register_again(world, cluster, istiod):
    fleet, node = Fleet(istiod, "revoked"), {"AUTO_REGISTER_GROUP": "vms"}
    ca = Operator(world, "--kubeconfig", cluster.kubeconfig)
    world.keep(fleet.join("vm", "10.3.0.1", **node))
    until(lambda: fleet.endpoints(fleet.host))

    ca("revoke", "--identity", "cluster.local/ns/revoked/sa/vm")

    until(lambda: not fleet.endpoints(fleet.host), within=5)
    assert fleet.refusal("vm", "10.3.0.2", **node).code() == StatusCode.PERMISSION_DENIED
    assert not fleet.entry("10.3.0.2")
    ca("revoke", "--undo", "--identity", "cluster.local/ns/revoked/sa/vm")


def test_replicas_hand_a_vm_over_and_clean_up_after_a_dead_one(world, cluster, istiod):
    fleet, node = Fleet(istiod, "replicas"), {"AUTO_REGISTER_GROUP": "vms"}
    second = Observer(replica(world, cluster).start().ready(), "replicas")
    stays = world.keep(fleet.join("vm", "10.2.0.1", **node))
    made = fleet.entry("10.2.0.1")["metadata"]["uid"]

    with closing(fleet.join("vm", "10.2.0.2", **node)):
        world.keep(second.join("vm", "10.2.0.2", **node))
        until(lambda: fleet.controller("10.2.0.2").endswith(second.istiod.address))
    assert second.endpoints(fleet.host).keys() == {"10.2.0.1", "10.2.0.2"}
    second.istiod.kill()

    until(lambda: not fleet.entry("10.2.0.2"))
    assert fleet.entry("10.2.0.1")["metadata"]["uid"] == made
    assert stays.call.is_active()


def test_policies_outlast_the_api_server_and_none_is_missed_at_a_start(world, cluster, istiod):
    mesh = observer(istiod, "outage")
    permissive = mesh.inbound()
    cluster.apply(mtls("STRICT", namespace="outage"))
    strict = until(lambda: (found := mesh.inbound()) != permissive and found)
    held = world.keep(mesh.connect())
    held.subscribe(type_urls.LISTENER)
    held.receive()

    cluster.server.kill()
    late = replica(world, cluster).start()
    until_unready(late, "have not been listed yet")
    cluster.start()

    assert Observer(late.ready(), "outage").inbound() == strict
    cluster.apply(service("after", "outage", ports=[{"name": "http", "port": 4321}]))
    assert b"4321" in held.receive().SerializeToString()  # and nothing was sent before it


def test_nothing_is_served_while_policies_cannot_be_listed(world, cluster):
    (role,) = chart.render("ClusterRole")
    rules = [rule for rule in role["rules"] if "security.istio.io" not in rule.get("apiGroups", ())]
    cluster.apply(role | {"rules": rules})
    mesh = Observer(replica(world, cluster).start())

    until_unready(mesh.istiod, "is forbidden")
    mesh.istiod.wait_for_log("signing as")
    assert mesh.refusal("web", "10.0.0.1").code() == StatusCode.UNAVAILABLE

    cluster.apply(role)
    mesh.istiod.ready()
