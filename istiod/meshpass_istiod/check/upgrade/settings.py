"""Valid settings whose meaning changes when a mesh leaves Meshpass 0.1.0."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
)
from meshpass_istiod.config.mesh.providers import ExtensionProvider
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader, ProxyHeaders
from meshpass_istiod.config.mesh.proxy_metadata import ListenerMetadata
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.config.telemetry.spec import Telemetry
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.proxy_options import ProxyOptions
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.outbound.unaddressed import candidates_by_port, settle
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope

EARLIER_VERSION = "0.1.0"

_AFTER = f"after the upgrade from {EARLIER_VERSION}"


def upgrade_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    if mesh.settings.is_known:
        for code, path, text in _changes_in(mesh.settings.config):
            yield mesh.settings.problem(code, path, f"{text} {_AFTER}")
    for sidecar in mesh.config.all(Sidecar):
        if not mesh.is_discovered(sidecar.key.namespace):
            text = f"discoverySelectors hide its namespace, but it applies {_AFTER}"
            yield mesh.items[sidecar.key].problem(Code.UPGRADE_CHANGE, (), text)
    for item in mesh.config.all(Telemetry):
        if any(entry.overrides for entry in item.spec.metrics):
            text = f"it turns metrics off and drops their labels {_AFTER}"
            yield mesh.items[item.key].problem(Code.UPGRADE_NOTE, ("spec", "metrics"), text)
    yield from _endpoints_with_no_host(mesh)
    yield from _refused_ports(mesh)
    for rule in mesh.config.all(DestinationRule):
        for tls in dict.fromkeys(policy.tls for policy in rule.spec.policies() if policy.tls):
            if tls.uses_own_certificates and tls.ca_certificates and not tls.subject_alt_names:
                yield mesh.items[rule.key].problem(
                    Code.UPGRADE_CHANGE,
                    ("spec",),
                    f"the server's certificate must name {tls.sni or rule.spec.host} {_AFTER}",
                    "if it has another name, list that in tls.subjectAltNames",
                )


def _endpoints_with_no_host(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for sidecar in mesh.config.all(Sidecar):
        for index, ingress in enumerate(sidecar.spec.ingress):
            if (endpoint := ingress.default_endpoint).startswith(":"):
                yield mesh.items[sidecar.key].problem(
                    Code.UPGRADE_CHANGE,
                    ("spec", "ingress", index, "defaultEndpoint"),
                    f"this means the pod's address, and not loopback, {_AFTER}",
                    f"if the application listens only on loopback, write 127.0.0.1{endpoint}",
                )


def _refused_ports(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    """Looks at the entries from each namespace that has one, and from one that has none."""
    entries = (item for item in mesh.catalog.services.values() if not item.short_name)
    reported = set()
    for namespace in sorted({"", *(item.namespace for item in entries if not item.addresses)}):
        sidecar = mesh.rules.sidecar_for(Workload(namespace, ())).spec
        scope_key = ScopeKey(namespace, (), captured=True, ip_versions=(4,))
        scope = SidecarScope(scope_key, sidecar, mesh.rules, mesh.directory)
        for port, candidates in candidates_by_port(scope).items():
            first, (upstream, _) = candidates[0].service, settle(scope, port, candidates)
            if (
                upstream.clusters[0][0] == BLACK_HOLE_CLUSTER
                and (first.source, port) not in reported
            ):
                reported.add((first.source, port))
                yield mesh.items[first.source].problem(
                    Code.UPGRADE_CHANGE,
                    ("spec",),
                    f"several hosts have no address on port {port}, so its TCP is refused {_AFTER}",
                    "give them addresses or an exportTo, or turn on DNS capture for their callers",
                )


def _changes_in(config: MeshConfig) -> Iterator[tuple[Code, FieldPath, str]]:
    for name, allowed in (("meshMTLS", config.mesh_mtls), ("tlsDefaults", config.tls_defaults)):
        if allowed != TlsParameters():
            yield Code.UPGRADE_CHANGE, (name,), f"{name} refuses peers that cannot meet it"
    if ProxyHeaders().client_cert_header(config.default_config.proxy_headers) != ClientCertHeader():
        yield (
            Code.UPGRADE_CHANGE,
            ("defaultConfig", "proxyHeaders"),
            "defaultConfig.proxyHeaders changes X-Forwarded-Client-Cert",
        )
    options = ProxyOptions.of(
        ListenerMetadata(), ProxyHeaders(), config.default_config.proxy_headers
    )
    if options != ProxyOptions():
        path = ("defaultConfig", "proxyHeaders")
        yield Code.UPGRADE_CHANGE, path, "defaultConfig.proxyHeaders changes other headers"
    for name, is_set in (
        ("tcpKeepalive", config.tcp_keepalive),
        ("dnsRefreshRate", config.dns_refresh_rate),
        ("h2UpgradePolicy", config.h2_upgrade_policy == "UPGRADE"),
        ("defaultHttpRetryPolicy", config.default_http_retry_policy),
    ):
        if is_set:
            yield Code.UPGRADE_CHANGE, (name,), f"{name} takes effect"
    if (config.access_log_file or config.default_providers.access_logging) and not (
        config.access_log_format
    ):
        yield (
            Code.UPGRADE_NOTE,
            ("accessLogFormat",),
            "accessLogFormat is unset, so access logs have no queries",
        )
    for name in (item.name for item in config.extension_providers if item.envoy_otel_als):
        text = f"the logs of the provider {name} go to its collector, and not to accessLogFile,"
        yield Code.UPGRADE_CHANGE, ("extensionProviders",), text
    if any(map(_drops_queries, config.extension_providers)):
        yield (
            Code.UPGRADE_NOTE,
            ("extensionProviders",),
            "extensionProviders has spans or a default log, with no queries",
        )


def _drops_queries(provider: ExtensionProvider) -> bool:
    file = provider.envoy_file_access_log
    return bool(provider.opentelemetry or (file and not file.format.is_custom))
