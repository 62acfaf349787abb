"""Whether Envoy has its configuration and serves it."""

from meshpass._internal.errors import MeshpassError
from meshpass_agent.envoy.admin import Admin

_STATS = (
    r"^(cluster_manager\.cds|listener_manager\.lds)\.update_(success|rejected)$"
    r"|^server\.state$|^listener_manager\.workers_started$"
)
_UPDATES = {"clusters": "cluster_manager.cds", "listeners": "listener_manager.lds"}


class EnvoyReadiness:
    def __init__(self, admin: Admin, *, uses_discovery: bool) -> None:
        self._admin = admin
        self._updates = _UPDATES if uses_discovery else {}
        self._was_ready = False

    async def why_unready(self) -> str | None:
        """Stops asking once Envoy is ready: a large push keeps the admin port busy."""
        if self._was_ready:
            return None
        try:
            stats = await self._admin.stats(_STATS)
        except MeshpassError as error:
            return f"Envoy's admin port does not answer: {error}"
        for kind, prefix in self._updates.items():
            if not stats.get(f"{prefix}.update_success"):
                if stats.get(f"{prefix}.update_rejected"):
                    return f"Envoy has rejected its {kind}: see its log"
                return f"Envoy has not received its {kind}"
        self._was_ready = stats.get("server.state") == 0 and bool(
            stats.get("listener_manager.workers_started")
        )
        return (
            None
            if self._was_ready
            else "Envoy is waiting for endpoints, routes, filters or secrets"
        )
