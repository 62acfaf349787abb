"""What became of each BackendTLSPolicy, for its status and its diagnostics."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.gateway_api.backend_tls_policy import SYSTEM_ROOTS, BackendTLSPolicy
from meshpass_istiod.config.resources import Key
from meshpass_istiod.ir.credential_names import roots_name
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateway_api.backend_tls import (
    BackendTlsPolicies,
    Policy,
    is_service,
    roots_credential,
)
from meshpass_istiod.translate.gateway_api.backends import FindService, host_of
from meshpass_istiod.translate.gateway_api.outcomes import (
    ACCEPTED,
    RESOLVED_REFS,
    Condition,
    Conditions,
    diagnostics_of,
)
from meshpass_istiod.translate.gateway_api.reporting import CredentialFault
from meshpass_istiod.translate.gateway_api.route_rules import ConvertedRoute
from meshpass_istiod.translate.rules import Rules

_VALIDATION = ("spec", "validation")


class PolicyOutcome(NamedTuple):
    """`ancestors` are the Gateways whose routes lead to one of the policy's Services."""

    key: Key
    ancestors: tuple[Key, ...]
    conditions: Conditions

    def diagnostics(self) -> Iterator[Diagnostic]:
        """A policy that none of these Gateways uses may be meant for another controller."""
        return diagnostics_of(self.key, self.conditions if self.ancestors else ())


def policy_credential_names(rules: Rules) -> set[str]:
    """Returns the SDS names that `policy_outcomes` asks about."""
    return {
        roots_name(name)
        for policy in rules.destination_rules.backend_tls.policies
        if isinstance(policy.spec, BackendTLSPolicy)
        for reference in policy.spec.validation.ca_certificate_refs
        if (name := roots_credential(reference, policy.key.namespace))
    }


def policy_outcomes(
    rules: Rules, find_service: FindService, credential_fault: CredentialFault
) -> Iterator[PolicyOutcome]:
    """Yields an outcome for each policy. That of an invalid one has no conditions."""
    index = rules.destination_rules.backend_tls
    gateways = _gateways_by_backend(rules) if index.policies else {}
    for policy in index.policies:
        targets = [item.key(policy.key.namespace) for item in policy.spec.target_refs]
        hosts = (host_of(key, rules.domain) for key in targets if is_service(key))
        ancestors = sorted({key for host in hosts for key in gateways.get(host, ())})
        if not isinstance(spec := policy.spec, BackendTLSPolicy):
            yield PolicyOutcome(policy.key, tuple(ancestors), ())
            continue
        unresolved = [*_reference_faults(policy.key, spec, credential_fault)]
        refusals = [
            *_target_faults(policy, index, rules.domain, find_service),
            *_validation_faults(spec, unresolved),
        ]
        accepted = next(iter(refusals), Condition.met(ACCEPTED))
        resolved = next(iter(unresolved), Condition.met(RESOLVED_REFS))
        yield PolicyOutcome(policy.key, tuple(ancestors), (accepted, resolved))


def _gateways_by_backend(rules: Rules) -> Mapping[str, Set[Key]]:
    found: dict[str, set[Key]] = {}
    api, wanted = rules.gateway_api, rules.destination_rules.backend_tls.hosts
    for key, gateway in api.gateways.items():
        for route in (x for item in gateway.all_listeners for x in api.attached.get(item, ())):
            for host in filter(wanted.__contains__, _backend_hosts(route)):
                found.setdefault(host, set()).add(key)
    return found


def _backend_hosts(route: Attachment) -> Iterator[str]:
    if isinstance(route.converted, ConvertedRoute):
        return (item.host for rule in route.converted.rules for item in rule.destinations)
    return (backend.host for backend, _ in route.converted.backends if backend)


def _reference_faults(
    key: Key, spec: BackendTLSPolicy, credential_fault: CredentialFault
) -> Iterator[Condition]:
    for place, reference in enumerate(spec.validation.ca_certificate_refs):
        path = (*_VALIDATION, "caCertificateRefs", place)
        if not (name := roots_credential(reference, key.namespace)):
            kind = ".".join(filter(None, (reference.kind, reference.group)))
            text = f"a CA certificate must be in a ConfigMap, and this is a {kind}"
            yield Condition.unmet(RESOLVED_REFS, "InvalidKind", text, path)
        elif fault := credential_fault(roots_name(name)):
            yield Condition.unmet(RESOLVED_REFS, "InvalidCACertificateRef", fault, path)


def _validation_faults(spec: BackendTLSPolicy, unresolved: list[Condition]) -> Iterator[Condition]:
    if spec.validation.well_known not in ("", SYSTEM_ROOTS):
        path = (*_VALIDATION, "wellKnownCACertificates")
        yield Condition.unmet(ACCEPTED, "Invalid", f"only {SYSTEM_ROOTS} is supported", path)
    elif len(unresolved) == len(spec.validation.ca_certificate_refs) > 0:
        yield unresolved[0]._replace(type=ACCEPTED, reason="NoValidCACertificate")


def _target_faults(
    policy: Policy, index: BackendTlsPolicies, domain: str, find_service: FindService
) -> Iterator[Condition]:
    for place, target in enumerate(policy.spec.target_refs):
        key, section = target.key(policy.key.namespace), target.section_name
        if not is_service(key):
            reason, text = "Invalid", "a target must be a Service"
        elif (first := index.hosts[host_of(key, domain)][section].key) != policy.key:
            reason, text = "Conflicted", f"{first} has the same target, and comes first"
        elif not (service := find_service(key.namespace, host_of(key, domain))):
            reason, text = "TargetNotFound", f"{key} does not exist"
        elif service.alias_for:
            reason = "Invalid"
            text = f"{key} is of the type ExternalName, so Gateways send it nothing"
        elif section and all(port.name != section for port in service.ports):
            reason, text = "TargetNotFound", f"{key} has no port named {section}"
        else:
            continue
        yield Condition.unmet(ACCEPTED, reason, text, ("spec", "targetRefs", place))
