"""Starts the tasks by which replicas notice that one of them is stale."""

import grpc
from prometheus_client import REGISTRY

from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.kube.api import is_in_pod
from meshpass_istiod.replicas.peers import Peers
from meshpass_istiod.replicas.probe import Health, Prober, serve_health
from meshpass_istiod.replicas.replies import VERSION
from meshpass_istiod.replicas.staleness import failing_duties
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from meshpass_istiod.serving.serving_certificate import ServingCertificate

_ANSWER_SECONDS = 3
_SERVICE_PORT = 15012


def start_staleness(parts: Assembly, serving: ServingCertificate, server: grpc.aio.Server) -> None:
    staleness = parts.staleness
    REGISTRY.register(staleness)
    parts.run(staleness.run())
    if not parts.cluster:
        return  # such replicas share one state directory, and so its faults
    service = f"{parts.revised('istiod')}.{parts.namespace}.svc"
    store = ReplicaStatusStore(parts.cluster.api, parts.namespace, parts.clock)
    peers = Peers(parts.cluster, store, parts.server, parts.settings.revision)
    ask = Prober(serving, service, min(_ANSWER_SECONDS, parts.settings.stale_seconds / 2)).ask

    def addresses() -> list[str]:
        # Only the Service leads to a replica that started after this one lost the API server.
        has_service = is_in_pod() and peers.is_in_a_pod
        return peers.addresses() + [f"{service}:{_SERVICE_PORT}"] * has_service

    serve_health(
        server, lambda: Health(VERSION, service, not parts.why_unready(), failing_duties())
    )
    parts.run(
        staleness.follow_peers(peers, ask),
        staleness.stand_aside_when_due(addresses, ask),
        staleness.drain_while_aside(parts.connections),
    )
