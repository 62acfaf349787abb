"""Starts the webhooks."""

import socket

from meshpass._internal.addresses import listen
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import Scope
from meshpass._internal.watched import Watched
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.serving.serving_certificate import ServingCertificate

log = get_logger("webhook")


def listen_for_webhooks(parts: Assembly, scope: Scope) -> socket.socket | None:
    if not parts.flags.httpsAddr:
        return None
    if not parts.cluster:
        log.warning("--httpsAddr has no effect without a cluster")
        return None
    return scope.hold_sync(listen(parts.flags.httpsAddr, "--httpsAddr"))


async def start_webhooks(
    parts: Assembly, port: socket.socket, serving: ServingCertificate, mesh: Watched[MeshConfig]
) -> None:
    await parts.hold(serving_routes(port, []))
