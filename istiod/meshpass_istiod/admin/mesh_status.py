"""Gathers the reports of every istiod of one mesh, for the operator's command."""

from pathlib import Path
from typing import Any

import msgspec

from meshpass._internal.clock import SystemClock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.admin import sockets
from meshpass_istiod.ca.keys.keyring import Step
from meshpass_istiod.kube.api import Api
from meshpass_istiod.replicas import status_store
from meshpass_istiod.replicas.report import CaReport


class MeshStatus(msgspec.Struct):
    """The CA reports of all of a mesh's replicas, as `meshpass ca` shows them."""

    servers: list[CaReport]
    problems: list[str]  # those of no single report

    @property
    def is_healthy(self) -> bool:
        return not (self.problems or any(server.problems for server in self.servers))

    @property
    def newest(self) -> CaReport:
        return max(self.servers, key=lambda item: (generation_of(item), item.reported_at))

    @property
    def shared_with(self) -> list[str]:
        return sorted({other for server in self.servers for other in server.shared_with})

    @property
    def token_needs(self) -> dict[str, str]:
        """The replicas' ledgers may lag, but not from before a rotation that is over."""
        newest = self.newest
        level = [item for item in self.servers if generation_of(item) == generation_of(newest)]
        needs = {name: need for item in level for name, need in item.token_needs.items()}
        if newest.progress and newest.progress.rotation.step is Step.DONE:
            # One with no token key knows nothing of mesh tokens.
            level = [item for item in level if item.token_key_epoch is not None] or level
            return {
                name: need
                for name, need in needs.items()
                if all(name in item.token_needs for item in level)
            }
        return needs

    def of_revision(self, revision: str) -> "MeshStatus":
        if not (servers := [item for item in self.servers if item.revision == revision]):
            running = ", ".join(sorted({item.revision for item in self.servers}))
            raise MeshpassError(
                f"no istiod of the revision {revision} is running", f"These are: {running}."
            )
        return MeshStatus(servers, self.problems)

    def facts(self) -> dict[str, Any]:
        facts = {"healthy": self.is_healthy, **msgspec.to_builtins(self)}
        for server in facts["servers"]:
            server["reported_at"] = format_time(server["reported_at"])
        return facts


def generation_of(report: CaReport) -> int:
    return report.progress.generation if report.progress else 0


def of_state_directory(folder: Path) -> MeshStatus:
    reports, problems = CaReport.parse_each(sockets.ask_each(folder, sockets.CA_STATUS))
    return _mesh_status(reports, problems, sockets.none_running(folder))


class NoReportError(MeshpassError):
    """No replica has a recent report in the cluster."""

    def __init__(self, namespace: str, silent: list[CaReport]) -> None:
        """`silent` are the older reports. A replica that stops in good order leaves none."""
        hint = f"Check --namespace, and that istiod may write the ConfigMap {status_store.NAME}."
        self.silent = MeshStatus(silent, list(map(_silence_of, silent)))
        none = f"no istiod is running in the namespace {namespace}"
        super().__init__("; ".join(self.silent.problems) or none, hint)


def _silence_of(report: CaReport) -> str:
    return (
        f"the istiod {report.server} has died, or is stale and cannot write the ConfigMap "
        f"{status_store.NAME}: the last report is of {format_time(report.reported_at)}"
    )


async def of_cluster(api: Api, namespace: str) -> MeshStatus:
    clock = SystemClock()
    published = await status_store.ReplicaStatusStore(api, namespace, clock).read()
    reports, problems = CaReport.parse_each(
        {
            f"{key} in the ConfigMap {namespace}/{status_store.NAME}": text
            for key, text in published.items()
        }
    )
    # A wrong clock on this machine must not keep an operator from revoking.
    times = clock.now(), api.clock.now() or clock.now()
    fresh = [x for x in reports if any(status_store.is_recent(x, now) for now in times)]
    return _mesh_status(fresh, problems, NoReportError(namespace, reports))


def _mesh_status(reports: list[CaReport], problems: list[str], absent: MeshpassError) -> MeshStatus:
    if not reports:
        raise MeshpassError(problems[0]) if problems else absent
    # Replicas take a rotation's steps one after another.
    newest = max(map(generation_of, reports))
    level = (report for report in reports if generation_of(report) in (0, newest))
    if len({frozenset(report.roots) for report in level if report.roots}) > 1:
        problems.append("the servers do not all have the same roots")
    return MeshStatus(sorted(reports, key=lambda report: report.server), problems)
