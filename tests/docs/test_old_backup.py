"""The backup guide's way back from a backup that is older than the last rotation."""

import os
import shutil
import subprocess

import pytest

from tests.agent.doctor.rig import beside
from tests.docs.pages import blocks
from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki
from tests.support.programs import BIN


@pytest.mark.system
def test_the_cause_is_named_and_the_guide_brings_the_agent_back(world):
    istiod, backup = world.istiod().start().ready(), world.folder / "backup"
    shutil.copytree(istiod.state, backup, ignore=shutil.ignore_patterns("*.sock", ".*"))
    agent = world.agent(istiod, OUTPUT_CERTS="certs", MESHPASS_RELOAD_TIME="1s").start().ready()
    Operator(world, "--state-dir", istiod.state)("rotate", "--wait")
    istiod.stop()
    shutil.rmtree(istiod.state)
    shutil.copytree(backup, istiod.state)
    istiod.start().ready()

    agent.wait_for_log("which this mesh has retired, as happens when istiod is restored")
    advice = " ".join(beside(agent, "doctor").stdout.split())
    assert "which this mesh has retired" in advice
    assert "meshpass ca rotate --compromised" in advice
    assert "does not chain" not in agent.log + advice

    (agent.folder / "state").symlink_to(istiod.state)
    script = "".join(blocks("guides/backup.md", "If the backup is older than a rotation"))
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=agent.folder, env=variables, check=True, timeout=90)
    agent.stop()
    agent.start().ready()

    roots = pki.certificates_in(istiod.root_pem)
    agent.until(
        lambda: pki.certificates_in((agent.folder / "certs/root-cert.pem").read_bytes()) == roots
    )
    leaf, *_ = pki.certificates_in((agent.folder / "certs/cert-chain.pem").read_bytes())
    leaf.verify_directly_issued_by(*roots)
