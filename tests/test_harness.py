"""The tiers hold their tests to their limits, and a forked program ends as a started one does."""

import signal
from pathlib import Path

import pytest

from tests.support.programs import run

CHECKOUT = Path(__file__).parents[1]
SAMPLE = """
import subprocess
import pytest
from tests.support import needs

@pytest.fixture
def world(): pass
@pytest.fixture
def process(): subprocess.run(["true"])

def test_plain(): pass
def test_unit_with_a_process(process): pass
def test_unit_with_root(): needs.root("mount")
def test_world_with_a_process(world, process): pass
def test_world_with_a_cluster(world): needs.tool("etcd")
@pytest.mark.loopback
def test_marked_with_a_process(process): pass
@pytest.mark.system
def test_system(world): assert False
"""


@pytest.mark.loopback
def test_a_test_that_oversteps_its_tier_fails_and_names_the_marker(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    variables = {"PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    flags = ("-p", "tests.support.tiers", "--tier=unit", "--tier=loopback", "--tb=line")

    output = run("python", "-m", "pytest", *flags, cwd=tmp_path, variables=variables).stdout

    assert "this unit test starts a process: mark it with @pytest.mark.loopback" in output
    assert "this unit test needs root to mount: mark it with @pytest.mark.system" in output
    assert "this loopback test needs etcd: mark it with @pytest.mark.system" in output
    assert "2 failed, 3 passed, 1 deselected, 1 error" in output


@pytest.mark.parametrize("start", ["fork", pytest.param("exec", marks=pytest.mark.cold_start)])
def test_a_program_ends_alike_however_it_was_started(world, start, request):
    refused = run("meshpass-istiod", "discovery", "--no-such-flag")
    assert (refused.returncode, refused.stdout) == (255, "")
    assert "--no-such-flag" in refused.stderr

    for number, status in ((signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)):
        istiod = world.istiod().start().ready()
        is_forked = b"fork_server" in Path(f"/proc/{istiod.pid}/cmdline").read_bytes()
        assert is_forked == (start == "fork" and not request.config.getoption("cold_start"))
        istiod.send_signal(number)
        assert istiod.exit_status() == status
        assert not Path(f"/proc/{istiod.pid}/exe").exists()
