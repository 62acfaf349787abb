"""An access log, in Envoy's terms."""

from envoy.extensions.access_loggers.file.v3.file_pb2 import FileAccessLog
from envoy.extensions.access_loggers.filters.cel.v3.cel_pb2 import ExpressionFilter
from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StderrAccessLog, StdoutAccessLog
from envoy.extensions.formatter.req_without_query.v3.req_without_query_pb2 import ReqWithoutQuery
from google.protobuf.struct_pb2 import Struct

from meshpass_istiod.config.mesh.providers import STDOUT
from meshpass_istiod.ir.telemetry import AccessLog
from meshpass_istiod.xds.generators.fragments import Fields, extension

# These cannot be opened by name if they are sockets, as under systemd, or another user's pipes.
_STREAMS = {STDOUT: ("stdout", StdoutAccessLog), "/dev/stderr": ("stderr", StderrAccessLog)}
_UNMATCHED: Fields = {"response_flag_filter": {"flags": ["NR"]}}
_WITHOUT_QUERY = extension("envoy.formatter.req_without_query", ReqWithoutQuery())


def access_log(log: AccessLog, *, only_unmatched: bool = False) -> Fields:
    if log.path in _STREAMS:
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
        "formatters": [_WITHOUT_QUERY] if "%REQ_WITHOUT_QUERY" in template else [],
    }
    if not log.format.is_json:
        return fields | {"text_format_source": {"inline_string": template}}
    labels = Struct()
    labels.update(log.format.fields())
    return fields | {"json_format": labels}
