"""A tracer, in Envoy's terms."""

from collections.abc import Iterable

from envoy.config.trace.v3.opentelemetry_pb2 import OpenTelemetryConfig
from envoy.extensions.http.early_header_mutation.header_mutation.v3 import header_mutation_pb2
from envoy.extensions.request_id.uuid.v3.uuid_pb2 import UuidRequestIdConfig
from envoy.extensions.tracers.opentelemetry.resource_detectors.v3 import (
    environment_resource_detector_pb2,
)

from meshpass_istiod.config.mesh.providers import Collector, ExportHeader, GrpcExport
from meshpass_istiod.config.telemetry.spec import CustomTag
from meshpass_istiod.ir.telemetry import Tracer
from meshpass_istiod.model.services import cluster_name
from meshpass_istiod.xds.generators.fragments import Fields, duration, extension, packed
from meshpass_istiod.xds.generators.telemetry.valid_text import (
    checked,
    checked_format,
    checked_header,
    if_invalid,
    only_if_valid,
)

# With no path, so that a service's spans have few names.
_SPAN_NAME = "%REQ(:METHOD)% %REQ(:AUTHORITY)%"
_LONGEST_PATH = 256  # as in Envoy
_IS_GRPC = (
    "'content-type' in request.headers"
    " && request.headers['content-type'].startsWith('application/grpc')"
)
# Envoy copies these headers into its own tags. A custom tag replaces one, unless it is empty.
_COPIED = {
    "user_agent": "user-agent",
    "guid:x-request-id": "x-request-id",
    "guid:x-client-trace-id": "x-client-trace-id",
    "downstream_cluster": "x-envoy-downstream-service-cluster",
    "grpc.content_type": "content-type",
    "grpc.timeout": "grpc-timeout",
}
_VALID_TAGS: dict[str, Fields] = {
    **{tag: {"value": if_invalid(header, "request.headers")} for tag, header in _COPIED.items()},
    **{
        tag: {"value": if_invalid(header, "response.headers", "response.trailers")}
        for tag, header in (("grpc.message", "grpc-message"), ("grpc.status_code", "grpc-status"))
    },
}
# A span's trace state is no tag, so the header itself is emptied before the span starts.
_VALID_STATE = extension(
    "envoy.http.early_header_mutation.header_mutation",
    header_mutation_pb2.HeaderMutation(
        mutations=[
            {
                "append": {
                    "header": {"key": "tracestate", "value": only_if_valid("tracestate")},
                    "append_action": "OVERWRITE_IF_EXISTS",
                    "keep_empty_value": True,
                }
            }
        ]
    ),
)
_FROM_ENVIRONMENT = extension(
    "envoy.tracers.opentelemetry.resource_detectors.environment",
    environment_resource_detector_pb2.EnvironmentResourceDetectorConfig(),
)


def tracing_fields(tracer: Tracer) -> Fields:
    """Returns the fields that make an HTTP connection manager trace requests."""
    collector = tracer.collector
    exporter = OpenTelemetryConfig(
        service_name=tracer.service_name,
        resource_detectors=[_FROM_ENVIRONMENT] if collector.resource_detectors.environment else [],
        **_way_to(collector),
    )
    ids = UuidRequestIdConfig(
        use_request_id_for_trace_sampling={"value": tracer.samples_by_request_id}
    )
    custom = {name: _source_of(tag) for name, tag in tracer.tags}
    tags = _VALID_TAGS | _without_queries(tracer) | custom
    return {
        "tracing": {
            "provider": extension("envoy.tracers.opentelemetry", exporter),
            "operation": _SPAN_NAME,
            "upstream_operation": _SPAN_NAME,
            "random_sampling": {"value": tracer.percentage},
            "custom_tags": [{"tag": name, **source} for name, source in tags.items()],
            "max_path_tag_length": {"value": 0},
            "spawn_upstream_span": {"value": tracer.spans_each_try},
        },
        "early_header_mutation_extensions": [_VALID_STATE],
        "request_id_extension": {"typed_config": packed(ids)},
    }


def _without_queries(tracer: Tracer) -> dict[str, Fields]:
    """Returns tags to replace Envoy's own, which have the query string and any token in it."""
    path = f"%PATH(NQ):{tracer.longest_path or _LONGEST_PATH}%"
    url = f"%REQ(X-FORWARDED-PROTO)%://%REQ(:AUTHORITY)%{path}"
    return {
        "http.url": {"value": checked_format(url, absent="")},
        "grpc.path": {"value": f"%CEL({_IS_GRPC} ? {checked('request.url_path')} : '')%"},
    }


def _way_to(collector: Collector) -> Fields:
    cluster = cluster_name(collector.host, collector.port)
    if http := collector.http:
        uri = f"http://{collector.host}/{http.path.removeprefix('/')}"
        return {
            "http_service": {
                "http_uri": {"uri": uri, "cluster": cluster, "timeout": duration(http.timeout)},
                "request_headers_to_add": [
                    {"header": item, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}
                    for item in _headers(http.headers)
                ],
            }
        }
    grpc = collector.grpc or GrpcExport()
    return {
        "grpc_service": {
            "envoy_grpc": {"cluster_name": cluster, "authority": collector.host},
            "timeout": duration(grpc.timeout),
            "initial_metadata": _headers(grpc.initial_metadata),
        }
    }


def _headers(headers: Iterable[ExportHeader]) -> list[Fields]:
    """Envoy would read a % as the start of an operator."""
    return [
        {"key": item.name.lower(), "value": item.value.replace("%", "%%")}
        for item in headers
        if item.value
    ]


def _source_of(tag: CustomTag) -> Fields:
    if tag.literal:
        return {"literal": {"value": tag.literal.value}}
    if tag.formatter:
        return {"value": checked_format(tag.formatter.value, absent="")}
    lookup = tag.header or tag.environment
    assert lookup is not None
    if tag.header and (form := checked_header(lookup.name, lookup.default_value)):
        return {"value": form}
    source = {"name": lookup.name, "default_value": lookup.default_value}
    return {"request_header" if tag.header else "environment": source}
