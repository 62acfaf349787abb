"""Authorization policies as hashable values, so that equal ones share their filters."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple, Self

from meshpass_istiod.config.authorization_policy.attributes import (
    OF_PEER,
    OF_TOKEN,
    Attribute,
    AttributeCondition,
)
from meshpass_istiod.config.authorization_policy.spec import Action, AuthorizationPolicy
from meshpass_istiod.config.mesh.providers import Authorizer
from meshpass_istiod.config.request_authentication.spec import JwtRule
from meshpass_istiod.config.resources import DRY_RUN, ConfigResource, Key

Conditions = tuple[AttributeCondition, ...]  # all must hold


class Traffic(Enum):
    """The kind of traffic that a filter authorizes, which decides what attributes it can see."""

    HTTP = "http"
    TCP = "tcp"
    PROXYLESS = "proxyless"


class PolicyRule(NamedTuple):
    """One rule of a policy. It matches if any source, any operation and all conditions do."""

    sources: tuple[Conditions, ...]
    operations: tuple[Conditions, ...]
    conditions: Conditions
    is_http_only: bool = False  # it matches nothing on TCP


class Policy(NamedTuple):
    """An AuthorizationPolicy, or a policy that istiod makes itself, as for a revocation."""

    namespace: str
    name: str
    action: Action
    rules: tuple[PolicyRule, ...] = ()
    is_dry_run: bool = False
    provider: str = ""

    @classmethod
    def of(cls, resource: ConfigResource[AuthorizationPolicy]) -> Self:
        spec = resource.spec
        rules = tuple(
            PolicyRule(
                tuple(entry.source.attribute_conditions for entry in rule.sources or ()) or ((),),
                tuple(entry.operation.attribute_conditions for entry in rule.to or ()) or ((),),
                tuple(condition.attribute_condition for condition in rule.when),
            )
            for rule in spec.rules
        )
        namespace, name = resource.key.namespaced_name
        is_dry_run = DRY_RUN in resource.annotations
        return cls(namespace, name, spec.action, rules, is_dry_run, spec.provider.name)

    def all_conditions(self) -> Iterator[AttributeCondition]:
        for rule in self.rules:
            for conditions in (*rule.sources, *rule.operations, rule.conditions):
                yield from conditions

    @property
    def key(self) -> Key:
        return Key("AuthorizationPolicy", self.namespace, self.name)

    def __str__(self) -> str:
        return str(self.key)


EVERYTHING = PolicyRule(((),), ((),), ())
REVOCATION = ("", "revoked")  # the namespace and name of the policy that denies revoked identities


class JwtIssuer(NamedTuple):
    """One rule of a RequestAuthentication, with its issuer's current keys."""

    rule: JwtRule
    jwks: str  # empty while there is no key


class EffectivePolicy(NamedTuple):
    """All the policies and JWT rules that apply to one workload."""

    policies: tuple[Policy, ...] = ()
    issuers: tuple[JwtIssuer, ...] = ()
    trust_domains: tuple[str, ...] = ()
    authorizer: Authorizer | None = None  # with none, what CUSTOM policies match is denied
    federated_domains: tuple[str, ...] = ()

    @property
    def involve_tokens(self) -> bool:
        asked = {item.attribute for policy in self.policies for item in policy.all_conditions()}
        return bool(self.issuers or asked & {*OF_TOKEN, Attribute.METADATA})

    @property
    def favours_identities(self) -> bool:
        """Says whether a caller could gain from having some identity."""
        return any(
            item.attribute in OF_PEER
            and (item.values if policy.action == "ALLOW" else item.not_values)
            for policy in self.enforced("ALLOW", "DENY", "CUSTOM")
            for item in policy.all_conditions()
        )

    def enforced(self, *actions: Action) -> list[Policy]:
        return [item for item in self.policies if item.action in actions and not item.is_dry_run]

    def dry_runs(self, action: Action) -> list[Policy]:
        return [item for item in self.policies if item.action == action and item.is_dry_run]
