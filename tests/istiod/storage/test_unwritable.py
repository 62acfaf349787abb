"""istiod and the agent start on a disk that is full or read-only, and recover with it."""

import subprocess

import pytest

from tests.istiod.ca.rotation.commands import Operator
from tests.support import needs, pki
from tests.support.calls import refusal, sign
from tests.support.disk import Disk
from tests.support.programs import run

pytestmark = pytest.mark.system

CAUSES = {"full": "No space left", "read-only": "Read-only file system"}


def set_writable(disk, fault, is_writable):
    if fault == "read-only":
        mode = "rw" if is_writable else "ro"
        subprocess.run(["mount", "-o", f"remount,{mode}", disk.folder], check=True)
    elif is_writable:
        disk.free()
    else:
        disk.fill(inodes=True)


def test_both_restart_and_say_what_they_cannot_do(world):
    needs.root("mount a small file system")
    istiod = world.istiod()
    disks = [world.keep(Disk(istiod.state))]
    ca = Operator(world, "--state-dir", istiod.state)
    agent = world.agent(istiod.start().ready())
    disks.append(world.keep(Disk(agent.store)))
    agent.start().ready()
    ca("revoke", f"--identity={pki.WEB}-gone", "--force")
    token = istiod.token(account="web-gone")

    for count, (fault, cause) in enumerate(CAUSES.items(), 1):
        agent.until((agent.store / "roots.json").exists)
        for program in (agent, istiod):
            program.stop()
        (agent.store / "roots.json").unlink()
        for disk in disks:
            set_writable(disk, fault, False)

        istiod.start().ready()
        agent.start().ready()

        assert "revoked" in refusal(sign, istiod, token)
        istiod.wait_for_log(f"cannot keep the ledger: .*{cause}")
        agent.wait_for_log(f"cannot write to the store: .*{cause}")
        shown = run("meshpass", "status", "--state-dir", istiod.state)
        assert (shown.returncode, cause in " ".join(shown.stdout.split())) == (3, True)
        assert "takes no command" in ca("rotate", status=1)

        for disk in disks:
            set_writable(disk, fault, True)
        istiod.wait_for_log("commands are taken again", count)
        istiod.wait_for_log("the ledger is kept again", count)
        shown = run("meshpass", "status", "--state-dir", istiod.state)
        assert shown.returncode == 0, shown.stdout + shown.stderr

    assert len(ca.facts()["servers"]) == 1
    ca("revoke", f"--identity={pki.WEB}-gone", "--undo")
