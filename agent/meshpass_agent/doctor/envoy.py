"""Envoy's state, and what it last rejected."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass_agent.doctor.findings import ENVOY, REJECTION, DoctorFinding
from meshpass_agent.doctor.running import faults_of, get
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.envoy.bootstrap import admin_address
from meshpass_agent.envoy.readiness import EnvoyReadiness

_FIX = "Correct the resource behind it: 'meshpass check' and 'meshpass status' help to find it."
_FAILED_LISTENERS = "/config_dump?resource=dynamic_listeners&mask=name,error_state"


def check_envoy(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    config, admin = sidecar.config, Admin(admin_address(sidecar.plan))
    if config.proxy.disable_envoy or not sidecar.is_up:
        reason = (
            "DISABLE_ENVOY is set" if config.proxy.disable_envoy else "the agent is not running"
        )
        yield from (ENVOY.skip(reason), REJECTION.skip(reason))
        return
    try:
        server = admin_json(sidecar, "/server_info")
    except MeshpassError as error:
        yield ENVOY.fail(
            f"Envoy's admin port does not answer: {error}",
            "Check proxyAdminPort in PROXY_CONFIG, and Envoy's lines in the agent's log.",
        )
        yield REJECTION.skip("Envoy must answer first")
        return
    readiness = EnvoyReadiness(admin, uses_discovery=not config.proxy_config.custom_config_file)
    version = "".join(str(server.get("version")).split("/")[1:2])
    if server.get("state") == "DRAINING":
        yield ENVOY.fail("Envoy is draining", "Unless the sidecar is stopping, restart it.")
    elif fault := asyncio.run(readiness.why_unready()):
        yield ENVOY.fail(fault, "Fix what else fails. Envoy then goes on by itself.")
    else:
        yield ENVOY.ok(f"Envoy {version} has its configuration, and serves it")
    yield from list(_rejections(sidecar, admin)) or [REJECTION.ok("Envoy has rejected nothing")]


def _rejections(sidecar: ExaminedSidecar, admin: Admin) -> Iterator[DoctorFinding]:
    """Envoy keeps the reason for a listener, and the agent those for the rest."""
    listeners = admin_json(sidecar, _FAILED_LISTENERS).get("configs", [])
    failed = [listener for listener in listeners if "error_state" in listener]
    for listener in failed:
        name, reason = listener.get("name"), listener["error_state"].get("details")
        yield REJECTION.fail(f"Envoy rejected the listener {name}: {reason}", _FIX)
    remembered = faults_of(sidecar).get("rejections", {})
    for type_url, last in remembered.items():
        kind, when = type_url.rpartition(".")[2], format_time(last["time"])
        fault = f"Envoy rejected a {kind} at {when}: {last['reason']}"
        if type_url == type_urls.LISTENER and failed:
            continue
        if last["is_last_answer"]:
            yield REJECTION.fail(fault, _FIX)
        else:
            yield REJECTION.warn(fault, "None, if it was corrected: Envoy has taken later ones.")
    if remembered:
        return
    for name, count in asyncio.run(admin.stats(r"\.update_rejected$")).items():
        if count and not (failed and name.startswith("listener_manager")):
            yield REJECTION.warn(
                f"Envoy's {name} is {count}", "See Envoy's lines in the agent's log for the reason."
            )


def admin_json(sidecar: ExaminedSidecar, target: str) -> dict[str, Any]:
    address = admin_address(sidecar.plan)
    page = get(address, target, sidecar.patience)
    try:
        return dict(json.loads(page.text))
    except (ValueError, TypeError):
        raise MeshpassError(f"{address} answered {page.status}, and not as Envoy does") from None
