"""Applications that test_packaging.py runs in an environment with only the base package."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from meshpass import Identity


def call(identity):
    def who(_, context):
        token = dict(context.invocation_metadata())["authorization"]
        return f"{identity.caller_of(context)} {token}".encode()

    methods = {"Who": grpc.unary_unary_rpc_method_handler(who)}
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("T", methods)])
    port = identity.add_port(server, "127.0.0.1:0", allow=identity.spiffe_id)
    server.start()
    with identity.channel(
        f"localhost:{port}",
        expect=identity.spiffe_id,
        balance=True,
        call_credentials=grpc.access_token_call_credentials("open-sesame"),
    ) as channel:
        print(channel.unary_unary("/T/Who")(b"", timeout=20).decode())
    server.stop(None).wait()


def export(identity):
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):  # noqa: N802
            (span,) = request.resource_spans[0].scope_spans[0].spans
            print(f"the collector got {span.name} from {span.attributes[0].value.string_value}")
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor())
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"127.0.0.1:{port}", insecure=True)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("shop").start_span("checkout", attributes={"id": identity.spiffe_id}).end()
    provider.shutdown()
    server.stop(None).wait()


if __name__ == "__main__":
    with Identity.from_socket(sys.argv[2]) as own:
        {"call": call, "export": export}[sys.argv[1]](own)
