"""The status server on its own, and the applications that it calls."""

import argparse
import asyncio
import json
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from meshpass._internal.addresses import Address, listen
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.plan.node import AgentNode
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.server import Controls, StatusServer
from tests.support import pki
from tests.support.ports import free_port
from tests.support.web import fetch


def plan_of(kind="sidecar", **variables):
    flags = argparse.Namespace(type=kind, domain=None, meshConfig=None, serviceCluster=None)
    given = {"POD_NAMESPACE": "shop", "INSTANCE_IP": "127.0.0.1", **variables}
    environment = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
    }
    config = Configuration(flags, environment)
    return StartPlan(config, AgentNode.of(config, external_sds=False), False, None, None, None)


class Status:
    """`envoy` is whatever stands at the admin port."""

    def __init__(self, envoy=None, *, host="127.0.0.1", **variables):
        self.port, self.calls, self.name_table, self.drain_error = free_port(), [], None, None
        self.readiness = Readiness(time.monotonic())
        plan = plan_of(PROXY_CONFIG={"statusPort": self.port}, **variables)
        controls = Controls(self._drain, lambda: self.calls.append("quit"), lambda: self.name_table)
        admin = envoy and Admin(Address("127.0.0.1", envoy.port))
        server = StatusServer(plan, self.readiness, admin, controls)
        self._done = threading.Event()
        serving = self._serve(server, listen(Address(host, self.port), "the test"))
        self._thread = threading.Thread(target=asyncio.run, args=[serving])
        self._thread.start()

    async def _serve(self, server, listener):
        async with server.serving(listener):
            await asyncio.to_thread(self._done.wait)

    async def _drain(self):
        if self.drain_error:
            raise self.drain_error
        self.calls.append("drain")

    def fetch(self, path, **options):
        return fetch(self.port, path, **options)

    def close(self):
        self._done.set()
        self._thread.join()


class Scripted:
    """Sends these bytes to each caller, then hangs up, or stalls until `release` is set."""

    def __init__(self, first=b"", *, stalls=False, then=b""):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.release, self.peers = threading.Event(), []
        if not stalls:
            self.release.set()
        threading.Thread(target=self._serve, args=[first, then], daemon=True).start()

    def _serve(self, first, then):
        with suppress(OSError):
            while True:
                connection, (peer, _) = self._listener.accept()
                self.peers.append(peer)
                with connection, suppress(OSError):
                    connection.recv(65536)
                    connection.sendall(first)
                    self.release.wait()
                    connection.sendall(then)

    def close(self):
        self.release.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class GrpcApplication(health.HealthServicer):
    """gRPC's own health service. The server is SERVING, and its service `down` is not."""

    def __init__(self):
        super().__init__()
        self.peers = []
        self.set("down", health_pb2.HealthCheckResponse.NOT_SERVING)
        self._server = grpc.server(ThreadPoolExecutor(2))
        health_pb2_grpc.add_HealthServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

    def Check(self, request, context):  # noqa: N802
        self.peers.append(context.peer())
        if request.service == "broken":
            context.abort(grpc.StatusCode.INTERNAL, "the database's password is hunter2")
        return super().Check(request, context)

    def close(self):
        self._server.stop(None).wait()


def untrusted_tls(folder):
    files = pki.Authority().leaf("elsewhere.test").files
    (path := folder / "application.pem").write_bytes(files["key.pem"] + files["cert-chain.pem"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
