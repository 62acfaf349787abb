"""Says where a workload's policies are stricter than they read, and why."""

from collections.abc import Iterator

from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy, Traffic
from meshpass_istiod.xds.generators.authz.rbac import unevaluable_conditions


def cautions(
    effective_policy: EffectivePolicy, *, is_proxyless: bool, has_tcp_port: bool
) -> Iterator[str]:
    traffic = Traffic.PROXYLESS if is_proxyless else Traffic.HTTP
    for policy in effective_policy.enforced("ALLOW", "DENY", "CUSTOM"):
        if is_proxyless and policy.action == "CUSTOM":
            yield f"{policy}: gRPC cannot ask a provider, so what it matches is denied"
        elif conditions := unevaluable_conditions(policy, traffic):
            what = " ".join([conditions[0].attribute.value, *conditions[0].names])
            yield f"{policy}: {what} cannot be checked here, and counts against the caller"
        elif (
            has_tcp_port and policy.action == "DENY" and unevaluable_conditions(policy, Traffic.TCP)
        ):
            yield f"{policy}: on TCP ports it denies whatever its other fields match"
    if is_proxyless and effective_policy.issuers:
        yield "gRPC cannot check tokens, so calls that carry one or its claims' headers are denied"
    if has_tcp_port and isinstance(effective_policy.authorizer, HttpAuthorizer):
        yield "an HTTP provider cannot judge TCP, so connections that CUSTOM matches are closed"
