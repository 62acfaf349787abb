"""Checks that a proxy's spans would reach the collector that the mesh names, and no other."""

from collections.abc import Mapping, Set

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.ir.telemetry import DirectionTelemetry, TelemetryConfig
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.authz.providers import verify_reachable


def with_trusted_collectors(
    wanted: TelemetryConfig,
    reachable: Mapping[str, Service],
    contested_hosts: Set[str],
    warnings: list[Diagnostic],
) -> TelemetryConfig:
    def checked(side: DirectionTelemetry) -> DirectionTelemetry:
        if not side.tracer:
            return side
        name, collector = side.tracer.provider, side.tracer.collector
        service = reachable.get(collector.host)
        try:
            verify_reachable(name, collector, reachable, contested_hosts)
        except LookupError as error:
            warnings.append(
                Code.COLLECTOR_UNUSABLE.at(None, (), str(error), effect="no spans are reported")
            )
            # With no cluster Envoy drops them, so a collector can come and go and drain nothing.
            return side._replace(tracer=None) if service else side
        protocols = {port.number: port.protocol for port in reachable[collector.host].ports}
        if not collector.http and not protocols[collector.port].is_http2:
            text = (
                f"the provider {name} takes gRPC, but port {collector.port} of {collector.host} is "
                "not declared as GRPC or HTTP2, so spans may not arrive"
            )
            warnings.append(Code.COLLECTOR_UNUSABLE.at(None, (), text))
        return side

    return TelemetryConfig(*map(checked, wanted))
