"""A DestinationRule's `credentialName`, on a gateway and on a sidecar."""

import shutil
import ssl

import pytest

from meshpass_istiod.config.conversion import InvalidError
from tests.istiod.credentials.test_credentials import ANN, CLIENTS, grant, secret
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.outbound.rules import endpoint
from tests.support import chart, manifests, pki
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.views import config_of, view_of
from tests.support.web import fetch

SERVERS = {"ca.crt": pki.pem_of(edge.PUBLIC_CA.root)}
PAIR = {"tls.crt": pki.pem_of(*ANN.chain), "tls.key": pki.key_pem(ANN.key)}
SELECTOR = {"workloadSelector": {"matchLabels": edge.LABELS}}


def partner(name, port=80, target=443, namespace="shop", selects=False, **tls):
    host = f"{name}.example"
    ports = [{"name": "main", "number": port, "protocol": "HTTP"}]
    place = {"resolution": "STATIC", "ports": ports, "endpoints": [endpoint(target)]}
    tls = {"mode": "MUTUAL", "credentialName": "partner", "sni": "partner.example"} | tls
    policy = {"tls": tls, "connectionPool": {"http": {"maxRequestsPerConnection": 1}}}
    rule = {"host": host, "trafficPolicy": policy, **(SELECTOR if selects else {})}
    return [
        manifests.manifest("ServiceEntry", name, namespace, hosts=[host], **place),
        manifests.manifest("DestinationRule", name, namespace, **rule),
    ]


def test_proxies_present_their_accounts_credential_until_it_is_deleted(world):
    istiod, inner, outer = world.istiod(), free_port(), free_port()
    context = edge.server_tls(edge.PUBLIC_CA.leaf("partner.example"))
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=CLIENTS.decode())
    secure, plain = world.application(tls=context), world.application()
    hosts = {
        "selected": (secure, {"selects": True}),
        "shared": (secure, {}),
        "misnamed": (secure, {"selects": True, "sni": "other.example"}),
        "anonymous": (secure, {"selects": True, "mode": "SIMPLE"}),
        "missing": (plain, {"credentialName": "missing"}),
    }
    objects = [edge.gateway(edge.server(outer, "HTTP", "*"))]
    objects.append(manifests.sidecar("edge", egress=[manifests.egress(inner)]))
    for name, (server, options) in hosts.items():
        route = {"route": [{"destination": {"host": f"{name}.example"}}]}
        objects += partner(name, inner, server.port, **options)
        objects.append(edge.bound(name, f"{name}.example", http=[route]))
    istiod.apply(*objects)
    istiod.start().ready()
    folder = istiod.state / "credentials/shop"
    for account in ("edge", "web"):
        for field, content in (PAIR | SERVERS).items():
            save(folder / account / "partner" / field, content)
    gateway = edge.gateway_agent(world, istiod).start()
    sidecar = world.agent(istiod, envoy=True, ISTIO_METAJSON_LABELS='{"app": "edge"}').start()

    def reached(port):
        replies = {name: fetch(port, headers={"host": f"{name}.example"}) for name in hosts}
        return {name for name, reply in replies.items() if reply.status == 200}

    gateway.until(lambda: reached(outer) == {"selected", "shared"})
    sidecar.until(lambda: reached(inner) == {"selected"})
    istiod.wait_for_log("cannot load the credential missing")
    istiod.wait_for_log("shop/shared: without a workloadSelector")

    shutil.rmtree(folder / "web/partner")
    sidecar.until(lambda: not reached(inner), within=20)
    assert reached(outer) == {"selected", "shared"}
    assert not plain.requests


@pytest.mark.system
def test_a_gateway_presents_a_clusters_secret_and_an_edited_rule_does_not_take_it(world):
    cluster, port = Cluster(world), free_port()
    install_crds(cluster, "Gateway", "VirtualService", "DestinationRule", "ServiceEntry")
    context = edge.server_tls(edge.PUBLIC_CA.leaf("partner.example"))
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=CLIENTS.decode())
    target = world.application(tls=context).port
    for namespace in ("shop", "dev", "pay"):
        cluster.create_namespace(namespace)
    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop"])
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))
    grant(cluster, "edge", verbs=["get"], resourceNames=["partner"])
    cluster.apply(secret("partner", PAIR | SERVERS), edge.gateway(edge.server(port, "HTTP", "*")))
    for name, credential in (("dev", "own"), ("pay", "partner")):
        route = {"route": [{"destination": {"host": f"{name}.example"}}]}
        cluster.apply(*partner(name, 80, target, name, credentialName=credential))
        cluster.apply(edge.bound(name, f"{name}.example", http=[route]))
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    gateway = edge.gateway_agent(world, istiod).start()

    def statuses():
        return [fetch(port, headers={"host": f"{x}.example"}).status for x in ("dev", "pay")]

    gateway.until(lambda: statuses() == [503, 200])

    cluster.apply(*partner("dev", 80, target, "dev"))
    istiod.wait_for_log("dev/dev: the credential partner belongs to DestinationRule pay/pay")
    assert statuses() == [503, 200]

    cluster.delete(partner("pay", namespace="pay")[1])
    gateway.until(lambda: statuses()[0] == 200)


def gateway_view(*objects):
    return view_of(config_of(*objects), namespace="edge", labels=edge.LABELS, is_gateway=True)


def since(year, objects):
    for item in objects:
        item["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return objects


def edited(objects):
    for item in objects:
        item["metadata"]["generation"] = 2
    return objects


SERVER = edge.server(443, "HTTPS", "a.example", mode="SIMPLE", credentialName="partner")


@pytest.mark.parametrize(
    ("other", "refused"),
    [
        (since(2020, partner("b", namespace="dev")), {"shop"}),
        (since(2022, partner("b", namespace="dev")), {"dev"}),
        (edited(since(2020, partner("b", namespace="dev"))), {"shop", "dev"}),
        (edited(since(2022, partner("b", namespace="dev"))), {"dev"}),
        (since(2022, partner("b", namespace="edge")), {"shop"}),
        (since(2020, [edge.gateway(SERVER, namespace="dev")]), {"shop"}),
        (since(2020, partner("b", namespace="dev", selects=True)), set()),
        (since(2020, partner("b", namespace="dev", mode="SIMPLE")), set()),
    ],
)
def test_a_gateways_key_pair_serves_one_other_namespace(other, refused):
    view = gateway_view(*since(2021, partner("a")), *other)

    found = [item for item in view.warnings if item.code.identifier == "credential-unusable"]
    assert {item.resource.namespace for item in found} == refused
    clusters = view.outbound.table("type.googleapis.com/envoy.config.cluster.v3.Cluster").resources
    presents = b"kubernetes://partner" in clusters["outbound|80||a.example"].body.value
    assert presents == ("shop" not in refused)


def test_a_sidecar_that_no_rule_selects_is_given_no_secret():
    config = config_of(*partner("a", selects=True), *partner("b", credentialName="other"))

    assert not view_of(config).secret_names
    assert view_of(config, labels=edge.LABELS).secret_names == {
        "kubernetes://partner",
        "kubernetes-roots://partner-cacert",
    }


@pytest.mark.parametrize(
    "tls",
    [
        {"credentialName": "../edge/partner"},
        {"credentialName": "other/partner"},
        {"caCrl": "/crl.pem"},
        {"mode": "SIMPLE", "insecureSkipVerify": True},
    ],
)
def test_a_name_that_leaves_the_namespace_or_skips_a_check_is_invalid(tls):
    with pytest.raises(InvalidError, match="credentialName"):
        config_of(*partner("a", **tls))
