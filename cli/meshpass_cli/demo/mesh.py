"""Starts and stops the demo's mesh."""

import http.client
import json
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib import resources
from pathlib import Path
from typing import TypeVar

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import replace_file
from meshpass._internal.sidecar import paths
from meshpass_cli.demo.endings import Endings
from meshpass_cli.demo.processes import Process, free_ports, packaged_envoy, python_module
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.storage.state_directory import StateDirectory

T = TypeVar("T")

NAMESPACE = "demo"
SERVICE = "hello.demo.mesh"
WORKLOADS = ("server", "client")
CERTIFICATE_SECONDS = 6
# As mesh.yaml has them. Each is replaced by a free one.
EGRESS, TCP_EGRESS = 9080, 9083
INGRESS_V1, INGRESS_V2, APP_V1, APP_V2 = 9081, 9082, 8081, 8082

_PATIENCE_SECONDS = 20
_TOKEN_SECONDS = 30 * 24 * 3600  # for --keep


def get(port: int, path: str = "/", host: str = "localhost") -> tuple[int, str]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", path, headers={"host": host})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


class DemoMesh:
    """Runs the demo's istiod, sidecars and application as child processes."""

    def __init__(self, folder: Path, cleanup: ExitStack, endings: Endings) -> None:
        self.folder = folder
        self.state = folder / "state"
        self.config_file = folder / "config" / "mesh.yaml"
        self.envoy = packaged_envoy()
        self._cleanup = cleanup
        self._endings = endings
        self.processes: dict[str, Process] = {}
        self._free_ports = free_ports()
        self._ports: dict[object, int] = {}

    def port(self, *purpose: object) -> int:
        if purpose not in self._ports:
            self._ports[purpose] = next(self._free_ports)
        return self._ports[purpose]

    def start(self) -> None:
        text = resources.files(__package__).joinpath("mesh.yaml").read_text()
        self.config_file.parent.mkdir()
        self.save_config(
            re.sub(r"\b[89]08[0-3]\b", lambda found: str(self.port(int(found[0]))), text)
        )
        self._start_istiod()
        for version, port in (("v1", APP_V1), ("v2", APP_V2)):
            command = [
                *python_module("meshpass_cli.demo.application"),
                version,
                str(self.port(port)),
            ]
            self._spawn(f"app-{version}", command, self.folder, {})
        self._wait_until_ready("istiod", self.port("istiod", "http"), "/ready")
        for workload in WORKLOADS:
            self._start_agent(workload)
        for port in (APP_V1, APP_V2):
            self._wait_until_ready("the application", self.port(port), "/")
        for workload in WORKLOADS:
            health = self.port(workload, "health")
            self._wait_until_ready(f"the {workload}'s sidecar", health, "/healthz/ready")

    def save_config(self, text: str) -> None:
        replace_file(self.config_file, text.encode(), 0o644)

    def run_command(self, *arguments: str) -> Process:
        """Start `meshpass`, which is meant to end."""
        process = Process("meshpass", [*python_module("meshpass_cli"), *arguments], self.folder, {})
        self._cleanup.callback(process.stop)
        return process

    def verify_running(self) -> None:
        self._endings.exit_if_asked()
        for process in self.processes.values():
            process.verify_running()

    def wait_for(self, what: str, observe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := observe()) is None:
            self.verify_running()
            if time.monotonic() > deadline:
                raise MeshpassError(f"gave up after {_PATIENCE_SECONDS} s waiting for {what}")
            time.sleep(0.01)
        return found

    def _wait_until_ready(self, name: str, port: int, path: str) -> None:
        reason = ""

        def is_ready() -> bool | None:
            nonlocal reason
            try:
                status, reason = get(port, path)
            except (OSError, http.client.HTTPException):
                return None
            return status == 200 or None

        try:
            self.wait_for(name, is_ready)
        except MeshpassError as error:
            raise MeshpassError(str(error), reason.strip()) from None

    def _start_istiod(self) -> None:
        command = [
            *python_module("meshpass_istiod"),
            "discovery",
            f"--state-dir={self.state}",
            f"--configDir={self.config_file.parent}",
            f"--secureGRPCAddr=127.0.0.1:{self.port('istiod', 'grpc')}",
            f"--httpAddr=127.0.0.1:{self.port('istiod', 'http')}",
            "--monitoringAddr=",
        ]
        self._spawn("istiod", command, self.folder, {})

    def _start_agent(self, workload: str) -> None:
        home = self.folder / workload
        key = TokenKey.load(StateDirectory(self.state))
        token = key.create(NAMESPACE, workload, time.time(), _TOKEN_SECONDS)
        root = (self.state / "root-cert.pem").read_bytes()
        for path, content in ((paths.TOKEN, token.encode()), (paths.DEFAULT_ROOT, root)):
            (home / path).parent.mkdir(parents=True)
            replace_file(home / path, content, 0o600)
        proxy_config = {
            "discoveryAddress": f"127.0.0.1:{self.port('istiod', 'grpc')}",
            "binaryPath": str(self.envoy),
            "proxyAdminPort": self.port(workload, "admin"),
            "statusPort": self.port(workload, "status"),
            "concurrency": 1,
            "terminationDrainDuration": "1s",
        }
        variables = {
            "POD_NAME": workload,
            "POD_NAMESPACE": NAMESPACE,
            "SERVICE_ACCOUNT": workload,
            "INSTANCE_IP": "127.0.0.1",
            "ISTIO_META_INTERCEPTION_MODE": "NONE",
            "ISTIO_METAJSON_LABELS": json.dumps({"app": workload}),
            "SECRET_TTL": f"{CERTIFICATE_SECONDS}s",
            "ECC_SIGNATURE_ALGORITHM": "ECDSA",  # on a busy machine an RSA key takes seconds
            "OUTPUT_CERTS": "certs",
            "MESHPASS_RELOAD_TIME": "1s",
            "MINIMUM_DRAIN_DURATION": "0s",
            "MESHPASS_STATUS_HOST": "127.0.0.1",
            "ENVOY_STATUS_PORT": str(self.port(workload, "health")),
            "ENVOY_PROMETHEUS_PORT": str(self.port(workload, "metrics")),
            "PROXY_CONFIG": json.dumps(proxy_config),
        }
        command = [*python_module("meshpass_agent"), "proxy", "sidecar"]
        self._spawn(f"{workload}-agent", command, home, variables)

    def _spawn(
        self, name: str, command: list[str], folder: Path, variables: dict[str, str]
    ) -> None:
        process = Process(name, command, folder, variables)
        self._cleanup.callback(process.stop)
        self.processes[name] = process
