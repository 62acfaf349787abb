"""The forms and modes of the files in OUTPUT_CERTS."""

from cryptography.hazmat.primitives.serialization import pkcs12

from meshpass._internal.credential import Credential, KeyPair
from meshpass_agent.cert_files.contents import file_contents
from meshpass_agent.cert_files.folder import AtomicFolder
from tests.support import pki
from tests.support.programs import ALWAYS_RENEWING


def test_the_stores_change_with_the_rest_and_only_keys_are_private(world, fake):
    variables = {"MESHPASS_OUTPUT_PKCS12": "true", "MESHPASS_PKCS12_PASSWORD": "open sesame"}
    agent = world.agent(fake, OUTPUT_CERTS="certs", **ALWAYS_RENEWING, **variables).start().ready()
    folder = agent.folder / "certs"
    first = (folder / "keystore.p12").read_bytes()
    agent.until(lambda: (folder / "keystore.p12").read_bytes() != first, "a renewal")
    agent.stop()
    files = {path.name: path for path in folder.iterdir() if not path.name.startswith(".")}

    key, leaf, issuers = pkcs12.load_key_and_certificates(
        files["keystore.p12"].read_bytes(), b"open sesame"
    )
    trusted = pkcs12.load_pkcs12(files["truststore.p12"].read_bytes(), b"open sesame")

    assert pki.key_pem(key) == files["key.pem"].read_bytes()  # so it is PKCS#8
    assert pki.pem_of(leaf, *issuers) == files["cert-chain.pem"].read_bytes()
    assert trusted.key is None
    assert pki.pem_of(*(item.certificate for item in trusted.additional_certs)) == fake.root_pem
    modes = {name: path.stat().st_mode & 0o777 for name, path in files.items()}
    private = {name: mode for name, mode in modes.items() if mode != 0o644}
    assert private == dict.fromkeys(("key.pem", "key-and-chain.pem", "keystore.p12"), 0o600)
    assert "sesame" not in agent.log


def test_the_traditional_form_of_key_can_be_chosen(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs", PKCS8_KEY="false").start().ready()

    assert "BEGIN EC PRIVATE KEY" in (agent.folder / "certs/key.pem").read_text()


def test_turning_the_stores_off_removes_ours_and_keeps_the_users(tmp_path):
    leaf = pki.Authority().leaf()
    credential = Credential(KeyPair(leaf.key, tuple(leaf.chain)), (leaf.root,))
    folder = AtomicFolder(tmp_path, 0o600, None)
    folder.write(file_contents(credential, pkcs8=True, pkcs12_password="changeit"))
    (tmp_path / "keystore.p12").unlink()
    (tmp_path / "keystore.p12").write_text("made by a reload command")

    folder.write(file_contents(credential, pkcs8=True))

    assert [path.name for path in tmp_path.glob("*.p12")] == ["keystore.p12"]
    assert (tmp_path / "keystore.p12").read_text() == "made by a reload command"
