"""What is left of a resource whose label gives it to another revision.

Istio passes over all of them. Then a namespace that moves here would lose its policies, so
whatever in them refuses callers still holds. Nothing holds that could admit more.
"""

import math
from typing import cast

from msgspec.structs import replace

from meshpass_istiod.config.authorization import AuthorizationPolicy
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.policies import MutualTls, PeerAuthentication
from meshpass_istiod.config.resources import DRY_RUN, REVISION, ConfigResource
from meshpass_istiod.config.services import WorkloadEntry
from meshpass_istiod.kube.api import Json
from meshpass_istiod.registry.last_good import Submission
from meshpass_istiod.registry.submissions import submission_from_cluster

_NEVER_STRICTER = ("DestinationRule", "RequestAuthentication")


def submission_to(revision: str | None, item: Json) -> Submission:
    """With no revision, every resource is served."""
    submission = submission_from_cluster(item)
    owner = item["metadata"].get("labels", {}).get(REVISION, revision)
    if revision is None or owner == revision:
        return submission
    key, origin, resource, denial, *_ = submission
    notice = f"{origin}: {key}: is labelled for the revision {owner!r}"
    if not resource and denial and key.kind not in _NEVER_STRICTER:
        return submission._replace(warnings=(f"{notice}, and may restrict callers",))
    if resource and (rest := _rest_of(resource, owner)):
        return submission._replace(resource=rest[0], warnings=(f"{notice}; {rest[1]}",))
    return Submission(key, origin, None, None, warnings=(f"{notice}; it is passed over",))


def _rest_of(
    resource: ConfigResource[Model], owner: str
) -> tuple[ConfigResource[Model], str] | None:
    """With the words for it."""
    match resource.spec:
        case WorkloadEntry():
            # Without its record, a proxy would choose its own labels, and so its policies.
            return replace(resource, annotations={}, is_healthy=False), "it counts as unhealthy"
        case AuthorizationPolicy() if DRY_RUN in resource.annotations:
            return None
        case AuthorizationPolicy(action="DENY" | "CUSTOM"):
            return resource, "it holds all the same"
        case AuthorizationPolicy(action="ALLOW"):
            spare = replace(resource, annotations={REVISION: owner})
            return spare, "it holds for workloads that have no other ALLOW policy"
        case PeerAuthentication() as policy if strict := _strict_part_of(policy):
            # As the newest, it yields to any of this revision's that is just as narrow.
            newest = replace(resource, spec=cast(Model, strict), created=math.inf)
            return newest, "only what it makes STRICT holds"
    return None


def _strict_part_of(policy: PeerAuthentication) -> PeerAuthentication | None:
    ports = {port: tls for port, tls in policy.port_level_mtls.items() if tls.mode == "STRICT"}
    if policy.mtls.mode == "STRICT":
        return replace(policy, port_level_mtls=ports)
    return replace(policy, mtls=MutualTls(), port_level_mtls=ports) if ports else None
