from meshpass._internal import credential
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, KeyPair
from meshpass._internal.files import read_file
from tests.support import pki


def test_a_rotation_between_the_two_files_gives_the_new_pair(tmp_path, monkeypatch):
    authority = pki.Authority()
    folder, new = authority.leaf().write(tmp_path / "certs"), authority.leaf()

    def read_and_then_rotate(*arguments):
        content = read_file(*arguments)
        new.write(folder)
        return content

    monkeypatch.setattr(credential, "read_file", read_and_then_rotate)

    assert KeyPair.read(folder / CHAIN_FILE, folder / KEY_FILE).leaf == new.certificate
