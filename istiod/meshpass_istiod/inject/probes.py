"""Sends the kubelet's probes and hooks through the agent, as it cannot speak mutual TLS."""

import json
import secrets
from collections.abc import Iterator
from itertools import takewhile

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.ports import HOOK_KEY_HEADER, PROBE_ACTIONS, PROBE_ROUTES
from meshpass._internal.sidecar.variables import APP_PROBES
from meshpass_istiod.inject.pod import PROXY, AdmittedPod, literal
from meshpass_istiod.kube.api import Json

_AT_START = ("/startupz", "/poststartz")


def rewrite_probes(pod: AdmittedPod, proxy: Json, status_port: int) -> None:
    """Points probes and hooks at the agent. Those that were rewritten before stay as they are."""
    moved = {}
    earlier_ones = set(map(id, takewhile(lambda item: item is not proxy, pod.init_containers)))
    for container in (*pod.init_containers, *pod.containers):
        for route, handler in _handlers(container) if container["name"] != PROXY else ():
            if id(container) in earlier_ones and route.endswith(_AT_START):
                continue  # the agent starts only once this has passed
            if original := _move(handler, container, {"path": route, "port": status_port}):
                moved[route] = original
    if moved:
        variables = proxy.setdefault("env", [])
        earlier = [item for item in variables if item["name"] == APP_PROBES]
        routes = _routes_in(earlier[-1].get("value", "")) if earlier else {}
        variables[:] = [item for item in variables if item["name"] != APP_PROBES]
        variables.append({"name": APP_PROBES, "value": literal(json.dumps(routes | moved))})


def _handlers(container: Json) -> Iterator[tuple[str, Json]]:
    for area, holder in (("health", container), ("lifecycle", container.get("lifecycle", {}))):
        for field, route in PROBE_ROUTES[area].items():
            if field in holder:
                yield f"/app-{area}/{container['name']}/{route}", holder[field]


def _move(handler: Json, container: Json, to_agent: Json) -> Json | None:
    """Returns what the agent is to do in its place, if it has moved."""
    kind = next((kind for kind in PROBE_ACTIONS if kind in handler), None)
    if not kind:
        return None
    action = handler[kind]
    named = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
    port = named.get(action["port"], action["port"])
    # One for another host is not captured. One for a name that no port has fails as it is.
    if port == to_agent["port"] or isinstance(port, str) or action.get("host"):
        return None
    del handler[kind]
    if kind == "httpGet" and to_agent["path"].startswith("/app-lifecycle/"):
        # A hook acts, and its route passes no policy. So only those who read the pod may call it.
        key = {"name": HOOK_KEY_HEADER, "value": secrets.token_hex(16)}
        action = action | {"httpHeaders": [*action.get("httpHeaders", ()), key]}
    headers = {"httpHeaders": action["httpHeaders"]} if "httpHeaders" in action else {}
    handler["httpGet"] = to_agent | {"scheme": "HTTP"} | headers
    timeout = {"timeoutSeconds": handler["timeoutSeconds"]} if "timeoutSeconds" in handler else {}
    return {kind: action | {"port": port}} | timeout


def _routes_in(value: str) -> Json:
    try:
        return msgspec.json.decode(value.replace("$$", "$") or "{}", type=Json)
    except (ValueError, RecursionError) as error:
        raise MeshpassError(f"{APP_PROBES} of the container {PROXY}: {error}") from None
