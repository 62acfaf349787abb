"""Two rounds of `make soak`. On a slow machine the time may be up after the first."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from meshpass._internal.children import dying_with_parent
from tests.soak.mesh import CERTIFICATE_SECONDS
from tests.soak.schedule import rounds
from tests.support import needs

SEED = 869291


def test_the_seed_still_stands_for_a_broad_schedule():
    first, second = itertools.islice(rounds(SEED), 2)

    parts = {step.fault.part for step in first.steps + second.steps}
    assert parts == {
        "root",
        "disk",
        "istiod",
        "configuration",
        "API server",
        "link",
        "resource",
        "sidecar",
    }
    assert not first.hinders_signing
    assert second.hinders_signing
    assert first.seconds < CERTIFICATE_SECONDS < second.seconds


@pytest.mark.system
def test_every_rule_holds(capfd):
    needs.root("make namespaces")
    needs.programs("nft", "iptables", package="nftables and iptables")
    needs.tool("kube-apiserver")
    command = [sys.executable, "-m", "tests.soak", f"--seed={SEED}", "--length=12s"]

    status = subprocess.call(command, cwd=Path(__file__).parents[2], preexec_fn=dying_with_parent())

    output = capfd.readouterr()
    assert status == 0, output.out + output.err
    assert "| allowed, and passed |" in output.out
    assert "| denied, and refused |" in output.out
