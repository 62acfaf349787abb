"""istiod on a disk with no room."""

import pytest

from tests.support import needs, pki
from tests.support.calls import sign, sign_on
from tests.support.disk import Disk

pytestmark = pytest.mark.system


def test_callers_are_still_accepted_and_known_by_their_certificates(world):
    needs.root("mount a small file system")
    disk = world.keep(Disk(world.folder / "tmp"))
    istiod = world.istiod(TMPDIR=disk.folder).start().ready()
    key = pki.new_key()
    disk.fill(inodes=True)

    chain = sign(istiod, csr=pki.csr_for(key))

    with istiod.channel(pki.key_pem(key), pki.pem_of(*chain)) as channel:
        assert pki.uri_of(sign_on(channel)[0]) == pki.WEB
