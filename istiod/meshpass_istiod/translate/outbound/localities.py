"""Locality load balancing: the weights and priorities of endpoints for a proxy's locality."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil

from meshpass_istiod.config.destination_rule.balancing import (
    Distribute,
    Failover,
    LocalityLbSetting,
)
from meshpass_istiod.ir.clusters import LbEndpoint, Locality, parts_of
from meshpass_istiod.model.services import TOPOLOGY_LABELS, Endpoint, Pairs, Preference


def distributed(
    hosts: list[LbEndpoint], rules: Sequence[Distribute], locality: str
) -> list[LbEndpoint]:
    """Weighs endpoints by the first `distribute` rule that matches, and drops those it omits."""
    rule = next((rule for rule in rules if _matches(rule.origin, locality)), None)
    if rule is None:
        return hosts
    patterns = sorted(rule.to, key=lambda text: (-len(text.rstrip("/*")), text))
    placed = [
        (host, pattern)
        for host in hosts
        if (pattern := next((text for text in patterns if _matches(text, host.locality)), ""))
    ]
    of_pattern: Counter[str] = Counter()
    of_locality: Counter[Locality] = Counter()
    for host, pattern in placed:
        of_pattern[pattern] += host.weight
        of_locality[parts_of(host.locality)] += host.weight
    return [
        host._replace(
            locality_weight=ceil(
                rule.to[pattern] * of_locality[parts_of(host.locality)] / of_pattern[pattern]
            )
        )
        for host, pattern in placed
    ]


def priorities(
    endpoints: Sequence[Endpoint], setting: LocalityLbSetting, locality: str, labels: Pairs
) -> list[int]:
    """Returns each endpoint's priority. Envoy fails over from lower numbers to higher ones."""
    here, wanted = parts_of(locality), setting.failover_priority
    own = _with_topology(labels, locality)
    ranks = [
        (
            _labels_missed(wanted, own, item) if wanted else 0,
            _distance(here, item, setting.failover) if setting.failover or not wanted else 0,
        )
        for item in endpoints
    ]
    return _without_gaps(ranks)


def preferred(
    endpoints: Sequence[Endpoint], preference: Preference, locality: str, node: str
) -> list[int]:
    """Returns each endpoint's priority under a Service's traffic distribution."""
    depth = 4 if preference == "node" else 2
    here = (*parts_of(locality), node)[:depth]

    def differences(item: Endpoint) -> tuple[bool, ...]:
        there = (*parts_of(item.locality), item.node)
        return tuple(here[:length] != there[:length] for length in range(1, depth + 1))

    return _without_gaps([*map(differences, endpoints)])


def _without_gaps(ranks: Sequence[tuple[int, ...]]) -> list[int]:
    places = {rank: place for place, rank in enumerate(sorted(set(ranks)))}
    return [places[rank] for rank in ranks]


def _matches(pattern: str, locality: str) -> bool:
    pairs = zip(parts_of(pattern), parts_of(locality), strict=True)
    return all(wanted in ("", "*", part) for wanted, part in pairs)


def _distance(here: Locality, endpoint: Endpoint, failover: Sequence[Failover]) -> int:
    there = parts_of(endpoint.locality)
    for distance, length in enumerate((3, 2, 1)):
        if here[:length] == there[:length]:
            return distance
    next_region = next((rule.to for rule in failover if rule.origin == here[0]), there[0])
    return 3 if there[0] == next_region else 4


def _labels_missed(wanted: Sequence[str], own: Mapping[str, str], endpoint: Endpoint) -> int:
    """Counts the `failoverPriority` labels from the first one that differs to the end."""
    theirs = _with_topology(endpoint.labels, endpoint.locality)
    for index, label in enumerate(wanted):
        name, has_value, value = label.partition("=")
        if theirs.get(name, "") != (value if has_value else own.get(name, "")):
            return len(wanted) - index
    return 0


def _with_topology(labels: Pairs, locality: str) -> dict[str, str]:
    topology = zip(TOPOLOGY_LABELS, parts_of(locality), strict=True)
    return dict(labels) | {name: value for name, value in topology if value}
