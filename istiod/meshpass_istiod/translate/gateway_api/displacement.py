"""Decides which of a listener's routes must give way to older ones."""

from collections import Counter
from collections.abc import Iterator, Sequence

from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateway_api.outcomes import ACCEPTED, Condition
from meshpass_istiod.translate.gateway_api.route_rules import ConvertedRoute

MOST_COPIES = 100_000  # of wildcards' matches, in the hosts of one listener

_HOSTNAMES = ("spec", "hostnames")


def displaced_among(attachments: Sequence[Attachment]) -> dict[Attachment, Condition]:
    """Returns the routes that one listener does not serve, and why. The oldest is given first."""
    found = dict(_of_another_kind(attachments))
    return found | dict(_over_the_limit([item for item in attachments if item not in found]))


def _of_another_kind(attachments: Sequence[Attachment]) -> Iterator[tuple[Attachment, Condition]]:
    """The API gives a host name to HTTPRoutes or to GRPCRoutes."""
    if len({item.key.kind for item in attachments}) < 2:
        return
    named: dict[tuple[bool, str], Key] = {}  # by whether it is a GRPCRoute, and by host
    under: dict[tuple[bool, str], Key] = {}  # likewise, by each wildcard over a host
    for item in (item for item in attachments if item.names_hosts):
        is_grpc = item.key.kind == "GRPCRoute"
        wider = [wildcard for host in item.hosts for wildcard in wildcards_over(host)]
        rivals = (
            *(named.get((not is_grpc, host)) for host in (*item.hosts, *wider)),
            *(under.get((not is_grpc, host)) for host in item.hosts),
        )
        if rival := next(filter(None, rivals), None):
            message = f"{rival} is older, and has one of its hostnames on the same listener"
            yield item, Condition.unmet(ACCEPTED, "HostnameConflict", message, _HOSTNAMES)
            continue
        for index, hosts in ((named, item.hosts), (under, wider)):
            for host in hosts:
                index.setdefault((is_grpc, host), item.key)


def _over_the_limit(attachments: Sequence[Attachment]) -> Iterator[tuple[Attachment, Condition]]:
    """Envoy tries one virtual host, so a host with no catch-all has a copy of its wildcards' rules.

    That is a product of two numbers, to which every namespace adds. The route that grew last gives
    way, or an edit of an old one would displace others.
    """
    hosts = {host for item in attachments for host in item.hosts}
    if len(hosts) < 2 or all(host[0] != "*" for host in hosts):
        return
    routes = [(x, x.converted) for x in attachments if isinstance(x.converted, ConvertedRoute)]
    routes.sort(key=lambda pair: pair[0].grown)
    # These hosts add no more copies. A route with a catch-all and no wildcard is never displaced.
    settled = {"*"} | {
        host
        for item, route in routes
        if route.has_catch_all and not _wildcards_of(item)
        for host in item.hosts
    }
    sizes: Counter[str] = Counter()  # of each wildcard's routes
    copying: Counter[str] = Counter()  # the hosts under each wildcard that have a copy
    total = 0
    for item, route in routes:
        opened = [] if route.has_catch_all else [x for x in item.hosts if x not in settled]
        wider = [x for host in opened for x in wildcards_over(host) if x != host]
        own = _wildcards_of(item)
        added = sum(sizes[x] for x in wider)
        added += route.size * sum(copying[x] + wider.count(x) for x in own)
        if total + added > MOST_COPIES:
            message = (
                f"with this route, the listener's hosts would have over {MOST_COPIES} copies of "
                "their wildcards' matches; name exact hosts, and give each a rule for the prefix /"
            )
            yield item, Condition.unmet(ACCEPTED, "TooManyMatches", message, _HOSTNAMES)
            continue
        total += added
        settled.update(opened)
        for wildcard in wider:
            copying[wildcard] += 1
        for wildcard in own:
            sizes[wildcard] += route.size


def _wildcards_of(route: Attachment) -> list[str]:
    return [host for host in route.hosts if host[0] == "*"]
