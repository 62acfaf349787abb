"""An identity that is made before a fork works after it."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from meshpass import Identity
from tests.library.client import kinds
from tests.library.client.kinds import WEB
from tests.support.programs import run
from tests.support.waiting import until

pytestmark = pytest.mark.system

CHECKOUT = Path(__file__).parents[3]
FORKING = ["-m", "tests.library.client.forking"]
both_sources = pytest.mark.parametrize("source", ["socket", "files"])


def place_of(agent, source):
    return agent.socket if source == "socket" else agent.folder / "certs"


class Child:
    """A forked child that has not yet used its parent's identity."""

    def __init__(self, world, source, place):
        self.log = world.folder / "child.log"
        with self.log.open("w") as log:
            self._process = world.cleanup.enter_context(
                subprocess.Popen(
                    [sys.executable, *FORKING, "answers", source, place],
                    cwd=CHECKOUT,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                )
            )
        self.threads = int(self._process.stdout.readline())

    def expiry(self):
        self._process.stdin.write(b"\n")
        return float(self._process.stdout.readline())


@pytest.fixture
def mounted(world, authority):
    """An agent, and a function that gives it a certificate which lasts that many more hours."""
    agent = world.agent(world.fake(authority), OUTPUT_CERTS="certs")

    def mount(hours):
        end = int(time.time()) + hours * 3600
        authority.leaf(WEB, end=end).write(agent.folder / "etc/certs")
        return end

    mount(1)
    return agent.start().ready(), mount


@both_sources
def test_a_childs_first_use_is_current_and_it_follows_from_then_on(source, world, mounted):
    agent, mount = mounted
    place = place_of(agent, source)
    child, witness = Child(world, source, place), getattr(Identity, f"from_{source}")(place)
    world.keep(witness)
    assert child.threads == 1

    second = mount(2)
    until(lambda: witness.expiry.timestamp() == second)
    assert child.expiry() == second

    third = mount(3)
    until(lambda: child.expiry() == third)
    assert "stale" not in child.log.read_text()


def test_a_child_without_its_agent_keeps_the_last_certificate_and_says_so(world, mounted):
    agent, _ = mounted
    child = Child(world, "socket", agent.socket)
    agent.stop()

    assert child.expiry() > time.time()
    assert "the identity may go stale: no agent answers" in child.log.read_text()


def test_a_child_follows_renewals_though_the_list_is_damaged(world, authority):
    folder = authority.leaf(WEB).write(world.folder / "certs")
    child = Child(world, "files", folder)
    (folder / "revoked-identities.json").write_text("{")
    authority.leaf(WEB, end=(end := int(time.time()) + 600)).write(folder)

    assert child.expiry() == end
    assert "revoked-identities.json" in child.log.read_text()


@pytest.fixture
def calling(world, agents, joined):
    """Runs a scene that calls a server, with grpcio's fork support on, off or at its default."""
    port = world.cleanup.enter_context(kinds.grpc_server(joined("api"), WEB))
    (scratch := world.folder / "tmp").mkdir()

    def call(scene, source, fork_support):
        variables = {"TMPDIR": str(scratch)}
        variables |= {"GRPC_ENABLE_FORK_SUPPORT": fork_support} if fork_support else {}
        arguments = [scene, source, place_of(agents["web"], source), port]
        result = run("python", *FORKING, *arguments, cwd=CHECKOUT, variables=variables)
        assert list(scratch.iterdir()) == []
        return result

    return call


@pytest.mark.parametrize("case", [("calls", "socket", "0"), ("calls_first", "files", None)])
def test_a_channel_works_in_each_child_and_outlasts_them(case, calling):
    result = calling(*case)

    assert (result.returncode, result.stdout) == (0, f"{WEB} {WEB}\n" * 3), result.stderr


def test_a_call_that_grpcio_would_hang_is_refused(calling):
    assert "GRPC_ENABLE_FORK_SUPPORT is off" in calling("calls_first", "socket", "0").stderr


@both_sources
def test_a_child_holds_none_of_its_parents_sockets(source, world, agents):
    scene = ["lingers", source, place_of(agents["web"], source)]

    result = run("python", *FORKING, *scene, cwd=CHECKOUT, variables={"TMPDIR": str(world.folder)})

    assert result.stdout == "0\nb''\n", result.stderr


def test_an_identity_uses_the_selector_that_gevent_puts_in_place(world, authority):
    program = """
import selectors, sys
del selectors.EpollSelector
from meshpass import Identity
class Replacement(selectors.SelectSelector):
    def close(self):
        print("it was used")
selectors.DefaultSelector = Replacement
with Identity.from_files(sys.argv[1]) as identity:
    print(identity.spiffe_id)
"""

    result = run("python", "-c", program, authority.leaf(WEB).write(world.folder / "certs"))

    assert result.stdout == f"{WEB}\nit was used\n", result.stderr
