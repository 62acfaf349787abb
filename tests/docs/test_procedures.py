"""The tutorials and guides that need no node or VM run as they are written."""

import os
import subprocess
import tempfile

import pytest

from meshpass_istiod.kube import kinds
from tests.docs.pages import ROOT, blocks
from tests.support import needs
from tests.support.chart import HOME
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.namespaces import Network
from tests.support.programs import BIN, run

pytestmark = pytest.mark.system

WEB = "spiffe://cluster.local/ns/shop/sa/web"
*START, STOP = blocks("tutorials/certificates.md")

REMEMBER = "cp certs/cert-chain.pem leaked.pem\n"
# The agent has rejoined once its certificate chains to the new root, which the leaked one does not.
EXPECT_REPLACED = """
until openssl verify -CAfile state/root-cert.pem certs/cert-chain.pem &> /dev/null; do
  sleep 0.1
done
openssl verify -CAfile state/root-cert.pem leaked.pem &> /dev/null || echo 'Leak is distrusted'
"""


def output_of(*script, folder=None, **variables):
    """Runs shell blocks where their ports are free, and where no process outlives them."""
    needs.programs("curl", package="curl")
    needs.programs("openssl", package="openssl")
    alone = ("unshare", "--pid", "--kill-child", "--mount-proc")
    with Network() as network, tempfile.TemporaryDirectory() as empty:
        variables |= {"PATH": f"{BIN}:{os.environ['PATH']}", "TMPDIR": empty}
        command = (*alone, "env", "-C", folder or empty, "bash", "-ec", "".join(script))
        done = subprocess.run(
            [*network.pod().prefix(), *command],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_program_gets_certificates_and_recovers_from_leaked_keys():
    revoke, rotate_and_undo, new_token, compromised = blocks("guides/leaked-keys.md")
    listing = "echo Revoked: $(meshpass ca revoke --list --state-dir state)\n"

    output = output_of(
        *START,
        *(REMEMBER, revoke, listing, rotate_and_undo, listing, new_token, EXPECT_REPLACED),
        *(REMEMBER, compromised, new_token, EXPECT_REPLACED),
        STOP,
        MESHPASS_RELOAD_TIME="1s",
    )

    tutorial, verified, leaks = output.partition("certs/cert-chain.pem: OK\n")
    assert verified
    assert WEB in tutorial
    listings = [line for line in leaks.splitlines() if line.startswith("Revoked:")]
    assert [WEB in line for line in listings] == [True, False]
    assert leaks.count("Leak is distrusted") == 2


def test_a_mesh_runs_on_one_machine():
    lines = output_of(*blocks("tutorials/one-machine.md"), folder=ROOT).splitlines()

    assert lines[0] == "Hello through two Envoys"
    assert lines[-4:] == ["Plain text was refused", f"Hello, {WEB}", f"Hello, {WEB}", WEB]


def test_a_clusters_ca_is_restored_in_a_new_cluster(world):
    folder = world.new_folder("backup")
    folder.mkdir()

    def follow(heading, cluster):
        (block,) = blocks("guides/backup.md", heading)
        path = f"{needs.TOOLS}:{os.environ['PATH']}"
        variables = {"PATH": path, "HOME": folder, "KUBECONFIG": cluster.kubeconfig}
        subprocess.run(["sh", "-ec", block], cwd=folder, env=variables, check=True, timeout=60)

    def start_istiod(cluster):
        made = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
        # The commands read a replica's report, which follows its readiness by a moment.
        status = ("meshpass", "ca", "status", f"--kubeconfig={cluster.kubeconfig}")
        made.until(lambda: run(*status).returncode == 0, "its report")
        return made

    def revoke(cluster, *flags):
        done = run("meshpass", "ca", "revoke", f"--kubeconfig={cluster.kubeconfig}", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    old = Cluster(world)
    istiod = start_istiod(old)
    root = istiod.root_pem
    revoke(old, f"--identity={WEB}", "--force")
    follow("Back up a cluster's CA", old)
    for program in (istiod, old.server, old.etcd):
        program.kill()

    new = Cluster(world)
    assert not new.get(kinds.SECRETS.path(HOME, "istio-ca-secret"))
    follow("Restore a cluster's CA", new)

    assert start_istiod(new).root_pem == root
    assert WEB in revoke(new, "--list")
    assert (folder / "meshpass-ca.yaml").stat().st_mode & 0o077 == 0
