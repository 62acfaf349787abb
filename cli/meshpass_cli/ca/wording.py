"""A rotation in words, for `rotate` and `status` alike."""

from meshpass_istiod.admin.mesh_status import MeshStatus, generation_of
from meshpass_istiod.ca.keys.keyring import Step
from meshpass_istiod.ca.rotation.pending_workloads import Reason

# On the way there, and on the way back.
STEPS = {
    Step.ANNOUNCING: ("every istiod publishes the new root",) * 2,
    Step.SPREADING: ("every workload adds it to its trust bundle",) * 2,
    Step.SWITCHING: ("every istiod signs under it", "every istiod signs under the old root again"),
    Step.RENEWING: ("every workload renews its certificate",) * 2,
    Step.RETIRING: ("every proxy drops the old root", "every proxy drops the new root"),
    Step.DONE: ("it was completed", "it was aborted"),
}


def token_needs(mesh_status: MeshStatus) -> list[str]:
    unlisted = max(server.token_needs_unlisted for server in mesh_status.servers)
    lines = [f"{name} {need}" for name, need in mesh_status.token_needs.items()]
    return lines + [f"and at least {unlisted} more"] * bool(unlisted)


def holding_up(mesh_status: MeshStatus) -> list[str]:
    newest, lines, unnamed = generation_of(mesh_status.newest), [*mesh_status.problems], 0
    named: dict[str, str] = {}
    if (latest := mesh_status.newest.progress) and latest.rotation.waits_for_neighbours:
        lines += (f"{other} shares the root" for other in mesh_status.shared_with)
    for server in mesh_status.servers:
        progress = server.progress
        if not (progress and progress.generation == newest and progress.is_settled):
            causes = [f"the istiod {server.server} has not taken this step", *server.problems[:1]]
            lines.append(": ".join(causes))
            continue
        lines += progress.namespaces.lines()
        unnamed = max(unnamed, sum(progress.waiting.values()) - len(progress.named))
        for name, reason in progress.named.items():
            # Only the replica that has the agent's own stream knows the whole reason.
            if (known := named.get(name, Reason.AWAY)) == Reason.AWAY or reason.startswith(known):
                named[name] = reason
    lines += (f"{name} {reason}" for name, reason in sorted(named.items()))
    return lines + [f"and at least {unnamed} more"] * bool(unnamed)
