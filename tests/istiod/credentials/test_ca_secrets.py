"""The CA's keys stay out of every gateway's reach, by the real API server's RBAC."""

from base64 import b64decode

import grpc
import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.credentials.ca_keys import CA_SECRETS
from meshpass_istiod.credentials.contents import key_pair_in
from tests.istiod.check.checking import report
from tests.istiod.credentials.test_credentials import from_openssl, pair, secret, secrets_given
from tests.istiod.translate.gateways.edge import gateway, server
from tests.support import chart, pki
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.crds import install_crds
from tests.support.programs import save

HOME, RBAC = chart.HOME, "rbac.authorization.k8s.io/v1"


def servers_for(names):
    return [server(8443, "HTTPS", f"{x}.example", mode="SIMPLE", credentialName=x) for x in names]


def may_read(cluster, account, namespace):
    """Which of the CA's Secrets the API server gives to that account's own token."""
    token = cluster.token(namespace, account, audiences=())
    secrets = f"/api/v1/namespaces/{namespace}/secrets"
    paths = [secrets, f"{secrets}?watch=true&timeoutSeconds=1", f"{secrets}/istio-ca-secret"]
    answers = (
        chart.run("kubectl", "get", f"--raw={path}", f"--token={token}", cluster=cluster)
        for path in paths
    )
    return [done.returncode == 0 or "Forbidden" not in done.stderr for done in answers]


@pytest.mark.system
def test_the_charts_gateway_gets_its_certificates_and_nothing_of_a_ca(world):
    cluster = Cluster(world)
    install_crds(cluster, "Gateway")
    cluster.create_namespace("other-mesh")
    cluster.apply(core("Secret", "istio-ca-secret", "other-mesh"))
    chart.install(cluster, gateways={"edge": {}, "guest": {"namespace": "other-mesh"}})
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    root = cluster.get(f"/api/v1/namespaces/{HOME}/secrets/istio-ca-secret")["data"]
    copy = {"tls.crt": root["ca-cert.pem"], "tls.key": root["ca-key.pem"]}
    # The root's key again, under a certificate that looks like any server's.
    disguised = pair("a.example", key=pki.key_in(b64decode(root["ca-key.pem"])))
    names = ("shop", "copy", "disguised", *CA_SECRETS)
    cluster.apply(
        secret("shop", pair("shop.example"), HOME),
        secret("istiod-tls", pair("istiod.istio-system.svc"), HOME),
        secret("disguised", disguised, HOME),
        core("Secret", "copy", HOME, data=copy),
        gateway(*servers_for(names), namespace=HOME),
    )

    def given():
        who = {"account": "meshpass-edge", "namespace": HOME}
        return secrets_given(istiod.channel(), *names, token=istiod.token(**who), **who)

    def findings():
        found = report("--kubeconfig", cluster.kubeconfig)["findings"]
        return [item for item in found if "the CA's Secrets" in item["message"]]

    assert istiod.until(given) == ["shop"]
    istiod.wait_for_log("istio-system/disguised has a key of the mesh's CA")
    istiod.wait_for_log("istio-system/copy has a CA's key")
    assert may_read(cluster, "meshpass-edge", HOME) == [False] * 3
    assert may_read(cluster, "meshpass-guest", "other-mesh") == [False] * 3
    assert findings() == []

    # An istiod of 0.1.0 knows no `use`, so the Role names the Secrets for as long as one runs.
    def named_after_an_upgrade():
        chart.install(cluster, gateways={"edge": {}}, volumes=volumes)
        role = cluster.get(f"/apis/{RBAC}/namespaces/{HOME}/roles/meshpass-edge")
        return [rule["resourceNames"] for rule in role["rules"] if rule["verbs"] != ["use"]]

    volumes = [{"name": name, "secret": {"secretName": name}} for name in ("copy", "disguised")]
    (made,) = (x for x in chart.render("Deployment") if x["metadata"]["name"] == "istiod")
    labels = made["spec"]["template"]["metadata"]["labels"] | {"app.kubernetes.io/version": "0.1.0"}
    spec = {"containers": [{"name": "a", "image": "a"}], "serviceAccountName": "meshpass-edge"}
    earlier = core("Pod", "earlier", HOME, spec=spec)
    earlier["metadata"]["labels"] = labels
    cluster.apply(earlier, secret("shop-cacert", {}, HOME), secret("unnamed", {}, HOME))
    assert named_after_an_upgrade() == [["shop", "shop-cacert"]]
    cluster.delete(earlier)
    assert named_after_an_upgrade() == []

    # This is the Role of the chart's earlier version.
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]
    role = core("Role", "meshpass-edge", HOME, rules=rules)
    cluster.apply(role | {"apiVersion": RBAC})
    istiod.until(lambda: may_read(cluster, "meshpass-edge", HOME)[0])
    (finding,) = findings()
    assert finding["severity"] == "error"
    assert "account meshpass-edge" in finding["message"]


def test_istiods_mounted_certificate_goes_to_no_gateway_under_any_name(world):
    own = pki.Authority().leaf("127.0.0.1", "istiod.istio-system.svc")
    files = own.write(world.folder / "serving")
    istiod = world.istiod(
        f"--tlsCertFile={files}/cert-chain.pem",
        f"--tlsKeyFile={files}/key.pem",
        f"--caCertFile={files}/root-cert.pem",
    )
    credentials = {
        "shop": pair("shop.example"),
        "same-key": pair("a.example", key=own.key),
        "renewed": pair("istiod.istio-system.svc", "127.0.0.1"),
    }
    istiod.apply(gateway(*servers_for(credentials)))
    istiod.start().ready()
    for name, fields in credentials.items():
        for field, content in fields.items():
            save(istiod.state / "credentials/shop/edge" / name / field, content)
    trust = grpc.ssl_channel_credentials(pki.pem_of(own.root))

    with grpc.secure_channel(istiod.address, trust) as channel:
        assert secrets_given(channel, *credentials, token=istiod.token(account="edge")) == ["shop"]
    istiod.wait_for_log("has a key of istiod's serving certificate", 2)


MOUNTED = [{"name": "issuer", "secret": {"secretName": "issuer"}}]
PROJECTED = [{"name": "issuer", "projected": {"sources": [{"secret": {"name": "issuer"}}]}}]


@pytest.mark.system
@pytest.mark.parametrize(
    "values",
    [
        *({"gateways": {"edge": {"secrets": ["shop", name]}}} for name in CA_SECRETS),
        {"gateways": {"edge": {"secrets": ["issuer"]}}, "volumes": MOUNTED},
        {"gateways": {"edge": {"secrets": ["issuer"]}}, "volumes": PROJECTED},
        {"gateways": {"istiod": {}}},
        {"gateways": {"credentials-istio-system": {}}},
    ],
)
def test_the_chart_refuses_values_that_lead_to_the_cas_secrets(values):
    with pytest.raises(AssertionError, match=r"gateways\.\S+: .* istiod's"):
        chart.render(**values)


@pytest.mark.loopback
def test_another_cas_key_is_refused_but_a_self_signed_servers_is_not(tmp_path):
    signs = "-subj /CN=a -addext keyUsage=digitalSignature,keyCertSign"
    server_pair = from_openssl(tmp_path, "ec", f"{signs} -addext subjectAltName=DNS:a.example")

    assert key_pair_in(server_pair, "it", "a").name == "a"
    with pytest.raises(MeshpassError, match="it has a CA's key"):
        key_pair_in(from_openssl(tmp_path, "ec", signs), "it", "a")
