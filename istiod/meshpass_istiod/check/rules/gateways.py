"""The Secrets that resources name, and the conflicts among the servers that share a gateway."""

from collections.abc import Iterator

from meshpass._internal.pacing import at_once
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.gateway.spec import Gateway, Topology
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.ir.credential_names import (
    CredentialRef,
    client_roots_name,
    client_secret_names,
    key_pair_names,
)
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.gateways.merged import GatewayKey, MergedGateway
from meshpass_istiod.translate.outbound.credential_users import tls_with_credentials
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope


def gateway_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    secrets = mesh.secrets
    spellings, proxies = Spellings(secrets), dict[tuple[object, ...], Workload]()
    yield from _client_credentials(mesh, secrets)
    for proxy in mesh.ingress_gateways():
        yield from _conflicts(mesh, proxy, is_known=False)
    for gateway in mesh.config.all(Gateway):
        key, selector = gateway.key, gateway.spec.selector
        known = mesh.selected_by(selector, key.namespace if mesh.local_gateways else None) or []
        yield from _credentials(
            mesh, gateway, {item.namespace for item in known}, secrets, spellings
        )
        # Any proxy that it selects has at least these labels.
        for proxy in known or [Workload(key.namespace, pairs_of(selector))] * bool(selector):
            if (identity := (proxy.labels, proxy.namespace if known else "")) not in proxies:
                proxies[identity] = proxy
                yield from _conflicts(mesh, proxy, is_known=bool(known))


def _credentials(
    mesh: CheckedMesh,
    gateway: ConfigResource[Gateway],
    namespaces: set[str],
    secrets: dict[str, set[str]],
    spellings: Spellings,
) -> Iterator[Diagnostic]:
    """A Secret must be in the namespace of the proxy, which need not be the Gateway's."""
    item = mesh.items[gateway.key]
    for index, server in enumerate(gateway.spec.servers):
        if not (tls := server.termination):
            continue
        field = "credentialName" if tls.credential_name else "credentialNames"
        wanted = [(field, CredentialRef.named(name)) for name in key_pair_names(tls)]
        if tls.ca_cert_credential_name and (roots := client_roots_name(tls)):
            wanted.append(("caCertCredentialName", CredentialRef.named(roots)))
        for field, (_, names) in wanted:
            holders = {namespace for name in names for namespace in secrets.get(name, ())}
            path, hint = ("spec", "servers", index, "tls", field), spellings.did_you_mean(names[0])
            if holders:
                hint = f"it must be beside the gateway's pods, and is in {min(holders)}"
            for place in sorted(namespaces - holders) if namespaces or holders else [""]:
                name = f"{place}/{names[0]}".lstrip("/")
                yield mesh.missing(item, path, f"Secret {name}", hint, kinds=("Secret",))


def _client_credentials(mesh: CheckedMesh, secrets: dict[str, set[str]]) -> Iterator[Diagnostic]:
    """A rule with a selector needs its Secret beside it. Any other needs it beside a gateway."""
    for rule in mesh.config.all(DestinationRule):
        place = rule.key.namespace if rule.spec.workload_selector else ""
        missing = set()
        for tls in tls_with_credentials(rule.spec):
            for _, names in map(CredentialRef.named, client_secret_names(tls)):
                holders = {namespace for name in names for namespace in secrets.get(name, ())}
                if not (place in holders if place else holders):
                    missing.add(f"Secret {place}/{names[-1]}" if place else f"Secret {names[-1]}")
        for what in sorted(missing):
            yield mesh.missing(mesh.items[rule.key], ("spec",), what, kinds=("Secret",))


def _conflicts(mesh: CheckedMesh, proxy: Workload, *, is_known: bool) -> Iterator[Diagnostic]:
    scope_key = ScopeKey(proxy.namespace, (), captured=False, ip_versions=(4,))
    scope = SidecarScope(scope_key, Sidecar(), mesh.rules, ServiceDirectory(()))
    servers, ports = mesh.rules.gateways.servers_of(proxy), mesh.catalog.target_ports(proxy)
    gateway_key = GatewayKey(servers, proxy.labels, ports, Topology(), is_unprivileged=False)
    for warning in at_once(MergedGateway.building(scope, gateway_key)).warnings:
        assert warning.resource
        found = mesh.items[warning.resource].placed(warning)
        is_sure = is_known and mesh.inventory.has_all("VirtualService")
        is_doubtful = warning.code is Code.SERVER_WITHOUT_ROUTE and not is_sure
        yield found._replace(severity=Severity.NOTE) if is_doubtful else found
