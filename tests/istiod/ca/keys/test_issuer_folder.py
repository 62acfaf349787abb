"""No mistake in where an issuer is, or in what its files are called, gives a self-signed root."""

import shutil

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer_folder import FolderContents, contents_of, verify_spelling
from tests.istiod.ca.keys.test_plugged_in import ROOT, Files
from tests.support import pki
from tests.support.calls import refusal, sign, sign_on
from tests.support.mounts import as_kubelet
from tests.support.programs import save

GOOD = Files(ROOT).files
MISNAMED = {f"my-{name}": content for name, content in GOOD.items()}
CRL = pki.pem_of(ROOT.crl())


def mount(folder, files):
    secret = Files(ROOT)
    secret.files = files
    folder.mkdir(parents=True, exist_ok=True)
    as_kubelet(folder, secret)
    return folder


@pytest.mark.parametrize(
    ("variables", "files", "message"),
    [
        ({"ROOT_CA_DIR": "etc/cacert"}, GOOD, "ROOT_CA_DIR: etc/cacert does not exist"),
        ({}, MISNAMED, "ROOT_CA_DIR: etc/cacerts holds no issuer, but only 'my-ca-cert.pem'"),
        ({}, GOOD | {"istio-generated": b""}, "ROOT_CA_DIR: etc/cacerts has the file istio-gen"),
        ({"ROOT_CA_DIR": ""}, {}, "ROOT_CA_DIR is set, but empty"),
        ({"ROOTCA_DIR": "keys"}, {}, "ROOTCA_DIR is not known, and looks like ROOT_CA_DIR"),
        ({"EXTERNAL_CA": "ISTIOD_RA_KUBERNETES_API"}, {}, "EXTERNAL_CA is set, and is not"),
    ],
)
def test_a_mistake_stops_the_start_and_leaves_no_root(world, variables, files, message):
    istiod = world.istiod(**variables)
    mount(istiod.folder / "etc/cacerts", files)

    assert message in istiod.refusal()
    assert not {"ca.json", "root-cert.pem"} & {path.name for path in istiod.state.glob("*")}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ca-crl.pem": CRL}, "but only 'ca-crl.pem'"),
        ({name.upper(): content for name, content in GOOD.items()}, "but only 'CA-CERT.PEM'"),
        (GOOD | {"crl.pem": CRL}, "has 'crl.pem', and CRLs are read only from"),
        (GOOD | {"ca.crl": b"DER"}, "has 'ca.crl'"),
    ],
)
def test_files_under_other_names_are_named(tmp_path, files, message):
    with pytest.raises(MeshpassError, match=message):
        contents_of(mount(tmp_path, files), is_required=False)


def test_only_a_default_folder_that_is_absent_or_empty_asks_for_no_issuer(tmp_path):
    empty = mount(tmp_path / "empty", {})
    (empty / "lost+found").mkdir()
    save(tmp_path / "file", GOOD["ca-cert.pem"])
    (tmp_path / "link").symlink_to("nowhere")
    mount(tmp_path / "parent/cacerts", GOOD)

    for folder in (empty, tmp_path / "absent"):
        assert contents_of(folder, is_required=False) is FolderContents.NOTHING
        with pytest.raises(MeshpassError, match=r"is empty|does not exist"):
            contents_of(folder, is_required=True)
    for name in ("file", "link", "parent"):
        with pytest.raises(MeshpassError, match=name):
            contents_of(tmp_path / name, is_required=False)


def test_a_slip_in_the_variables_name_is_told_from_another_variable():
    verify_spelling(["ROOT_DIR", "CA_ROOT_CA", "ROOT_CA", "SSL_CERT_DIR", "PATH"])
    for name in ("root_ca_dir", "ROOT_CA_DIRS", "ROOT_CA_DR", "ROOT_AC_DIR", "ROOT-CA-DIR"):
        with pytest.raises(MeshpassError, match=name):
            verify_spelling([name])


def test_a_mesh_that_moved_to_an_issuer_does_not_fall_back_to_its_old_root(world):
    istiod = world.istiod()
    folder = mount(istiod.folder / "etc/cacerts", {})  # as the chart's, with no Secret
    istiod.start().ready().stop()
    mount(folder, GOOD)
    istiod.start().ready().stop()

    shutil.rmtree(folder)

    assert f"the issuer in {folder}, and ROOT_CA_DIR has none" in istiod.refusal()
    assert istiod.root_pem == pki.pem_of(ROOT.root)


def test_a_misnamed_serving_certificate_is_not_replaced_by_istiods_own(world):
    istiod = world.istiod()
    mount(istiod.folder / "var/run/secrets/istiod/tls", ROOT.leaf("127.0.0.1").files)

    assert "holds no serving certificate, but only 'cert-chain.pem'" in istiod.refusal()
    assert not (istiod.state / "ca.json").exists()


def test_crls_that_are_bad_at_the_start_let_no_certificate_renew(world):
    istiod, leaf = world.istiod(), ROOT.leaf().files
    folder = mount(istiod.folder / "etc/cacerts", GOOD | {"ca-crl.pem": CRL[:-40]})
    istiod.start().ready()

    def renew():
        with istiod.channel(leaf["key.pem"], leaf["cert-chain.pem"]) as channel:
            return sign_on(channel)

    assert "UNAUTHENTICATED: istiod has no good CRLs" in refusal(renew)
    assert sign(istiod)
    mount(folder, GOOD | {"ca-crl.pem": CRL})
    istiod.wait_for_log("the CRLs are good again")
    assert renew()
