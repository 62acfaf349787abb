"""`meshpass token create --output`."""

import os
import stat

import jwt
import pytest

from tests.support import needs
from tests.support.programs import run


def create(istiod, output):
    account = ("--namespace=shop", "--service-account=web", f"--state-dir={istiod.state}")
    return run("meshpass", "token", "create", *account, f"--output={output}")


def test_the_file_is_owner_only_and_replaces_a_wider_one_whole(world, istiod):
    path = world.folder / "new/folder/token"
    assert create(istiod, path).returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("old")
    path.chmod(0o666)

    with path.open() as opened_earlier:
        done = create(istiod, path)
        assert opened_earlier.read() == "old"

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    claims = jwt.decode(path.read_text().strip(), options={"verify_signature": False})
    assert claims["sub"] == "system:serviceaccount:shop:web"
    assert list(path.parent.iterdir()) == [path]

    (link := world.folder / "link").symlink_to(path)
    before = path.read_text()
    for other in (link, path.parent):
        refused = create(istiod, other)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert f"--output names {other}, which is not a regular file" in refused.stderr
    assert path.read_text() == before


@pytest.mark.system
def test_root_keeps_the_agents_ownership_but_not_in_a_shared_folder(world, istiod):
    needs.root("write another user's file")
    (path := world.folder / "token").touch()
    os.chown(path, 4242, -1)

    create(istiod, path)
    assert (path.stat().st_uid, bool(path.read_text())) == (4242, True)

    world.folder.chmod(0o1777)
    create(istiod, path)
    assert path.stat().st_uid == 0
