"""AuthorizationPolicy."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import msgspec

from meshpass._internal.settings import camel_case
from meshpass_istiod.config import budget
from meshpass_istiod.config.authorization_policy.attributes import (
    OF_PEER,
    OF_TOKEN,
    Attribute,
    AttributeCondition,
    check_values,
    parse_key,
)
from meshpass_istiod.config.authorization_policy.dead_values import dead_values
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.fields import Model, require

Action = Literal["ALLOW", "DENY", "AUDIT", "CUSTOM"]
Texts = tuple[str, ...]

_MOST = msgspec.Meta(max_length=512)


class _Fields(Model, frozen=True):
    """Each field has a twin, `not_<field>`. All that are set must hold."""

    attributes: ClassVar[dict[str, Attribute]]

    def __post_init__(self) -> None:
        for field, name in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            check_values(self.attributes[field.removeprefix("not_")], self._texts(field), name)
        if not self.attribute_conditions:
            raise ValueError("this is empty, and would match everything")

    @property
    def attribute_conditions(self) -> tuple[AttributeCondition, ...]:
        every = (
            AttributeCondition(attribute, self._texts(field), self._texts(f"not_{field}"))
            for field, attribute in self.attributes.items()
        )
        return tuple(item for item in every if item.values or item.not_values)

    def lists(self) -> Iterator[tuple[str, AttributeCondition, bool]]:
        """Returns each field as YAML spells it, its condition, and whether it is the `not` form."""
        fields = {attribute: field for field, attribute in self.attributes.items()}
        for condition in self.attribute_conditions:
            yield camel_case(fields[condition.attribute]), condition, False
            yield camel_case(f"not_{fields[condition.attribute]}"), condition, True

    def _texts(self, field: str) -> Texts:
        return tuple(map(str, getattr(self, field)))


class RuleSource(_Fields, frozen=True):
    attributes: ClassVar[dict[str, Attribute]] = {
        "principals": Attribute.PRINCIPAL,
        "request_principals": Attribute.REQUEST_PRINCIPAL,
        "namespaces": Attribute.NAMESPACE,
        "service_accounts": Attribute.ACCOUNT,
        "ip_blocks": Attribute.SOURCE_IP,
        "remote_ip_blocks": Attribute.REMOTE_IP,
    }

    principals: Texts = ()
    not_principals: Texts = ()
    request_principals: Texts = ()
    not_request_principals: Texts = ()
    namespaces: Texts = ()
    not_namespaces: Texts = ()
    service_accounts: Texts = ()
    not_service_accounts: Texts = ()
    ip_blocks: Texts = ()
    not_ip_blocks: Texts = ()
    remote_ip_blocks: Texts = ()
    not_remote_ip_blocks: Texts = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = OF_PEER.intersection(item.attribute for item in self.attribute_conditions)
        require(
            Attribute.ACCOUNT not in asked or len(asked) == 1,
            "serviceAccounts",
            "this cannot go with principals or namespaces",
        )


class Operation(_Fields, frozen=True):
    attributes: ClassVar[dict[str, Attribute]] = {
        "hosts": Attribute.HOST,
        "ports": Attribute.PORT,
        "methods": Attribute.METHOD,
        "paths": Attribute.PATH,
    }

    hosts: Texts = ()
    not_hosts: Texts = ()
    ports: tuple[str | int, ...] = ()
    not_ports: tuple[str | int, ...] = ()
    methods: Texts = ()
    not_methods: Texts = ()
    paths: Texts = ()
    not_paths: Texts = ()


class From(Model, frozen=True):
    source: RuleSource


class To(Model, frozen=True):
    operation: Operation


class WhenCondition(Model, frozen=True):
    key: str
    values: Texts = ()
    not_values: Texts = ()

    def __post_init__(self) -> None:
        attribute = self.attribute_condition.attribute
        require(self.values or self.not_values, "values", "this or notValues is needed")
        check_values(attribute, self.values, "values")
        check_values(attribute, self.not_values, "notValues")

    @property
    def attribute_condition(self) -> AttributeCondition:
        attribute, names = parse_key(self.key)
        return AttributeCondition(attribute, self.values, self.not_values, names)

    def lists(self) -> Iterator[tuple[str, AttributeCondition, bool]]:
        yield "values", self.attribute_condition, False
        yield "notValues", self.attribute_condition, True


class AuthorizationRule(Model, frozen=True):
    sources: Annotated[tuple[From, ...], _MOST] | None = msgspec.field(name="from", default=None)
    to: tuple[To, ...] | None = None
    when: tuple[WhenCondition, ...] = ()

    def __post_init__(self) -> None:
        for field, entries in (("from", self.sources), ("to", self.to)):
            require(entries != (), field, "this is empty; leave it out to match everything")
        # Each source or operation gets its own copy of `when`.
        copies = max(len(self.sources or ()), len(self.to or ()), 1) - 1
        repeated = copies * sum(item.attribute_condition.steps for item in self.when)
        budget.current().spend(repeated, "when")

    def attribute_conditions(self) -> Iterator[AttributeCondition]:
        yield from (
            item for entry in self.sources or () for item in entry.source.attribute_conditions
        )
        yield from (
            item for entry in self.to or () for item in entry.operation.attribute_conditions
        )
        yield from (condition.attribute_condition for condition in self.when)

    def parts(self) -> Iterator[tuple[FieldPath, RuleSource | Operation | WhenCondition]]:
        for index, entry in enumerate(self.sources or ()):
            yield ("from", index, "source"), entry.source
        for index, target in enumerate(self.to or ()):
            yield ("to", index, "operation"), target.operation
        for index, condition in enumerate(self.when):
            yield ("when", index), condition


class ProviderName(Model, frozen=True):
    name: str = ""


class AuthorizationPolicy(AccessPolicy, frozen=True):
    action: Action = "ALLOW"
    rules: Annotated[tuple[AuthorizationRule, ...], _MOST] = ()
    provider: ProviderName = ProviderName()

    def __post_init__(self) -> None:
        super().__post_init__()
        is_custom = self.action == "CUSTOM"
        require(
            bool(self.provider.name) == is_custom,
            "provider",
            "CUSTOM needs a provider's name, and no other action takes one",
        )
        require(
            self.rules or self.action in ("ALLOW", "AUDIT"),
            "rules",
            f"{self.action} with none matches nothing; write one rule, {{}}, to match everything",
        )
        for condition in (
            item for rule in self.rules if is_custom for item in rule.attribute_conditions()
        ):
            is_identity = condition.attribute in OF_PEER | OF_TOKEN
            require(not is_identity, "rules", f"CUSTOM cannot match on {condition.attribute.value}")

    def dead_values(self) -> Iterator[tuple[Diagnostic, bool]]:
        """Each value that can never match, and whether the policy admits more because of it.

        Such a value makes its rule match less, or in a `not` field more.
        """
        for number, rule in enumerate(self.rules):
            for path, part in rule.parts():
                for field, condition, negated in part.lists():
                    admits_more = self.action in (("ALLOW",) if negated else ("DENY", "CUSTOM"))
                    for index, text in dead_values(condition, negated=negated):
                        where = ("spec", "rules", number, *path, field, index)
                        yield Code.NEVER_MATCHES.at(None, where, text), admits_more
