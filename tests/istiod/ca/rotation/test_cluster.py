"""Both commands against two replicas on a real API server, with the least permissions."""

import http.client
import re
import ssl
import time
from base64 import b64decode
from pathlib import Path

import pytest
import yaml

from meshpass._internal.tls import load_key_pair
from meshpass._internal.xds.secret_names import ROOTS
from meshpass_istiod.ca.keys.root_secret_format import keyring_in
from meshpass_istiod.kube import kinds
from tests.istiod.ca.rotation.commands import Operator, issuer_in, roots_in_envoy
from tests.istiod.ca.rotation.thief import certificate_from, renew
from tests.support import pki
from tests.support.calls import refusal
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.programs import save
from tests.support.upstream import needs_upstream
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.waiting import PATIENCE, until
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = pytest.mark.system

DOCS, HOME = Path(__file__).parents[4] / "docs", "istio-system"


def kubeconfig_with(cluster, account, page):
    """For an account that has the roles on that page."""
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": HOME}]
    text = re.search(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]
    for role in yaml.safe_load_all(text):
        reference = {"kind": role["kind"], "name": role["metadata"]["name"]}
        cluster.apply(role)
        del role["rules"]
        cluster.apply(
            role | {"kind": f"{role['kind']}Binding", "subjects": subjects, "roleRef": reference}
        )
    token = cluster.token(HOME, account, audiences=())
    return cluster.write_kubeconfig(cluster.folder / account, token)


class Mesh:
    def __init__(self, world, **server_config):
        self.cluster = cluster = Cluster(world)
        self.replicas = [
            world.keep(
                ClusterIstiod(world.new_folder("istiod"), cluster, MESHPASS_LEASE_DURATION="3s")
            )
            for _ in range(2)
        ]
        first, second = (replica.start().ready() for replica in self.replicas)
        self.ca = Operator(
            world, "--kubeconfig", kubeconfig_with(cluster, "operator", "guides/root-rotation.md")
        )
        self.pair = pair = Pair(world, first, "TCP")
        second.apply(*pair.objects)
        pair.client.variables["MESHPASS_FAILOVER_ADDRESSES"] = second.address
        pair.server.proxy_config["discoveryAddress"] = second.address
        pair.server.proxy_config |= server_config
        pair.start()

    def published(self):
        found = self.cluster.get(kinds.CONFIG_MAPS.path("shop", "istio-ca-root-cert"))
        return pki.certificates_in(found["data"]["root-cert.pem"])

    def signer(self):
        secret = self.cluster.get(kinds.SECRETS.path(HOME, "istio-ca-secret"))
        return pki.certificates_in(b64decode(secret["data"]["ca-cert.pem"]))


@pytest.fixture
def mesh(world):
    return Mesh(world)


def test_replicas_rotate_and_revoke_and_outlive_their_leader(world, mesh):
    cluster, ca, pair, old = mesh.cluster, mesh.ca, mesh.pair, mesh.signer()
    leader, follower = mesh.replicas
    cluster.create_pod("shop", "job", "batch")
    job = world.agent(follower, account="batch")
    save(job.token_file, follower.token("shop", "batch", pod="job"))
    job.start().ready().stop()

    cluster.create_pod("shop", "db-0", "db")
    for address in ("127.0.0.8", "127.0.0.9"):  # as a StatefulSet's pod comes back
        db = world.agent(follower, account="db", INSTANCE_IP=address)
        save(db.token_file, follower.token("shop", "db", pod="db-0"))
        db.start().ready().stop()
    db.start().ready()

    with traffic(lambda: pair.call().status) as results:
        command = ca.start("rotate", "--wait")
        ca.until_held_up("spreading", r"sa/batch \(job\) is not connected")
        cluster.delete(core("Pod", "job", "shop"))
        assert command.exit_status(30) == 0
        second = mesh.signer()
        until(lambda: mesh.published() == second != old, "the ConfigMaps to follow")

        command = ca.start("rotate", "--wait")
        leader.wait_for_log("the root's rotation is spreading", 2)
        leader.kill()
        assert command.exit_status(60) == 0

    assert set(results) == {200}
    assert "holding the Lease" in follower.log
    assert roots_in_envoy(pair.client) == roots_in_envoy(pair.server) == mesh.signer() != second
    assert "cut off" not in leader.log + follower.log

    leader.start().ready()
    revokes_in_the_cluster(world, mesh)


def revokes_in_the_cluster(world, mesh):
    cluster, pair = mesh.cluster, mesh.pair
    ca = Operator(
        world, "--kubeconfig", kubeconfig_with(cluster, "revoker", "guides/revocation.md")
    )
    assert "--force" in ca("revoke", "--identity", f"{pki.WEB}b", status=1)
    assert "403" in mesh.ca("revoke", "--force", "--identity", pki.WEB, status=1)
    assert "cannot tell" in mesh.ca("revoke", "--identity", pki.WEB, status=1)
    cluster.create_account("shop", "unused")
    ca("revoke", "--identity", "cluster.local/ns/shop/sa/unused")
    cluster.delete(core("ServiceAccount", "db", "shop"))  # so only the ledger knows it
    ca("revoke", "--identity", "cluster.local/ns/shop/sa/db")

    ca("revoke", "--identity", pki.WEB)
    until(lambda: pair.call().status != 200, within=5)
    for replica in mesh.replicas:
        replica.kill()
    cluster.delete(core("ConfigMap", "meshpass-revocations", HOME))
    for replica in mesh.replicas:
        world.agent(replica.start().ready()).start().unready("has been revoked")
    restored = cluster.get(kinds.CONFIG_MAPS.path(HOME, "meshpass-revocations"))
    assert pki.WEB in restored["data"]["revocations.json"]
    ca("revoke", "--undo", "--identity", pki.WEB)
    until(lambda: pair.call().status == 200)


def test_pods_rejoin_by_themselves_after_a_compromise_and_the_thief_is_cut_off(world):
    mesh = Mesh(world, drainDuration="1s")
    pair, secret = mesh.pair, mesh.cluster.get(kinds.SECRETS.path(HOME, "istio-ca-secret"))
    stolen = certificate_from(keyring_in(secret, "the copy", time.time()).signer)
    thief = world.keep(connection_to(pair.ingress, stolen))
    assert all(renew(replica, stolen) for replica in mesh.replicas)
    assert status_on(thief) == 200

    shown = mesh.ca("rotate", "--compromised")

    assert "forced past" not in shown
    assert roots_in_envoy(pair.client) == roots_in_envoy(pair.server) == mesh.signer()
    until(lambda: pair.call().status == 200, "both to rejoin")
    until(lambda: not thief.sock.recv(1), "the sidecar to close the thief's connection")
    assert status_on(world.keep(connection_to(pair.ingress, stolen))) is None
    until(lambda: mesh.published() == mesh.signer(), "the ConfigMaps to follow")
    for replica in mesh.replicas:
        assert "UNAVAILABLE" in refusal(renew, replica, stolen)

    restores_an_old_backup(mesh, secret)


def restores_an_old_backup(mesh, backup):
    """The backup guide's steps, in a cluster that has lost its Secret."""
    pair, path = mesh.pair, kinds.SECRETS.path(HOME)
    for replica in mesh.replicas:
        replica.kill()
    mesh.cluster.delete(backup)
    mesh.cluster.call("POST", path, backup | {"metadata": {"name": backup["metadata"]["name"]}})
    for replica in mesh.replicas:
        replica.start().ready()
    pair.client.wait_for_log("which this mesh has retired")

    mesh.ca("rotate", "--compromised")

    until(lambda: mesh.published() == mesh.signer(), "the ConfigMaps to follow")
    for agent in (pair.client, pair.server):  # as the kubelet does
        save(agent.root_file, pki.pem_of(*mesh.published()))
    for agent in (pair.client, pair.server):
        agent.until(lambda agent=agent: roots_in_envoy(agent) == mesh.signer(), "it to rejoin")
    until(lambda: pair.call().status == 200)


def connection_to(port, pair):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    load_key_pair(context, *reversed(pair))
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=PATIENCE)


def status_on(connection):
    try:
        connection.request("GET", "/")
        (reply := connection.getresponse()).read()
    except OSError:
        return None
    return reply.status


@needs_upstream
def test_istio_takes_over_a_rotated_root(world, mesh):
    mesh.ca("rotate", "--wait")
    for replica in mesh.replicas:
        replica.stop()

    istio = world.keep(UpstreamClusterIstiod(world.new_folder("istio"), mesh.cluster))
    agent = (
        world.agent(istio.start().ready(), OUTPUT_CERTS="certs", MESHPASS_RELOAD_TIME="1s")
        .start()
        .ready()
    )

    roots = pki.certificates_in((agent.folder / "certs/root-cert.pem").read_bytes())
    assert roots == roots_in_envoy(mesh.pair.server)


def test_replicas_abort_a_move_to_a_supplied_issuer_and_then_make_it(world, mesh):
    ca, pair, old = mesh.ca, mesh.pair, mesh.signer()
    issuer = issuer_in(folder := world.folder / "issuer")
    reader = world.agent(mesh.replicas[1], account="reader").start().ready()
    stream = reader.sds(ROOTS)
    stream.receive()  # and never acknowledged

    with traffic(lambda: pair.call().status) as results:
        ca("rotate", "--issuer", folder)
        ca.until_held_up("spreading", "sa/reader")
        ca("rotate", "--abort")
        stream.close()
        until(lambda: ca.progress()["rotation"]["step"] == "done", "the abort to end")
        assert roots_in_envoy(pair.client) == mesh.signer() == old
        ca("rotate", "--wait", "--issuer", folder)

    assert set(results) == {200}
    assert (roots_in_envoy(pair.server), mesh.signer()) == ([issuer.root], [issuer.certificate])
