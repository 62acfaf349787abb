"""One container's life: its start, hooks, probes and end."""

import signal
import time
from contextlib import suppress
from datetime import UTC, datetime

from tests.support.web import fetch

_EAGER_PERIOD = 0.1


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Probe:
    """Unlike the kubelet's, it hurries until it passes, and waits long for an answer."""

    def __init__(self, spec, act):
        self._spec, self._act = spec, act
        self._due, self.passes = 0, spec is None
        if spec:
            self._allowance = spec["periodSeconds"] * spec["failureThreshold"]
            self._deadline = time.monotonic() + spec.get("initialDelaySeconds", 0) + self._allowance

    def has_failed(self):
        """Probes, if that is due."""
        if not self._spec or time.monotonic() < self._due:
            return False
        began = time.monotonic()
        if self._act(self._spec):
            self._due = time.monotonic() + self._spec["periodSeconds"]
            self._deadline, self.passes = time.monotonic() + self._allowance, True
            return False
        self._due = time.monotonic() + _EAGER_PERIOD
        self.passes &= began < self._deadline
        return began >= self._deadline


class Container:
    def __init__(self, spec, process, hub, address, note):
        self.spec, self.name, self.process = spec, spec["name"], process
        self.is_sidecar = spec.get("restartPolicy") == "Always"
        self.starts, self.has_started, self.is_ready, self.exit_code = 0, False, False, None
        self._hub, self._address, self._note = hub, address, note
        self._probes, self._state = {}, {"waiting": {"reason": "PodInitializing"}}
        self._log_file = process.folder / "output.log"
        self._log_sizes = [(0, 0)]  # Each is a time, and the size that the log had grown to.

    @property
    def is_running(self):
        return "running" in self._state

    @property
    def status(self):
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": "",
            "state": self._state,
            "started": self.has_started,
            "ready": self.is_ready,
            "restartCount": max(self.starts - 1, 0),
        }

    def start(self):
        """Returns after the postStart hook, which so holds back the next container."""
        self.process.start()
        self.starts += 1
        self.exit_code, self._probes = None, {}
        self._state = {"running": {"startedAt": timestamp()}}
        self._note(self.name, "runs")
        if not self.run_hook("postStart"):
            self.process.send_signal(signal.SIGKILL)

    def log_since(self, moment):
        """A line counts as written when `observe` first saw it."""
        start = max((size for seen, size in self._log_sizes if seen < moment), default=0)
        return self._log_file.read_bytes()[start:] if self.starts else b""

    def observe(self, *, probe=True):
        if self.is_running and (size := self._log_file.stat().st_size) > self._log_sizes[-1][1]:
            self._log_sizes.append((time.time(), size))
        if self.is_running and not self.process.is_running:
            status = self.process.exit_status()
            self.exit_code = status if status >= 0 else 128 - status
            self._state = {"terminated": {"exitCode": self.exit_code, "finishedAt": timestamp()}}
            self.has_started = self.is_ready = False
            self._note(self.name, f"exits {self.exit_code}")
        if self.is_running and probe:
            self._run_probes()

    def run_hook(self, name):
        hook = self.spec.get("lifecycle", {}).get(name)
        if not hook or not self.process.is_running:
            return True
        passed = self._act(hook)
        self._note(self.name, f"{name} {'passes' if passed else 'fails'}")
        return passed

    def stop(self, deadline):
        """By SIGTERM, and at the deadline by SIGKILL."""
        if self.process.is_running:
            self._note(self.name, "gets SIGTERM")
            self.process.send_signal(signal.SIGTERM)
        while self.process.is_running:
            if time.monotonic() > deadline():
                self.process.send_signal(signal.SIGKILL)
            time.sleep(0.02)
        self.observe()

    def _run_probes(self):
        for kind in ("liveness", "readiness") if self.has_started else ("startup",):
            if kind not in self._probes:
                self._probes[kind] = Probe(self.spec.get(f"{kind}Probe"), self._act)
            if self._probes[kind].has_failed() and kind != "readiness":
                self._note(self.name, f"fails its {kind} probe")
                self.process.send_signal(signal.SIGKILL)
        if self.has_started:
            self.is_ready = self._probes["readiness"].passes
        self.has_started = self._probes["startup"].passes

    def _act(self, handler):
        """Whether a probe or a hook passes."""
        match handler:
            case {"exec": {"command": command}}:
                return self.process.exec(*command).returncode == 0
            case {"httpGet": {"scheme": "HTTP", "port": port, "path": path} as get}:
                headers = {item["name"]: item["value"] for item in get.get("httpHeaders", ())}
                options = {"address": self._address, "headers": headers}
                reply = self._hub.call(lambda: fetch(self._port(port), path, **options))
                return 200 <= reply.status < 400
            case {"tcpSocket": {"port": port}}:
                with suppress(OSError), self._hub.connect(self._address, self._port(port)):
                    return True
                return False
            case {"sleep": {"seconds": seconds}}:
                deadline = time.monotonic() + seconds
                while self.process.is_running and time.monotonic() < deadline:
                    time.sleep(0.02)
                return True
        raise NotImplementedError(handler)

    def _port(self, port):
        named = {item.get("name"): item["containerPort"] for item in self.spec.get("ports", ())}
        return named.get(port, port)
