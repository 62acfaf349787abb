"""An access log, in Envoy's terms."""

import json
from typing import Any

from envoy.extensions.access_loggers.file.v3.file_pb2 import FileAccessLog
from envoy.extensions.access_loggers.filters.cel.v3.cel_pb2 import ExpressionFilter
from envoy.extensions.access_loggers.open_telemetry.v3 import logs_service_pb2
from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StderrAccessLog, StdoutAccessLog
from envoy.extensions.formatter.req_without_query.v3.req_without_query_pb2 import ReqWithoutQuery
from google.protobuf.struct_pb2 import Struct

from meshpass_istiod.config.mesh.providers import STDOUT, LogCollector
from meshpass_istiod.ir.telemetry import AccessLog
from meshpass_istiod.model.services import cluster_name
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.telemetry.valid_text import checked_format

# These cannot be opened by name if they are sockets, as under systemd, or another user's pipes.
_STREAMS = {STDOUT: ("stdout", StdoutAccessLog), "/dev/stderr": ("stderr", StderrAccessLog)}
_UNMATCHED: Fields = {"response_flag_filter": {"flags": ["NR"]}}
_WITHOUT_QUERY = extension("envoy.formatter.req_without_query", ReqWithoutQuery())
_LOG_NAME = "otel_envoy_accesslog"  # as in Istio


def access_log(log: AccessLog, *, only_unmatched: bool = False) -> Fields:
    if log.collector:
        kind, config = "open_telemetry", _to_collector(log, log.collector)
    elif log.path in _STREAMS:
        kind, stream = _STREAMS[log.path]
        config = stream(log_format=_log_format(log))
    else:
        kind, config = "file", FileAccessLog(path=log.path, log_format=_log_format(log))
    filters = [_UNMATCHED] if only_unmatched else []
    if log.condition:
        condition = ExpressionFilter(expression=log.condition)
        name = "envoy.access_loggers.extension_filters.cel"
        filters.append({"extension_filter": extension(name, condition)})
    joined = {"and_filter": {"filters": filters}} if filters[1:] else next(iter(filters), None)
    return extension(f"envoy.access_loggers.{kind}", config) | {"filter": joined}


def _log_format(log: AccessLog) -> Fields:
    template = log.format.template
    fields: Fields = {
        "omit_empty_values": log.omits_empty,
        "formatters": _formatters(log),
    }
    if not log.format.is_json:
        return fields | {"text_format_source": {"inline_string": template}}
    labels = Struct()
    labels.update(log.format.fields())
    return fields | {"json_format": labels}


def _formatters(log: AccessLog) -> list[Fields]:
    templates = (item.template for item in (log.format, log.attributes) if item)
    return [_WITHOUT_QUERY] if any("%REQ_WITHOUT_QUERY" in item for item in templates) else []


def _to_collector(log: AccessLog, collector: LogCollector) -> Any:
    """Envoy itself adds the log's and the proxy's names, so that workloads share these bytes."""
    cluster = cluster_name(collector.host, collector.port)
    return logs_service_pb2.OpenTelemetryAccessLogConfig(
        common_config={
            "log_name": collector.log_name or _LOG_NAME,
            "grpc_service": {"envoy_grpc": {"cluster_name": cluster, "authority": collector.host}},
            "transport_api_version": "V3",
        },
        body=_any_value(log.format.template.removesuffix("\n")),
        attributes=_pairs(log.attributes.fields()) if log.attributes else None,
        formatters=_formatters(log),
    )


def _pairs(fields: dict[str, Any]) -> Fields:
    return {"values": [{"key": key, "value": _any_value(item)} for key, item in fields.items()]}


def _any_value(content: object) -> Fields:
    """Envoy takes only strings, and lists and maps of them."""
    if isinstance(content, dict):
        return {"kvlist_value": _pairs(content)}
    if isinstance(content, list):
        return {"array_value": {"values": [_any_value(item) for item in content]}}
    if isinstance(content, str):
        return {"string_value": checked_format(content)}
    return {"string_value": json.dumps(content).removesuffix(".0")}
