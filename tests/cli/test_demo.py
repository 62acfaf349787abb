"""`meshpass demo`. test_packaging.py has the run that ends by itself."""

import json
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest

from meshpass import MeshpassError
from meshpass_cli.demo import scenes
from tests.cli.demo_run import DemoRun
from tests.support.ports import free_port
from tests.support.programs import save

pytestmark = pytest.mark.system  # these scenarios take long


def test_every_command_that_keep_prints_works(world):
    demo = world.keep(DemoRun(world.folder, "--keep"))
    demo.until(lambda: "istiod.log" in demo.output)

    mesh, plain, ready, metrics, identity, config, log = (
        subprocess.run(line, shell=True, env={"PATH": os.defpath}, capture_output=True, text=True)
        for line in demo.output.partition("try:")[2].strip().splitlines()
    )

    assert json.loads(mesh.stdout)["envoy_saw"].endswith(f"URI={scenes.CLIENT}")
    assert plain.returncode in (52, 56)  # curl's empty reply, or reset
    assert ready.stdout == "ready\n"
    assert metrics.stdout.startswith("istio_agent")
    assert identity.stdout.startswith(f"id      {scenes.CLIENT}\n")
    assert "kind: ServiceEntry" in config.stdout
    assert "\tinfo\t" in log.stdout
    demo.signal(signal.SIGINT)
    assert demo.clean_ending() == 130


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        ("meshpass_istiod", signal.SIGINT),
        ("meshpass_agent", signal.SIGTERM),
        ("_bin/envoy", signal.SIGHUP),
        ("plain-text caller", signal.SIGINT),
    ],
)
def test_signals_at_any_moment_leave_nothing_behind(moment, number, world):
    demo = world.keep(DemoRun(world.folder))
    demo.until(lambda: moment in demo.output + str(demo.processes()))

    for _ in range(3):
        demo.signal(number)

    assert demo.clean_ending() == 128 + number
    assert "Everything held" not in demo.output


def test_it_fails_when_a_scene_does_not_hold(world):
    demo = world.keep(DemoRun(world.folder))
    demo.until(lambda: "meshpass_istiod" in str(demo.processes()))

    (config,) = demo.scratch.glob("*/config/mesh.yaml")
    save(config, config.read_text().replace("STRICT", "PERMISSIVE"))

    assert demo.clean_ending() == 1
    assert demo.output.endswith("meshpass: a plain-text caller got the answer 200\n")


def test_it_names_a_process_that_ends(world):
    demo = world.keep(DemoRun(world.folder))

    def istiod():
        return [pid for pid, line in demo.processes().items() if "meshpass_istiod" in line]

    demo.until(istiod)
    os.kill(istiod()[0], signal.SIGKILL)

    assert demo.clean_ending() == 1
    assert "meshpass: istiod ended with status -9" in demo.output


@pytest.mark.parametrize(
    ("scene", "status", "message"),
    [
        (scenes.mutual_tls, 200, "saw '' call ''"),
        (scenes.rotation, 503, "got 503"),
        (scenes.rotation, None, "a request through the mesh failed"),
        (scenes.plain_text_refused, None, "nothing listens"),
    ],
)
def test_a_scene_does_not_take_a_wrong_answer_for_a_right_one(scene, status, message, world):
    application = world.application()
    application.routes["/"] = lambda _: (status, b'{"version": "v1", "envoy_saw": null}', {})
    port = application.port if status else free_port()

    with pytest.raises(MeshpassError, match=message):
        scene(SimpleNamespace(port=lambda *_: port))
