"""Finds policies and routes that may have relied on a header which the caller wrote itself."""

from collections.abc import Iterable, Iterator, Sequence

from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.authorization_policy.attributes import Attribute, AttributeCondition
from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.config.request_authentication.spec import JwtRule, RequestAuthentication
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.ir.authz import Policy
from meshpass_istiod.ir.listeners import Mtls
from meshpass_istiod.translate.inbound.trusted_proxies import annotated_trusted_proxies
from meshpass_istiod.xds.generators.authz.reserved_headers import reserved_by

_FORWARDED = ("x-forwarded-for", "x-forwarded-proto", "x-envoy-external-address", ":scheme")
_OTHER_PORTS = 0


def caller_header_problems(
    mesh: CheckedMesh, templates: Sequence[PodTemplate]
) -> Iterator[Diagnostic]:
    for resource in mesh.config.all(AuthorizationPolicy):
        item, policy = mesh.items[resource.key], Policy.of(resource)
        if any(map(_is_forwarded, policy.all_conditions())) and _distrusts(
            mesh, resource, templates
        ):
            yield item.problem(
                Code.UPGRADE_CHANGE,
                ("spec", "rules"),
                "a sidecar will not believe a plain-text caller's X-Forwarded-For or -Proto",
                "behind a proxy outside the mesh, set gatewayTopology.numTrustedProxies in the "
                "pod's annotation proxy.istio.io/config",
            )
        if written := _written_by(mesh, policy.provider):
            message = f"a caller's own copies of {', '.join(written)} will be removed"
            hint = "list those that callers may send in includeRequestHeadersInCheck"
            yield item.problem(Code.UPGRADE_CHANGE, ("spec", "provider"), message, hint)
    yield from _routes_on_token_headers(mesh)


def _is_forwarded(condition: AttributeCondition) -> bool:
    is_header = condition.attribute is Attribute.HEADER and condition.names[0] in _FORWARDED
    return is_header or condition.attribute is Attribute.REMOTE_IP


def _distrusts(
    mesh: CheckedMesh, policy: ConfigResource[AuthorizationPolicy], templates: Iterable[PodTemplate]
) -> bool:
    """Says whether it may select a sidecar that takes plain text and has no trusted proxy."""
    own, security = policy.key.namespace, mesh.rules.security
    namespace = None if own == mesh.settings.config.root_namespace else own
    gateways = [item.spec.selector for item in mesh.config.all(Gateway) if item.spec.selector]
    trusting = {
        (item.item.key.namespace, frozenset(item.labels.items()))
        for item in templates
        if annotated_trusted_proxies(item.annotations)
    }
    for selector in () if policy.spec.targets else policy.spec.selectors:
        found = mesh.selected_by(selector, namespace) or ()
        for home, labels in [(x.namespace, dict(x.labels)) for x in found] or [(own, selector)]:
            ports = (_OTHER_PORTS, *security.ports_named_in(home))
            if not (
                (home, frozenset(labels.items())) in trusting
                or any(selects(item, labels) for item in gateways)
                or (
                    (found or namespace)
                    and all(security.mtls(home, labels, port) is Mtls.STRICT for port in ports)
                )
            ):
                return True
    return False


def _written_by(mesh: CheckedMesh, provider: str) -> list[str]:
    named = (item for item in mesh.settings.config.extension_providers if item.name == provider)
    return [
        header
        for item in named
        if isinstance(item.authorizer, HttpAuthorizer)
        for header in reserved_by(item.authorizer)
    ]


def _token_headers(rule: JwtRule) -> Iterator[tuple[str, str]]:
    """Yields the headers that a token's check changes before a route is chosen, and says how."""
    for header in rule.output_headers:
        yield header, "will come from the verified token, and never from the caller"
    places = [place.name.lower() for place in rule.from_headers]
    if not (places or rule.from_params or rule.from_cookies):
        places = ["authorization"]
    for header in () if rule.forward_original_token else places:
        yield header, "will be gone when the route is chosen, unless forwardOriginalToken is set"


def _routes_on_token_headers(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    changes = {
        header: f"at a gateway that {resource.key} selects, {header} {change}"
        for resource in mesh.config.all(RequestAuthentication)
        for rule in resource.spec.jwt_rules
        for header, change in _token_headers(rule)
    }
    for resource in mesh.config.all(VirtualService) if changes else ():
        spec = resource.spec
        for index, route in enumerate(spec.http):
            for place, match in enumerate(route.match):
                # A delegate has no hosts, and takes its gateways from the routes that name it.
                if spec.hosts and {*(match.gateways or spec.gateways)} <= {MESH}:
                    continue
                names = {name.lower() for name in (*match.headers, *match.without_headers)}
                for header in sorted(names & changes.keys()):
                    yield mesh.items[resource.key].problem(
                        Code.UPGRADE_CHANGE,
                        ("spec", "http", index, "match", place),
                        changes[header],
                    )
