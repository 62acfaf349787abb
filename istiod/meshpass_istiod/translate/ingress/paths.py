"""Turns the paths that an Ingress has for one host into route rules."""

from typing import NamedTuple

from meshpass_istiod.config.fields import PortSelector
from meshpass_istiod.config.ingress import IngressService, KubernetesIngress
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.virtual_service.actions import DirectResponse
from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch
from meshpass_istiod.config.virtual_service.spec import HttpRoute, HttpRouteDestination
from meshpass_istiod.ir.routes import GatewayApiOptions, Precedence, RouteRule, ServiceBackend
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.backends import host_of
from meshpass_istiod.translate.gateway_api.resolved_routes import ResolvedRoutes
from meshpass_istiod.xds.generators.sharing import shared

ANY_HOST = "*"

_ACME_CHALLENGES = "/.well-known/acme-challenge/"
_NO_BACKEND = DirectResponse(status=500)


class Path(NamedTuple):
    """One path of an Ingress. The default backend is the prefix "", after all others."""

    text: str
    is_exact: bool
    service: IngressService | None
    is_by_segments: bool = True
    is_default: bool = False

    @property
    def is_challenge(self) -> bool:
        return self.text.startswith(_ACME_CHALLENGES)


def paths_by_host(spec: KubernetesIngress) -> dict[str, tuple[Path, ...]]:
    """A host that only `tls` names gets the paths of the closest wildcard."""
    ruled: dict[str, list[Path]] = {}
    for rule in spec.rules:
        found = ruled.setdefault(rule.host or ANY_HOST, [])
        for item in rule.http.paths if rule.http else ():
            found.append(_path(item.path, item.path_type, item.backend.service))
    default = spec.default_backend
    last = [Path("", False, default.service, is_default=True)] if default else []
    return {
        host: (*next((ruled[x] for x in names_for(host) if x in ruled), ()), *last)
        for host in spec.hosts
    }


def names_for(host: str) -> list[str]:
    """Lists the names that cover a host, closest first. A wildcard stands for one label."""
    return [host, next(wildcards_over(host)), ANY_HOST]


def binding_of(namespace: str, host: str) -> str:
    """Returns the gateway's name that joins a namespace's routes for a host to its servers."""
    return f"{namespace}/ingress:{host}"


@shared
def routes_of(
    key: Key, created: float, host: str, paths: tuple[Path, ...], domain: str
) -> ResolvedRoutes:
    """Equal inputs give the same object, so only a changed host's routes are encoded again."""
    rules = []
    for position, item in enumerate(paths):
        specificity = (item.is_default, -len(item.text), not item.is_exact)
        precedence = Precedence(specificity, created, "/".join(key.namespaced_name), position)
        by_segments = item.is_by_segments and not item.is_exact and bool(item.text)
        route, options = (
            _route(item, key.namespace, domain),
            GatewayApiOptions(
                precedence, by_segments, is_challenge=item.is_challenge and item.is_exact
            ),
        )
        rules.append(RouteRule(route, _match(item, host), options))
    binding = binding_of(key.namespace, host)
    return ResolvedRoutes(key, created, binding, (host,), tuple(rules))


def _path(text: str, path_type: str, service: IngressService | None) -> Path:
    """As in Istio, ImplementationSpecific is exact, unless it ends in `/*` or `.*`."""
    is_loose = path_type == "ImplementationSpecific"
    # No request's path has these, and Envoy rejects them in a prefix of segments.
    if {*"?#"} & {*text}:
        return Path(text, True, service)
    if is_loose and text.endswith(".*"):
        return Path(text[:-2], False, service, is_by_segments=False)
    if is_loose and text.endswith("/*"):
        return Path(text[:-1].rstrip("/"), False, service)
    if path_type == "Prefix" or not text:
        return Path(text.rstrip("/"), False, service)
    return Path(text, True, service)


def _match(path: Path, host: str) -> HttpMatch:
    uri = StringMatch(exact=path.text) if path.is_exact else StringMatch(prefix=path.text or "/")
    if not host.startswith("*."):
        return HttpMatch(uri=uri)
    # Envoy's wildcard would also take names with more labels.
    labels = StringMatch(regex=rf"[^.]*(\.[^.]*){{{host.count('.')}}}")
    return HttpMatch(uri=uri, authority=labels)


def _route(path: Path, namespace: str, domain: str) -> HttpRoute:
    if not (service := path.service):
        return HttpRoute(direct_response=_NO_BACKEND)
    backend = ServiceBackend(
        host=host_of(Key("Service", namespace, service.name), domain),
        port=PortSelector(number=service.port.number) if service.port.number else None,
        port_name=service.port.name,
        namespace=namespace,
        is_confined=True,
    )
    return HttpRoute(route=(HttpRouteDestination(destination=backend),))
