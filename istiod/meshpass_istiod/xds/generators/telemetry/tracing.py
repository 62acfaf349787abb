"""A tracer, in Envoy's terms."""

from collections.abc import Iterable

from envoy.config.trace.v3.opentelemetry_pb2 import OpenTelemetryConfig
from envoy.extensions.request_id.uuid.v3.uuid_pb2 import UuidRequestIdConfig
from envoy.extensions.tracers.opentelemetry.resource_detectors.v3 import (
    environment_resource_detector_pb2,
)

from meshpass_istiod.config.mesh.providers import Collector, ExportHeader, GrpcExport
from meshpass_istiod.config.telemetry.spec import CustomTag
from meshpass_istiod.ir.telemetry import Tracer
from meshpass_istiod.model.services import cluster_name
from meshpass_istiod.xds.generators.fragments import Fields, duration, extension, packed

# With no path, so that a service's spans have few names.
_SPAN_NAME = "%REQ(:METHOD)% %REQ(:AUTHORITY)%"
_LONGEST_PATH = 256  # as in Envoy
_IS_GRPC = (
    "'content-type' in request.headers"
    " && request.headers['content-type'].startsWith('application/grpc')"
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
    tags = _without_queries(tracer) | {name: _source_of(tag) for name, tag in tracer.tags}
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
        "request_id_extension": {"typed_config": packed(ids)},
    }


def _without_queries(tracer: Tracer) -> dict[str, Fields]:
    """Returns tags to replace Envoy's own, which have the query string and any token in it."""
    path = f"%PATH(NQ):{tracer.longest_path or _LONGEST_PATH}%"
    return {
        "http.url": {"value": f"%REQ(X-FORWARDED-PROTO)%://%REQ(:AUTHORITY)%{path}"},
        "grpc.path": {"value": f"%CEL({_IS_GRPC} ? request.url_path : '')%"},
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
    if text := tag.literal or tag.formatter:
        return {"literal": {"value": text.value}} if tag.literal else {"value": text.value}
    lookup = tag.header or tag.environment
    assert lookup is not None
    source = {"name": lookup.name, "default_value": lookup.default_value}
    return {"request_header" if tag.header else "environment": source}
