"""Whole programs: the examples, and one that counts what a closed identity leaves."""

import signal
import sys
from pathlib import Path

import pytest

from tests.library.client.kinds import HOST, WEB
from tests.support.programs import Program, run

pytestmark = pytest.mark.system  # these scenarios take long

CHECKOUT = Path(__file__).parents[3]


@pytest.mark.parametrize("name", ["grpc", "grpc_aio", "ssl"])
def test_an_example_greets_its_namespace_and_refuses_another(name, world, agents):
    server, client = (CHECKOUT / f"examples/{name}_{side}.py" for side in ("server", "client"))
    scratch = {"TMPDIR": str(world.folder / "tmp")}
    (world.folder / "tmp").mkdir()
    home = world.folder / "api"
    program = Program(home, [sys.executable, server, f"{HOST}:0"], scratch)
    for link in ("var", "certs"):
        (home / link).symlink_to(agents["api"].folder / link)
    world.cleanup.callback(program.start().stop)
    address = f"{HOST}:{program.wait_for_log('Listening').split()[-1]}"

    refused, greeted = (
        run("python", client, address, cwd=agents[caller].folder, variables=scratch)
        for caller in ("thief", "web")
    )

    assert (greeted.returncode, greeted.stdout, greeted.stderr) == (0, f"Hello, {WEB}\n", "")
    assert (refused.returncode, refused.stdout) == (1, "")
    program.wait_for_log("the peer is spiffe://cluster.local/ns/street/sa/thief")
    program.send_signal(signal.SIGINT)
    program.exit_status()
    assert list((world.folder / "tmp").iterdir()) == []


def test_close_leaves_no_thread_descriptor_or_folder(world, agents):
    web = agents["web"]
    command = [
        "-W",
        "error",
        "-m",
        "tests.library.client.closing",
        web.socket,
        web.folder / "certs",
    ]

    result = run("python", *command, cwd=CHECKOUT, variables={"TMPDIR": str(world.folder)})

    assert (result.stdout, result.stderr) == ("nothing is left\n", "")
