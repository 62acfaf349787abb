"""Reports where a proxy enforces a policy more strictly than it is written, and why."""

from collections.abc import Iterator

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy, Policy, Traffic
from meshpass_istiod.xds.generators.authz.rbac import unevaluable_conditions


def limitations_of(
    effective_policy: EffectivePolicy, *, is_proxyless: bool, has_tcp_port: bool
) -> Iterator[Diagnostic]:
    traffic = Traffic.PROXYLESS if is_proxyless else Traffic.HTTP
    for policy in effective_policy.enforced("ALLOW", "DENY", "CUSTOM"):
        if is_proxyless and policy.action == "CUSTOM":
            yield _limitation(policy, "gRPC cannot ask a provider, so what it matches is denied")
        elif conditions := unevaluable_conditions(policy, traffic):
            what = " ".join([conditions[0].attribute.value, *conditions[0].names])
            yield _limitation(
                policy, f"{what} cannot be checked here, and counts against the caller"
            )
        elif (
            has_tcp_port and policy.action == "DENY" and unevaluable_conditions(policy, Traffic.TCP)
        ):
            yield _limitation(policy, "on TCP ports it denies whatever its other fields match")
    if is_proxyless and effective_policy.issuers:
        yield _limitation(
            None,
            "gRPC cannot check tokens, so calls that carry one or its claims' headers are denied",
        )
    if has_tcp_port and isinstance(effective_policy.authorizer, HttpAuthorizer):
        yield _limitation(
            None,
            "an HTTP provider cannot authorize TCP, so connections that CUSTOM matches are closed",
        )


def _limitation(policy: Policy | None, text: str) -> Diagnostic:
    return Code.POLICY_CAUTION.at(policy.key if policy else None, (), text)
