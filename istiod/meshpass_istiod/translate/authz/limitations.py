"""Reports where a proxy enforces a policy otherwise than it is written, and why."""

from collections.abc import Iterator

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy, Policy, Traffic
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.xds.generators.authz.rbac import unevaluable_conditions


def limitations_of(
    effective_policy: EffectivePolicy, node: ProxyNode, *, has_tcp_port: bool
) -> Iterator[Diagnostic]:
    is_proxyless = node.is_proxyless
    is_old = node.envoy_version > (0, 0) and not (
        is_proxyless or node.capabilities.authorizes_handshakes
    )
    if is_old and has_tcp_port and effective_policy.enforced("ALLOW", "DENY"):
        yield _limitation(
            None,
            "an Envoy before 1.39 checks a TCP caller only when it sends data,"
            " so a refused caller can read the greeting of a server that speaks first",
        )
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
