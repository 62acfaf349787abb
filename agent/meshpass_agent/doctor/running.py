"""The agent itself: its sockets, its ports, and what it says of its readiness."""

import asyncio
import json
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB
from meshpass._internal.sidecar import paths, ports
from meshpass_agent.doctor.findings import AGENT, SOCKETS, DoctorFinding
from meshpass_agent.doctor.sidecar import ExaminedSidecar, why_unwritable
from meshpass_agent.envoy.bootstrap import own_addresses
from meshpass_agent.http.client import request
from meshpass_agent.net.sockets import is_live

_MAX_PAGE_BYTES = 64 * MIB


class Page(NamedTuple):
    status: int
    text: str


def get(address: Address, target: str, seconds: float) -> Page:
    async def fetch() -> Page:
        async with asyncio.timeout(seconds), request(address, "GET", target) as reply:
            return Page(reply.status, (await reply.read(_MAX_PAGE_BYTES)).decode(errors="replace"))

    try:
        return asyncio.run(fetch())
    except TimeoutError:
        raise MeshpassError(f"{address} did not answer in {seconds:.3g} s") from None


def readiness_of(sidecar: ExaminedSidecar, seconds: float) -> Page:
    if not sidecar.status_address.port:
        raise MeshpassError("statusPort is 0")
    return get(sidecar.status_address, ports.READY_ROUTE, seconds)


def faults_of(sidecar: ExaminedSidecar) -> dict[str, Any]:
    """Returns /debug/faults, or nothing if the agent cannot be asked."""
    with suppress(MeshpassError, ValueError):
        if sidecar.status_address.port:
            page = get(sidecar.status_address, "/debug/faults", sidecar.patience / 3)
            if isinstance(faults := json.loads(page.text), dict) and faults.get("version") == 1:
                return faults
    return {}


def check_agent(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    if not sidecar.is_up:
        yield AGENT.fail(
            f"no agent is running in {Path.cwd()}",
            "Start it. If it runs elsewhere, run this in its directory, or on a VM with --unit.",
        )
        yield from _ports_in_use(sidecar)
    elif not sidecar.status_address.port:
        yield AGENT.skip("it runs, and statusPort is 0, so it cannot be asked whether it is ready")
    else:
        yield from _check_readiness(sidecar)


def _check_readiness(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    try:
        page = readiness_of(sidecar, sidecar.patience)
    except MeshpassError as error:
        yield AGENT.fail(
            f"its statusPort does not answer: {error}", "Unless it is just starting, restart it."
        )
        return
    lines = page.text.strip().splitlines()
    if page.status == 200:
        yield AGENT.ok("it runs, and is ready")
        yield from (AGENT.warn(note, "Bring discovery back.") for note in lines[1:2])
        faults = faults_of(sidecar)
        if reload := faults.get("reload"):
            yield AGENT.fail(
                reload,
                "Start the application, or fix the hook. The agent tries again by itself, and "
                "holds up a root rotation until then.",
            )
        for outage in faults.get("outages", ()):
            if outage != reload:
                yield AGENT.warn(outage, "Fix what it names. The agent tries again by itself.")
    else:
        yield AGENT.fail(
            f"it is not ready: {'; '.join(lines) or page.status}",
            "Fix what fails above. The agent tries again by itself.",
        )


def _ports_in_use(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    """Connects to each port, as listening even briefly could stop an agent that is starting."""
    config, status = sidecar.config, sidecar.status_address
    addresses = {"statusPort in PROXY_CONFIG": status}
    if config.runs_generated_bootstrap:
        addresses |= own_addresses(sidecar.plan)
    for setting, address in addresses.items():
        with suppress(OSError):
            if address.port:
                socket.create_connection(address, 1).close()
                yield AGENT.fail(
                    f"port {address.port} is already in use",
                    f"Stop the program that holds it, or choose another with {setting}.",
                )


def _own_sockets(sidecar: ExaminedSidecar) -> list[Path]:
    config = sidecar.config
    sds = paths.FILES_SOCKET if sidecar.plan.external_sds else config.workload_socket
    envoys = [config.envoys_xds_socket] if config.runs_generated_bootstrap else []
    return [sds, config.xds_socket, *envoys]


def check_sockets(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    sockets, workload = _own_sockets(sidecar), sidecar.config.workload_socket
    faults = [fault for path in sockets if (fault := _socket_fault(path, sidecar.is_up))]
    if sidecar.plan.external_sds and not is_live(workload):
        fix = "Start that server, or unset MESHPASS_EXTERNAL_SDS."
        faults.append(SOCKETS.fail(f"no external SDS server listens on {workload}", fix))
    if faults:
        yield from faults
    elif sidecar.is_up:
        yield from _closed_folders(sidecar)
        yield SOCKETS.ok(f"the agent listens on {', '.join(map(str, sockets))}")
    else:
        yield SOCKETS.skip("the agent is not running; nothing is in the way of its sockets")


def _closed_folders(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    """The sockets' group must also be able to enter every folder on the way to them."""
    config, group = sidecar.config, sidecar.config.socket_access.group
    if group is None or config.is_in_pod:  # There the application mounts the last folder alone.
        return
    shared = [config.xds_socket, *([] if sidecar.plan.external_sds else [config.workload_socket])]
    for folder in dict.fromkeys(folder for path in shared for folder in path.resolve().parents):
        status = folder.stat()
        if not status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
            yield SOCKETS.warn(
                f"the mode of {folder} keeps MESHPASS_SOCKET_GROUP from the sockets",
                f"Give that folder the group {group}, and the mode g+x.",
            )


def _socket_fault(path: Path, is_up: bool) -> DoctorFinding | None:
    try:
        is_in_the_way = not stat.S_ISSOCK(path.lstat().st_mode)
    except PermissionError:
        return SOCKETS.fail(f"{path} is out of this user's reach", "Run this as the agent's user.")
    except OSError:
        is_in_the_way = False
    if is_in_the_way:
        return SOCKETS.fail(f"{path} is in the way of the agent's socket", "Move it away.")
    if is_up and not is_live(path):
        return SOCKETS.fail(
            f"nothing listens on {path}", "Unless the agent is just starting, restart it."
        )
    if not is_up and (fault := why_unwritable(path.parent)):
        return SOCKETS.fail(fault, "Run the agent in a working directory that it may write to.")
    return None
