"""The variables for application probes and merged metrics."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Setting, Settings, boolean
from meshpass._internal.sidecar import ports, variables
from meshpass_agent.settings import parsers
from meshpass_agent.settings.readiness_probe import Action, Fields, request_target

_ROUTE_NAMES = [name for routes in ports.PROBE_ROUTES.values() for name in routes.values()]
_PROBE_ROUTE = f"/app-({'|'.join(ports.PROBE_ROUTES)})/[^/]+/({'|'.join(_ROUTE_NAMES)})"
# Lifecycle hooks come with no timeout, and may take a pod's whole grace period.
_LONGEST_PROBE_SECONDS = 3600


class AppProbe(NamedTuple):
    action: Action
    timeout: float


class ScrapeTarget(NamedTuple):
    port: int
    path: str


def _app_probes(text: str) -> dict[str, AppProbe]:
    probes = {}
    for route, given in parsers.json_object(text).items():
        if not re.fullmatch(_PROBE_ROUTE, route):
            raise ValueError(
                f"{route} is not /app-health/CONTAINER/ and readyz, livez or startupz, "
                "or /app-lifecycle/CONTAINER/ and prestopz or poststartz"
            )
        try:
            fields = Fields(given)
            fields.allow(*ports.PROBE_ACTIONS, "timeoutSeconds")
            timeout = fields.positive("timeoutSeconds", _LONGEST_PROBE_SECONDS)
            probes[route] = AppProbe(fields.action(*ports.PROBE_ACTIONS), timeout)
        except ValueError as error:
            raise ValueError(f"{route}: {error}") from None
    return probes


def _application_port(text: str) -> int:
    if (port := parsers.port(text)) in ports.RESERVED:
        raise ValueError(f"{port} is the sidecar's own. Was the pod injected twice?")
    return port


def _scrape_targets(text: str) -> tuple[ScrapeTarget, ...]:
    if not text:
        return ()
    fields = Fields(parsers.json_object(text))
    if fields.get("scrape", str).lower() == "false":
        return ()
    targets = (
        ScrapeTarget(
            target.get("port", _application_port, "80"),
            target.get("path", request_target, "/metrics"),
        )
        for target in fields.each("targets") or [fields]
    )
    return tuple(dict.fromkeys(targets))


class StatusSettings(Settings):
    app_probes = Setting(
        variables.APP_PROBES,
        _app_probes,
        "",
        "The application's probes, as a JSON map from a path on statusPort to a probe.",
        private=True,
    )
    probe_localhost = Setting(
        "REWRITE_PROBE_LEGACY_LOCALHOST_DESTINATION",
        boolean,
        "false",
        "Send probes and health checks to localhost, not to the proxy's address.",
    )
    scrape_targets = Setting(
        variables.SCRAPE_TARGETS,
        _scrape_targets,
        "",
        "Where to scrape the application's metrics, as JSON with scrape, port and path, or with a "
        "list of targets.",
        private=True,
    )
    merge_envoy_stats = Setting(
        "PILOT_AGENT_MERGE_ENVOY_STATS",
        boolean,
        "true",
        "Include Envoy's metrics in the merged metrics.",
    )
    local_metrics_only = Setting(
        "METRICS_LOCALHOST_ACCESS_ONLY",
        boolean,
        "false",
        "Serve the merged metrics only to local callers.",
    )

    def verify_targets(self, own_ports: Mapping[str, int]) -> None:
        """Refuse to scrape the sidecar itself. `own_ports` are by their settings' names."""
        for setting, port in own_ports.items():
            if any(target.port == port for target in self.scrape_targets):
                raise MeshpassError(
                    f"ISTIO_PROMETHEUS_ANNOTATIONS names port {port}, the sidecar's own {setting}",
                    "Name the application's port.",
                )
