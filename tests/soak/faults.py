"""What can go wrong. Each is a context: the fault begins on entry, and is fixed on exit.

One may yield a function, which is called over and over while the fault lasts.
"""

import signal
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tests.soak import bad_clients, configuration
from tests.soak.mesh import REPLICAS, WORKLOADS

_DROP, _RESET = "drop", "reject with tcp reset"
_LOSE = "numgen random mod 100 < 30 drop"
_ONE = tuple(REPLICAS)
_YEAR = 365 * 86400
_STEPS = {"9 years ahead": 9 * _YEAR, "an hour ahead": 3600, "an hour back": -3600}
_CLOCKS = tuple(f"{who}, {step}" for who in (*REPLICAS, "both") for step in _STEPS)


class Fault(NamedTuple):
    name: str
    part: str  # a round has at most one fault for each
    cause: Callable
    targets: tuple[str, ...] = ("",)
    hinders_signing: bool = False  # only then may a certificate expire


def _programs(mesh, target):
    """With no target, both istiods."""
    programs = {"the API server": mesh.cluster.server, **mesh.replicas}
    return [programs[target]] if target else list(mesh.replicas.values())


@contextmanager
def _kill(mesh, target):
    for program in _programs(mesh, target):
        program.kill()
    yield None
    for program in _programs(mesh, target):
        program.start()


@contextmanager
def _freeze(mesh, target):
    for program in _programs(mesh, target):
        program.send_signal(signal.SIGSTOP)
    yield None
    for program in _programs(mesh, target):
        program.send_signal(signal.SIGCONT)


@contextmanager
def _restart_sidecar(mesh, target):
    """At once, so that it starts under the round's other faults."""
    mesh.sidecars[target].restart()
    yield None


def _spoil_pods_link(verdict, mesh, target):
    ports = ", ".join(str(replica.port) for replica in mesh.replicas.values())
    address = mesh.sidecars[target].pod.ipv4
    return mesh.wiring.rule(f"ip saddr {address} tcp dport {{ {ports} }} {verdict}")


def _spoil_replicas_link(verdict, mesh, target):
    return mesh.wiring.rule(f"meta mark {REPLICAS[target]} tcp dport {mesh.cluster.port} {verdict}")


@contextmanager
def _fill_disks(mesh, target):
    def top_up():
        for disk in mesh.disks:
            disk.fill(inodes="inodes" in target)

    top_up()
    yield top_up
    for disk in mesh.disks:
        disk.free()


@contextmanager
def _rewrite(mesh, _):
    mesh.rewrite()
    yield lambda: mesh.is_api_server_up and mesh.rewrite()


@contextmanager
def _rotate(mesh, _):
    mesh.rotate()
    yield None


@contextmanager
def _add_bad_resource(mesh, kind):
    mesh.cluster.apply(item := configuration.bad_resource(kind))
    yield None
    mesh.to_delete.append(item)  # the API server may be down


@contextmanager
def _step_clock(mesh, target):
    who, step = target.split(", ")
    clocks = [clock for name, clock in mesh.clocks.items() if who in (name, "both")]
    for clock in clocks:
        clock.set(_STEPS[step])
    yield None
    for clock in clocks:
        clock.set(0)


def _api_server(cause):
    @contextmanager
    def while_down(mesh, _):
        mesh.is_api_server_up = False
        with cause(mesh, "the API server"):
            yield None

    return while_down


# A round causes its faults in this order, so the first four still have an API server.
FAULTS = (
    Fault("rotate the root", "root", _rotate),
    Fault("rewrite the configuration", "configuration", _rewrite),
    Fault("add a bad resource", "resource", _add_bad_resource, ("EndpointSlice", "VirtualService")),
    Fault("add bad clients", "clients", bad_clients.bad_clients, tuple(bad_clients.KINDS)),
    Fault("step istiod's clock", "clock", _step_clock, _CLOCKS, True),
    Fault("fill the disks", "disk", _fill_disks, ("blocks", "blocks and inodes")),
    Fault("kill one istiod", "istiod", _kill, _ONE),
    Fault("kill both istiods", "istiod", _kill, hinders_signing=True),
    Fault("freeze one istiod", "istiod", _freeze, _ONE, True),
    Fault("freeze both istiods", "istiod", _freeze, hinders_signing=True),
    Fault("kill the API server", "API server", _api_server(_kill)),
    Fault("freeze the API server", "API server", _api_server(_freeze)),
    Fault("cut a pod from istiod", "link", partial(_spoil_pods_link, _RESET), WORKLOADS, True),
    Fault("drop a pod's packets", "link", partial(_spoil_pods_link, _DROP), WORKLOADS, True),
    Fault("drop 30% of a pod's packets", "link", partial(_spoil_pods_link, _LOSE), WORKLOADS, True),
    Fault("cut istiod from the API server", "link", partial(_spoil_replicas_link, _RESET), _ONE),
    Fault("drop istiod's API packets", "link", partial(_spoil_replicas_link, _DROP), _ONE),
    # Never guest's, whose memory then shows a whole run.
    Fault("kill and restart a sidecar", "sidecar", _restart_sidecar, ("web", "api")),
)
