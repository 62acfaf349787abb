"""The self-signed root of a mesh in a cluster, kept in Istio's Secret."""

from collections.abc import Callable
from typing import NoReturn

from meshpass._internal.clock import Clock
from meshpass._internal.tasks import forever
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.kube.cluster import Cluster


class SecretRoot:
    def __init__(self, cluster: Cluster, create: Callable[[], Issuer], clock: Clock) -> None:
        self.origin = f"the Secret {cluster.own_namespace}/istio-ca-secret"
        self.latest: Watched[Issuer | None] = Watched(create())
        self.problem: str | None = None

    async def run(self) -> NoReturn:
        await forever()
