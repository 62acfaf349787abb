"""Whether the mesh has got over its faults. Each check yields what is still amiss."""

import json
import time

from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from tests.istiod.ca.rotation.commands import roots_in_envoy
from tests.soak import configuration
from tests.soak.mesh import CERTIFICATE_SECONDS, REPLICAS, WORKLOADS
from tests.soak.traffic import CALLS, Call
from tests.support import pki
from tests.support.offline import stored

# A connection that has lost its packets takes 40 s to be given up.
_PATIENCE = 75
_SLOW = 15


def await_convergence(mesh, *, of_sidecars_only=False):
    """What is still amiss when patience ends, or None."""
    fixed, told = time.time(), set()
    while amiss := next(_all_amiss(mesh, fixed, of_sidecars_only), None):
        if ended := _one_that_has_ended(mesh):
            return ended
        if time.time() > fixed + _PATIENCE:
            return amiss
        if time.time() > fixed + _SLOW and amiss not in told:
            print(f"  after {time.time() - fixed:.0f} s, {amiss[:300]}")
            told.add(amiss)
        time.sleep(0.25)
    return None


def _one_that_has_ended(mesh):
    for daemon in (it for it in mesh.daemons if not it.is_running):
        last_line = daemon.log.splitlines()[-1]
        # An agent cannot start without its bootstrap and its sockets, and a kubelet would retry.
        is_starting = daemon in mesh.sidecars.values() and daemon.record.is_down
        if not (is_starting and "No space left" in last_line):
            return f"{daemon.folder.name} has ended: {last_line}"
        daemon.start()
    return None


def _all_amiss(mesh, fixed, of_sidecars_only):
    """The cheapest first."""
    yield from _daemons(mesh)
    yield from _certificates(mesh, fixed)
    yield from _requests(mesh)
    yield from _roots(mesh)
    yield from _stores(mesh)
    if not of_sidecars_only:
        yield from _rotation(mesh)
        yield from _status(mesh)


def _daemons(mesh):
    yield from (f"{name} is unready" for name, it in mesh.replicas.items() if not mesh.is_ready(it))
    for name, sidecar in mesh.sidecars.items():
        if (reply := sidecar.readiness()).status != 200 or sidecar.record.is_down:
            yield f"{name} is unready: {reply.text}"


def _certificates(mesh, fixed):
    for name, sidecar in mesh.sidecars.items():
        if (sidecar.record.expiry or 0) < int(fixed) + CERTIFICATE_SECONDS:
            yield f"{name}'s Envoy has no certificate from after the faults"


def _requests(mesh):
    # Only the latest policy admits this path, and only the latest route sets that header.
    path = configuration.path_opened_by(mesh.edition)
    for caller in ("web", "guest"):
        reply = Call(caller, configuration.HTTP_PORT, path).send(mesh)
        if reply.status != 200:
            yield f"{caller} gets {reply.status} for {path}: {reply.text}"
        elif (seen := reply.json["headers"].get(configuration.EDITION_HEADER)) != str(mesh.edition):
            yield f"{caller} routes by edition {seen}, not {mesh.edition}"
    yield from (f"{it} fails" for it in CALLS if it.is_allowed and it.send(mesh).status != 200)


def _roots(mesh):
    roots = pki.certificates_in(mesh.published_roots())
    if len(roots) != 1 or roots[0] in mesh.replaced_roots:
        yield "the mesh still has the root that was to be replaced"
    if mesh.lasting_roots and roots != pki.certificates_in(mesh.lasting_roots):
        yield "the root has changed, though no rotation was ordered"
    for name, sidecar in mesh.sidecars.items():
        if roots_in_envoy(sidecar) != roots:
            yield f"{name}'s Envoy has other roots than the mesh"


def _stores(mesh):
    for name, sidecar in mesh.sidecars.items():
        if not (stored(sidecar, CLUSTER) and stored(sidecar, LISTENER)):
            yield f"{name} has stored no configuration for an offline start"


def _rotation(mesh):
    """It outlasts the old root by a moment, and until its end no other can begin."""
    result = mesh.meshpass("ca", "status", "--json")
    if not result.stdout:
        yield f"meshpass ca status fails: {result.stderr}"
        return
    for server in json.loads(result.stdout)["servers"]:
        step = server["progress"] and server["progress"]["rotation"]["step"]
        if step != "done":
            yield f"{server['server']} has the rotation at {step}"


def _status(mesh):
    result = mesh.meshpass("status", "--json")
    if not result.stdout:
        yield f"meshpass status fails: {result.stderr}"
        return
    status = json.loads(result.stdout)
    if result.returncode != 0:
        yield f"meshpass status exits with {result.returncode}: {status['errors'] or status}"
    names = sorted(proxy["name"].removesuffix(".shop") for proxy in status["proxies"])
    if len(status["servers"]) != len(REPLICAS) or names != sorted(WORKLOADS):
        yield f"meshpass status lists {names} at {status['servers']}"
    for proxy in status["proxies"]:
        if {sync["state"] for sync in proxy["sync"].values()} != {"synced"}:
            yield f"meshpass status has {proxy['name']} out of sync: {proxy['sync']}"
