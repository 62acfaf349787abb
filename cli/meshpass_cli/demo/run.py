"""Plays the demo, and leaves nothing behind."""

import logging
import os
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from meshpass_cli.demo.endings import Endings
from meshpass_cli.demo.mesh import CERTIFICATE_SECONDS, EGRESS, INGRESS_V1, SERVICE, DemoMesh


def run_demo(*, keep: bool) -> None:
    started = time.monotonic()
    logging.getLogger("meshpass").setLevel(logging.ERROR)  # some scenes are refused on purpose
    endings = Endings()
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="meshpass-")))
        mesh = DemoMesh(folder, cleanup, endings)
        _say("Starting istiod, two agents with their Envoys, and an application.")
        mesh.start()
        _say(f"All are ready. Certificates last {CERTIFICATE_SECONDS} s here.\n")
        _play(mesh)
        _say(f"\nEverything held, in {time.monotonic() - started:.0f} s.")
        if keep:
            _keep(mesh)


def _play(mesh: DemoMesh) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from meshpass_cli.demo.scenes import SCENES  # after the forks, which gRPC's threads dislike

    for scene in SCENES:
        _say("ok  " + scene(mesh).replace("\n", "\n  "))
        mesh.verify_running()


def _keep(mesh: DemoMesh) -> NoReturn:
    def quoted(path: object) -> str:
        return shlex.quote(str(path))

    meshpass = f"{quoted(sys.executable)} -m meshpass_cli"
    _say(f"""
The mesh runs until Ctrl-C. In another terminal, try:

  curl -H 'Host: {SERVICE}' http://127.0.0.1:{mesh.port(EGRESS)}/
  curl http://127.0.0.1:{mesh.port(INGRESS_V1)}/    # plain text: refused
  curl http://127.0.0.1:{mesh.port("client", "health")}/healthz/ready
  curl -s http://127.0.0.1:{mesh.port("client", "status")}/stats/prometheus | grep ^istio_agent
  (cd {quoted(mesh.folder / "client")} && {meshpass} fetch)
  cat {quoted(mesh.config_file)}    # edits apply as you save
  tail {quoted(mesh.folder / "istiod.log")}""")
    while True:
        mesh.verify_running()
        time.sleep(0.1)


def _say(text: str) -> None:
    print(text, flush=True)
