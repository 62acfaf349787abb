"""The status of Ingresses and BackendTLSPolicies, on a real API server."""

import pytest

from meshpass_istiod.kube import kinds
from meshpass_istiod.sources.claim_record import PLACE, ClaimRecord
from meshpass_istiod.storage.documents import ClusterDocument
from tests.istiod.controllers.resources import reasons
from tests.istiod.translate.gateway_api.gateways import gateway, listener, route
from tests.istiod.translate.gateway_api.test_backend_tls import policy
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.ingress.ingresses import LABELS, ingress, path, rule
from tests.support import chart, pki
from tests.support.cluster import Cluster, ClusterIstiod, core, path_of, service
from tests.support.crds import install_gateway_crds

pytestmark = pytest.mark.system


def test_statuses_follow_their_causes_and_leave_other_controllers_alone(world):
    cluster, shop = Cluster(world), rule("shop.example", path("/", "web"))
    cluster.create_namespace("shop")
    cluster.apply(*chart.render("ConfigMap"), service("web"))
    own = service("gateway", "istio-system", selector=LABELS, type="LoadBalancer")
    items = {name: ingress(name, shop, of_class=name) for name in ("meshpass", "istio", "nginx")}
    cluster.apply(own, *items.values())
    istios = cluster.create_pod("istio-system", "a", "a", labels={"app": "istiod"})

    def place(item):
        return f"{path_of(item)}/{item['metadata']['name']}"

    def balancer(ip):
        return {"loadBalancer": {"ingress": [{"ip": ip}]}}

    def addresses():
        found = (cluster.get(place(item))["status"]["loadBalancer"] for item in items.values())
        return [[entry["ip"] for entry in item.get("ingress", ())] for item in found]

    for item, ip in ((own, "192.0.2.1"), (items["nginx"], "192.0.2.9")):
        cluster.call("PATCH", f"{place(item)}/status", {"status": balancer(ip)})
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()

    def until(observe):
        istiod.until(observe, within=60)

    until(lambda: addresses() == [["192.0.2.1"], [], ["192.0.2.9"]])
    cluster.call("DELETE", kinds.PODS.path("istio-system", istios["metadata"]["name"]))
    cluster.call("PATCH", f"{place(own)}/status", {"status": balancer("192.0.2.2")})
    until(lambda: addresses() == [["192.0.2.2"], ["192.0.2.2"], ["192.0.2.9"]])
    cluster.call("PATCH", place(items["meshpass"]), {"spec": {"ingressClassName": "nginx"}})
    until(lambda: addresses() == [[], ["192.0.2.2"], ["192.0.2.9"]])

    def updates():
        return sum(n for name, n in istiod.metrics().items() if 'type="config"' in name)

    before = updates()
    cluster.call("PATCH", place(items["nginx"]), {"spec": {"rules": [rule("a", path("/", "a"))]}})
    cluster.call("PATCH", f"{place(own)}/status", {"status": balancer("192.0.2.3")})
    until(lambda: addresses()[1] == ["192.0.2.3"])
    assert updates() == before > 0

    def claimants():
        found = cluster.get(kinds.CONFIG_MAPS.path("istio-system", PLACE.name)) or {}
        record = ClaimRecord.decode(ClusterDocument(None, "", PLACE).content_of(found), "")
        return record and {namespace for namespace, _ in record.times}

    until(lambda: claimants() == {"shop"})  # the chart's role lets istiod keep the record

    install_gateway_crds(cluster)
    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop"])
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))
    cluster.apply(gateway(listener("http")), route("web"), secured := policy("web"))

    def ancestors():
        found = cluster.get(place(secured))
        entries, generation = (
            found.get("status", {}).get("ancestors", ()),
            found["metadata"]["generation"],
        )
        return {x["ancestorRef"]["name"]: reasons(x, generation).get("Accepted") for x in entries}

    until(lambda: ancestors() == {"edge": "!NoValidCACertificate"})
    roots = {"ca.crt": pki.pem_of(edge.PUBLIC_CA.root).decode()}
    cluster.apply(core("ConfigMap", "ca", "shop", data=roots))
    until(lambda: ancestors() == {"edge": "Accepted"})
    cluster.call("PATCH", place(secured), {"spec": {"validation": {"hostname": "*"}}})
    until(lambda: ancestors() == {"edge": "!Invalid"})
    cluster.delete(route("web"))
    until(lambda: ancestors() == {})
