"""Who calls whom: each replica's part of the graph, and the whole that the command joins."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.on_demand.names import IDLE_SECONDS
from meshpass_istiod.admin.status.facts import Call, Caller, ReplicaAnswer
from meshpass_istiod.admin.status.loaded import called_by
from meshpass_istiod.config.common.workload_names import canonical_name
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.xds.server.push_stream import ServedConfig, Stream

# Of one caller. Applications choose these names, and all replicas' answers share a ConfigMap.
MOST_OUTSIDE = 20

_LONGEST_NAME = 253  # the labels of a proxy with no Pod or WorkloadEntry have no limit
_LONGEST_PERIOD = 10 * 365 * 24 * 3600  # a proxy claims its own, and its start must be a date
_GATEWAY = "a gateway loads all that it routes to"


def part_of(streams: Iterable[Stream], catalog: Catalog, namespace: str) -> list[Caller]:
    """Returns the calls of one replica's proxies, or of those in `namespace` if it is given."""
    callers = (
        _caller(stream, served, catalog)
        for stream in streams
        if (served := stream.served) and namespace in ("", served.node.claims.identity.namespace)
    )
    return _by_workload(callers)


def _caller(stream: Stream, served: ServedConfig, catalog: Catalog) -> Caller:
    claims = served.node.claims
    identity, ports = claims.identity, catalog.inbound_ports(served.workload, claims.addresses)
    name = canonical_name(dict(served.workload.labels), identity.service_account)[:_LONGEST_NAME]
    caller = Caller(name, identity.namespace, str(identity), 1, [port.service for port in ports])
    if served.node.is_gateway or not stream.on_demand:
        caller.unobserved = {_GATEWAY if served.node.is_gateway else stream.why_everything: 1}
        return caller
    caller.period_seconds = min(served.node.idle_seconds, _LONGEST_PERIOD)
    targets: set[tuple[str, int, bool]] = set()
    for called in called_by(stream.on_demand):
        routed = {(item.host, item.port, True) for item in called.routed_to}
        targets |= routed or {(called.host, called.port, called.in_mesh)}
    caller.calls = [Call(*target, proxies=1) for target in targets]
    return caller


def _by_workload(callers: Iterable[Caller]) -> list[Caller]:
    """Labels may be a proxy's own claim, so two identities never count as one workload."""
    groups: dict[tuple[str, str, str], list[Caller]] = {}
    for caller in callers:
        groups.setdefault((caller.namespace, caller.name, caller.identity), []).append(caller)
    return [_merged(group) for _, group in sorted(groups.items())]


def _merged(group: list[Caller]) -> Caller:
    counts: Counter[tuple[str, int, bool]] = Counter()
    unobserved: Counter[str] = Counter()
    for caller in group:
        unobserved.update(caller.unobserved)
        for call in caller.calls:
            counts[call.host, call.port, call.in_mesh] += call.proxies
    calls = [Call(*target, proxies=count) for target, count in sorted(counts.items())]
    outside = sorted((call for call in calls if not call.in_mesh), key=lambda call: -call.proxies)
    return msgspec.structs.replace(
        group[0],
        proxies=sum(caller.proxies for caller in group),
        serves=sorted({host for caller in group for host in caller.serves}),
        calls=[*(call for call in calls if call.in_mesh), *outside[:MOST_OUTSIDE]],
        period_seconds=min(filter(None, (caller.period_seconds for caller in group)), default=None),
        has_more=len(outside) > MOST_OUTSIDE or any(caller.has_more for caller in group),
        unobserved=dict(sorted(unobserved.items())),
    )


class Period(msgspec.Struct):
    """The time that the calls of most callers cover."""

    seconds: float
    start: str
    end: str


class CallGraph(msgspec.Struct):
    """The calls of all of a mesh's connected proxies, as `meshpass graph` shows them."""

    period: Period
    servers: list[str]
    callers: list[Caller]
    errors: list[str]  # each says why a replica's proxies are missing

    @classmethod
    def of(cls, replies: Mapping[Any, bytes | MeshpassError]) -> Self:
        answers, errors = ReplicaAnswer.parse_each(replies)
        parts = {answer.server: answer.callers for answer in answers if answer.callers is not None}
        errors += (_why_missing(answer) for answer in answers if answer.callers is None)
        if not parts:
            raise MeshpassError(errors[0])
        callers = _by_workload(caller for part in parts.values() for caller in part)
        periods = [caller.period_seconds for caller in callers if caller.period_seconds]
        seconds, now = statistics.mode(periods or [IDLE_SECONDS]), time.time()
        period = Period(seconds, format_time(now - seconds), format_time(now))
        return cls(period, sorted(parts), callers, errors)


def _why_missing(answer: ReplicaAnswer) -> str:
    if answer.is_too_large:
        return f"{answer.errors[0]}; ask for one namespace at a time, with --from"
    return (
        f"the istiod {answer.server} is of an earlier release, which does not know who calls whom"
    )
