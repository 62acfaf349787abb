"""Puts istiod's parts together and runs them until a signal arrives."""

import argparse
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import grpc

from meshpass._internal import rpc
from meshpass._internal.addresses import Address, listen
from meshpass._internal.clock import SystemClock
from meshpass._internal.logs import get_logger
from meshpass._internal.settings import Layer
from meshpass._internal.tasks import first_of, stop_on_signals
from meshpass._internal.tls_front import TlsFront
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.ca.requests import Lifetimes
from meshpass_istiod.ca.service import CertificateService
from meshpass_istiod.ca.stored_root import load_or_create_root
from meshpass_istiod.config.mesh_config import MeshConfig, load_mesh_config
from meshpass_istiod.discovery.generators.root_bundle import root_bundle
from meshpass_istiod.discovery.service import DiscoveryService
from meshpass_istiod.registry.files import FileRegistry
from meshpass_istiod.serving.http import serving_http
from meshpass_istiod.serving.serving_certificate import ServingCertificate
from meshpass_istiod.settings import Environment
from meshpass_istiod.state_directory import StateDirectory

log = get_logger("istiod")


async def serve(flags: argparse.Namespace) -> None:
    stop = stop_on_signals()
    clock = SystemClock()
    environment = Environment(Layer("the environment", os.environ))
    mesh = load_mesh_config(flags.meshConfig)
    registry = FileRegistry(flags.configDir)

    async with AsyncExitStack() as stack:
        # Ports come first, so that a start that must fail leaves no new root behind.
        secure_port = stack.enter_context(listen(flags.secureGRPCAddr, "--secureGRPCAddr"))
        http_port = stack.enter_context(listen(flags.httpAddr, "--httpAddr"))
        state = StateDirectory(flags.state_dir)
        tokens = TokenKey.load_or_create(state)
        issuer = load_or_create_root(
            state, lambda: Issuer.self_signed(mesh.trust_domain, clock.now(), environment.root_ttl)
        )
        registry.load()

        hosts = _serving_hosts(flags.secureGRPCAddr, environment, mesh)
        private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="istiod-")))
        front = TlsFront(private, ServingCertificate(issuer, hosts, clock).context)
        authenticator = Authenticator(front, tokens, mesh.trust_domain, clock)
        lifetimes = Lifetimes(environment.default_ttl, environment.max_ttl)
        discovery = DiscoveryService(
            registry.config, mesh, root_bundle(issuer.roots), authenticator
        )

        server = _grpc_server(environment)
        CertificateService(issuer, lifetimes, authenticator, clock).add_to(server)
        discovery.add_to(server)
        rpc.add_socket(server, front.backend, "TMPDIR")
        await server.start()
        stack.push_async_callback(server.stop, None)
        await stack.enter_async_context(front.serving(secure_port))
        await stack.enter_async_context(serving_http(http_port, registry.why_unready))

        log.info("serving the CA and discovery on %s", flags.secureGRPCAddr)
        await first_of(stop.wait(), registry.follow(), discovery.follow())
        log.info("stopping")


def _grpc_server(environment: Environment) -> grpc.aio.Server:
    keepalive = rpc.keepalive_options(environment.keepalive_interval, environment.keepalive_timeout)
    return grpc.aio.server(options=rpc.server_options(environment.max_message_bytes) + keepalive)


def _serving_hosts(bound: Address, environment: Environment, mesh: MeshConfig) -> list[str]:
    """Every name by which an agent may reasonably dial this server."""
    return [
        "istiod.istio-system.svc",  # what agents verify when they dial localhost
        f"istiod.{environment.namespace}.svc",
        *("localhost", "127.0.0.1", "::1"),
        *([] if bound.host in ("", "0.0.0.0", "::") else [bound.host]),
        mesh.discovery_address.host,
        *environment.custom_hosts,
    ]
