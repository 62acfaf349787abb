"""Selects and merges the DestinationRules that apply to a proxy and a service."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.destination_rule.balancing import LocalityLbSetting
from meshpass_istiod.config.destination_rule.client_tls import ClientTls, UnreadableTls
from meshpass_istiod.config.destination_rule.connections import TcpKeepalive
from meshpass_istiod.config.destination_rule.spec import DestinationRule, Subset, TrafficPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import is_exported, without_final_dot
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.config.virtual_service.actions import Retries
from meshpass_istiod.model.services import Pairs, Service, wildcards_over
from meshpass_istiod.translate.gateway_api.backend_tls import BackendTlsPolicies, client_tls
from meshpass_istiod.translate.outbound import credential_users
from meshpass_istiod.xds.generators.sharing import shared

# A subset of all endpoints that no BackendTLSPolicy covers. No user's subset can have this name.
PASSTHROUGH_SUBSET = "_passthrough"

_PASSTHROUGH = Subset(name="passthrough")
_NO_POLICY = TrafficPolicy()
_DENIED = UnreadableTls(mode="SIMPLE")


class Client(Protocol):
    """The parts of a `ScopeKey` that select a DestinationRule."""

    @property
    def namespace(self) -> str: ...
    @property
    def labels(self) -> Pairs: ...
    @property
    def is_gateway(self) -> bool: ...
    @property
    def backend_key_pair(self) -> str | None: ...


class MeshDefaults(NamedTuple):
    """All that clusters and default routes take from the mesh config."""

    connect_timeout: str
    automatic_mtls: bool
    trust_domains: tuple[str, ...]
    federated_domains: tuple[str, ...]
    locality: LocalityLbSetting
    mesh_mtls: TlsParameters
    tls_defaults: TlsParameters
    keepalive: TcpKeepalive | None
    dns_refresh_rate: str | None
    upgrades_to_http2: bool
    retries: Retries | None


class MergedDestinationRule:
    """The DestinationRules of one namespace for one host and the same clients, merged.

    Where they conflict, the older rule wins.
    """

    def __init__(self, rule: DestinationRule, *keys: Key) -> None:
        self.keys = [*keys]
        self.is_wildcard = rule.host.startswith("*")
        selector = rule.workload_selector
        self.selector = frozenset(selector.match_labels.items()) if selector else None
        self.export_to = frozenset(["."] if selector else rule.export_to)
        self.subsets = {subset.name: subset for subset in rule.subsets}
        self._policy = rule.traffic_policy
        self._effective: dict[tuple[int, str], TrafficPolicy] = {}
        self.credentials = {*credential_users.tls_with_credentials(rule)}
        self.refusals: tuple[Diagnostic, ...] = ()  # why this copy lacks some of them
        self._denied: frozenset[str] = frozenset()
        self._backend_tls: dict[int, ClientTls] = {}  # by port

    def add(self, younger: ConfigResource[DestinationRule]) -> list[Diagnostic]:
        self.keys.append(younger.key)
        self.credentials.update(credential_users.tls_with_credentials(younger.spec))
        policy, lost = younger.spec.traffic_policy, []
        if policy and self._policy and policy != self._policy:
            lost.append("trafficPolicy")
        self._policy = self._policy or policy
        for subset in younger.spec.subsets:
            if self.subsets.setdefault(subset.name, subset) != subset:
                lost.append(f"subset {subset.name}")
        return [
            Code.OVERRULED.at(younger.key, (), f"{part} gives way to an older rule's")
            for part in lost
        ]

    def without(self, names: frozenset[str], *refusals: Diagnostic) -> "MergedDestinationRule":
        """Returns a copy in which whatever needs one of these credentials is unreachable."""
        found = copy.copy(self)
        found._denied, found.refusals, found._effective = names, refusals, {}
        return found

    def with_backend_tls(
        self, by_port: tuple[tuple[int, Key, ClientTls], ...]
    ) -> "MergedDestinationRule":
        """Returns a copy in which these BackendTLSPolicies replace their ports' TLS."""
        found = copy.copy(self)
        found._backend_tls, found._effective = {port: tls for port, _, tls in by_port}, {}
        found.subsets = self.subsets | {PASSTHROUGH_SUBSET: _PASSTHROUGH}
        found.keys = [*self.keys, *dict.fromkeys(key for _, key, _ in by_port)]
        found.credentials = self.credentials.union(found._backend_tls.values())
        return found

    def policy(self, port: int, subset: str = "") -> TrafficPolicy:
        if self._policy is None and not (subset or self._backend_tls):
            return _NO_POLICY
        if (effective := self._effective.get((port, subset))) is None:
            effective, chosen = _NO_POLICY, self.subsets.get(subset)
            for layer in (self._policy, chosen.traffic_policy if chosen else None):
                if layer:
                    effective = layer.laid_over(effective, port)
            if effective.tls and effective.tls.credential in self._denied:
                effective = replace(effective, tls=_DENIED)
            if port in self._backend_tls and subset != PASSTHROUGH_SUBSET:
                effective = replace(effective, tls=self._backend_tls[port])
            self._effective[port, subset] = effective
        return effective


@shared
def with_subsets(rule: MergedDestinationRule, names: frozenset[str]) -> MergedDestinationRule:
    """Returns a copy of the rule that has only those of its subsets."""
    narrowed = copy.copy(rule)
    kept = sorted(names | {PASSTHROUGH_SUBSET})
    narrowed.subsets = {name: rule.subsets[name] for name in kept if name in rule.subsets}
    narrowed._effective = {}
    return narrowed


class DestinationRules:
    """The mesh's DestinationRules, indexed by namespace and host."""

    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self.warnings: list[Diagnostic] = []
        self._mesh = mesh
        self.defaults = MeshDefaults(
            mesh.connect_timeout,
            mesh.enable_auto_mtls,
            mesh.trust_domains,
            mesh.federated_domains,
            mesh.locality_lb_setting,
            mesh.mesh_mtls,
            mesh.tls_defaults,
            mesh.tcp_keepalive,
            mesh.dns_refresh_rate,
            mesh.h2_upgrade_policy == "UPGRADE",
            mesh.default_http_retry_policy,
        )
        self._none = MergedDestinationRule(DestinationRule(host="*"))
        # By namespace, then by host.
        self._index: dict[str, dict[str, list[MergedDestinationRule]]] = {}
        self._with_wildcards: set[str] = set()  # namespaces
        keys = mesh.locality_lb_setting.label_keys
        rules = config.all(DestinationRule)
        for rule in sorted(rules, key=lambda item: item.spec.workload_selector is None):
            self._add(rule, domain)
            keys.update(_locality_keys(rule.spec))
        self.locality_keys = frozenset(keys)  # the client labels that endpoints' priorities go by
        for rule in rules:
            keys.update(
                rule.spec.workload_selector.match_labels if rule.spec.workload_selector else ()
            )
        self.warnings += credential_users.unselected_sidecars(config)
        self._as_seen: dict[object, MergedDestinationRule] = {}
        self._key_pairs = credential_users.KeyPairOwners(config, mesh)
        self.backend_tls = BackendTlsPolicies(config, domain)
        self.name_credentials = bool(self.backend_tls.hosts) or any(
            credential_users.tls_with_credentials(x.spec) for x in rules
        )
        self.label_keys = frozenset(keys)  # the client labels that any rule depends on

    def policy_for(
        self, scope_key: Client, service: Service, port: int, subset: str = ""
    ) -> TrafficPolicy:
        """Returns the traffic policy with port and subset overrides. An unset section is None."""
        return self.destination(scope_key, service).policy(port, subset)

    def hosts_particular_to(self, namespace: str) -> set[str]:
        """Returns the hosts and wildcards whose rule may be another in this namespace alone."""
        return {*self._index.get(namespace, ()), *self._exported_by_name.get(namespace, ())}

    @cached_property
    def hosts_with_credentials(self) -> set[str]:
        by_host = (item for hosts in self._index.values() for item in hosts.items())
        named = {host for host, rules in by_host if any(rule.credentials for rule in rules)}
        return named.union(self.backend_tls.hosts)

    @cached_property
    def _exported_by_name(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for hosts in self._index.values():
            for host, rules in hosts.items():
                for rule in rules:
                    for name in rule.export_to or self._mesh.default_destination_rule_export_to:
                        found.setdefault(name, set()).add(host)
        return found

    def subsets_of(self, scope_key: Client, service: Service) -> tuple[Subset, ...]:
        return tuple(self.destination(scope_key, service).subsets.values())

    def destination(self, scope_key: Client, service: Service) -> MergedDestinationRule:
        """Returns the client's rule for the service, with the BackendTLSPolicies that bind it."""
        rule, key_pair = self._rule_for(scope_key, service), scope_key.backend_key_pair
        if key_pair is None or service.host not in self.backend_tls.hosts:
            return rule
        policies = self.backend_tls.of(service)
        by_port = tuple((port, item.key, client_tls(item, key_pair)) for port, item in policies)
        if (rule, by_port) not in self._as_seen:
            self._as_seen[rule, by_port] = rule.with_backend_tls(by_port)
        return self._as_seen[rule, by_port]

    def _rule_for(self, scope_key: Client, service: Service) -> MergedDestinationRule:
        """Finds the rule in the client's namespace, else the service's, else the root namespace.

        Within a namespace, the rule with the most specific host wins.
        """
        client, root = scope_key.namespace, self._mesh.root_namespace
        for place, owner in enumerate((client, service.namespace, root)):
            if hosts := self._index.get(owner):
                # What the root namespace exports is the last resort of its own proxies too.
                private_only = place == 0 and owner == root
                has_wildcards = owner in self._with_wildcards
                for host in (
                    service.host,
                    *(wildcards_over(service.host) if has_wildcards else ()),
                ):
                    if host in hosts and (
                        found := self._choose(hosts[host], owner, scope_key, private_only)
                    ):
                        return self._as_seen_by(scope_key, found) if found.credentials else found
        return self._none

    def _as_seen_by(self, client: Client, rule: MergedDestinationRule) -> MergedDestinationRule:
        """Takes away the credentials that this client may not use."""
        key = (rule, client.is_gateway and client.namespace)  # a wildcard's services share it
        if key not in self._as_seen:
            self._as_seen[key] = self._restricted(client, rule)
        return self._as_seen[key]

    def _restricted(self, client: Client, rule: MergedDestinationRule) -> MergedDestinationRule:
        if rule.selector is not None:
            return rule
        if not client.is_gateway:
            # As in Istio. Every sidecar would otherwise wait for the Secret when it starts.
            return rule.without(frozenset(tls.credential for tls in rule.credentials))
        author = rule.keys[0]
        refusals = {
            name: Code.CREDENTIAL_UNUSABLE.at(
                author,
                (),
                f"the credential {name} belongs to {rival}",
                "give it a copy under another name",
                effect="this gateway's connections that need it are refused",
            )
            for name in sorted(tls.credential for tls in rule.credentials if tls.mode == "MUTUAL")
            if (rival := self._key_pairs.rival_of(author.namespace, name, client.namespace))
        }
        return rule.without(frozenset(refusals), *refusals.values()) if refusals else rule

    def _choose(
        self,
        candidates: list[MergedDestinationRule],
        owner: str,
        client: Client,
        private_only: bool,
    ) -> MergedDestinationRule | None:
        """Returns the first rule that selects the client, or else the last with no selector."""
        chosen = None
        for item in candidates:
            export_to = tuple(item.export_to) or self._mesh.default_destination_rule_export_to
            is_own = owner == client.namespace and not item.export_to
            if not (is_own or is_exported(export_to, owner, client.namespace)):
                continue
            if private_only and not {".", owner}.issuperset(export_to):
                continue
            if item.selector is None:
                chosen = item
            elif item.selector.issubset(client.labels):
                return item
        return chosen

    def _add(self, rule: ConfigResource[DestinationRule], domain: str) -> None:
        namespace, host = rule.key.namespace, rule.spec.host.lower()
        if host.startswith("*"):
            self._with_wildcards.add(namespace)
        elif "." not in host:
            host = f"{host}.{namespace}.svc.{domain}"
        host = without_final_dot(host)
        others = self._index.setdefault(namespace, {}).setdefault(host, [])
        new = MergedDestinationRule(rule.spec, rule.key)
        covered = [
            item
            for item in others
            if new.selector in (None, item.selector)
            and (item.export_to == new.export_to or frozenset() < item.export_to < new.export_to)
        ]
        for item in covered:
            self.warnings += item.add(rule)
        if all((old.selector, old.export_to) != (new.selector, new.export_to) for old in covered):
            # It serves the clients that those do not.
            others.insert(0 if covered else len(others), new)


def _locality_keys(rule: DestinationRule) -> Iterator[str]:
    for policy in rule.policies():
        if policy.load_balancer and policy.load_balancer.locality_lb_setting:
            yield from policy.load_balancer.locality_lb_setting.label_keys
