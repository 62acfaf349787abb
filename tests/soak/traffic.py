"""Steady requests, each on a new connection, and a steady look at the sidecars."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from meshpass._internal.xds.on_demand.names import MARKER
from tests.soak.configuration import HTTP_PORT, SERVICE_IP, SPARE_IPS, TCP_PORT
from tests.soak.record import Span
from tests.support.web import fetch

_PAUSE = 0.2
DENIED = "/denied/"


class Call(NamedTuple):
    caller: str | None  # None has no sidecar, and so speaks plain text
    port: int
    path: str
    service: str = "api"

    @property
    def is_allowed(self):
        return not self.path.startswith(DENIED)

    def send(self, mesh):
        pod = mesh.sidecars[self.caller].pod if self.caller else mesh.hub
        address = SPARE_IPS.get(self.service, SERVICE_IP)
        address = address if self.caller else mesh.sidecars["api"].pod.ipv4
        return pod.call(lambda: fetch(self.port, self.path, address=address, timeout=30))

    def __str__(self):
        return f"{self.caller or 'plain text'} -> {self.service}:{self.port}{self.path}"


CALLS = (
    Call("web", HTTP_PORT, "/"),
    Call("web", TCP_PORT, "/"),
    Call("guest", HTTP_PORT, "/public"),
    Call("web", HTTP_PORT, f"{DENIED}admin"),
    Call("guest", HTTP_PORT, f"{DENIED}private"),
    Call("guest", TCP_PORT, f"{DENIED}port"),
    Call(None, HTTP_PORT, f"{DENIED}plain"),
)

# Each comes round so seldom that its service has been dropped as unused.
SPARE_CALLS = [Call("web", port, "/", name) for name in SPARE_IPS for port in (HTTP_PORT, TCP_PORT)]


class Result(NamedTuple):
    call: Call
    span: Span
    status: int
    body: bytes


class Traffic:
    def __init__(self, mesh):
        self._mesh, self._results, self._closed = mesh, [], threading.Event()
        self._threads = ThreadPoolExecutor(len(mesh.sidecars) + len(CALLS) + 1)
        self._spare_calls = itertools.cycle(SPARE_CALLS)
        self.first_calls = 0
        self._jobs = [self._threads.submit(self._repeat, it.look) for it in mesh.sidecars.values()]

    def start_requests(self):
        self._jobs += [self._threads.submit(self._repeat, self._send, call) for call in CALLS]
        self._jobs.append(self._threads.submit(self._repeat, self._call_a_spare))

    def take(self):
        """The results since the last time."""
        for job in self._jobs:
            if job.done():
                job.result()
        return [self._results.pop(0) for _ in range(len(self._results))]

    def close(self):
        self._closed.set()
        self._threads.shutdown()

    def _send(self, call):
        start = time.time()
        reply = call.send(self._mesh)
        self._results.append(Result(call, Span(start, time.time()), reply.status, reply.body[:200]))

    def _call_a_spare(self):
        call = next(self._spare_calls)
        held = self._mesh.sidecars[call.caller].clusters()
        if MARKER in held and f"outbound|{call.port}||{call.service}." not in held:
            self.first_calls += 1
        self._send(call)
        self._closed.wait(_PAUSE)

    def _repeat(self, function, *arguments):
        while not self._closed.wait(_PAUSE):
            function(*arguments)
