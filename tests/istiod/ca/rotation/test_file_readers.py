"""A rotation waits for the programs that read certificate files."""

import re
import time

import pytest

from tests.agent.doctor.rig import doctor
from tests.istiod.ca.rotation.commands import Operator
from tests.support.programs import run, save
from tests.support.waiting import until

pytestmark = pytest.mark.system


@pytest.mark.cold_start
def test_a_failed_hook_is_shown_holds_it_up_and_is_retried(world, istiod):
    ca = Operator(world, "--state-dir", istiod.state)
    hook = {"MESHPASS_RELOAD_COMMAND": "test -e well", "MESHPASS_RELOAD_TIME": "1s"}
    agent = world.agent(istiod, OUTPUT_CERTS="certs", **hook).start().ready()
    fault = "cannot tell the application to reload: MESHPASS_RELOAD_COMMAND: test ended"

    def status():
        return run("meshpass", "status", "--state-dir", istiod.state)

    until(lambda: status().returncode == 3)
    assert f"web.shop reports that it {fault}" in " ".join(status().stdout.split())
    assert "cannot tell the application" in doctor(agent).said("FAIL", "agent")
    command = ca.start("rotate", "--wait")
    ca.until_held_up("spreading", f"sa/web .*: {fault}")

    save(agent.folder / "well", "")  # and no file changes, so only a retry can see it

    assert command.exit_status(60) == 0
    assert status().returncode == 0


def test_unknown_readers_get_an_hour_that_a_restart_keeps_and_a_theft_skips(world, istiod):
    ca = Operator(world, "--state-dir", istiod.state)
    agent = world.agent(istiod, OUTPUT_CERTS="certs").start().ready()
    waiting = r"readers of OUTPUT_CERTS have until (\S+) .*MESHPASS_RELOAD_TIME is 1h5m"

    ca("rotate")
    ca.until_held_up("spreading", waiting)
    assert ca.progress()["until"] == pytest.approx(time.time() + 3900, abs=120)
    before = re.search(waiting, ca("rotate", "--wait", "--timeout", "1s", status=3))
    agent.stop()
    ca.until_held_up("spreading", "is not connected")
    agent.start().ready()

    ca.until_held_up("spreading", re.escape(before[0]))
    assert "done" in ca("rotate", "--compromised")
