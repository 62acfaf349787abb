"""The pytest plugin that starts our programs from fork servers, as imports are most of a start.

A forked program runs its installed script, in a process of its own with its own arguments, folder
and environment. A program is started with exec instead when the difference could show:

- the test is marked `cold_start`, as its subject is the start, the memory or the entry in /proc;
- the command has a prefix, or is run from a thread, which may be in another namespace;
- it has a variable that Python or a library reads as it loads;
- pytest has `--cold-start`, or the caller is not a test but a benchmark or the soak.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support import tiers

_BIN = Path(sys.executable).parent
_PACKAGES = {
    str(_BIN / "meshpass"): "meshpass_cli",
    str(_BIN / "meshpass-agent"): "meshpass_agent",
    str(_BIN / "meshpass-istiod"): "meshpass_istiod",
}
# Forks share a hash seed. With three seeds, replicas and restarts still order their sets apart.
_SEEDS = {"meshpass_istiod": 3}
_READ_AT_LOAD = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "TMPDIR", "GRPC_", "SSL_", "MALLOC_")

_is_enabled = False
_servers = {}
_starts = Counter()


def can_fork(command, variables):
    """`variables` are those that the test chose, beyond what all such programs get."""
    return (
        _is_enabled
        and str(command[0]) in _PACKAGES
        and threading.current_thread() is threading.main_thread()
        and not any(
            name.startswith(_READ_AT_LOAD) and (name, value) != ("SSL_CERT_FILE", "/dev/null")
            for name, value in variables.items()
        )
    )


class Child:
    """A forked program, with the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, command, folder, variables, stdout, stderr):
        tiers.require("loopback", "starts a process")
        self.args, self.returncode = list(map(str, command)), None
        server = _server_for(_PACKAGES[self.args[0]], variables)
        self._connection, theirs = socket.socketpair()
        request = {"command": self.args, "folder": str(folder), "variables": variables}
        try:
            with theirs:
                socket.send_fds(server.requests, [b"!"], [theirs.fileno(), stdout, stderr])
            self._connection.sendall(json.dumps(request).encode() + b"\n")
            self.pid = self._receive()
        except (OSError, ValueError):
            pytest.fail(f"the fork server ended:\n{server.process.stdout.read().decode()}")
        self._lock = threading.Lock()

    def poll(self):
        with self._lock:
            if self.returncode is None and _readable([self._connection.fileno()], 0):
                self.returncode = self._receive()
                self._connection.close()
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        return int(self._connection.recv(8, socket.MSG_WAITALL))


def run(command, folder, variables, timeout):
    """As `subprocess.run` does when it captures text."""
    (out, child_out), (err, child_err) = os.pipe(), os.pipe()
    try:
        child = Child(command, Path(folder or ".").absolute(), variables, child_out, child_err)
    finally:
        os.close(child_out)
        os.close(child_err)
    received, unfinished = {out: b"", err: b""}, {out, err}
    deadline = time.monotonic() + timeout
    try:
        while unfinished:
            if (left := deadline - time.monotonic()) <= 0:
                raise subprocess.TimeoutExpired(child.args, timeout, *received.values())
            for pipe in _readable(unfinished, left):
                if chunk := os.read(pipe, 65536):
                    received[pipe] += chunk
                else:
                    unfinished.remove(pipe)
        status = child.wait(deadline - time.monotonic())
    finally:
        child.kill()
        os.close(out)
        os.close(err)
    return subprocess.CompletedProcess(child.args, status, *(x.decode() for x in received.values()))


def _readable(descriptors, seconds):
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(seconds * 1000)]


class _Server:
    """It ends when this process closes `requests`, and takes its forks along."""

    def __init__(self, package, variables):
        self.requests, theirs = socket.socketpair()
        script = Path(__file__).with_name("fork_server.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", script, package, str(theirs.fileno())],
                env=variables,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def close(self):
        self.requests.close()
        self.process.wait()
        self.process.stdout.close()


def _server_for(package, variables):
    at_load = {name: value for name, value in variables.items() if name.startswith(_READ_AT_LOAD)}
    _starts[package] += 1
    key = (package, _starts[package] % _SEEDS.get(package, 1), *sorted(at_load.items()))
    if key not in _servers:
        _servers[key] = _Server(package, at_load)
    return _servers[key]


def pytest_addoption(parser):
    parser.addoption("--cold-start", action="store_true", help="start every program with exec")


def pytest_configure(config):
    config.addinivalue_line("markers", "cold_start: programs start with exec, not from a fork")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _is_enabled
    _is_enabled = not (item.config.getoption("cold_start") or item.get_closest_marker("cold_start"))


def pytest_unconfigure():
    for server in _servers.values():
        server.close()
