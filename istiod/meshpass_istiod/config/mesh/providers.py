"""The mesh's extension providers: authorizers for CUSTOM policies, log files and collectors."""

from typing import Annotated, Any

import msgspec

from meshpass_istiod.config.common.header_variables import require_known_variables
from meshpass_istiod.config.common.headers import (
    require_header_text,
    require_writable,
)
from meshpass_istiod.config.fields import Model, Name, PortNumber, check_duration, is_host, require
from meshpass_istiod.config.mesh.log_formats import LogFormat

AUTHORIZERS = ("envoyExtAuthzHttp", "envoyExtAuthzGrpc")
KINDS = (*AUTHORIZERS, "envoyFileAccessLog", "envoyOtelAls", "opentelemetry")
STDOUT = "/dev/stdout"

# The final statuses that Envoy's `StatusCode` has, which are fewer than HTTP's.
_STATUSES = {
    str(code)
    for first, last in [
        (200, 208),
        (226, 226),
        (300, 305),
        (307, 308),
        (400, 417),
        (421, 424),
        (426, 426),
        (428, 429),
        (431, 431),
        (500, 508),
        (510, 511),
    ]
    for code in range(first, last + 1)
}


class RequestBody(Model, frozen=True):
    max_request_bytes: Annotated[int, msgspec.Meta(ge=1, lt=2**32)]
    allow_partial_message: bool = False
    pack_as_bytes: bool = False


class Remote(Model, frozen=True, kw_only=True):
    """A provider that proxies call."""

    service: str  # [<namespace>/]<host>
    port: PortNumber

    def __post_init__(self) -> None:
        require(is_host(self.host), "service", "expected <host> or <namespace>/<host>")

    @property
    def namespace(self) -> str:
        return self.service.rpartition("/")[0]

    @property
    def host(self) -> str:
        return self.service.rpartition("/")[2]


class Authorizer(Remote, frozen=True, kw_only=True):
    timeout: str = "600s"
    fail_open: bool = False
    clear_route_cache: bool = False
    status_on_error: str | int = "403"
    include_request_body_in_check: RequestBody | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(str(self.status_on_error) in _STATUSES, "statusOnError", "expected an HTTP status")
        check_duration("timeout", self.timeout)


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
        for name, patterns in self.named_values():
            if isinstance(patterns, tuple):
                is_clear = {"", "*"}.isdisjoint(patterns)
                require(is_clear, name, "expected names, prefixes (x*) or suffixes (*x)")
        field = "includeAdditionalHeadersInCheck"
        for header, value in self.include_additional_headers_in_check.items():
            require_writable(header, field)
            require_header_text(value, field, f"the value of {header}")
            require_known_variables(value, field, f"the value of {header}")

    def __hash__(self) -> int:
        return hash((self.service, self.port))  # one field is a dict


class ExportHeader(Model, frozen=True):
    name: str
    value: str = ""
    env_name: str = ""

    def __post_init__(self) -> None:
        require_writable(self.name, "name")
        require_header_text(self.value, "value")


class GrpcExport(Model, frozen=True):
    timeout: str = "10s"
    initial_metadata: tuple[ExportHeader, ...] = ()

    def __post_init__(self) -> None:
        check_duration("timeout", self.timeout)
        # Envoy drops every span over a lone one, and sends a doubled one as it is.
        has_percent = any("%" in item.value for item in self.initial_metadata)
        require(not has_percent, "initialMetadata", "a value cannot have a percent sign")


class HttpExport(Model, frozen=True):
    path: str = "/v1/traces"
    timeout: str = "10s"
    headers: tuple[ExportHeader, ...] = ()

    def __post_init__(self) -> None:
        check_duration("timeout", self.timeout)
        require_header_text(self.path, "path")


class Switch(Model, frozen=True):
    """A setting with no fields, which is switched on by being present."""


class ResourceDetectors(Model, frozen=True):
    environment: Switch | None = None
    dynatrace: Switch | None = None


class Collector(Remote, frozen=True, kw_only=True):
    max_tag_length: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    grpc: GrpcExport | None = None
    http: HttpExport | None = None
    resource_detectors: ResourceDetectors = ResourceDetectors()
    dynatrace_sampler: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.grpc and self.http), "http", "give this or grpc, and not both")

    def __hash__(self) -> int:
        return hash((self.service, self.port))  # one field is a dict


class FileFormat(Model, frozen=True):
    text: str = ""
    labels: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        require(not self.text or self.labels is None, "text", "give this or labels, and not both")


class LogFile(Model, frozen=True):
    path: str = ""
    log_format: FileFormat | None = None
    omit_empty_values: bool = False

    @property
    def format(self) -> LogFormat:
        given = self.log_format or FileFormat()
        return LogFormat.of(given.labels or given.text, is_json=given.labels is not None)


class RecordFormat(Model, frozen=True):
    text: str = ""
    labels: dict[str, Any] = {}


class LogCollector(Remote, frozen=True, kw_only=True):
    """An OpenTelemetry collector that takes access logs over gRPC."""

    log_name: str = ""
    log_format: RecordFormat = msgspec.field(default_factory=RecordFormat)

    @property
    def format(self) -> LogFormat:
        """Returns the format of a record's body."""
        return LogFormat.of(self.log_format.text, is_json=False)

    @property
    def attributes(self) -> LogFormat | None:
        labels = self.log_format.labels
        return LogFormat.of(labels, is_json=True) if labels else None

    def __hash__(self) -> int:
        return hash((self.service, self.port))  # the format has a dict


class ExtensionProvider(Model, frozen=True):
    name: Name
    envoy_ext_authz_http: HttpAuthorizer | None = None
    envoy_ext_authz_grpc: Authorizer | None = None
    envoy_file_access_log: LogFile | None = None
    envoy_otel_als: LogCollector | None = None
    opentelemetry: Collector | None = None

    def __post_init__(self) -> None:
        is_one = sum(isinstance(item, Model) for item in msgspec.structs.astuple(self)) == 1
        require(is_one, KINDS[0], f"give this or one of {', '.join(KINDS[1:])}, and not both")

    @property
    def authorizer(self) -> Authorizer | None:
        return self.envoy_ext_authz_http or self.envoy_ext_authz_grpc

    @property
    def log_formats(self) -> tuple[LogFormat, ...]:
        if remote := self.envoy_otel_als:
            return tuple(filter(None, (remote.format, remote.attributes)))
        return (self.envoy_file_access_log.format,) if self.envoy_file_access_log else ()


class DefaultProviders(Model, frozen=True):
    access_logging: tuple[str, ...] = ()
    tracing: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
