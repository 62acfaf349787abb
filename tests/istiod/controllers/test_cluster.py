"""Classes, deployed gateways and status, on a real API server with the chart's permissions."""

import json

import pytest

from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME
from meshpass_istiod.config.gateway_api.gateway_class import CONTROLLER_NAME
from meshpass_istiod.kube import kinds
from tests.istiod.controllers.resources import gateway, reasons, resource, route
from tests.support import chart, pki
from tests.support.cluster import Cluster, ClusterIstiod, core, path_of, service
from tests.support.crds import GATEWAY_GROUP, GATEWAY_KINDS, gateway_crd, install_gateway_crds

pytestmark = pytest.mark.system

OWNED = (kinds.SERVICE_ACCOUNTS, kinds.SERVICES, kinds.DEPLOYMENTS)
NAME = "edge-meshpass"
LEASE = kinds.LEASES.path("istio-system", "meshpass-gateways")
THEIRS = {"type": "example.com/Scanned", "status": "True", "reason": "Clean", "message": ""}
THEIRS["lastTransitionTime"] = "2026-01-01T00:00:00Z"


class Site:
    """Its istiod started before the CRDs were installed, and beside a pod of Istio's."""

    def __init__(self, world):
        self.world, self.cluster = world, Cluster(world)
        policy = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
        self.cluster.apply(*chart.render("ConfigMap", *policy))
        access = chart.render("ClusterRole", "ClusterRoleBinding", credentialNamespaces=["*"])
        self.cluster.apply(*(item for item in access if "credentials" in item["metadata"]["name"]))
        self.istios = self.cluster.create_pod("istio-system", "a", "a", labels={"app": "istiod"})
        self.istiod = self.replica()
        self.lease_without_crds = self.cluster.get(LEASE)
        install_gateway_crds(self.cluster)

    def replica(self, **variables):
        variables = {"REVISION": "default", "MESHPASS_LEASE_DURATION": "8s"} | variables
        made = ClusterIstiod(self.world.new_folder("istiod"), self.cluster, **variables)
        return self.world.keep(made).start().ready()

    def until(self, observe):
        return self.istiod.until(observe, within=60)

    def apply(self, *items):
        for namespace in {item["metadata"].get("namespace") for item in items} - {None}:
            if not self.cluster.get(kinds.NAMESPACES.path(name=namespace)):
                self.cluster.create_namespace(namespace)
        for item in items:  # a patch, as a write of status would make a replacement conflict
            if found := self.read(item):
                removed = dict.fromkeys(found.get("spec", ()))
                self.cluster.call("PATCH", self.path(item), {"spec": removed | item["spec"]})
            else:
                self.cluster.apply(item)
        return items[0]

    def path(self, item):
        return f"{path_of(item)}/{item['metadata']['name']}"

    def read(self, item):
        return self.cluster.get(self.path(item))

    def owned(self, namespace, name=NAME):
        return [self.cluster.get(kind.path(namespace, name)) for kind in OWNED]

    def until_deployed(self, namespace, name=NAME):
        return self.until(lambda: all(found := self.owned(namespace, name)) and found)

    def until_status(self, item, **expected):
        def has_them():
            found = self.read(item) or {"metadata": {}}
            status, generation = found.get("status", {}), found["metadata"].get("generation")
            return reasons(status, generation).items() >= expected.items() and status

        return self.until(has_them)

    def until_parents(self, item, **expected):
        """`expected` maps the name of each parent in our entries to some of its reasons."""

        def has_them():
            found = self.read(item)
            entries = found.get("status", {}).get("parents", [])
            ours = {
                entry["parentRef"]["name"]: reasons(entry, found["metadata"]["generation"])
                for entry in entries
                if entry["controllerName"] == CONTROLLER_NAME
            }
            is_met = all(ours.get(x, {}).items() >= some.items() for x, some in expected.items())
            return is_met and ours.keys() == expected.keys() and found

        return self.until(has_them)

    def assign(self, namespace, ip, name=NAME):
        status = {"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}}
        self.cluster.call("PATCH", f"{kinds.SERVICES.path(namespace, name)}/status", status)

    def catch_up(self, namespace):
        """Returns once the leader has acted on a change that came after all others."""
        self.until_status(self.apply(gateway(namespace, name="last")), Accepted="Accepted")
        self.until_deployed(namespace, "last-meshpass")


def gateway_class(name, controller=CONTROLLER_NAME):
    return resource("GatewayClass", name, None, controllerName=controller)


def parent_entry(name, controller):
    reference = {"group": GATEWAY_GROUP, "kind": "Gateway", "name": name}
    return {"parentRef": reference, "controllerName": controller, "conditions": [THEIRS]}


def message_of(status, condition):
    return next(item["message"] for item in status["conditions"] if item["type"] == condition)


@pytest.fixture(scope="module")
def site(shared_world):
    return Site(shared_world)


def test_classes_follow_their_crd_and_istios_name_waits_for_istio_to_go(site):
    status = site.until_status(gateway_class("meshpass"), Accepted="Accepted")
    assert {"name": "HTTPRoute"} in status["supportedFeatures"]
    assert (site.lease_without_crds, site.read(gateway_class("istio"))) == (None, None)

    site.cluster.delete(site.istios)
    site.until_status(gateway_class("istio"), Accepted="Accepted")


def test_a_gateway_gets_its_own_objects_and_they_follow_it(site):
    extra = {"labels": {"team": "a", "old": "a"}, "annotations": {"note": "a"}}
    edge = site.apply(gateway("own", infrastructure=extra))
    account, exposed, deployment = site.until_deployed("own")
    for item in (account, exposed, deployment):
        assert item["metadata"]["ownerReferences"][0]["uid"] == site.read(edge)["metadata"]["uid"]
    for item in (account, exposed, deployment, pod := deployment["spec"]["template"]):
        assert item["metadata"]["labels"].items() >= extra["labels"].items()
        assert item["metadata"]["annotations"]["note"] == "a"
    site.until_status(edge, Accepted="Accepted", Programmed="!AddressNotAssigned")

    site.assign("own", "192.0.2.1")
    site.until_status(edge, Programmed="!Pending")
    site.cluster.create_pod("own", "edge", NAME, "10.0.0.1", pod["metadata"]["labels"])
    status = site.until_status(edge, Programmed="Programmed")
    assert status["addresses"] == [{"type": "IPAddress", "value": "192.0.2.1"}]

    theirs = {"metadata": {"labels": {"theirs": "a"}}, "spec": {"replicas": 3}}
    site.cluster.call("PATCH", site.path(deployment), theirs)
    change = {"listeners": gateway("own", 80, 81)["spec"]["listeners"]}
    change["infrastructure"] = {"labels": {"old": None}}
    site.cluster.call("PATCH", site.path(edge), {"spec": change})
    site.until(lambda: "old" not in site.read(deployment)["metadata"]["labels"])
    first, second = site.read(exposed)["spec"]["ports"]
    assert (first, second["port"]) == (exposed["spec"]["ports"][0], 81)
    changed = site.read(deployment)
    assert (changed["spec"]["replicas"], changed["metadata"]["labels"]["theirs"]) == (3, "a")
    assert "old" not in changed["spec"]["template"]["metadata"]["labels"]

    site.cluster.delete(account)
    site.cluster.call("PATCH", site.path(exposed), {"spec": {"selector": {"app": "a"}}})
    site.until_deployed("own")
    site.until(lambda: site.read(exposed)["spec"]["selector"].get(GATEWAY_NAME) == "edge")


def test_an_object_that_the_gateway_does_not_own_is_left_alone(site):
    theirs = site.apply(core("ServiceAccount", NAME, "taken", {GATEWAY_NAME: "edge"}))
    before = site.read(theirs)

    status = site.until_status(site.apply(gateway("taken")), Programmed="!NoResources")
    assert f"the ServiceAccount {NAME} exists" in message_of(status, "Programmed")
    assert site.owned("taken") == [before, None, None]

    site.cluster.delete(theirs)
    site.until_deployed("taken")


def test_a_gateway_that_turns_to_an_existing_service_loses_its_own(site):
    site.apply(gateway("bound"), service("shared", "bound"))
    site.until_deployed("bound")
    site.cluster.create_pod("bound", "shared", "shared", "10.0.0.2", {"app": "shared"})
    address = {"type": "Hostname", "value": "shared.bound.svc.cluster.local"}

    edge = site.apply(gateway("bound", addresses=[address]))
    status = site.until_status(edge, Programmed="Programmed")
    assert (
        status["addresses"][0]["value"]
        == site.read(service("shared", "bound"))["spec"]["clusterIP"]
    )
    site.until(lambda: not any(site.owned("bound")))

    site.apply(gateway("bound", 81, addresses=[address]))
    status = site.until_status(edge, Programmed="!AddressNotUsable")
    assert message_of(status, "Programmed") == "the Service shared has no port 81"


def test_a_gateway_that_goes_to_another_class_loses_only_what_istiod_made(site):
    site.apply(gateway("moved"))
    account, *_ = site.until_deployed("moved")
    theirs = core("ServiceAccount", "theirs", "moved", {GATEWAY_NAME: "edge"})
    theirs["metadata"]["ownerReferences"] = account["metadata"]["ownerReferences"]
    site.apply(theirs)

    site.apply(gateway("moved", gatewayClassName="another"))
    site.until(lambda: not any(site.owned("moved")))
    assert site.read(theirs)


def test_a_requested_address_goes_to_the_load_balancer(site):
    edge = site.apply(gateway("static", addresses=[{"value": "192.0.2.7"}]))
    assert site.until_deployed("static")[1]["spec"]["loadBalancerIP"] == "192.0.2.7"
    site.until_status(edge, Programmed="!AddressNotUsable")

    site.assign("static", "192.0.2.7")
    site.until_status(edge, Programmed="!Pending")


def test_a_listeners_status_follows_its_secret(site):
    listener = {"name": "a", "port": 443, "protocol": "HTTPS"}
    listener["tls"] = {"certificateRefs": [{"name": "keys"}]}
    edge = site.apply(gateway("secure", listeners=[listener]))

    def resolved():
        (status,) = site.until_status(edge, Accepted="Accepted")["listeners"]
        return reasons(status, 1)["ResolvedRefs"]

    site.until(lambda: resolved() == "!InvalidCertificateRef")
    key = pki.new_key()
    chain = pki.pem_of(*pki.Authority().leaf("a.example", key=key).chain)
    fields = {"tls.crt": chain.decode(), "tls.key": pki.key_pem(key).decode()}
    site.apply(core("Secret", "keys", "secure", stringData=fields))
    site.until(lambda: resolved() == "ResolvedRefs")

    # The pod of a Service that a Gateway is bound to needs its own permission.
    site.apply(service("shared", "secure", ports=[{"name": "https", "port": 443}]))
    site.cluster.create_pod("secure", "shared", "shared", "10.0.0.3", {"app": "shared"})
    address = {"type": "Hostname", "value": "shared"}
    bound = site.apply(gateway("secure", name="bound", listeners=[listener], addresses=[address]))
    site.until_status(bound, Programmed="!Invalid", ResolvedRefs="!ListenersNotResolved")
    refusal = "the account shared may not get the Secret secure/keys"
    site.until(lambda: refusal in json.dumps(site.read(bound)["status"]["listeners"]))
    assert resolved() == "ResolvedRefs"

    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1"}
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["use"]}]
    subjects = [{"kind": "ServiceAccount", "name": "shared", "namespace": "secure"}]
    role = {"kind": "Role", "name": "keys"}
    site.apply(
        core("Role", "keys", "secure", rules=rules) | rbac,
        core("RoleBinding", "keys", "secure", subjects=subjects, roleRef=role) | rbac,
    )
    site.until_status(bound, Programmed="Programmed")


def test_status_keeps_what_others_wrote_and_causes_no_push(site):
    edge, web = site.apply(gateway("shared")), site.apply(route("shared", "edge", "other"))
    site.until_parents(web, edge={"Accepted": "Accepted", "ResolvedRefs": "!BackendNotFound"})
    site.until(
        lambda: site.until_status(edge, Accepted="Accepted")["listeners"][0]["attachedRoutes"] == 1
    )
    site.until_deployed("shared")
    site.apply(service("web", "shared"))
    site.until_parents(web, edge={"ResolvedRefs": "ResolvedRefs"})

    def updates():
        return {x: n for x, n in site.istiod.metrics().items() if 'type="config"' in x}

    before = updates()
    entry = parent_entry("other", "example.com/a")
    site.cluster.call("PATCH", f"{site.path(web)}/status", {"status": {"parents": [entry]}})
    site.cluster.call("PATCH", f"{site.path(edge)}/status", {"status": {"conditions": [THEIRS]}})
    assert entry in site.until_parents(web, edge={"Accepted": "Accepted"})["status"]["parents"]
    assert THEIRS in site.until_status(edge, Accepted="Accepted")["conditions"]
    assert before
    assert updates() == before

    site.apply(route("shared", "other"))
    assert site.until_parents(web)["status"]["parents"] == [entry]


def test_an_invalid_resource_is_not_accepted_and_says_why(site):
    site.apply(gateway("invalid"))
    web = site.apply(route("invalid", "edge", "other", hostnames=["192.0.2.1"]))
    typo = site.apply(gateway("invalid", name="typo", listenerz=[]))

    (entry,) = site.until_parents(web, edge={"Accepted": "!UnsupportedValue"})["status"]["parents"]
    assert "not a DNS name" in message_of(entry, "Accepted")
    assert "listenerz" in message_of(site.until_status(typo, Accepted="!Invalid"), "Accepted")
    assert not any(site.owned("invalid", "typo-meshpass"))


def test_a_listener_set_is_no_longer_accepted_once_its_gateway_has_gone(site):
    edge = site.apply(gateway("sets", allowedListeners={"namespaces": {"from": "Same"}}))
    spec = {"parentRef": {"name": "edge"}, "listeners": gateway("sets", 81)["spec"]["listeners"]}
    more = site.apply(resource("ListenerSet", "more", "sets", **spec))
    site.until_status(more, Accepted="Accepted")

    site.cluster.delete(edge)
    status = site.until_status(more, Accepted="!ParentNotAccepted", Programmed="!ParentNotAccepted")
    assert "sets/edge does not exist" in message_of(status, "Accepted")


def test_another_controllers_and_another_revisions_gateways_are_left_alone(site):
    site.cluster.create_namespace("blue", **{"istio.io/rev": "blue"})
    items = [
        site.apply(gateway_class("theirs", "example.com/a")),
        site.apply(gateway("blue")),
        site.apply(gateway("others", gatewayClassName="theirs")),
        site.apply(gateway("others", name="blue", labels={"istio.io/rev": "blue"})),
    ]
    web = site.apply(route("blue", "edge"))
    entry = parent_entry("edge", CONTROLLER_NAME)
    site.cluster.call("PATCH", f"{site.path(web)}/status", {"status": {"parents": [entry]}})

    site.catch_up("others")
    assert [reasons(site.read(item).get("status", {}), 1) for item in items] == [{}] * 4
    assert site.read(web)["status"]["parents"] == [entry]
    assert not any(site.owned("blue") + site.owned("others", "edge-theirs"))


def test_a_new_leader_starts_with_the_crds_and_rewrites_nothing(site):
    def status_writes():
        page = site.cluster.request("GET", "/metrics")[1].decode().splitlines()
        counted = (x for x in page if x.startswith("apiserver_request_total") and "PATCH" in x)
        return [line for line in counted if 'resource="httproutes"' in line]

    site.apply(gateway("handover"), web := route("handover", "edge"))
    site.until_parents(web, edge={"Accepted": "Accepted"})
    owned = site.until_deployed("handover")
    second, first = site.replica(), site.istiod
    site.catch_up("before")
    assert "created the" not in second.log
    before = status_writes()

    site.istiod = second
    first.stop()
    site.catch_up("after")
    assert (status_writes(), site.owned("handover")) == (before, owned)
    assert before


def test_the_crds_may_go_and_come_back(site):
    for item in map(gateway_crd, GATEWAY_KINDS):
        site.cluster.delete(item)
    site.until(lambda: "gateway.networking" not in json.dumps(site.cluster.get(kinds.CRDS.path())))
    assert site.istiod.readiness().status == 200

    install_gateway_crds(site.cluster)
    site.catch_up("again")


def test_with_the_switch_off_istiod_needs_no_permission_for_the_crds(site):
    values = {"revision": "off", "gatewayApi": {"enabled": False}}
    roles = ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
    site.cluster.apply(*chart.render(*roles, **values))

    istiod = site.replica(REVISION="off", PILOT_ENABLE_GATEWAY_API="false")
    assert "gateway" not in istiod.log
