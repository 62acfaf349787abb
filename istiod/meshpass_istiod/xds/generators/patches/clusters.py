"""Patches a cluster."""

from typing import Any

from meshpass_istiod.config.envoy_filter.spec import ADDITIONS
from meshpass_istiod.ir.patches import Patch
from meshpass_istiod.xds.generators.patches.merging import merge_with_sockets
from meshpass_istiod.xds.generators.patches.run import PatchRun


def patches_to_cluster(name: str, run: PatchRun) -> list[Patch]:
    _, port, subset, host = parts if len(parts := name.split("|")) == 4 else [""] * 4
    if not host:
        host = next((item.host for item in run.names.inbound if str(item.port) == port), "")
    return [
        patch
        for patch in run.of("CLUSTER")
        if patch.operation not in ADDITIONS
        and (
            patch.cluster.name == name
            if patch.cluster.name
            else patch.cluster.service in ("", host)
            and patch.cluster.subset in ("", subset)
            and str(patch.cluster.port_number) in ("0", port)
        )
    ]


def patch_cluster(cluster: Any, run: PatchRun) -> bool:
    """Returns False if the cluster is removed."""
    for patch in patches_to_cluster(cluster.name, run):
        run.matched.add(patch)
        if patch.operation == "REMOVE":
            return False
        sockets = [item.transport_socket for item in cluster.transport_socket_matches]
        merge_with_sockets(cluster, [*sockets, cluster.transport_socket], patch)
    return True
