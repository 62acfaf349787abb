"""Selects a workload's access logs and tracer, from the mesh, its namespace and its selector."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from meshpass_istiod.config.common.policies import GATEWAY_CLASS_LABEL
from meshpass_istiod.config.common.workload_names import canonical_name, canonical_revision
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.mesh.log_formats import LogFormat
from meshpass_istiod.config.mesh.providers import STDOUT, LogCollector, LogFile
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.telemetry.spec import CustomTag, Side, Telemetry, Text, TracingDefaults
from meshpass_istiod.ir.telemetry import AccessLog, DirectionTelemetry, TelemetryConfig, Tracer
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.node import ProxyNode

T = TypeVar("T")
Levels = Sequence[ConfigResource[Telemetry]]  # the widest first

_BUILT_IN = "envoy"
_MESH_FILE = ""  # stands for accessLogFile among the providers' names
_DEFAULT_PERCENTAGE = 1.0
_FIRST_TO_TRACE = (1, 37)
_TOO_OLD = Code.INEFFECTIVE.at(
    None,
    (),
    "an Envoy before 1.37 cannot keep query strings out of its spans",
    effect="it traces nothing",
)


class Telemetries:
    """The mesh's Telemetry resources and providers, which give each proxy's `TelemetryConfig`."""

    def __init__(self, config: Config, mesh: MeshConfig) -> None:
        self._mesh = mesh
        self._logs = _logs_of(mesh)
        self._collectors = {
            item.name.lower(): item.opentelemetry
            for item in reversed(mesh.extension_providers)
            if item.opentelemetry
        }
        self._whole_namespace: dict[str, ConfigResource[Telemetry]] = {}
        self._selective: dict[str, list[ConfigResource[Telemetry]]] = {}
        self._targeted: dict[str, list[ConfigResource[Telemetry]]] = {}
        defaults = mesh.default_providers
        self.warnings = [
            code.at(None, ("defaultProviders",), text)
            for code, text in self._faults_in(defaults.access_logging, defaults.tracing)
        ]
        self._is_mesh_wide = any((mesh.access_log_file, defaults.access_logging, defaults.tracing))
        for item in config.all(Telemetry):
            self._add(item)

    def config_of(
        self, node: ProxyNode, workload: Workload, warnings: list[Diagnostic]
    ) -> TelemetryConfig | None:
        levels = self.levels_of(workload)
        if node.is_proxyless or not (levels or self._is_mesh_wide):
            return None
        if isinstance(node.tracing, Diagnostic):
            warnings.append(node.tracing)

        def for_side(side: Side) -> DirectionTelemetry:
            logs, tracer = self._logs_for(levels, side), self._tracer(levels, side, node, workload)
            if tracer and (0, 0) < node.envoy_version < _FIRST_TO_TRACE:
                tracer = None
                warnings.extend([_TOO_OLD] * (_TOO_OLD not in warnings))
            return DirectionTelemetry(logs, not self._mesh.disable_envoy_listener_log, tracer)

        client = for_side("CLIENT")
        found = TelemetryConfig(client, client if node.is_gateway else for_side("SERVER"))
        return found if any(side.logs or side.tracer for side in found) else None

    def _add(self, item: ConfigResource[Telemetry]) -> None:
        spec, namespace = item.spec, item.key.namespace
        if spec.targets:
            self._targeted.setdefault(namespace, []).append(item)
        elif spec.selector.match_labels:
            self._selective.setdefault(namespace, []).append(item)
        elif (first := self._whole_namespace.setdefault(namespace, item)) is not item:
            fault = f"it has no effect, as {first.key} has no selector either"
            self.warnings.append(Code.OVERRULED.at(item.key, (), fault))
        faults = self._faults_in(
            [ref.name for entry in spec.access_logging for ref in entry.providers],
            [ref.name for entry in spec.tracing for ref in entry.providers],
        )
        self.warnings += (code.at(item.key, (), text) for code, text in faults)

    def _faults_in(self, logs: Sequence[str], tracers: Sequence[str]) -> Iterator[tuple[Code, str]]:
        for kind, names, known in (
            ("envoyFileAccessLog or envoyOtelAls", logs, self._logs),
            ("opentelemetry", tracers, self._collectors),
        ):
            for name in dict.fromkeys(names):
                if name.lower() not in known:
                    yield Code.PROVIDER_MISSING, f"the mesh has no valid {kind} provider {name!r}"
        if tracers and not self._mesh.enable_tracing:
            yield Code.INEFFECTIVE, "its tracing has no effect, as enableTracing is false"

    def levels_of(self, workload: Workload) -> Levels:
        namespaces = dict.fromkeys((self._mesh.root_namespace, workload.namespace))
        return [
            *filter(None, map(self._whole_namespace.get, namespaces)),
            *(
                item
                for namespace in namespaces
                for item in self._targeted.get(namespace, ())
                if _targets(item, workload)
            ),
            *(
                item
                for item in self._selective.get(workload.namespace, ())
                if selects(item.spec.selector.match_labels, dict(workload.labels))
            ),
        ]

    def _logs_for(self, levels: Levels, side: Side) -> tuple[AccessLog, ...]:
        in_use = self._usable(self._mesh.default_providers.access_logging)
        conditions: dict[str, tuple[str, str]] = {}
        disabled: dict[str, bool] = {}
        for level in levels:
            entries = [
                (index, entry)
                for index, entry in enumerate(level.spec.access_logging)
                if entry.applies_to(side)
            ]
            if named := [ref.name for _, entry in entries for ref in entry.providers]:
                in_use = self._usable(named)
            for index, entry in entries:
                for name in [ref.name.lower() for ref in entry.providers] or in_use:
                    disabled[name] = entry.disabled
                    if entry.filter and entry.filter.expression:
                        field = f"{level.key}: spec.accessLogging[{index}].filter"
                        conditions[name] = (entry.filter.expression, field)
                    elif entry.providers:
                        conditions.pop(name, None)
        return tuple(
            self._logs[name]._replace(condition=condition, condition_field=field)
            for name in in_use
            if name in self._logs and not disabled.get(name)
            for condition, field in [conditions.get(name, ("", ""))]
        )

    def _usable(self, names: Sequence[str]) -> list[str]:
        return sorted({name.lower() for name in names} & self._logs.keys()) or [_MESH_FILE]

    def _tracer(
        self, levels: Levels, side: Side, node: ProxyNode, workload: Workload
    ) -> Tracer | None:
        entries = [item for level in levels for item in level.spec.tracing if item.applies_to(side)]
        names = [item.providers[0].name for item in entries if item.providers]
        name = _last(names, next(iter(self._mesh.default_providers.tracing), ""))
        collector = self._collectors.get(name.lower())
        is_disabled = _last([item.disable_span_reporting for item in entries], False)
        if is_disabled or not (collector and self._mesh.enable_tracing):
            return None
        own = node.tracing
        defaults = own if isinstance(own, TracingDefaults) else self._mesh.default_config.tracing
        labels = dict(workload.labels)
        service_account = node.claims.identity.service_account
        service = canonical_name(labels, service_account)
        tags = _last([item.custom_tags or None for item in entries], defaults.custom_tags)
        if _last([item.enable_istio_tags for item in entries], defaults.enable_istio_tags):
            tags = _istio_tags(workload.namespace, service, canonical_revision(labels)) | tags
        percentages = [item.random_sampling_percentage for item in entries]
        return Tracer(
            name,
            collector,
            f"{service}.{workload.namespace}",
            _last(percentages, defaults.sampling or _DEFAULT_PERCENTAGE),
            tuple(sorted(tags.items())),
            collector.max_tag_length or defaults.max_path_tag_length,
            _last([item.use_request_id_for_trace_sampling for item in entries], True),
            spans_each_try=node.is_gateway,
        )


def _targets(item: ConfigResource[Telemetry], workload: Workload) -> bool:
    """Only a GatewayClass is a target across namespaces."""
    return any(
        selects(selector, labels)
        for selector in item.spec.selectors
        if item.key.namespace == workload.namespace or GATEWAY_CLASS_LABEL in selector
        for labels in workload.as_each_gateway(workload.labels)
    )


def _last(values: Sequence[T | None], default: T) -> T:
    return next((item for item in reversed(values) if item is not None), default)


def _istio_tags(namespace: str, service: str, revision: str) -> dict[str, CustomTag]:
    values = {"namespace": namespace, "canonical_service": service, "canonical_revision": revision}
    return {f"istio.{name}": CustomTag(literal=Text(value=value)) for name, value in values.items()}


def _logs_of(mesh: MeshConfig) -> dict[str, AccessLog]:
    """Returns the access logs by provider. As in Istio, names ignore case and the first wins."""
    providers: dict[str, LogFile | LogCollector] = {_BUILT_IN: LogFile()}
    for item in reversed(mesh.extension_providers):
        if found := item.envoy_file_access_log or item.envoy_otel_als:
            providers[item.name.lower()] = found
    as_mesh = AccessLog(
        mesh.access_log_file,
        _valid_format(mesh.log_format),
        False,
        "accessLogFile",
        "accessLogFormat",
    )
    logs = {_MESH_FILE: as_mesh} if as_mesh.path else {}
    for name, provider in providers.items():
        fields = (f"the path of the provider {name}", f"the logFormat of the provider {name}")
        log = AccessLog("", _valid_format(provider.format), False, *fields, provider=name)
        if isinstance(provider, LogCollector):
            given = provider.attributes
            attributes = given if given and not given.fault else None
            logs[name] = log._replace(collector=provider, attributes=attributes)
        elif name == _BUILT_IN and not (provider.log_format or provider.omit_empty_values):
            logs[name] = as_mesh._replace(path=provider.path or STDOUT, path_field=log.path_field)
        else:
            path = provider.path or STDOUT
            logs[name] = log._replace(path=path, omits_empty=provider.omit_empty_values)
    return logs


def _valid_format(log_format: LogFormat) -> LogFormat:
    return log_format.stand_in if log_format.fault else log_format
