"""What a route does besides forwarding, in Envoy's terms."""

from envoy.extensions.filters.http.cors.v3 import cors_pb2
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.retry.host.previous_hosts.v3.previous_hosts_pb2 import PreviousHostsPredicate
from envoy.extensions.retry.priority.previous_priorities.v3 import previous_priorities_config_pb2

from meshpass._internal.durations import parse_duration
from meshpass_istiod.config.common.headers import AUTHORITY_HEADERS, HeaderOperations, Headers
from meshpass_istiod.config.destination_rule.balancing import ConsistentHash
from meshpass_istiod.config.virtual_service.actions import (
    GRPC_STATUSES,
    CorsPolicy,
    Fault,
    Redirect,
    Retries,
)
from meshpass_istiod.ir.routes import DEFAULT_PORTS
from meshpass_istiod.xds.generators.fragments import Fields, duration, extension
from meshpass_istiod.xds.generators.routes.matches import string_matcher

DEFAULT_RETRIES = Retries(attempts=2)

_BY_STATUS = "retriable-status-codes"
_RETRY_ON = ["connect-failure", "refused-stream", "unavailable", "cancelled", _BY_STATUS]
# Envoy finds an extension by its type, and this one stands in every route: so a short name.
_OTHER_HOSTS = extension("previous", PreviousHostsPredicate())
_OTHER_LOCALITIES = extension(
    "envoy.retry_priorities.previous_priorities",
    previous_priorities_config_pb2.PreviousPrioritiesConfig(update_frequency=2),
)
_REDIRECT_CODES = {
    302: "FOUND",
    303: "SEE_OTHER",
    307: "TEMPORARY_REDIRECT",
    308: "PERMANENT_REDIRECT",
}


def fraction(percent: float) -> Fields:
    return {"numerator": round(percent * 10_000), "denominator": "MILLION"}


def retry_policy(retries: Retries, *, is_sticky: bool = False) -> Fields | None:
    """A sticky route tries its endpoint again, unless it says otherwise."""
    if not retries.attempts:
        return None
    given = retries.conditions or _RETRY_ON
    statuses = [int(item) for item in given if item.isdigit()]
    conditions = [_BY_STATUS if item.isdigit() else item for item in given]
    policy: Fields = {
        "retry_on": ",".join(dict.fromkeys(conditions)),
        "retriable_status_codes": statuses,
        "num_retries": {"value": retries.attempts},
        "host_selection_retry_max_attempts": 5,
    }
    moves_on = retries.retry_ignore_previous_hosts
    if moves_on or (moves_on is None and not is_sticky):
        policy["retry_host_predicate"] = [_OTHER_HOSTS]
    if retries.retry_remote_localities:
        policy["retry_priority"] = _OTHER_LOCALITIES
    if retries.per_try_timeout:
        policy["per_try_timeout"] = duration(retries.per_try_timeout)
    if retries.backoff:
        policy["retry_back_off"] = {"base_interval": duration(retries.backoff)}
    return policy


def hash_policies(hashing: ConsistentHash | None) -> list[Fields]:
    if not hashing:
        return []
    if hashing.http_header_name:
        return [{"header": {"header_name": hashing.http_header_name}}]
    if hashing.http_query_parameter_name:
        return [{"query_parameter": {"name": hashing.http_query_parameter_name}}]
    if cookie := hashing.http_cookie:
        fields = {
            "name": cookie.name,
            "path": cookie.path,
            "ttl": duration(cookie.ttl) if cookie.ttl else None,  # with one, Envoy sets the cookie
            "attributes": [{"name": item.name, "value": item.value} for item in cookie.attributes],
        }
        return [{"cookie": fields}]
    return [{"connection_properties": {"source_ip": True}}] if hashing.use_source_ip else []


def header_changes(*levels: Headers) -> Fields:
    fields: Fields = {}
    for side in ("request", "response"):
        operations: list[HeaderOperations] = [getattr(item, side).sendable() for item in levels]
        fields[f"{side}_headers_to_remove"] = [name for item in operations for name in item.remove]
        fields[f"{side}_headers_to_add"] = [
            {"header": {"key": name, "value": value}, "append_action": f"{action}_IF_EXISTS_OR_ADD"}
            for item in operations
            for action, values in (("OVERWRITE", item.set), ("APPEND", item.add))
            for name, value in sorted(values.items())
            if name.lower() not in AUTHORITY_HEADERS
        ]
    return fields


def redirect_action(redirect: Redirect, port: int, scheme: str) -> Fields:
    """`port` and `scheme` are those that the request came by."""
    new_port = port if redirect.derive_port == "FROM_REQUEST_PORT" else redirect.port
    return {
        "host_redirect": redirect.authority,
        "path_redirect": redirect.uri or None,
        "scheme_redirect": redirect.scheme or None,
        "port_redirect": None if new_port == DEFAULT_PORTS[redirect.scheme or scheme] else new_port,
        "response_code": _REDIRECT_CODES.get(redirect.redirect_code, "MOVED_PERMANENTLY"),
    }


def stated_port(redirect: Redirect, port: int, scheme: str) -> Fields:
    """Names even a default port where Envoy would otherwise keep the port of the Host header."""
    if redirect.port and not redirect.authority and port != DEFAULT_PORTS[scheme]:
        return {"port_redirect": redirect.port}
    return {}


def fault_config(fault: Fault) -> HTTPFault:
    fields: Fields = {}
    if delay := fault.delay:
        percent = delay.percentage.value if delay.percentage else delay.percent
        fields["delay"] = {
            "fixed_delay": duration(delay.fixed_delay),
            "percentage": fraction(percent),
        }
    if abort := fault.abort:
        fields["abort"] = {
            "http_status": abort.http_status,
            "grpc_status": GRPC_STATUSES.get(abort.grpc_status),
            "percentage": fraction(abort.percentage.value),
        }
    return HTTPFault(**fields)


def cors_config(policy: CorsPolicy) -> cors_pb2.CorsPolicy:
    origins = [string_matcher(origin) for origin in policy.allow_origins]
    return cors_pb2.CorsPolicy(
        allow_origin_string_match=origins or [{"exact": item} for item in policy.allow_origin],
        allow_methods=",".join(policy.allow_methods),
        allow_headers=",".join(policy.allow_headers),
        expose_headers=",".join(policy.expose_headers),
        max_age=str(int(parse_duration(policy.max_age))) if policy.max_age else "",
        allow_credentials={"value": policy.allow_credentials},
        forward_not_matching_preflights={"value": policy.unmatched_preflights != "IGNORE"},
    )
