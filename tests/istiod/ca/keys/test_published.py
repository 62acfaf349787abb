"""The ConfigMaps, the Lease and the permissions, on a real API server."""

import json
import signal

import grpc
import pytest

from meshpass_istiod.kube import kinds
from tests.istiod.ca.keys.cluster_mesh import Mesh, files_of, serials, until_unready
from tests.support import needs, pki
from tests.support.calls import sign_on
from tests.support.cluster import Cluster, core
from tests.support.programs import save
from tests.support.waiting import until

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(shared_world):
    return Cluster(shared_world)


@pytest.fixture
def mesh(world, cluster):
    return Mesh(world, cluster)


def plugged_in(mesh, authority, **variables):
    istiod = mesh.istiod(**variables)
    for name, content in files_of(authority).items():
        save(istiod.folder / "etc/cacerts" / name, content)
    return istiod


def edit(mesh, namespace, **fields):
    path = kinds.CONFIG_MAPS.path(namespace, mesh.roots_map)
    return mesh.cluster.call("PATCH", path, fields)


def test_with_the_charts_permissions_every_namespace_is_kept_right(mesh):
    istiod = mesh.istiod()
    istiod.command.append(f"--kubeconfig={mesh.kubeconfig_of('istiod')}")
    until_unready(istiod.start(), "is forbidden")
    assert mesh.secret() is None

    mesh.cluster.istiod_token(istiod.variables)  # which grants them
    istiod.ready()
    root = mesh.files()["ca-cert.pem"]
    mesh.cluster.create_namespace("late")
    for namespace in ("default", "kube-system", "late"):
        mesh.until_published(root, namespace)
    assert mesh.config_map("kube-public") is None
    assert mesh.config_map("late")["metadata"]["labels"] == {"istio.io/config": "true"}
    assert until(lambda: mesh.config_map("late", mesh.crls_map))["data"] == {"ca-crl.pem": ""}

    edit(mesh, "late", data={"root-cert.pem": "junk", "mine": "stays"})
    mesh.until_published(root, "late")
    edit(mesh, "late", data={"root-cert.pem": None}, binaryData={"root-cert.pem": "AA=="})
    mesh.until_published(root, "late")
    assert mesh.config_map("late")["data"]["mine"] == "stays"
    mesh.cluster.delete(mesh.config_map("late"))
    mesh.until_published(root, "late")

    with grpc.secure_channel(istiod.address, grpc.ssl_channel_credentials(root)) as channel:
        assert pki.uri_of(sign_on(channel, istiod.token())[0]) == pki.WEB
    mesh.until_healthy(istiod)
    istiod.stop()
    assert (mesh.leader(), mesh.report(istiod)) == ("", {})


def test_in_a_pod_it_uses_the_service_account(mesh):
    needs.root("mount a service account's folder")
    needs.programs("unshare", "mount", package="util-linux")
    istiod = mesh.istiod(
        KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=mesh.cluster.port
    )
    account = istiod.folder / "run/secrets/kubernetes.io/serviceaccount"
    save(account / "token", mesh.cluster.istiod_token(istiod.variables))
    save(account / "namespace", mesh.namespace)
    save(account / "ca.crt", (mesh.cluster.folder / "root-cert.pem").read_bytes())
    istiod.command.remove(f"--kubeconfig={istiod.kubeconfig}")
    mounting = 'mount -n --bind run /var/run && exec "$@"'
    istiod.command[:0] = ["unshare", "--mount", "--propagation=private", "sh", "-c", mounting, "-"]

    istiod.start().ready()

    mesh.until_published(mesh.files()["ca-cert.pem"], "default")
    mesh.until_healthy(istiod)


def test_a_start_with_bad_crls_leaves_the_published_ones(mesh):
    authority = pki.Authority()
    published = {"ca-crl.pem": pki.pem_of(authority.crl()).decode()}
    mesh.cluster.apply(core("ConfigMap", mesh.crls_map, "default", data=published))
    istiod = plugged_in(mesh, authority)
    save(istiod.folder / "etc/cacerts/ca-crl.pem", "damaged")

    mesh.until_problem(istiod.start().ready(), "ca-crl.pem")
    for namespace in ("default", "kube-system", mesh.namespace):
        mesh.until_published(pki.pem_of(authority.certificate), namespace)

    assert mesh.config_map("default", mesh.crls_map)["data"] == published
    save(istiod.folder / "etc/cacerts/ca-crl.pem", published["ca-crl.pem"])
    assert until(lambda: mesh.config_map("kube-system", mesh.crls_map))["data"] == published


def test_a_mounted_root_whose_secret_is_not_found_gives_no_second_root(mesh):
    istiod = plugged_in(mesh, pki.Authority())
    save(istiod.folder / "etc/cacerts/istio-generated", "")

    until_unready(istiod.start(), "ROOT_CA_DIR: etc/cacerts has the file istio-generated")

    assert mesh.secret() is None


def test_a_copy_that_means_the_same_stays_and_other_writers_are_not_raced(mesh):
    authority = pki.Authority()
    root, crl = pki.pem_of(authority.certificate), pki.pem_of(authority.crl())
    as_typed = {"root-cert.pem": "# ours\n" + root.decode().replace("\n", "\r\n")}
    same = mesh.cluster.apply(core("ConfigMap", mesh.roots_map, mesh.namespace, data=as_typed))
    frozen = mesh.cluster.apply(core("ConfigMap", mesh.roots_map, "default", immutable=True))
    istiod = plugged_in(mesh, authority)
    save(istiod.folder / "etc/cacerts/ca-crl.pem", crl)

    mesh.until_problem(istiod.start().ready(), "immutable")
    crls = until(lambda: mesh.config_map("default", mesh.crls_map))
    assert crls["data"] == {"ca-crl.pem": crl.decode()}
    mesh.cluster.delete(frozen)
    mesh.until_published(root, "default")
    mesh.until_healthy(istiod)

    for _ in range(5):
        mesh.until_published(root, "kube-system")
        edit(mesh, "kube-system", data={"root-cert.pem": "another root"})
    istiod.wait_for_log("another writer keeps changing it")
    assert mesh.config_map() == same
    assert istiod.log.count("field is immutable") == 1


def test_only_the_leases_holder_writes_and_it_passes_on(mesh):
    one, other = pki.Authority(), pki.Authority()
    first = plugged_in(mesh, one, MESHPASS_LEASE_DURATION="1h").start()
    second = plugged_in(mesh, other, MESHPASS_LEASE_DURATION="2s")
    mesh.until_published(pki.pem_of(one.certificate))
    written = mesh.config_map()
    mesh.roots_of(second.start().ready())

    first.kill()
    first.start().wait_for_log("holding the Lease", count=2)
    status = mesh.status()
    assert (status.returncode, mesh.config_map()) == (3, written)
    assert "the servers do not all have the same roots" in status.stdout

    first.stop()
    mesh.until_published(pki.pem_of(other.certificate))

    first.variables["MESHPASS_LEASE_DURATION"] = "2s"
    first.start().ready()
    second.send_signal(signal.SIGSTOP)
    try:
        mesh.until_published(pki.pem_of(one.certificate))
    finally:
        second.send_signal(signal.SIGCONT)
    second.wait_for_log("lost the Lease")
    assert mesh.leader() == first.address


def test_nothing_is_published_for_another_ca(mesh):
    files = pki.Authority().leaf("127.0.0.1").write(mesh.world.folder / "serving")
    istiod = mesh.istiod(ENABLE_CA_SERVER="false")
    istiod.command += [
        f"--tlsCertFile={files}/cert-chain.pem",
        f"--tlsKeyFile={files}/key.pem",
        f"--caCertFile={files}/root-cert.pem",
    ]

    mesh.until_healthy(istiod.start().ready())

    assert mesh.report(istiod)["issuer"] is None
    assert (mesh.secret(), mesh.leader(), mesh.config_map()) == (None, None, None)


def test_status_is_for_those_whom_rbac_lets_read_it(mesh):
    assert f"no istiod is running in the namespace {mesh.namespace}" in mesh.status().stderr
    istiod = mesh.istiod().start().ready()
    mesh.until_healthy(istiod)
    reader = mesh.kubeconfig_of("reader")
    refused = mesh.status(kubeconfig=reader)
    assert (refused.returncode, "is forbidden" in refused.stderr) == (1, True)

    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    mesh.grant("reader", [rule | {"resourceNames": ["meshpass-ca-status"]}])
    shown = mesh.status("--json", f"--kubeconfig={reader}")

    (server,) = json.loads(shown.stdout)["servers"]
    assert shown.returncode == 0
    assert server["source"] == f"the Secret {mesh.namespace}/istio-ca-secret"
    assert [int(server["issuer"]["serial"], 16)] == serials(mesh.files()["ca-cert.pem"])

    istiod.kill()
    stale = {"gone": json.dumps(mesh.report(istiod) | {"reported_at": 86400})}
    mesh.cluster.apply(core("ConfigMap", "meshpass-ca-status", mesh.namespace, data=stale))
    silent = mesh.status("--json")
    assert (silent.returncode, "the last report is of 1970-01-02" in silent.stdout) == (3, True)
