"""The mesh's extension providers that authorize requests, for CUSTOM policies."""

from typing import Annotated

import msgspec
from envoy.type.v3.http_status_pb2 import StatusCode

from meshpass_istiod.config.connections import check_duration
from meshpass_istiod.config.fields import Model, PortNumber, is_host, require
from meshpass_istiod.config.route_headers import (
    require_header_text,
    require_known_variables,
    require_token,
)

KINDS = ("envoyExtAuthzHttp", "envoyExtAuthzGrpc")

_STATUSES = {str(code) for code in StatusCode.values() if code >= 200}


class RequestBody(Model, frozen=True):
    max_request_bytes: Annotated[int, msgspec.Meta(ge=1, lt=2**32)]
    allow_partial_message: bool = False
    pack_as_bytes: bool = False


class Authorizer(Model, frozen=True, kw_only=True):
    service: str  # [<namespace>/]<host>
    port: PortNumber
    timeout: str = "600s"
    fail_open: bool = False
    clear_route_cache: bool = False
    status_on_error: str | int = "403"
    include_request_body_in_check: RequestBody | None = None

    def __post_init__(self) -> None:
        require(is_host(self.host), "service", "expected <host> or <namespace>/<host>")
        require(str(self.status_on_error) in _STATUSES, "statusOnError", "expected an HTTP status")
        check_duration("timeout", self.timeout)

    @property
    def namespace(self) -> str:
        return self.service.rpartition("/")[0]

    @property
    def host(self) -> str:
        return self.service.rpartition("/")[2]


class HttpAuthorizer(Authorizer, frozen=True, kw_only=True):
    path_prefix: str = ""
    include_headers_in_check: tuple[str, ...] = ()  # the older name of the next
    include_request_headers_in_check: tuple[str, ...] = ()
    include_additional_headers_in_check: dict[str, str] = {}
    headers_to_upstream_on_allow: tuple[str, ...] = ()
    headers_to_downstream_on_deny: tuple[str, ...] = ()
    headers_to_downstream_on_allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.path_prefix[:1] in ("", "/"), "pathPrefix", "this must start with /")
        require_header_text(self.path_prefix, "pathPrefix")
        for field, name in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            if isinstance(patterns := getattr(self, field), tuple):
                is_clear = {"", "*"}.isdisjoint(patterns)
                require(is_clear, name, "expected names, prefixes (x*) or suffixes (*x)")
        field = "includeAdditionalHeadersInCheck"
        for header, value in self.include_additional_headers_in_check.items():
            require_token(header, field)
            require(header.lower() != "host", field, "the Host header cannot be set")
            require_header_text(value, field, f"the value of {header}")
            require_known_variables(value, field, f"the value of {header}")

    def __hash__(self) -> int:
        return hash((self.service, self.port))  # one field is a dict


class ExtensionProvider(Model, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    envoy_ext_authz_http: HttpAuthorizer | None = None
    envoy_ext_authz_grpc: Authorizer | None = None

    def __post_init__(self) -> None:
        is_one = (self.envoy_ext_authz_http is None) != (self.envoy_ext_authz_grpc is None)
        require(is_one, KINDS[0], f"give this or {KINDS[1]}, and not both")

    @property
    def authorizer(self) -> Authorizer:
        found = self.envoy_ext_authz_http or self.envoy_ext_authz_grpc
        assert found is not None
        return found
