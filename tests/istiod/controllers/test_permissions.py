"""What users see while istiod lacks each permission, on a real API server."""

from contextlib import closing

import pytest

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secrets import certificates_in
from meshpass._internal.xds.withdrawal import is_placeholder
from tests.istiod.controllers.resources import reasons
from tests.istiod.controllers.test_cluster import message_of
from tests.istiod.credentials.test_credentials import pair, secret
from tests.istiod.translate.gateway_api.gateways import (
    OWN_PODS,
    gateway,
    listener,
    route,
    terminating,
)
from tests.istiod.translate.gateway_api.test_backend_tls import policy
from tests.istiod.translate.ingress.ingresses import LABELS, ingress, path, rule, tls
from tests.support import chart, xds
from tests.support.calls import bearer
from tests.support.cluster import Cluster, ClusterIstiod, path_of, service
from tests.support.crds import install_gateway_crds

pytestmark = pytest.mark.system

KEYS = "kubernetes://secret:shop/keys"


def withhold(istiod, *resources):
    (role,) = (x for x in chart.permissions(istiod.environment()) if x["kind"] == "ClusterRole")
    for item in role["rules"]:
        if "resources" in item:
            item["resources"] = [x for x in item["resources"] if x not in resources] or ["none"]
    istiod.cluster.apply(role)


def sent(istiod, namespace, pod, type_url, *names):
    node = xds.node(f"router~127.0.0.9~{pod}.{namespace}~{namespace}.svc.cluster.local")
    headers = bearer(istiod.token(namespace, pod, pod=pod))
    with closing(xds.Stream(istiod.channel(), xds.DELTA, headers=headers, as_node=node)) as ads:
        ads.subscribe(type_url, *names)
        return [Resource(x.name, x.resource.value, type_url) for x in ads.receive().resources]


def test_istiod_gets_ready_and_serves_more_as_its_role_grows(world):
    cluster = Cluster(world)
    install_gateway_crds(cluster)
    cluster.create_namespace("shop")
    edge = gateway(listener("http", 8080), listener("https", 8443, "HTTPS", **terminating("keys")))
    alias = service("web", type="ExternalName", externalName="web.example", selector=None)
    shop = ingress("shop", rule("shop.example", path("/", "web")), tls=tls("keys"))
    cluster.apply(*chart.render("ConfigMap"), secret("keys", pair("shop.example")))
    cluster.apply(edge, alias, route("web"), secured := policy("web"), shop)
    cluster.create_pod("shop", "edge", "edge", "10.0.0.1", OWN_PODS)
    for number, namespace in enumerate((chart.HOME, "shop"), 2):
        cluster.create_pod(namespace, "ingress", "ingress", f"10.0.0.{number}", LABELS)
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster))
    cluster.istiod_token(istiod.environment())

    def ports():
        found = sent(istiod, "shop", "edge", type_urls.LISTENER)
        return {item.name.rpartition("_")[2] for item in found}

    def has_keys(namespace):
        names = KEYS, "kubernetes://keys"
        found = sent(istiod, namespace, "ingress", type_urls.SECRET, *names)
        return any(not is_placeholder(certificates_in(item)[0]) for item in found)

    def status_of(item):
        return cluster.get(f"{path_of(item)}/{item['metadata']['name']}").get("status", {})

    def until(observe):
        return istiod.until(observe, within=60)

    # The route must not be served in plain text, for want of its policy.
    withhold(istiod, "backendtlspolicies", "ingresses", "ingressclasses", "deployments")
    istiod.start().ready()
    assert "8080" not in ports()
    assert "cannot watch backendtlspolicies" in istiod.log

    withhold(istiod, "deployments")
    until(lambda: "8080" in ports())
    until(lambda: reasons(status_of(edge), 1).get("Programmed") == "!NoResources")
    assert "bind the Gateway" in message_of(status_of(edge), "Programmed")
    (entry,) = until(lambda: status_of(secured).get("ancestors"))
    assert reasons(entry, 1)["Accepted"] == "!Invalid"
    assert "ExternalName" in message_of(entry, "Accepted")

    def fault():
        return message_of(status_of(edge)["listeners"][1], "ResolvedRefs")

    until(lambda: "cannot list the Secrets of shop" in fault())
    assert fault().endswith("Add that namespace to the chart's credentialNamespaces.")

    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop"])
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))
    until(lambda: not fault() and has_keys(chart.HOME))
    assert not has_keys("shop")
