"""The Secrets and ConfigMaps that the Gateway API grants, from a real API server."""

from contextlib import closing

import pytest

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secrets import certificates_in
from meshpass._internal.xds.withdrawal import is_placeholder
from tests.istiod.credentials.test_credentials import CLIENTS, pair, secret
from tests.istiod.translate.gateway_api.gateways import (
    OWN_PODS,
    client_validation,
    gateway,
    grant,
    listener,
    terminating,
)
from tests.support import chart, xds
from tests.support.calls import bearer
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.crds import install_gateway_crds

OWN, LENT = "kubernetes://secret:shop/own", "kubernetes://secret:vault/lent"
CAS = "kubernetes-roots://configmap:shop/clients"
OTHERS = ("kubernetes://secret:vault/kept", "kubernetes://own", "kubernetes://vault/lent")


@pytest.mark.system
def test_a_gateways_own_pods_alone_get_what_is_granted_and_only_while_it_is(world):
    cluster, lending = Cluster(world), grant("vault", "Gateway", "Secret", name="lent")
    install_gateway_crds(cluster, "Gateway", "ReferenceGrant")
    for name in ("shop", "vault"):
        cluster.create_namespace(name)
    own, lent, kept = (
        listener(name, 443, "HTTPS", f"{name}.example", **terminating({"name": name} | place))
        for name, place in (
            ("own", {}),
            ("lent", {"namespace": "vault"}),
            ("kept", {"namespace": "vault"}),
        )
    )
    cluster.apply(
        gateway(own, lent, kept, tls={"frontend": {"default": client_validation("clients")}}),
        lending,
        secret("own", pair("own.example")),
        *(secret(name, pair(f"{name}.example"), "vault") for name in ("lent", "kept")),
        core("ConfigMap", "clients", "shop", data={"ca.crt": CLIENTS.decode()}),
    )
    for number, account in enumerate(("edge-meshpass", "web"), 1):
        cluster.create_pod("shop", account, account, f"10.0.0.{number}", OWN_PODS)
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop", "vault"])
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))

    def given(account):
        token = istiod.token("shop", account, pod=account)
        node = xds.node(f"router~127.0.0.9~{account}.shop~shop.svc.cluster.local")
        stream = xds.Stream(istiod.channel(), xds.DELTA, headers=bearer(token), as_node=node)
        with closing(stream):
            stream.subscribe(type_urls.SECRET, OWN, LENT, CAS, *OTHERS)
            sent = stream.receive().resources
        found = (Resource(x.name, x.resource.value, type_urls.SECRET) for x in sent)
        return {x.name for x in found if not is_placeholder(certificates_in(x)[0])}

    istiod.until(lambda: given("edge-meshpass") == {OWN, LENT, CAS})
    assert given("web") == {CAS}
    cluster.delete(lending)
    istiod.until(lambda: given("edge-meshpass") == {OWN, CAS})
