"""Follows the mesh's settings: in their file or, with none, in the cluster's ConfigMap."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config, text_in_config_map
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.settings.environment import revised

log = get_logger("config")

_DEFAULT_FILE = Path("etc/istio/config/mesh")
_CONFIG_MAP = "istio"

ReadinessCheck = Callable[[], str | None]  # says why istiod is unready


async def follow_mesh_config(
    file: Path | None,
    cluster: Cluster | None,
    revision: str,
    run: Callable[[Coroutine[Any, Any, Any]], object],
    add_check: Callable[[ReadinessCheck], None],
) -> Watched[MeshConfig]:
    """Returns once there is a good version. `run` starts the task that follows a file."""
    source, path = _Source(), file or _DEFAULT_FILE
    if file or not is_absent(path):
        source.take(read_text(path, MIB), path)
        run(FollowedFiles([path], lambda: source.take(read_text(path, MIB), path)).follow())
    elif cluster:
        await _follow_config_map(cluster, revision, source, add_check)
    return source.mesh


class _Source:
    def __init__(self) -> None:
        self.mesh = Watched(MeshConfig())
        self.is_loaded = Watched(False)
        self._warned: list[Diagnostic] = []

    def take(self, text: str, origin: object) -> None:
        mesh, warnings = parse_mesh_config(text, origin)
        if self.is_loaded.value and mesh.trust_domain != self.mesh.value.trust_domain:
            raise MeshpassError(f"{origin}: trustDomain has changed", "Restart istiod to take it.")
        for warning in warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = warnings
        self.mesh.set(mesh)
        self.is_loaded.set(True)


async def _follow_config_map(
    cluster: Cluster, revision: str, source: _Source, add_check: Callable[[ReadinessCheck], None]
) -> None:
    name = (cluster.own_namespace, revised(_CONFIG_MAP, revision))
    origin = f"the ConfigMap {'/'.join(name)}"
    outage = Outage(log, "cannot use the mesh's settings", f"loaded {origin}")
    informer = cluster.watch(
        kinds.CONFIG_MAPS,
        lambda item: item.get("data", {}),
        namespace=name[0],
        name=name[1],
    )

    def load(_: object = None) -> None:
        try:
            # Deleting it must not loosen the mesh, so defaults apply only if it never was there.
            if name in informer.items or not source.is_loaded.value:
                data = informer.items.get(name, {"mesh": "{}"})
                source.take(text_in_config_map(data, origin), origin)
            outage.clear()
        except MeshpassError as error:
            outage.report(error)

    add_check(lambda: None if source.is_loaded.value else outage.reason)
    await informer.synced.wait()
    informer.on_change(load)
    load()
    await source.is_loaded.wait_for(bool)
