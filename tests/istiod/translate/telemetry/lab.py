"""Telemetry's YAML, a collector, and a gateway in front of `web`, which calls `api`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import yaml
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp_logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

from tests.istiod.translate.gateways import edge
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch

_MANUAL = (Path(__file__).parents[4] / "docs/reference/telemetry.md").read_text()
TO_STDOUT, IDENTITIES, TO_COLLECTOR, TRACING, TELEMETRY = map(
    yaml.safe_load, re.findall(r"```yaml\n(.*?)```", _MANUAL, re.DOTALL)
)
COLLECTOR_HOST = "collector.observability.svc.cluster.local"
_WEB, API = "127.0.0.3", "127.0.0.4"  # Istio tells workloads apart by their addresses


def telemetry(name="default", namespace="shop", app=None, **spec):
    selector = {"selector": {"matchLabels": {"app": app}}} if app else {}
    item = manifests.manifest("Telemetry", name, namespace, **selector, **spec)
    return item | {"apiVersion": "telemetry.istio.io/v1"}


def using(*names, **fields):
    return {"providers": [{"name": name} for name in names], **fields}


def collector_entry(port, protocol="GRPC", namespace="observability"):
    ports = [{"name": "otlp", "number": 4317, "protocol": protocol}]
    endpoints = [{"address": "127.0.0.1", "ports": {"otlp": port}}]
    spec = {"hosts": [COLLECTOR_HOST], "resolution": "STATIC", "ports": ports}
    return manifests.manifest("ServiceEntry", "otlp", namespace, **spec, endpoints=endpoints)


def with_mesh(istiod, mesh):
    save(istiod.folder / "mesh", json.dumps(mesh))
    istiod.command.append(f"--meshConfig={istiod.folder / 'mesh'}")
    return istiod


def quick_to_export(agent):
    agent.proxy_config["runtimeValues"] = {"tracing.opentelemetry.flush_interval_ms": "100"}
    return agent


def logged(agent, *words):
    """Waits for a line with all of `words`."""

    def lines():
        return [line for line in agent.log.split("\n")[:-1] if all(item in line for item in words)]

    return agent.until(lines, f"a line with {words}")[0]


def tags_of(item):
    return {pair.key: pair.value.string_value for pair in item.attributes}


def records_in(export):
    return [
        SimpleNamespace(sender=tags_of(group.resource), body=x.body.string_value, tags=tags_of(x))
        for group in otlp_logs.ExportLogsServiceRequest.FromString(export).resource_logs
        for scope in group.instrumentation_library_logs
        for x in scope.logs
    ]


def spans_in(export):
    return [
        SimpleNamespace(
            service=tags_of(group.resource)["service.name"],
            trace=span.trace_id,
            id=span.span_id,
            parent=span.parent_span_id,
            name=span.name,
            kind=span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
            tags=tags_of(span),
        )
        for group in otlp.ExportTraceServiceRequest.FromString(export).resource_spans
        for scope in group.instrumentation_library_spans  # OTLP has since renamed this field
        for span in scope.spans
    ]


class Collector:
    def __init__(self):
        self.spans, self.records, self.metadata = [], [], {}
        handlers = [
            grpc.method_handlers_generic_handler(
                service.full_name, {"Export": grpc.unary_unary_rpc_method_handler(export)}
            )
            for module, export in ((otlp, self._export), (otlp_logs, self._export_logs))
            for service in module.DESCRIPTOR.services_by_name.values()
        ]
        self._server = grpc.server(ThreadPoolExecutor(), handlers)
        self.port = self._server.add_insecure_port(f"127.0.0.1:{free_port()}")
        self._server.start()

    def _export(self, request, context):
        self.metadata = dict(context.invocation_metadata())
        self.spans += spans_in(request)
        return b""

    def _export_logs(self, request, _):
        self.records += records_in(request)
        return b""

    def close(self):
        self._server.stop(None).wait()


class Shop:
    """No Sidecar resource imports the collector."""

    def __init__(self, world, istiod, *objects):
        self.istiod, self.collector = istiod, world.keep(Collector())
        self.port, self.tcp_port, self.api_port, web_port, egress = (free_port() for _ in range(5))
        web, api = world.application("web"), world.application("api")

        def call_api(seen):
            passed = {name: seen["headers"][name] for name in ("traceparent", "x-request-id")}
            reply = fetch(egress, seen["path"], headers={"host": "api.shop.mesh", **passed})
            return reply.status, reply.body, {}

        web.routes["/order"] = call_api
        rewriting = {"match": [{"uri": {"prefix": "/old"}}], "rewrite": {"uri": "/new"}}
        web_sides = {"ingress": [manifests.ingress(web_port, web.port) | {"bind": _WEB}]}
        api_sides = {"ingress": [manifests.ingress(self.api_port, api.port) | {"bind": API}]}
        istiod.apply(
            edge.gateway(
                edge.server(self.port, "HTTP", "shop.example"),
                edge.server(self.tcp_port, "TCP", "tcp.example"),
            ),
            edge.bound("shop", "shop.example", http=[edge.to("web", **rewriting), edge.to("web")]),
            edge.bound("tcp", "tcp.example", tcp=[edge.to("plain")]),
            manifests.service("web", 80),
            manifests.workload("web", web_port, address=_WEB),
            manifests.sidecar("web", **web_sides, egress=[manifests.egress(egress)]),
            manifests.service("api", egress),
            manifests.workload("api", self.api_port, address=API),
            manifests.sidecar("api", **api_sides),
            manifests.service("plain", 81, "TCP", location="MESH_EXTERNAL"),
            manifests.workload("plain", api.port, serviceAccount=""),
            manifests.mtls("STRICT"),
            collector_entry(self.collector.port),
            *objects,
        )
        istiod.start().ready()
        self.gateway = edge.gateway_agent(world, istiod)
        self.web = world.agent(istiod, account="web", envoy=True, INSTANCE_IP=_WEB)
        self.api = world.agent(istiod, account="api", envoy=True, INSTANCE_IP=API)
        for agent in (self.gateway, self.web, self.api):
            quick_to_export(agent).start()
        for agent in (self.gateway, self.web, self.api):
            agent.ready()
        self.gateway.until(lambda: self.get("/order").status == 200)

    def get(self, path, **headers):
        return fetch(self.port, path, headers={"host": "shop.example", **headers})
