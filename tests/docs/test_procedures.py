"""The tutorials and guides that need no node or VM run as they are written."""

import os
import re
import subprocess
import tempfile

import pytest

from meshpass_istiod.kube import kinds
from meshpass_istiod.sources import claim_record
from tests.docs.pages import ROOT, blocks
from tests.support import needs
from tests.support.chart import HOME
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.namespaces import Network
from tests.support.programs import BIN, run

pytestmark = pytest.mark.system

WEB = "spiffe://cluster.local/ns/shop/sa/web"
# The mesh in which the guide to leaked keys is rehearsed.
START = """
meshpass-istiod discovery --state-dir state --secureGRPCAddr 127.0.0.1:15012 2> istiod.log &
meshpass-agent wait --url http://127.0.0.1:8080/ready
mkdir -p var/run/secrets/istio
cp state/root-cert.pem var/run/secrets/istio/
meshpass token create --namespace shop --service-account web --state-dir state \\
  --output var/run/secrets/tokens/istio-token
DISABLE_ENVOY=true OUTPUT_CERTS=certs POD_NAMESPACE=shop SERVICE_ACCOUNT=web \\
  PROXY_CONFIG='discoveryAddress: 127.0.0.1:15012' meshpass-agent proxy sidecar 2> agent.log &
meshpass fetch --timeout 30s
meshpass-agent wait --url http://127.0.0.1:15020/healthz/ready
openssl verify -CAfile certs/root-cert.pem certs/cert-chain.pem
"""
STOP = "kill $(jobs -p); wait"

REMEMBER = "cp certs/cert-chain.pem leaked.pem\n"
# The agent has rejoined once its certificate chains to the new root, which the leaked one does not.
EXPECT_REPLACED = """
until openssl verify -CAfile state/root-cert.pem certs/cert-chain.pem &> /dev/null; do
  sleep 0.1
done
openssl verify -CAfile state/root-cert.pem leaked.pem &> /dev/null || echo 'Leak is distrusted'
"""
EXPECT_ROTATED = """
connect
openssl verify -no_check_time -CAfile app/root-cert.pem web.old &> /dev/null ||
  echo 'Old root is retired'
eval "$(declare -f connect | sed s/host=db/host=other/)"
connect 2>&1 | grep -q 'does not match host name' && echo 'Wrong name is refused'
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


def test_nginx_and_postgresql_fail_no_request_through_renewals_and_a_rotation():
    needs.programs("nginx", package="nginx")
    needs.programs("psql", "pg_ctlcluster", package="postgresql")
    *steps, rotate, stop = blocks("tutorials/certificates.md")
    (greetings,) = blocks("tutorials/certificates.md", language="text")
    # The names of the tutorial's namespaces stay off this machine, and PostgreSQL gets to its data.
    prepare = "mount -t tmpfs none /run; chmod 755 $TMPDIR\n"

    output = output_of(prepare, *steps, rotate, "echo Afterwards\n", EXPECT_ROTATED, stop)

    during, _, afterwards = output.partition("Afterwards\n")
    counts = {line: int(count) for count, line in re.findall(r"(?m)^ +(\d+) (.*)", during)}
    assert greetings in during
    assert counts.keys() == set(greetings.splitlines())
    assert min(counts.values()) > 5
    assert afterwards == greetings + "Old root is retired\nWrong name is refused\n"


def test_a_program_recovers_from_leaked_keys():
    revoke, rotate_and_undo, new_token, compromised = blocks("guides/leaked-keys.md")
    listing = "echo Revoked: $(meshpass ca revoke --list --state-dir state)\n"

    output = output_of(
        START,
        *(REMEMBER, revoke, listing, rotate_and_undo, listing, new_token, EXPECT_REPLACED),
        *(REMEMBER, compromised, new_token, EXPECT_REPLACED),
        STOP,
        MESHPASS_RELOAD_TIME="1s",
    )

    start, verified, leaks = output.partition("certs/cert-chain.pem: OK\n")
    assert verified
    assert WEB in start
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
    old.apply(core("ConfigMap", claim_record.PLACE.name, HOME))
    follow("Back up a cluster's CA", old)
    for program in (istiod, old.server, old.etcd):
        program.kill()

    new = Cluster(world)
    assert not new.get(kinds.SECRETS.path(HOME, "istio-ca-secret"))
    follow("Restore a cluster's CA", new)

    assert new.get(kinds.CONFIG_MAPS.path(HOME, claim_record.PLACE.name))
    assert start_istiod(new).root_pem == root
    assert WEB in revoke(new, "--list")
    assert (folder / "meshpass-ca.yaml").stat().st_mode & 0o077 == 0
