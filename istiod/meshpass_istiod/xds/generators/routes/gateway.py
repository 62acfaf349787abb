"""RDS for a gateway, where the VirtualServices of one host are merged."""

from meshpass_istiod.ir.routes import Routing, as_domain
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.routes.http_routes import envoy_routes
from meshpass_istiod.xds.generators.routes.route_configurations import VirtualHost
from meshpass_istiod.xds.generators.sharing import shared

_MISDIRECTED = 421
_EVERY_PATH = ({"prefix": "/"}, {"prefix": ""}, {"safe_regex": {"regex": ".*"}})


@shared
def gateway_host(
    host: str, port: int, routings: tuple[Routing, ...], needs_tls: bool
) -> VirtualHost:
    """Builds a virtual host. A catch-all route goes last, so it hides no later VirtualService."""
    specific: list[Fields] = []
    general: list[Fields] = []
    for routing in routings:
        for route in envoy_routes(routing):
            if _takes_everything(route["match"]):
                general.append(route)
                break
            specific.append(route)
    return _alone(
        name=f"{host}:{port}",
        domains=[as_domain(host)],
        routes=[*specific, *general[:1]],
        require_tls="ALL" if needs_tls else "NONE",
        include_request_attempt_count=True,
    )


@shared
def misdirected_host(hosts: tuple[str, ...]) -> VirtualHost:
    """Answers 421, so that a browser which reused another host's connection opens a new one."""
    route = {"match": {"prefix": "/"}, "direct_response": {"status": _MISDIRECTED}}
    return _alone(name="misdirected", domains=[*map(as_domain, hosts)], routes=[route])


def _takes_everything(match: Fields) -> bool:
    asked = {name: value for name, value in match.items() if value != []}
    asked.pop("case_sensitive", None)
    return asked in _EVERY_PATH


def _alone(**fields: object) -> VirtualHost:
    return VirtualHost(fields)
