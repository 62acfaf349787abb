"""What systemd's own checks say of the units, once the guide has installed them."""

import pytest

from tests.vm import guide
from tests.vm.sandbox import CHECKOUT

pytestmark = pytest.mark.system

MOST_EXPOSURE = {  # of 100
    "meshpass-agent": 20,
    "meshpass-capture": 25,
    "meshpass-certs@": 20,
    "meshpass-firewall": 25,
    "meshpass-istiod": 20,
}


def test_the_units_are_valid_and_hardened(world):
    host = guide.Site(world).control_plane
    assert {path.stem for path in CHECKOUT.glob("deploy/systemd/*.service")} == {*MOST_EXPOSURE}

    for name, most in MOST_EXPOSURE.items():
        path = f"/etc/systemd/system/{name}.service"
        # An unknown setting is only a warning.
        assert "meshpass" not in host.shell(f"systemd-analyze verify {path}").stderr
        host.shell(f"systemd-analyze security --offline=true --threshold={most} {path}")

    other = "/etc/systemd/system/firewalld.service"
    host.path(other).write_text("[Service]\nExecStart=true\n")
    assert "meshpass" not in host.shell(f"systemd-analyze verify {other}").stderr
