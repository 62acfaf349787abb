"""What an HTTP route does to a request, besides choosing its destination."""

import re
from typing import Annotated, Any, Literal

import grpc
import msgspec

from meshpass_istiod.config.common.headers import require_header_text, require_token
from meshpass_istiod.config.fields import (
    Count,
    Model,
    Percentage,
    PortNumber,
    WholePercent,
    check_duration,
    require,
)
from meshpass_istiod.config.virtual_service.matches import StringMatch, groups_in_regex

LARGEST_BODY = 1024 * 1024
GRPC_STATUSES: dict[str, int] = {code.name: code.value[0] for code in grpc.StatusCode}

_Status = Annotated[int, msgspec.Meta(ge=200, le=599)]

_RETRY_CONDITIONS = (
    *("5xx", "gateway-error", "reset", "reset-before-request", "connect-failure", "retriable-4xx"),
    *("refused-stream", "retriable-status-codes", "retriable-headers", "envoy-ratelimited"),
    *("http3-post-connect-failure", "cancelled", "deadline-exceeded", "internal"),
    *("resource-exhausted", "unavailable"),
)


class Percent(Model, frozen=True):
    value: Percentage = 0.0


class Redirect(Model, frozen=True):
    uri: str = ""
    authority: str = ""
    scheme: Literal["", "http", "https"] = ""
    port: PortNumber | None = None
    derive_port: Literal["FROM_PROTOCOL_DEFAULT", "FROM_REQUEST_PORT"] | None = None
    redirect_code: int = 0

    def __post_init__(self) -> None:
        changes = (self.uri, self.authority, self.scheme, self.port, self.derive_port)
        require(any(changes), "uri", "give a uri, an authority, a scheme or a port")
        require(not (self.port and self.derive_port), "derivePort", "this cannot go with port")
        is_known = self.redirect_code in (0, 301, 302, 303, 307, 308)
        require(is_known, "redirectCode", "expected 301, 302, 303, 307 or 308")
        require_header_text(self.uri, "uri")
        require_header_text(self.authority, "authority")


class Body(Model, frozen=True):
    string: str = ""
    binary: bytes = msgspec.field(default=b"", name="bytes")

    def __post_init__(self) -> None:
        require(not (self.string and self.binary), "bytes", "this cannot go with string")
        field = "string" if self.string else "bytes"
        require(len(self.content) <= LARGEST_BODY, field, "a body can have up to 1 MiB")

    @property
    def content(self) -> bytes:
        return self.binary or self.string.encode()


class DirectResponse(Model, frozen=True):
    status: _Status
    body: Body = Body()


class RegexRewrite(Model, frozen=True):
    match: str
    rewrite: str = ""

    def __post_init__(self) -> None:
        groups = groups_in_regex(self.match, "match")
        require_header_text(self.rewrite, "rewrite")
        # RE2 would leave the path as it is, and say nothing.
        known = {"\\", *map(str, range(groups + 1))}
        for escaped in re.findall(r"\\(.?)", self.rewrite):
            require(escaped in known, "rewrite", f"\\{escaped} is not a group of the regex")


class Rewrite(Model, frozen=True):
    uri: str = ""
    authority: str = ""
    uri_regex_rewrite: RegexRewrite | None = None

    def __post_init__(self) -> None:
        changes = (self.uri, self.authority, self.uri_regex_rewrite)
        require(any(changes), "uri", "give a uri, a uriRegexRewrite or an authority")
        require(not (self.uri and self.uri_regex_rewrite), "uri", "give this or uriRegexRewrite")
        require_header_text(self.uri, "uri")
        require_header_text(self.authority, "authority")


class Retries(Model, frozen=True):
    attempts: Count = 0
    per_try_timeout: str | None = None
    retry_on: str = ""
    retry_remote_localities: bool = False
    retry_ignore_previous_hosts: bool | None = None
    backoff: str | None = None

    def __post_init__(self) -> None:
        require(
            self.attempts or not (self.per_try_timeout or self.retry_on),
            "attempts",
            "with none there is no retry, so perTryTimeout and retryOn would have no effect",
        )
        check_duration("perTryTimeout", self.per_try_timeout, "0s")
        check_duration("backoff", self.backoff)
        for item in self.conditions:
            require(
                item in _RETRY_CONDITIONS or re.fullmatch("[1-5][0-9][0-9]", item),
                "retryOn",
                f"{item!r} is neither a status nor one of {', '.join(_RETRY_CONDITIONS)}",
            )

    @property
    def conditions(self) -> list[str]:
        return [item for part in self.retry_on.split(",") if (item := part.strip())]


class Delay(Model, frozen=True):
    fixed_delay: str | None = None
    exponential_delay: Any = None
    percentage: Percent | None = None
    percent: WholePercent = 0

    def __post_init__(self) -> None:
        require(self.exponential_delay is None, "exponentialDelay", "not supported")
        require(self.fixed_delay, "fixedDelay", "this is missing")
        check_duration("fixedDelay", self.fixed_delay)


class Abort(Model, frozen=True):
    http_status: _Status | None = None
    grpc_status: str = ""
    http2_error: Any = None
    percentage: Percent = Percent()

    def __post_init__(self) -> None:
        require(self.http2_error is None, "http2Error", "not supported")
        is_one = bool(self.http_status) != bool(self.grpc_status)
        require(is_one, "httpStatus", "give either this or grpcStatus")
        is_known = self.http_status or self.grpc_status in GRPC_STATUSES
        require(is_known, "grpcStatus", f"expected one of {', '.join(GRPC_STATUSES)}")


class Fault(Model, frozen=True):
    delay: Delay | None = None
    abort: Abort | None = None

    def __post_init__(self) -> None:
        require(self.delay or self.abort, "abort", "give an abort, a delay or both")


class CorsPolicy(Model, frozen=True):
    allow_origins: tuple[StringMatch, ...] = ()
    allow_origin: tuple[str, ...] = ()  # the older form
    allow_methods: tuple[str, ...] = ()
    allow_headers: tuple[str, ...] = ()
    expose_headers: tuple[str, ...] = ()
    max_age: str | None = None
    allow_credentials: bool = False
    unmatched_preflights: Literal["UNSPECIFIED", "FORWARD", "IGNORE"] = "UNSPECIFIED"

    def __post_init__(self) -> None:
        for origin in self.allow_origins:
            is_given = origin.exact or origin.prefix or origin.regex
            require(is_given, "allowOrigins", "each needs an exact, a prefix or a regex")
        for method in self.allow_methods:
            require_token(method, "allowMethods", "a method")
        for name in self.allow_headers:
            require_token(name, "allowHeaders")
        for name in self.expose_headers:
            require_token(name, "exposeHeaders")
        check_duration("maxAge", self.max_age, "0s")
