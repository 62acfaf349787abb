"""What rules and policies name: hosts, workloads, accounts and providers."""

import re
from collections.abc import Iterator

from meshpass._internal.settings import camel_case
from meshpass_istiod.check.mesh.model import SERVICES, WORKLOADS, CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.authorization_policy.attributes import Attribute
from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath, Severity
from meshpass_istiod.config.envoy_filter.spec import EnvoyFilter
from meshpass_istiod.config.fields import Labels, Model
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.peer_authentication import PeerAuthentication
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.config.suggestions import one_of
from meshpass_istiod.config.telemetry.spec import Telemetry
from meshpass_istiod.translate.authz.providers import verify_reachable

_DENIED = "what it matches is denied"
_PRINCIPAL = re.compile(r"([^/*]+)/ns/([^/*]+)/sa/([^/*]+)")
_NAMING_CALLERS = {
    **dict.fromkeys(("principals", "not_principals"), Attribute.PRINCIPAL),
    **dict.fromkeys(("service_accounts", "not_service_accounts"), Attribute.ACCOUNT),
    **dict.fromkeys(("namespaces", "not_namespaces"), Attribute.NAMESPACE),
}


class References:
    """Finds the hosts, workloads, service accounts and providers that are named but absent."""

    def __init__(self, mesh: CheckedMesh) -> None:
        self._mesh = mesh
        self._accounts = Spellings("/".join(account) for account in mesh.accounts)
        self._namespaces = Spellings(mesh.namespaces)
        self._with_accounts = {namespace for namespace, _ in mesh.accounts}

    def problems(self) -> Iterator[Diagnostic]:
        mesh = self._mesh
        yield from self._collectors()
        for resource in mesh.config:
            item, spec = mesh.items[resource.key], resource.spec
            yield from self._selector(item, spec)
            if isinstance(spec, DestinationRule):
                yield from self._rule(item, spec)
            elif isinstance(spec, Sidecar):
                yield from self._egress(item, spec)
            elif isinstance(spec, AuthorizationPolicy):
                yield from self._provider(item, spec.provider.name)
                reported = {finding.path for finding, _ in spec.dead_values()}
                for path, attribute, value in _callers(spec):
                    if path not in reported:
                        yield from self._caller(item, path, attribute, value)

    def _collectors(self) -> Iterator[Diagnostic]:
        mesh = self._mesh
        for entry in mesh.settings.config.extension_providers:
            remote = entry.opentelemetry or entry.envoy_otel_als
            if remote and mesh.inventory.has_all(*SERVICES) and not mesh.hosts[remote.host]:
                text = f"extensionProviders: {entry.name}: there is no service {remote.host}"
                yield mesh.settings.problem(Code.COLLECTOR_UNUSABLE, ("extensionProviders",), text)

    def _selector(self, item: CheckedObject, spec: Model) -> Iterator[Diagnostic]:
        mesh, (field, labels) = self._mesh, _selector_of(spec)
        is_everywhere = (isinstance(spec, Gateway) and not mesh.local_gateways) or (
            item.key.namespace == mesh.settings.config.root_namespace
            and (field == "selector" or isinstance(spec, EnvoyFilter))
        )
        namespace = None if is_everywhere else item.key.namespace
        if not labels or mesh.selected_by(labels, namespace) != []:
            return
        # Files with no such workloads are no sign of a slip: the gateways are seldom among them.
        names = [mesh.label_names[namespace]] if namespace else mesh.label_names.values()
        is_telling = any(labels.keys() <= known if is_everywhere else known for known in names)
        if is_telling or mesh.inventory.has_all(*WORKLOADS):
            pairs = ", ".join(f"{name}={value}" for name, value in labels.items())
            what = f"workload with {pairs}" + (f" in {namespace}" if namespace else "")
            yield mesh.missing(
                item,
                ("spec", field),
                what,
                mesh.label_like(labels, namespace),
                kinds=WORKLOADS,
                severity=Severity.WARNING,
            )

    def _rule(self, item: CheckedObject, rule: DestinationRule) -> Iterator[Diagnostic]:
        host = self._mesh.names(item.key).host(rule.host)
        if "*" not in host:
            yield from self._mesh.unknown_host(item, ("spec", "host"), host, Severity.WARNING)
        numbers = {port.number for service in self._mesh.hosts[host] for port in service.ports}
        policies = {("spec",): rule.traffic_policy} | {
            ("spec", "subsets", index): subset.traffic_policy
            for index, subset in enumerate(rule.subsets)
        }
        for path, policy in policies.items():
            for index, entry in enumerate(policy.port_level_settings if policy and numbers else ()):
                if entry.port.number not in numbers:
                    yield item.problem(
                        Code.INEFFECTIVE,
                        (*path, "trafficPolicy", "portLevelSettings", index, "port", "number"),
                        f"{host} has no port {entry.port.number}",
                        f"it has {' or '.join(map(str, sorted(numbers)))}",
                    )

    def _egress(self, item: CheckedObject, sidecar: Sidecar) -> Iterator[Diagnostic]:
        for index, egress in enumerate(sidecar.egress):
            for place, entry in enumerate(egress.hosts):
                scope, _, host = entry.lower().partition("/")
                if scope != "~" and "*" not in host and host not in self._mesh.routed_hosts:
                    path = ("spec", "egress", index, "hosts", place)
                    yield from self._mesh.unknown_host(item, path, host, Severity.WARNING)

    def _provider(self, item: CheckedObject, name: str) -> Iterator[Diagnostic]:
        mesh, path = self._mesh, ("spec", "provider", "name")
        providers = mesh.settings.config.extension_providers
        known = {entry.name: entry.authorizer for entry in providers if entry.authorizer}
        if not name:
            return
        if not (provider := known.get(name)):
            problem = mesh.missing_provider(item, path, f"the mesh has no valid authorizer {name}")
            if mesh.settings.is_known:
                problem = problem.recoded(Code.AUTHORIZER_UNUSABLE, _DENIED)
                problem = problem._replace(suggestion=one_of(name, known))
            yield problem
        elif services := mesh.hosts[provider.host]:
            named = (entry for entry in services if entry.namespace == provider.namespace)
            contested = {provider.host} if len(services) > 1 else set()
            try:
                verify_reachable(
                    name, provider, {provider.host: next(named, services[0])}, contested
                )
            except LookupError as error:
                yield item.problem(Code.AUTHORIZER_UNUSABLE, path, str(error), effect=_DENIED)
        else:
            yield from mesh.unknown_host(item, path, provider.host, Severity.ERROR)

    def _caller(
        self, item: CheckedObject, path: FieldPath, attribute: Attribute, value: str
    ) -> Iterator[Diagnostic]:
        """A warning at most: with no account, a VM's token or another mesh can still name it."""
        mesh = self._mesh
        if attribute is Attribute.NAMESPACE:
            if mesh.inventory.has_all("Namespace") and value not in mesh.namespaces:
                hint = self._namespaces.did_you_mean(value)
                yield mesh.missing(
                    item,
                    path,
                    f"Namespace {value}",
                    hint,
                    kinds=("Namespace",),
                    severity=Severity.WARNING,
                )
            return
        if attribute is Attribute.ACCOUNT:
            namespace, _, name = value.rpartition("/")
            namespace = namespace or item.key.namespace
        elif parts := _PRINCIPAL.fullmatch(value):
            domain, namespace, name = parts.groups()
            if domain not in ("cluster.local", *mesh.settings.config.trust_domains):
                return
        else:
            is_foreign = value.partition("/")[0] in mesh.settings.config.federated_domains
            if "/ns/" not in value and not is_foreign:
                form = "write <trust domain>/ns/<namespace>/sa/<account>"
                yield item.problem(Code.NEVER_MATCHES, path, f"{value} is no workload's name", form)
            return
        is_telling = mesh.inventory.is_cluster or namespace in self._with_accounts
        if is_telling and name != "default" and (namespace, name) not in mesh.accounts:
            yield mesh.missing(
                item,
                path,
                f"ServiceAccount {namespace}/{name}",
                self._accounts.did_you_mean(f"{namespace}/{name}"),
                kinds=("ServiceAccount",),
                severity=Severity.WARNING,
            )


def _selector_of(spec: Model) -> tuple[str, Labels]:
    match spec:
        case AccessPolicy() | PeerAuthentication() | Telemetry():
            return "selector", spec.selector.match_labels
        case Gateway():
            return "selector", spec.selector
        case Sidecar() | ServiceEntry() | EnvoyFilter() if spec.workload_selector:
            return "workloadSelector", spec.workload_selector.labels
        case DestinationRule() if spec.workload_selector:
            return "workloadSelector", spec.workload_selector.match_labels
    return "", {}


def _callers(policy: AuthorizationPolicy) -> Iterator[tuple[FieldPath, Attribute, str]]:
    """Yields the callers that a policy names with no wildcard."""
    lists: list[tuple[FieldPath, Attribute, tuple[str, ...]]] = []
    for index, rule in enumerate(policy.rules):
        path = ("spec", "rules", index)
        for place, entry in enumerate(rule.sources or ()):
            for field, attribute in _NAMING_CALLERS.items():
                where = (*path, "from", place, "source", camel_case(field))
                lists.append((where, attribute, getattr(entry.source, field)))
        for place, condition in enumerate(rule.when):
            if (attribute := condition.attribute_condition.attribute) in _NAMING_CALLERS.values():
                lists.append(((*path, "when", place, "values"), attribute, condition.values))
                lists.append(((*path, "when", place, "notValues"), attribute, condition.not_values))
    for field_path, attribute, values in lists:
        for index, value in enumerate(values):
            if "*" not in value:
                yield (*field_path, index), attribute, value
