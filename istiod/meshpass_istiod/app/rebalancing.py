"""Starts the tasks that move connections to other replicas while this one runs."""

from meshpass._internal.rpc import Options
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.replicas.spreading import Spreader
from meshpass_istiod.replicas.status_store import ReplicaStatusStore

_NEVER = 2**31 - 1


def start_moving(parts: Assembly) -> None:
    if not (age := parts.flags.keepaliveMaxServerConnectionAge):
        return
    cluster, connections = parts.cluster, parts.connections

    def may_move() -> bool:
        """While the API server is unreachable, no replica may be able to let a stream back in."""
        return not (parts.why_unready() or (cluster and cluster.pods.outage.reason))

    parts.run(connections.move_the_old(age, may_move))
    if cluster and (seconds := parts.settings.spread_seconds):
        store = ReplicaStatusStore(cluster.api, parts.namespace, parts.clock)
        spreader = Spreader(
            connections,
            cluster,
            store,
            may_move,
            parts.clock,
            server=parts.server,
            pod_name=parts.pod_name,
            revision=parts.settings.revision,
        )
        parts.run(spreader.run(seconds))


def age_options(parts: Assembly) -> Options:
    """Limits the age of idle connections, such as Istio's agent keeps to the CA. No call is cut."""
    age = parts.flags.keepaliveMaxServerConnectionAge
    return [("grpc.max_connection_age_ms", min(round(age * 1000), _NEVER))] if age else []
