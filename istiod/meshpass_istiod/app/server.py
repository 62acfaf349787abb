"""Puts istiod's parts together and runs them until a signal arrives."""

import argparse
import asyncio
import gc
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import grpc

from meshpass._internal import rpc
from meshpass._internal.addresses import Address, listen
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import Scope, open_scope
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.tls_front import TlsFront
from meshpass._internal.watched import Watched
from meshpass_istiod.app.admin import start_admin
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.authn import load_token_key, start_authenticator, start_mesh_tokens
from meshpass_istiod.app.ca_controllers import start_ca_controllers
from meshpass_istiod.app.ca_server import start_certificate_service
from meshpass_istiod.app.ca_state import CaState, start_ca_state
from meshpass_istiod.app.drain import USUAL_SECONDS, ServerDrain, signals
from meshpass_istiod.app.federation import listen_for_federation, start_federation
from meshpass_istiod.app.issuer_source import issuer_source, serving_hosts
from meshpass_istiod.app.jwt_svids import jwt_service, listen_for_oidc
from meshpass_istiod.app.rebalancing import age_options, start_moving
from meshpass_istiod.app.staleness import start_staleness
from meshpass_istiod.app.webhooks import listen_for_webhooks, start_webhooks
from meshpass_istiod.app.xds import start_discovery
from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.self_issued import SelfIssued
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.connections.registry import ConnectionRegistry
from meshpass_istiod.inject.tls import webhook_tls
from meshpass_istiod.kube.api import is_in_pod
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.serving.limits import GRPC_OPTIONS, Limits
from meshpass_istiod.serving.serving_certificate import MountedCertificate, ServingCertificate
from meshpass_istiod.serving.settings import LimitSettings
from meshpass_istiod.serving.status_routes import status_routes
from meshpass_istiod.serving.tls_contexts import TlsContexts
from meshpass_istiod.sources.files import verify_directory
from meshpass_istiod.sources.mesh_source import follow_mesh_config
from meshpass_istiod.xds.server.push_stream import Stream

log = get_logger("istiod")

_SYNC_SECONDS = 5
# At Python's own, a push to a thousand streams sets off many collections that find nothing.
_GC_THRESHOLDS = (20_000, 20, 20)


async def serve(flags: argparse.Namespace) -> None:
    given, signalled = flags.shutdownDuration, signals()
    is_balanced = given is not None or (is_in_pod() and not flags.state_dir)
    connections = ConnectionRegistry[Stream]()
    drain = ServerDrain(
        connections, USUAL_SECONDS if given is None else given, is_balanced=is_balanced
    )

    async def until_stopped() -> None:
        await signalled.get()
        await first_of(drain.run(), signalled.get())

    await first_of(until_stopped(), _run(flags, connections, drain))
    log.info("stopped")


async def _run(
    flags: argparse.Namespace, connections: ConnectionRegistry[Stream], drain: ServerDrain
) -> None:
    async with open_scope() as scope:
        gc.set_threshold(*_GC_THRESHOLDS)
        parts = Assembly(flags, scope, connections, drain)
        # These come first, so that a start that must fail leaves no new root behind.
        verify_directory(flags.configDir)
        renews_expired = AuthnSettings(parts.variables).renewal_window > 0
        most = Limits.of(LimitSettings(parts.variables), grpc_ports=2 if flags.grpcAddr else 1)
        secure_port = scope.hold_sync(listen(flags.secureGRPCAddr, "--secureGRPCAddr"))
        plain_port = flags.grpcAddr and scope.hold_sync(listen(flags.grpcAddr, "--grpcAddr"))
        webhook_port = listen_for_webhooks(parts, scope)
        oidc_port, oidc_routes = listen_for_oidc(parts, scope), parts.own_issuer.routes()
        bundle_port = listen_for_federation(parts, scope)
        parts.checks.append(starting := lambda: "starting")
        for port in _http_ports(flags, scope):
            await scope.hold(serving_routes(port, status_routes(parts.why_unready) + oidc_routes))

        mesh = await follow_mesh_config(
            flags.meshConfig, parts.cluster, parts.settings.revision, scope.run, parts.checks.append
        )
        token_key = load_token_key(parts)
        keys, serving = await _start_keys(parts, mesh.value)
        contexts = TlsContexts(serving.current, keys.roots, checks_dates=not renews_expired)
        front = TlsFront(_private_folder(scope), contexts.current)
        ca_state = start_ca_state(parts, keys, mesh.value.trust_domain)
        tokens = start_mesh_tokens(parts, token_key, keys, ca_state.tracker.ledger)
        limiter = ConnectionLimiter(most, expects_authentication=True)
        authenticator = start_authenticator(parts, front, limiter, tokens, keys, ca_state, mesh)
        federated = await start_federation(parts, bundle_port, keys, ca_state, mesh)
        discovery, inspector, registry = await start_discovery(
            parts, keys, serving, ca_state, mesh, federated.mesh_roots
        )
        report = start_ca_controllers(
            parts, keys, serving, ca_state, tokens, mesh, federated.problems
        )
        await start_admin(parts, report, ca_state, inspector)
        if webhook_port:
            await start_webhooks(parts, webhook_port, serving, mesh, registry)
        if oidc_port:
            await scope.hold(serving_routes(oidc_port, oidc_routes, webhook_tls(serving)))

        server = _grpc_server(parts)
        discovery.add_to(server, front, limiter, authenticator.identify)
        start_staleness(parts, serving, server)
        if parts.settings.has_ca:
            signing = start_certificate_service(parts, keys, authenticator, ca_state, serving, mesh)
            signing.add_to(server)
            jwt_service(parts, ca_state.jwt_keys, authenticator).add_to(server)
        await _until_synced(parts, keys, ca_state)
        await _serve_behind(front, limiter, server, secure_port, scope)
        if plain_port:
            log.warning("--grpcAddr gives the mesh's configuration to anyone who can reach it")
            plain_front = TlsFront(_private_folder(scope), lambda: None)
            plain_limiter = ConnectionLimiter(most, expects_authentication=True)
            discovery.add_to(plain := _grpc_server(parts), plain_front, plain_limiter, None)
            await _serve_behind(plain_front, plain_limiter, plain, plain_port, scope)
        start_moving(parts)

        parts.checks.remove(starting)
        log.info("serving on %s", flags.secureGRPCAddr)
        gc.freeze()  # what starting up has allocated lasts for good
        await forever()


def _http_ports(flags: argparse.Namespace, scope: Scope) -> list[socket.socket]:
    host = "" if is_in_pod() else "127.0.0.1"  # the metrics name the mesh's proxies
    ports = [scope.hold_sync(listen(flags.httpAddr or Address(host, 8080), "--httpAddr"))]
    address = vars(flags).get("monitoringAddr", Address(host, 15014))
    try:
        if address:
            ports.append(scope.hold_sync(listen(address, "--monitoringAddr")))
    except MeshpassError as error:
        if "monitoringAddr" in flags:
            raise
        log.warning("metrics are on --httpAddr alone: %s", error)  # nobody asked for this port
    return ports


async def _start_keys(parts: Assembly, mesh: MeshConfig) -> tuple[Keys, ServingCertificate]:
    mounted = MountedCertificate.find(parts.flags)
    if not (mounted or parts.settings.has_ca):
        raise MeshpassError(
            "ENABLE_CA_SERVER is false, so istiod needs a serving certificate",
            "Give --tlsCertFile, --tlsKeyFile and --caCertFile.",
        )
    mounted_roots: Watched[Certificates] = (
        mounted.roots if mounted and not parts.settings.has_ca else Watched(())
    )
    keys = Keys(await issuer_source(parts, mesh), mounted_roots)
    parts.run(keys.run(), *([mounted.run()] if mounted else []))
    parts.checks.append(keys.why_unready)
    return keys, mounted or SelfIssued(keys, serving_hosts(parts, mesh), parts.clock)


async def _until_synced(parts: Assembly, keys: Keys, ca_state: CaState) -> None:
    """A caller that waits a moment to be accepted is served sooner than one that must retry."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SYNC_SECONDS):
            while (
                keys.why_unready()
                or ca_state.revocations.why_unready()
                or (parts.settings.has_ca and ca_state.jwt_keys.why_unready())
                or (parts.cluster and parts.cluster.why_unready())
            ):
                await asyncio.sleep(0.01)


def _private_folder(scope: Scope) -> Path:
    """A full disk often takes the temporary folder with it, so memory is the second choice."""
    for parent in (None, "/dev/shm"):
        with suppress(OSError):
            return Path(scope.hold_sync(tempfile.TemporaryDirectory(prefix="istiod-", dir=parent)))
    raise MeshpassError("cannot create a temporary folder", "Set TMPDIR to one that has room.")


def _grpc_server(parts: Assembly) -> grpc.aio.Server:
    settings = parts.settings
    keepalive = rpc.keepalive_options(settings.keepalive_interval, settings.keepalive_timeout)
    limits = [*rpc.server_options(settings.max_message_bytes), *rpc.ROOM_FOR_A_TOKEN]
    return grpc.aio.server(options=[*limits, *keepalive, *GRPC_OPTIONS, *age_options(parts)])


async def _serve_behind(
    front: TlsFront,
    limiter: ConnectionLimiter,
    server: grpc.aio.Server,
    port: socket.socket,
    scope: Scope,
) -> None:
    rpc.add_socket(server, front.backend, "TMPDIR")
    await server.start()
    scope.on_exit(server.stop, None)
    await scope.hold(front.serving(port, limiter.limiting))
