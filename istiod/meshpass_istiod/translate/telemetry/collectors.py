"""Checks that spans and logs would reach the collectors that the mesh names, and no other."""

from collections.abc import Mapping, Set

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.providers import Remote
from meshpass_istiod.ir.telemetry import DirectionTelemetry, TelemetryConfig
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.authz.providers import verify_reachable


def with_trusted_collectors(
    wanted: TelemetryConfig,
    reachable: Mapping[str, Service],
    contested_hosts: Set[str],
    warnings: list[Diagnostic],
) -> TelemetryConfig:
    def may_send(what: str, name: str, collector: Remote, *, is_grpc: bool = True) -> bool:
        service = reachable.get(collector.host)
        try:
            verify_reachable(name, collector, reachable, contested_hosts)
        except LookupError as error:
            effect = f"no {what} are reported"
            warnings.append(Code.COLLECTOR_UNUSABLE.at(None, (), str(error), effect=effect))
            # With no cluster Envoy drops them, so a collector can come and go and drain nothing.
            return not service
        protocols = {port.number: port.protocol for port in reachable[collector.host].ports}
        if is_grpc and not protocols[collector.port].is_http2:
            text = (
                f"the provider {name} takes gRPC, but port {collector.port} of {collector.host} is "
                f"not declared as GRPC or HTTP2, so {what} may not arrive"
            )
            warnings.append(Code.COLLECTOR_UNUSABLE.at(None, (), text))
        return True

    def checked(side: DirectionTelemetry) -> DirectionTelemetry:
        if (tracer := side.tracer) and not may_send(
            "spans", tracer.provider, tracer.collector, is_grpc=not tracer.collector.http
        ):
            tracer = None
        logs = tuple(
            item
            for item in side.logs
            if not item.collector or may_send("access logs", item.provider, item.collector)
        )
        return side._replace(logs=logs, tracer=tracer)

    return TelemetryConfig(*map(checked, wanted))
