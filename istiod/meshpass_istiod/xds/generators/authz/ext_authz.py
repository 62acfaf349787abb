"""The filters that ask a CUSTOM policy's provider."""

from collections.abc import Sequence
from typing import Any

import msgspec
from envoy.extensions.filters.http.ext_authz.v3 import ext_authz_pb2 as for_http
from envoy.extensions.filters.network.ext_authz.v3 import ext_authz_pb2 as for_tcp

from meshpass_istiod.config.mesh.providers import Authorizer, HttpAuthorizer
from meshpass_istiod.model.services import cluster_name
from meshpass_istiod.xds.generators.authz import patterns
from meshpass_istiod.xds.generators.fragments import Fields, duration

# An RBAC filter before these tries the policies' rules, and notes a match under this prefix.
MATCH_PREFIX = "istio_ext_authz_"


def request_filter(authorizer: Authorizer) -> Any:
    body = authorizer.include_request_body_in_check
    if isinstance(authorizer, HttpAuthorizer):
        service = _http_service(authorizer)
    else:
        service = {"grpc_service": _grpc_service(authorizer)}
    return for_http.ExtAuthz(
        **service,
        **_common(authorizer, "envoy.filters.http.rbac"),
        status_on_error={"code": int(authorizer.status_on_error)},
        clear_route_cache=authorizer.clear_route_cache,
        with_request_body=msgspec.structs.asdict(body) if body else None,
    )


def connection_filter(authorizer: Authorizer) -> Any:
    """Builds the network filter, which only a gRPC provider can serve."""
    return for_tcp.ExtAuthz(
        **_common(authorizer, "envoy.filters.network.rbac"),
        stat_prefix="tcp.",
        grpc_service=_grpc_service(authorizer),
    )


def _common(authorizer: Authorizer, rbac_filter: str) -> Fields:
    return {
        "transport_api_version": "V3",
        "failure_mode_allow": authorizer.fail_open,
        "filter_enabled_metadata": {
            "filter": rbac_filter,
            "path": [{"key": f"{MATCH_PREFIX}shadow_effective_policy_id"}],
            "value": {"string_match": {"prefix": "ns["}},
        },
    }


def _grpc_service(authorizer: Authorizer) -> Fields:
    cluster = cluster_name(authorizer.host, authorizer.port)
    return {
        "envoy_grpc": {"cluster_name": cluster, "authority": authorizer.host},
        "timeout": duration(authorizer.timeout),
    }


def _http_service(authorizer: HttpAuthorizer) -> Fields:
    added = sorted(authorizer.include_additional_headers_in_check.items())
    passed = authorizer.include_request_headers_in_check or authorizer.include_headers_in_check
    service = {
        "server_uri": {
            "uri": f"http://{authorizer.host}",
            "cluster": cluster_name(authorizer.host, authorizer.port),
            "timeout": duration(authorizer.timeout),
        },
        "path_prefix": authorizer.path_prefix,
        "authorization_request": {
            "headers_to_add": [{"key": name, "value": value} for name, value in added]
        },
        "authorization_response": {
            "allowed_upstream_headers": _named(authorizer.headers_to_upstream_on_allow),
            "allowed_client_headers": _named(authorizer.headers_to_downstream_on_deny),
            "allowed_client_headers_on_success": _named(authorizer.headers_to_downstream_on_allow),
        },
    }
    return {"http_service": service, "allowed_headers": _named(passed)}


def _named(headers: Sequence[str]) -> Fields | None:
    matchers = [patterns.text(name) | {"ignore_case": True} for name in headers]
    return {"patterns": matchers} if matchers else None
