"""The guest itself, so that a fault of the harness is not taken for one of Meshpass."""

import pytest

from tests.guest import image
from tests.guest.qemu import Guest

pytestmark = pytest.mark.guest


def test_a_guest_with_no_network_keeps_its_files_through_a_reboot(tmp_path):
    (tmp_path / "sent").write_text("hello")
    with Guest(image.build(tmp_path / "image"), tmp_path / "guest") as guest:
        assert guest.run("ls /sys/class/net").stdout == "lo\n"
        assert guest.run("systemctl is-system-running").stdout == "running\n"
        guest.copy_in(tmp_path / "sent", "/root/file")
        guest.write("/run/lost", "")

        guest.reboot()

        assert guest.run("test -e /run/lost", check=False).returncode == 1
        guest.copy_out("/root/file", tmp_path / "received")
    assert (tmp_path / "received").read_text() == "hello"
