"""An ext_authz gRPC server. It admits requests with `x-pass: yes`, and connections from `web`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from envoy.service.auth.v3 import external_auth_pb2_grpc as service
from envoy.service.auth.v3.external_auth_pb2 import CheckResponse


class Authorizer(service.AuthorizationServicer):
    def Check(self, request, _):  # noqa: N802
        seen = request.attributes
        if seen.HasField("request"):
            is_admitted = seen.request.http.headers.get("x-pass") == "yes"
        else:
            is_admitted = seen.source.principal.endswith("/sa/web")
        if is_admitted:
            header = {"header": {"key": "x-checked", "value": "grpc"}}
            metadata = {"tier": "gold"}
            return CheckResponse(ok_response={"headers": [header]}, dynamic_metadata=metadata)
        return CheckResponse(status={"code": 7}, denied_response={"status": {"code": 402}})


server = grpc.server(ThreadPoolExecutor())
service.add_AuthorizationServicer_to_server(Authorizer(), server)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
