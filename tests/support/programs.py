"""The product's programs, run as users run them: by their installed commands."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import grpc
import yaml
from prometheus_client.parser import text_string_to_metric_families

from meshpass._internal.files import replace_file
from meshpass._internal.sidecar import paths
from meshpass._internal.sidecar.paths import WORKLOAD_SOCKET
from meshpass._internal.xds.variants import SOTW
from meshpass_cli.demo.processes import Process, packaged_envoy
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.support import preforked, xds
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, until
from tests.support.web import fetch

BIN = Path(sys.executable).parent
_INHERITED = ("PATH", "HOME", "LANG", "LC_", "LD_", "PYTHON", "TMPDIR")  # as by a Process
# Twice a second, while each certificate lasts an hour, so a slow machine sees none expire.
ALWAYS_RENEWING = {
    "SECRET_TTL": "1h",
    "SECRET_GRACE_PERIOD_RATIO": 1,
    "SECRET_GRACE_PERIOD_RATIO_JITTER": 0,
}


def run(command, *arguments, cwd=None, variables=None, timeout=60):
    """Run one of our commands to its end."""
    words = [BIN / command, *map(str, arguments)]
    environment = {"PATH": os.environ["PATH"], "COLUMNS": "200", **(variables or {})}
    if preforked.can_fork(words, environment):
        return preforked.run(words, cwd, environment, timeout)
    return subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout
    )


def save(path, content):
    """By rename, as the docs ask."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content.encode() if isinstance(content, str) else content, 0o644)


def samples_in(page):
    """A page of Prometheus's text, as a map from `name{labels}` to value."""
    list(text_string_to_metric_families(page))  # Prometheus's own parser must take it
    lines = (line.rpartition(" ") for line in page.splitlines() if line and line[0] != "#")
    return {name: float(value) for name, _, value in lines}


class _ForkedProcess(Process):
    def __init__(self, name, command, folder, variables):
        self.name, self.log = name, folder / f"{name}.log"
        inherited = {key: value for key, value in os.environ.items() if key.startswith(_INHERITED)}
        with self.log.open("ab") as log:
            outputs = log.fileno(), log.fileno()
            self.child = preforked.Child(command, folder, inherited | variables, *outputs)


class Program:
    """A daemon with a folder of its own. Change `command` or `variables` before `start`."""

    def __init__(self, folder, command, variables=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.command = list(command)
        self.variables = dict(variables or {})
        self._process = None

    @property
    def pid(self):
        return self._process.child.pid

    @property
    def is_running(self):
        return self._process is not None and self._process.child.poll() is None

    @property
    def is_forked(self):
        return isinstance(self._process, _ForkedProcess)

    @property
    def log(self):
        """Of every run so far."""
        return self._process.log.read_text(errors="replace") if self._process else ""

    def environment(self):
        return {name: str(value) for name, value in self.variables.items() if value is not None}

    def start(self):
        command, variables = list(map(str, self.command)), self.environment()
        kind = _ForkedProcess if preforked.can_fork(command, variables) else Process
        self._process = kind("output", command, self.folder, variables)
        return self

    def stop(self):
        if self._process:
            self._process.stop()

    close = stop

    def kill(self):
        self._process.child.kill()
        self._process.child.wait()

    def send_signal(self, number):
        self._process.child.send_signal(number)

    def exit_status(self, within=PATIENCE):
        return self._process.child.wait(within)

    def until(self, observe, what="the condition", **options):
        """As `waiting.until`, but it fails at once if this program ends."""

        def observe_while_running():
            if not (found := observe()):
                self._process.verify_running()
            return found

        return until(observe_while_running, what, **options)

    def wait_for_log(self, pattern, count=1):
        """The `count`th line that matches."""

        def matching():
            return [line for line in self.log.splitlines() if re.search(pattern, line)][count - 1 :]

        return self.until(matching, f"{pattern!r} in the log")[0]

    def refusal(self):
        """Start, expect a stop at once, and return the one message."""
        before = len(self.log)
        assert self.start().exit_status() == 255
        lines = [line for line in self.log[before:].splitlines() if "\tinfo\t" not in line]
        assert len(lines) == 1, lines
        return lines[0]


class Istiod(Program):
    def __init__(self, folder, *flags, **variables):
        self.state, self.config = folder / "state", folder / "config"
        self.port, self.http_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.config.mkdir(parents=True, exist_ok=True)
        command = [
            *(BIN / "meshpass-istiod", "discovery"),
            *(f"--state-dir={self.state}", f"--configDir={self.config}"),
            *(f"--secureGRPCAddr={self.address}", f"--httpAddr=127.0.0.1:{self.http_port}"),
            "--monitoringAddr=",
        ]
        super().__init__(folder, [*command, *flags], variables)

    @property
    def root_pem(self):
        return (self.state / "root-cert.pem").read_bytes()

    @property
    def steady_state(self):
        """All in its directory but the ledger and its draft, which it writes when it pleases."""
        return [path for path in self.state.iterdir() if "ledger.json" not in path.name]

    def readiness(self):
        return fetch(self.http_port, "/ready")

    def metrics(self):
        return samples_in(fetch(self.http_port, "/metrics").text)

    def ready(self):
        self.until(lambda: self.readiness().status == 200, "istiod to be ready")
        return self

    def token(self, namespace="shop", account="web", lifetime=3600):
        key = TokenKey.load(StateDirectory(self.state))
        return key.create(namespace, account, time.time(), lifetime)

    def apply(self, *objects, name="mesh.yaml"):
        save(self.config / name, yaml.safe_dump_all(objects))

    def channel(self, key_pem=None, chain_pem=None):
        credentials = grpc.ssl_channel_credentials(self.root_pem, key_pem, chain_pem)
        return grpc.secure_channel(self.address, credentials, xds.UNLIMITED)


class Agent(Program):
    """Runs without Envoy, and with a quick ECDSA key, unless told otherwise."""

    def __init__(
        self, folder, control_plane, *, namespace="shop", account="web", envoy=False, **variables
    ):
        self.health_port, self.metrics_port = free_port(), free_port()
        self.proxy_config = {
            "discoveryAddress": control_plane.address,
            "binaryPath": str(packaged_envoy()),
            "proxyAdminPort": free_port(),
            "statusPort": free_port(),
            "concurrency": 1,
            "terminationDrainDuration": "1s",
        }
        defaults = {
            "POD_NAME": account,
            "POD_NAMESPACE": namespace,
            "SERVICE_ACCOUNT": account,
            "INSTANCE_IP": "127.0.0.1",
            "ISTIO_META_INTERCEPTION_MODE": "NONE",
            "ISTIO_METAJSON_LABELS": json.dumps({"app": account}),
            "ECC_SIGNATURE_ALGORITHM": "ECDSA",
            "DISABLE_ENVOY": str(not envoy).lower(),
            "MINIMUM_DRAIN_DURATION": "0s",  # or each test would wait for its agents' drains
            "MESHPASS_STATUS_HOST": "127.0.0.1",
            "MESHPASS_CRL_FILE": "crl/ca-crl.pem",
            "ENVOY_STATUS_PORT": self.health_port,
            "ENVOY_PROMETHEUS_PORT": self.metrics_port,
            "MESHPASS_ON_DEMAND": os.environ.get("MESHPASS_ON_DEMAND"),  # to test the other mode
        }
        super().__init__(folder, [BIN / "meshpass-agent", "proxy", "sidecar"], defaults | variables)
        self.token_file, self.root_file = folder / paths.TOKEN, folder / paths.DEFAULT_ROOT
        self.socket, self.xds_socket = folder / WORKLOAD_SOCKET, folder / "etc/istio/proxy/XDS"
        self.store = folder / "etc/istio/proxy/store"
        self._streams = []
        save(self.token_file, control_plane.token(namespace, account))
        save(self.root_file, control_plane.root_pem)

    def environment(self):
        return {"PROXY_CONFIG": json.dumps(self.proxy_config)} | super().environment()

    def status(self, path, **options):
        return fetch(self.proxy_config["statusPort"], path, **options)

    def admin(self, path, **options):
        return fetch(self.proxy_config["proxyAdminPort"], path, **options)

    def readiness(self):
        return self.status("/healthz/ready")

    def serving(self):
        """Wait for the sockets and the status port, ready or not."""
        self.until(lambda: self.readiness().status, "the agent's status port")
        return self

    def ready(self):
        self.until(lambda: self.readiness().status == 200, "the agent to be ready")
        return self

    def unready(self, pattern):
        """Wait for a reason that matches, and return the whole body."""

        def reason():
            reply = self.readiness()
            return reply.status == 503 and re.search(pattern, reply.text) and reply.text

        return self.until(reason, f"the reason {pattern!r}")

    def metrics(self):
        return samples_in(self.status("/stats/prometheus").text)

    def sds(self, *names, variant=SOTW, socket=None):
        self._streams.append(xds.SecretStream(socket or self.socket, *names, variant=variant))
        return self._streams[-1]

    def ads(self, variant=SOTW, **options):
        self._streams.append(xds.Stream(xds.socket_channel(self.xds_socket), variant, **options))
        return self._streams[-1]

    def close(self):
        for stream in self._streams:
            stream.close()
        self.stop()
