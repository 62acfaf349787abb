"""`credentialName`, from a state directory's files and from a cluster's Secrets."""

import subprocess
from base64 import b64encode
from contextlib import closing

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secrets import certificates_in
from meshpass._internal.xds.withdrawal import is_placeholder
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.contents import key_pair_in, roots_in
from meshpass_istiod.credentials.credential import GatewayCredential
from meshpass_istiod.credentials.permissions import Permissions
from meshpass_istiod.credentials.sources import Folder, NotYetError
from tests.istiod.translate.gateways.edge import (
    CLIENT_CA,
    LABELS,
    PUBLIC_CA,
    bound,
    gateway,
    gateway_agent,
    https,
    saying,
    server,
)
from tests.support import chart, pki, xds
from tests.support.calls import bearer
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import traffic

ANN, BOB = (CLIENT_CA.leaf(f"spiffe://clients/{name}") for name in ("ann", "bob"))
CLIENTS = pki.pem_of(CLIENT_CA.root)
HOSTS = ("a.example", "b.example", "mutual.example", "late.example")


def pair(*names, spelling=("tls.crt", "tls.key"), **options):
    leaf = PUBLIC_CA.leaf(*names, **options)
    return dict(zip(spelling, (pki.pem_of(*leaf.chain), pki.key_pem(leaf.key)), strict=True))


def serial_of(fields):
    return pki.certificates_in(fields["tls.crt"])[0].serial_number


def edge_of(port):
    def named(host):
        name = host.removesuffix(".example")
        mode = "MUTUAL" if name == "mutual" else "SIMPLE"
        return server(port, "HTTPS", host, mode=mode, credentialName=name)

    return gateway(*map(named, HOSTS)), bound("all", "*", http=[saying("ok")])


def statuses(port, **options):
    return [https(port, host, **options).status for host in HOSTS]


@pytest.mark.parametrize("delta", ["true", "false"])
def test_files_renew_under_traffic_and_a_bad_one_costs_only_its_host(world, delta):
    istiod, port = world.istiod(), free_port()
    folder = istiod.state / "credentials/shop/edge"

    def put(name, fields):
        for field, content in fields.items():
            save(folder / name / field, content)

    istiod.apply(*edge_of(port))
    istiod.start().ready()
    put("a", pair("a.example"))
    put("b", {"tls.crt": b"half", "tls.key": b"typed"})
    put("mutual", pair("mutual.example", spelling=("cert", "key")) | {"cacert": CLIENTS})
    put("../other/late", pair("late.example"))  # another account's
    agent = gateway_agent(world, istiod, ISTIO_DELTA_XDS=delta).start().ready()

    assert statuses(port, client=ANN) == [200, 0, 200, 0]
    istiod.wait_for_log(f"tls.crt of {folder}/b")
    istiod.wait_for_log(f"{folder}/late does not exist")

    with traffic(lambda: https(port, "a.example").status) as results:
        put("a", renewed := pair("a.example"))
        agent.until(lambda: https(port, "a.example").headers["serial"] == serial_of(renewed))
        put("a", {"tls.key": pair("a.example")["tls.key"]})
        istiod.wait_for_log("does not match.*its last good version stays in force")
        put("late", pair("late.example"))
        put("mutual", {"crl": pki.pem_of(CLIENT_CA.crl(BOB.certificate))})
        agent.until(lambda: statuses(port, client=BOB) == [200, 0, 0, 200])
        # A new istiod has no good version of its own, and the gateway keeps the one that it has.
        istiod.stop()
        istiod.start().wait_for_log(f"{folder}/a does not match [^;]*$")
        put("b", pair("b.example"))
        agent.until(lambda: statuses(port, client=ANN) == [200] * 4)

    assert set(results) == {200}
    assert "rejected" not in istiod.log


def test_a_fault_in_reading_ends_when_the_same_files_can_be_read_again(tmp_path):
    source, folder = Folder(tmp_path), tmp_path / "shop/edge/a"
    credential = GatewayCredential(
        SpiffeId("cluster.local", "shop", "edge"), "kubernetes://a", None
    )
    for field, content in pair("a").items():
        save(folder / field, content)

    def fault():
        credential.refresh(source, IstiodKeys(), 0)
        return credential.outage.reason

    assert fault() is None
    (folder / "ca.crt").mkdir()
    assert "last good version stays in force" in fault()
    (folder / "ca.crt").rmdir()
    assert fault() is None


def test_a_name_that_no_gateway_needs_any_more_is_forgotten(tmp_path):
    edge = SpiffeId("cluster.local", "shop", "edge")
    source, permissions = Folder(tmp_path), Permissions(None, edge, lambda: None)
    for name in ("old", "new"):
        save(tmp_path / "shop/edge" / name / "tls.key", name)
        source.read(edge, name)
        with pytest.raises(NotYetError):
            permissions.allow(name)

    for keeper in (source, permissions):
        keeper.keep_only({(edge, "new")})

    assert (list(source._read), list(permissions._may_get)) == ([(edge, "new")], ["new"])


def secret(name, fields, namespace="shop"):
    data = {field: b64encode(content).decode() for field, content in fields.items()}
    return core("Secret", name, namespace, data=data)


def grant(cluster, account, namespace="shop", **rule):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1"}
    rules = [{"apiGroups": [""], "resources": ["secrets"], **rule}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": account}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    cluster.apply(
        core("Role", account, namespace, rules=rules) | rbac,
        core("RoleBinding", account, namespace, roleRef=role, subjects=subjects) | rbac,
    )


def secrets_given(channel, *names, token=None, account="edge", namespace="shop", kind="router"):
    """To a proxy that claims to be the gateway, and asks for `names`."""
    node_id = f"{kind}~127.0.0.9~x.{namespace}~{namespace}.svc.cluster.local"
    node = xds.node(node_id, LABELS=LABELS, SERVICE_ACCOUNT=account)
    headers = bearer(token) if token else ()
    with closing(xds.Stream(channel, xds.DELTA, headers=headers, as_node=node)) as stream:
        stream.subscribe(type_urls.SECRET, *(f"kubernetes://{name}" for name in names))
        given = [
            Resource(x.name, x.resource.value, type_urls.SECRET) for x in stream.receive().resources
        ]
    return [x.name.rpartition("/")[2] for x in given if not is_placeholder(certificates_in(x)[0])]


@pytest.mark.system
def test_a_secret_goes_only_to_a_service_account_that_may_read_it(world):
    cluster, port, plain_port = Cluster(world), free_port(), free_port()
    install_crds(cluster, "Gateway", "VirtualService")
    cluster.create_namespace("shop")
    of_the_ca = server(port, "HTTPS", "ca.example", mode="SIMPLE", credentialName="cacerts")
    cluster.apply(
        *edge_of(port),
        gateway(of_the_ca, name="thief"),
        *(secret(name, pair(f"{name}.example")) for name in ("a", "b", "mutual", "unnamed")),
        secret("mutual-cacert", {"ca.crt": CLIENTS}),
        secret("late", pair("late.example"), chart.HOME),
    )
    grant(cluster, "edge", verbs=["get"], resourceNames=["a", "mutual", "mutual-cacert"])
    grant(cluster, "admin", verbs=["list"])
    flag = f"--grpcAddr=127.0.0.1:{plain_port}"
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster, flag)).start().ready()

    def given(account, namespace="shop", **options):
        token, names = istiod.token(namespace, account), ("a", "b", "unnamed", "late", "cacerts")
        who = {"account": account, "namespace": namespace, **options}
        return secrets_given(istiod.channel(), *names, token=token, **who)

    assert given("admin") == []
    istiod.wait_for_log("cannot list the Secrets of shop.*credentialNamespaces")
    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop", chart.HOME])
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))
    agent = gateway_agent(world, istiod).start().ready()

    agent.until(lambda: statuses(port, client=ANN) == [200, 0, 200, 0])
    istiod.wait_for_log("the account edge may not get the Secret shop/b")
    assert given("admin") == ["a", "b"]
    assert given("admin", kind="sidecar") == given("web") == []
    assert secrets_given(grpc.insecure_channel(f"127.0.0.1:{plain_port}"), "a") == []
    grant(cluster, "root", chart.HOME, verbs=["list"])
    istiod.until(lambda: given("root", chart.HOME) == ["late"])  # once RBAC has the new Role
    istiod.wait_for_log("istio-system/cacerts is the mesh's CA")

    with traffic(lambda: https(port, "a.example").status) as results:
        cluster.apply(secret("a", renewed := pair("a.example")))
        grant(cluster, "edge", verbs=["list"])
        agent.until(lambda: https(port, "a.example").headers["serial"] == serial_of(renewed))
        agent.until(lambda: https(port, "b.example").status == 200)
    assert set(results) == {200}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "neither tls.crt and tls.key, nor cert and key"),
        (pair("a") | {"tls.key": b""}, "neither"),
        (pair("a") | {"tls.key": pair("b")["tls.key"]}, "does not match"),
        (pair("a", key=ed25519.Ed25519PrivateKey.generate()), "Envoy cannot use the key"),
        (pair("a", key=rsa.generate_private_key(65537, 1024)), "Envoy cannot use the key"),
    ],
    ids=range(5),
)
def test_a_pair_that_envoy_would_reject_is_refused_here(fields, words):
    with pytest.raises(MeshpassError, match=words) as refusal:
        key_pair_in(fields, "the Secret shop/a", "a")

    assert "the Secret shop/a" in str(refusal.value)


def from_openssl(folder, key, options):
    keys = {"ec": "ec -pkeyopt ec_paramgen_curve:P-256", "rsa": "rsa:2048"}
    command = f"openssl req -x509 -nodes -keyout key -out cert -newkey {keys.get(key, key)}"
    subprocess.run([*command.split(), *options.split()], cwd=folder, check=True)
    return {name: (folder / name).read_bytes() for name in ("cert", "key")}


@pytest.mark.loopback
@pytest.mark.parametrize(
    ("key", "options", "words"),
    [
        ("ec", "-subj /O=Shop", "no common name"),
        ("ec", "-subj /O=Shop -addext subjectAltName=email:a@example.com", "no common name"),
        ("ec", "-subj /CN=a -addext keyUsage=keyAgreement", "digitalSignature"),
        ("ec", "-subj /CN=a -addext tlsfeature=status_request", "OCSP"),
        ("ec", "-subj /CN=a -pkeyopt ec_param_enc:explicit", "named curve"),
        ("rsa", f"-subj /CN=a -pkeyopt rsa_keygen_pubexp:{2**40 + 1}", "cannot use the key"),
        ("rsa-pss", "-subj /CN=a", "not RSA-PSS"),
    ],
)
def test_so_is_a_certificate_that_envoy_would_reject(tmp_path, key, options, words):
    with pytest.raises(MeshpassError, match=words):
        key_pair_in(from_openssl(tmp_path, key, options), "it", "a")


@pytest.mark.loopback
@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("ec", "-subj /O=Shop -addext subjectAltName=IP:192.0.2.1"),
        ("rsa", "-subj /CN=a -addext keyUsage=keyEncipherment"),
    ],
)
def test_an_unusual_certificate_that_envoy_takes_is_served(tmp_path, key, options):
    fields = from_openssl(tmp_path, key, options)

    assert fields["cert"] in key_pair_in(fields, "it", "a").body.value


def test_a_damaged_revocation_list_is_not_ignored():
    with pytest.raises(MeshpassError, match="crl of it"):
        roots_in({"ca.crt": CLIENTS, "crl": b"damaged"}, "it", "a")


def test_a_pair_as_windows_saves_it_is_the_same():
    clean = pair("a")
    saved = {name: b"\xef\xbb\xbf" + x.replace(b"\n", b"\r\n").strip() for name, x in clean.items()}

    assert key_pair_in(saved, "it", "a").version == key_pair_in(clean, "it", "a").version
