"""Creates the GatewayClasses that istiod serves, and never changes one that exists."""

from collections.abc import Callable
from http import HTTPStatus

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.config.gateway_api.gateway_class import CLASS_NAMES, CONTROLLER_NAME
from meshpass_istiod.config.kinds import GATEWAY_CLASS
from meshpass_istiod.controllers.work_queue import WorkQueue
from meshpass_istiod.kube.api import ApiError
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.sources.cluster_source import ClusterSource

log = get_logger("kube")


class Classes:
    def __init__(
        self, cluster: Cluster, source: ClusterSource, may_write: Callable[[], bool]
    ) -> None:
        self._cluster, self._source, self._may_write = cluster, source, may_write
        self._queue = WorkQueue(self._create)
        self._outage = Outage(log, "cannot create a GatewayClass", "creating GatewayClasses again")

    def create_missing(self) -> None:
        for name in filter(self._is_missing, CLASS_NAMES):
            self._queue.add(name)

    async def run(self) -> None:
        with self._outage:
            await self._queue.run()

    def _is_missing(self, name: str) -> bool:
        return GATEWAY_CLASS.key("", name) not in self._source.stored.items

    async def _create(self, name: str) -> bool:
        if not (self._is_missing(name) and (kind := class_kind(self._source))):
            return True
        # A class cannot change its controller, so Istio must get the first chance at its own.
        if not self._may_write() or (name == "istio" and is_istio_running(self._cluster)):
            return False
        item = {
            "apiVersion": kind.api_version,
            "kind": GATEWAY_CLASS.name,
            "metadata": {"name": name},
            "spec": {"controllerName": CONTROLLER_NAME, "description": "Gateways of Meshpass"},
        }
        try:
            await self._cluster.api.call("POST", kind.path(), item)
            log.info("created the GatewayClass %s", name)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                self._outage.report(error)
                return False
        self._outage.clear()
        return True


def is_istio_running(cluster: Cluster) -> bool:
    return any(
        pod.labels.get("app") == "istiod"
        and pod.labels.get("app.kubernetes.io/name") != "meshpass"
        and not pod.has_ended
        for pod in cluster.pods.items.values()
    )


def class_kind(source: ClusterSource) -> Kind | None:
    """Returns where GatewayClasses are served, or None while the Gateway API is not in use."""
    if not source.serves_gateway_api:
        return None
    return source.custom_kinds.kind_named(GATEWAY_CLASS.name, GATEWAY_CLASS.group)
