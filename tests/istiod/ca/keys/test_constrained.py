"""Issuers whose certificates limit the names and the roles that they may sign for."""

import subprocess
import time

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import read_issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.self_issued import permitted_hosts
from tests.support import needs, pki
from tests.support.world import Pair

pytestmark = pytest.mark.loopback

MESH_NAMES = "nameConstraints=critical,permitted;URI:cluster.local,permitted;DNS:svc"
OTHER_NAMES = "nameConstraints=critical,permitted;URI:cluster.local,permitted;DNS:example.com"


def issuer_with(extension, folder):
    needs.programs("openssl", package="openssl")
    folder.mkdir(exist_ok=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
    for rest in (
        "-subj /O=root -keyout root.key -out ca.crt",
        f"-subj /O=limited -CA ca.crt -CAkey root.key -addext {extension} "
        "-keyout tls.key -out tls.crt",
    ):
        command = f"{new} -addext keyUsage=critical,keyCertSign {rest}".split()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def test_a_mesh_runs_under_a_name_constrained_issuer(world):
    folder = issuer_with(MESH_NAMES, world.folder / "issuer")
    istiod = world.istiod(ROOT_CA_DIR=folder).start().ready()

    assert Pair(world, istiod).start().call().status == 200
    istiod.wait_for_log("name constraints keep localhost out")


def test_an_issuer_that_permits_no_name_of_istiod_is_refused(world):
    istiod = world.istiod(ROOT_CA_DIR=issuer_with(OTHER_NAMES, world.folder / "issuer"))

    assert "permit none of istiod's names" in istiod.refusal()
    istiod.variables["ISTIOD_CUSTOM_HOST"] = "istiod.example.com"
    istiod.start().ready()


@pytest.mark.parametrize(
    ("has", "lacks"), [("serverAuth", "clientAuth"), ("clientAuth", "serverAuth")]
)
def test_an_issuer_for_one_role_is_refused_by_name(tmp_path, has, lacks):
    issuer_with(f"extendedKeyUsage={has}", tmp_path)

    with pytest.raises(MeshpassError, match=f"tls.crt .* usage of .*limited lacks {lacks}"):
        read_issuer(tmp_path, "cluster.local", time.time())


def test_an_issuer_for_both_roles_is_taken(tmp_path):
    issuer_with("extendedKeyUsage=serverAuth,clientAuth", tmp_path)

    assert len(read_issuer(tmp_path, "cluster.local", time.time()).path) == 2


def test_an_agent_that_misses_a_rotation_from_a_constrained_issuer_still_verifies(tmp_path):
    old = read_issuer(issuer_with(MESH_NAMES, tmp_path), "cluster.local", now := time.time())
    own = Issuer.self_signed("cluster.local", now, pki.DAY)

    new = Keyring(old).begin(own, now, must_bridge=True).target

    assert permitted_hosts(new, ["istiod.a.svc", "localhost"], now) == ["istiod.a.svc"]
