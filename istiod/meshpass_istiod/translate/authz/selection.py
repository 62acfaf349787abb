"""Selects the authorization policies and JWT rules that apply to a workload."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from meshpass_istiod.ca.revocation.revocation_list import Account
from meshpass_istiod.config.authorization_policy.attributes import Attribute, AttributeCondition
from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.common.policies import (
    GATEWAY_CLASS_LABEL,
    AccessPolicy,
    DenyPlaceholder,
)
from meshpass_istiod.config.extensions import EVERY_PORT, ExtensionPlaceholder, ProtectedPorts
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.request_authentication.spec import KeySource, RequestAuthentication
from meshpass_istiod.config.resources import REVISION, Config, ConfigResource, Key
from meshpass_istiod.config.sidecar import Sidecar, SidecarPlaceholder
from meshpass_istiod.ir.authz import (
    EVERYTHING,
    REVOCATION,
    EffectivePolicy,
    JwtIssuer,
    Policy,
    PolicyRule,
)
from meshpass_istiod.model.services import Pairs, Workload, pairs_of

T = TypeVar("T")

_EVERYWHERE = "*"
_MOST_SELECTED = 20_000  # workloads whose policies are remembered
_NOBODY = Policy("", "no common ALLOW", "ALLOW")

_Extension = tuple[Key, tuple[ProtectedPorts, ...]]


class GatewayPorts(NamedTuple):
    """The facts that decide on which port a gateway's policies see a connection."""

    targets: tuple[tuple[int, int], ...]  # the bound port for each port of its services
    has_proxy_protocol: bool  # the connection's own header then gives its port

    def meant_by(self, numbers: frozenset[int]) -> frozenset[int]:
        """Returns the ports to deny, given the port numbers that an unsupported patch names.

        A patch names a listener by its bound port, and a route by its Service's port.
        """
        if numbers and self.has_proxy_protocol:
            return frozenset([EVERY_PORT])
        return numbers.union(bound for number, bound in self.targets if number in numbers)


class PolicyIndex:
    """The mesh's AuthorizationPolicies, RequestAuthentications and revocations, by selector.

    It is apart from `Rules`, so that a change of policy rebuilds no outbound configuration.
    """

    def __init__(
        self,
        config: Config,
        mesh: MeshConfig,
        keys: Mapping[KeySource, str],
        revoked: frozenset[Account] = frozenset(),
    ) -> None:
        self.config, self.mesh, self.keys, self.revoked = config, mesh, keys, revoked
        self._selected: dict[object, EffectivePolicy] = {}
        self._deny_revoked = _deny_policies_for(revoked, mesh.trust_domain)
        self._trust_domains = mesh.trust_domains
        self._federated_domains = mesh.federated_domains
        self._policies: PolicySelectors[Policy] = PolicySelectors(mesh.root_namespace)
        self._issuers: PolicySelectors[JwtIssuer] = PolicySelectors(mesh.root_namespace)
        self._authentications: PolicySelectors[ConfigResource[RequestAuthentication]] = (
            PolicySelectors(mesh.root_namespace)
        )
        self._of_other_revisions: PolicySelectors[Policy] = PolicySelectors(mesh.root_namespace)
        for policy in config.all(AuthorizationPolicy):
            is_of_other_revision = REVISION in policy.annotations
            (self._of_other_revisions if is_of_other_revision else self._policies).add(
                policy, Policy.of(policy)
            )
        self._extensions: PolicySelectors[_Extension] = PolicySelectors(mesh.root_namespace)
        for deny_placeholder in config.all(DenyPlaceholder):
            if isinstance(deny_placeholder.spec, ExtensionPlaceholder):
                self._extensions.add(
                    deny_placeholder, (deny_placeholder.key, deny_placeholder.spec.ports)
                )
            else:
                self._policies.add(
                    deny_placeholder, _deny_placeholder("invalid", deny_placeholder.key)
                )
        self._keyless: PolicySelectors[JwtIssuer] = PolicySelectors(
            mesh.root_namespace
        )  # of other revisions
        for resource in config.all(RequestAuthentication):
            self._authentications.add(resource, resource)
            for rule in resource.spec.jwt_rules:
                if REVISION in resource.annotations:
                    self._keyless.add(resource, JwtIssuer(rule, ""))
                    continue
                source = rule.key_source
                self._issuers.add(
                    resource, JwtIssuer(rule, keys.get(source, "") if source else rule.jwks)
                )

    def sources_of(self, issuer: JwtIssuer, workload: Workload) -> list[Key]:
        found = (self._authentications.of(workload.namespace, item) for item in workload.readings)
        return sorted({x.key for items in found for x in items if issuer.rule in x.spec.jwt_rules})

    def effective_policy_of(
        self,
        workload: Workload,
        sidecar: ConfigResource[Sidecar] | None = None,
        gateway: GatewayPorts | None = None,
    ) -> EffectivePolicy:
        """Returns all that applies to the workload.

        If several sets of labels may be the workload's, callers must satisfy the policies of each.
        """
        is_closed = (
            sidecar and isinstance(sidecar.spec, SidecarPlaceholder) and sidecar.spec.denies_inbound
        )
        inputs = workload, sidecar.key if sidecar and is_closed else None, gateway
        if (found := self._selected.get(inputs)) is None:
            if len(self._selected) == _MOST_SELECTED:
                self._selected.clear()
            found = self._selected[inputs] = self._select(*inputs)
        return found

    def _select(
        self, workload: Workload, invalid_sidecar: Key | None, gateway: GatewayPorts | None
    ) -> EffectivePolicy:
        readings = workload.readings
        policies = [self._policies.of(workload.namespace, item) for item in readings]
        issuers = [self._issuers_of(workload.namespace, item) for item in readings]
        admitting = [
            # Beside one of this revision's, another's ALLOW would admit more callers.
            [item for item in found if _admits(item)]
            or self._of_other_revisions.of(workload.namespace, labels)
            for found, labels in zip(policies, readings, strict=True)
        ]
        common = _common_to(admitting) or ([_NOBODY] if any(admitting) else [])
        others = [item for found in policies for item in found if not _admits(item)]
        others += self._for_extensions(workload, gateway)
        if invalid_sidecar:
            others.append(_deny_placeholder("invalid", invalid_sidecar))
        return EffectivePolicy(
            (*self._deny_revoked, *dict.fromkeys(others), *common),
            tuple(_common_to(issuers)),
            self._trust_domains,
            federated_domains=self._federated_domains,
        )

    def _issuers_of(self, namespace: str, labels: Pairs) -> list[JwtIssuer]:
        own = self._issuers.of(namespace, labels)
        names = {item.rule.issuer for item in own}
        return own + [x for x in self._keyless.of(namespace, labels) if x.rule.issuer not in names]

    def _for_extensions(self, workload: Workload, gateway: GatewayPorts | None) -> Iterator[Policy]:
        for labels in workload.readings:
            for key, guarded in self._extensions.of(workload.namespace, labels):
                if rules := tuple(filter(None, (_rule_for(item, gateway) for item in guarded))):
                    yield _deny_placeholder("unsupported", key, rules)


def with_denied_ports(
    policy: EffectivePolicy,
    key: Key,
    guarded: Iterable[ProtectedPorts],
    gateway: GatewayPorts | None = None,
) -> EffectivePolicy:
    """Adds the denial of the ports that an EnvoyFilter guards, for a proxy that cannot apply it."""
    rules = tuple(filter(None, (_rule_for(item, gateway) for item in guarded)))
    denials = [_deny_placeholder("unsupported", key, rules)] if rules else []
    return policy._replace(policies=tuple(dict.fromkeys((*policy.policies, *denials))))


def _rule_for(guarded: ProtectedPorts, gateway: GatewayPorts | None) -> PolicyRule | None:
    if not (ports := gateway.meant_by(guarded.gateway) if gateway else guarded.inbound):
        return None
    rule = EVERYTHING._replace(is_http_only=guarded.is_http_only)
    condition = AttributeCondition(Attribute.PORT, tuple(map(str, sorted(ports))), ())
    return rule if EVERY_PORT in ports else rule._replace(operations=((condition,),))


def _deny_placeholder(why: str, key: Key, rules: tuple[PolicyRule, ...] = (EVERYTHING,)) -> Policy:
    return Policy(key.namespace, f"{why} {key.kind} {key.name}", "DENY", rules)


def _deny_policies_for(revoked: frozenset[Account], trust_domain: str) -> list[Policy]:
    names = tuple(f"{trust_domain}/ns/{namespace}/sa/{name}" for namespace, name in sorted(revoked))
    rule = EVERYTHING._replace(conditions=(AttributeCondition(Attribute.PRINCIPAL, names, ()),))
    return [Policy(*REVOCATION, "DENY", (rule,))] if revoked else []


def _admits(policy: Policy) -> bool:
    return policy.action == "ALLOW" and not policy.is_dry_run


def _common_to(readings: Iterable[Sequence[T]]) -> list[T]:
    """Returns the items that all the lists have. An empty list restricts nothing, so is skipped."""
    first, *others = [found for found in readings if found] or [[]]
    return [item for item in first if all(item in other for other in others)]


class PolicySelectors(Generic[T]):
    """Finds items by a workload's labels.

    Each item is indexed by one label that it needs, so a lookup examines few of them.
    """

    def __init__(self, root_namespace: str) -> None:
        self._root_namespace = root_namespace
        self._filed: dict[tuple[str, Pairs], list[tuple[int, Pairs, T]]] = {}
        self._count = 0

    def add(self, resource: ConfigResource[AccessPolicy], item: T) -> None:
        self._count += 1
        for labels in resource.spec.selectors:
            scope, selector = resource.key.namespace, pairs_of(labels)
            is_local = resource.spec.targets and GATEWAY_CLASS_LABEL not in labels
            if scope == self._root_namespace and not is_local:
                scope = _EVERYWHERE
            entries = self._filed.setdefault((scope, selector[:1]), [])
            entries.append((self._count, selector, item))

    def of(self, namespace: str, labels: Pairs) -> list[T]:
        """Returns the items that select these labels, in the order in which they were added."""
        if not self._filed:
            return []
        own = set(labels)
        found = {
            order: item
            for order, selector, item in self._candidates(namespace, labels)
            if own.issuperset(selector)
        }
        return [found[order] for order in sorted(found)]

    def _candidates(self, namespace: str, labels: Pairs) -> Iterator[tuple[int, Pairs, T]]:
        for scope in (_EVERYWHERE, namespace):
            for label in ((), *((pair,) for pair in labels)):
                yield from self._filed.get((scope, label), ())
