"""All that applies to one proxy, and the resource behind each part."""

from collections.abc import Iterator, Sequence

from meshpass_istiod.admin.status.facts import Detail, DetailItem
from meshpass_istiod.admin.status.routes import ProxyRoutes
from meshpass_istiod.admin.status.wording import rules_in_words
from meshpass_istiod.ir.listeners import OTHER_PORTS
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateways.servers import GatewayServer
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.translate.sidecar_selection import NO_SIDECAR
from meshpass_istiod.xds.server.push_stream import ServedConfig


def detail_of(served: ServedConfig, catalog: Catalog) -> Detail:
    served = served._replace(workload=served.snapshot.as_served(served.node, served.workload))
    node, workload, has_record, snapshot, view = served
    scope, servers = (
        view.outbound.scope,
        snapshot.servers_of(node, workload) if node.is_gateway else (),
    )
    routes = ProxyRoutes(scope, catalog, workload)
    ports = _servers(servers, workload, catalog) if node.is_gateway else _ports(served, catalog)
    return Detail(
        dict(workload.labels),
        has_record,
        [_reach(scope, workload, is_gateway=node.is_gateway), *_telemetry(served)],
        list(ports),
        list(_policies(served)),
        list(routes.of_gateway(servers) if node.is_gateway else routes.of_sidecar()),
        list(routes.destinations()),
    )


def _reach(scope: SidecarScope, workload: Workload, *, is_gateway: bool) -> DetailItem:
    sidecar = NO_SIDECAR if is_gateway else scope.rules.sidecar_for(workload)
    others = "passes on" if scope.passes_unknown else "refuses"
    return DetailItem(
        f"knows {len(scope.services)} of the services, and {others} traffic to other hosts",
        None if sidecar is NO_SIDECAR else str(sidecar.key),
        [*dict.fromkeys(f"imports {', '.join(item.hosts)}" for item in sidecar.spec.egress)],
    )


def _telemetry(served: ServedConfig) -> Iterator[DetailItem]:
    levels = served.snapshot.rules.telemetries.levels_of(served.workload)
    sides = zip(("outbound", "inbound"), served.view.telemetry_config or (), strict=False)
    lines = []
    for direction, side in list(sides)[: 1 if served.node.is_gateway else 2]:
        lines += [f"logs {direction} traffic to {log.path or log.provider}" for log in side.logs]
        if tracer := side.tracer:
            sampled = f"{tracer.percentage:g} % of {direction} requests"
            lines.append(f"traces {sampled} to {tracer.provider}")
    if lines or levels:
        resources = " and ".join(str(item.key) for item in levels)
        yield DetailItem("access logs and traces", resources or None, lines or ["none"])


def _ports(served: ServedConfig, catalog: Catalog) -> Iterator[DetailItem]:
    workload, rules, node = served.workload, served.snapshot.rules, served.node
    numbers = [item.port.number for item in rules.sidecar_for(workload).spec.ingress]
    if not numbers and (node.captured or node.is_proxyless):
        numbers = [item.number for item in catalog.inbound_ports(workload, node.claims.addresses)]
    if node.captured and not node.is_proxyless:
        usual = rules.security.ruling_for(workload, OTHER_PORTS)
        named = sorted(rules.security.ports_named_in(workload.namespace) - {*numbers})
        numbers += [item for item in named if rules.security.ruling_for(workload, item) != usual]
        numbers.append(OTHER_PORTS)
    for number in numbers:
        mode, key = rules.security.ruling_for(workload, number)
        yield DetailItem(
            f"{number or 'any other'}: mutual TLS is {mode.value}", key and str(key), []
        )


def _servers(
    servers: Sequence[GatewayServer], workload: Workload, catalog: Catalog
) -> Iterator[DetailItem]:
    targets = dict(catalog.target_ports(workload))
    for server in servers:
        port, tls = server.spec.port, server.spec.tls
        lines = [f"binds port {targets[port.number]}"] if port.number in targets else []
        if tls and server.spec.is_tls:
            lines.append(" with ".join([f"TLS is {tls.mode}", *tls.credentials]))
        lines += ["redirects to HTTPS"] * bool(tls and tls.https_redirect)
        hosts = [server.listener.hostname] if server.listener else server.spec.hosts
        subject = f"{port.number}: {port.protocol} for {', '.join(hosts)}"
        yield DetailItem(subject, str(server.gateway), lines)


def _policies(served: ServedConfig) -> Iterator[DetailItem]:
    access, workload, effective_policy = (
        served.snapshot.access,
        served.workload,
        served.view.authorization_filters.effective_policy,
    )
    if served.node.is_proxyless:  # its policies travel in its routes
        effective_policy = access.effective_policy_of(
            workload, served.snapshot.rules.sidecar_for(workload)
        )
    for issuer in effective_policy.issuers:
        lines = [] if issuer.jwks else ["its keys could not be fetched, so its tokens are refused"]
        resource = " and ".join(map(str, access.sources_of(issuer, workload)))
        yield DetailItem(f"tokens of {issuer.rule.issuer}", resource, lines)
    for policy in effective_policy.policies:
        words = [policy.action, policy.provider, "as a dry run" * policy.is_dry_run]
        resource = str(policy) if policy.namespace else policy.name
        yield DetailItem(" ".join(filter(None, words)), resource, rules_in_words(policy))
