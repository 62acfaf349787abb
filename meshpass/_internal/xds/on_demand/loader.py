"""Takes one proxy from what it holds to what it has asked for, in an order that loses no request.

Clusters come first. A listener or a route that needs a new one follows when that is warm, which
Envoy shows by its answer to the clusters. When Envoy has answered everything, the connections
that it holds are resumed, and the hosts and clusters that nothing needs are removed.
"""

from collections.abc import Mapping, Set

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import answers, names
from meshpass._internal.xds.on_demand.interests import Interests
from meshpass._internal.xds.on_demand.plan import Loaded, Plan, Wanted
from meshpass._internal.xds.on_demand.references import references_of
from meshpass._internal.xds.on_demand.source import Source
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import Request, Subscription
from meshpass._internal.xds.table import EMPTY, Table

# One cluster that cannot warm delays the answer for all. The others then go by their endpoints.
_WAIT_WITH_ENDPOINTS_SECONDS = 1
_LONGEST_WAIT_SECONDS = 10
_BY_NAME = (type_urls.CLUSTER, type_urls.LISTENER, type_urls.VIRTUAL_HOST)
TYPES = frozenset({*_BY_NAME, type_urls.ROUTES, type_urls.ENDPOINTS})


class Loader:
    """Decides which resources one stream is shown. Times are seconds since the epoch."""

    def __init__(self, socket: str, subscriptions: Mapping[str, Subscription]) -> None:
        self._socket, self._subscriptions = socket, subscriptions
        self._interests = Interests()
        self._source: Source | None = None
        self._plan: Plan | None = None
        self._has_new_interests = False
        self._has_more_to_do = True
        self._tables: dict[str, Table] = {}
        self._warming: dict[str, float] = {}  # since when
        self._service_clusters: set[str] = set()
        self._found: dict[str, Resource] = {}  # clusters of the current source
        self._called: set[str] = set()  # draining connections still report to an old collector
        self._is_complete = False
        self._placeholders: dict[str, tuple[tuple[frozenset[str], int], Resource]] = {}
        self._resuming: dict[str, Resource] = {}
        self._hosts: frozenset[str] | None = None  # of its clusters, once asked for
        self.deadline: float | None = None  # to advance by, even if no request comes

    def receive(self, request: Request, now: float) -> None:
        """Takes the names out of a request, which then goes to a subscription to everything."""
        added, dropped = request.resource_names_subscribe, request.resource_names_unsubscribe
        type_url = request.type_url
        if type_url in self._subscriptions and not (added or dropped):
            return
        self._hosts = None
        if type_url in _BY_NAME:
            self._interests.take(request, now)
            del added[:], dropped[:]
        elif type_url == type_urls.ROUTES:
            self._interests.take_held_routes(request.initial_resource_versions)
            self._forget_routes(set(dropped))
        self._has_new_interests |= type_url in TYPES and type_url != type_urls.ENDPOINTS

    def advance(self, source: Source, now: float, *, keeps_clusters: bool = False) -> set[str]:
        """Returns the types whose tables have changed. Send those before it is called again.

        With `keeps_clusters` none is removed, as the proxy's old filters may still call one.
        """
        if needs_plan := source is not self._source:
            self._source, self._found = source, {}
            self._called |= source.required_clusters
        needs_plan |= self._has_new_interests
        if type_urls.CLUSTER not in self._subscriptions or not (needs_plan or self._has_more_to_do):
            return set()
        has_warmed, is_answered = self._note_warm(now), self._is_answered()
        before = dict(self._tables)
        if needs_plan or self._plan is None:
            self._plan = Plan(self._interests, source, self._subscribed(type_urls.ROUTES))
            self._has_new_interests, needs_plan = False, True
            self._show_clusters(source, self._plan, now)
            if type_urls.LISTENER in self._subscriptions:
                self._interests.brought_clusters = frozenset()
        plan = self._plan
        if needs_plan or has_warmed or not (self._is_complete or self._warming):
            self._is_complete = self._show_referrers(plan, is_answered=is_answered)
        is_settled = is_answered and self._is_complete and not self._has_news(before)
        if is_settled and self._remove_unused_hosts():
            plan = self._plan = Plan(self._interests, source, self._subscribed(type_urls.ROUTES))
            self._is_complete = self._show_referrers(plan, is_answered=True)
            is_settled = self._is_complete and not self._has_news(before)
        if is_settled and self._settle(plan, keeps_clusters=keeps_clusters):
            self._show_clusters(source, plan, now)
        self._has_more_to_do = keeps_clusters or not is_settled or bool(self._warming)
        changed = self._changed(before)
        # A changed table may call for no response, and then no answer would come.
        is_waiting = self._warming or (changed and self._has_more_to_do)
        self.deadline = now + _WAIT_WITH_ENDPOINTS_SECONDS if is_waiting else None
        return changed

    def _remove_unused_hosts(self) -> bool:
        """An Envoy that has rejected routes may still have its old VHDS subscription."""
        routes = self._subscriptions.get(type_urls.ROUTES)
        return bool(routes and routes.rejection is None and self._interests.remove_unused_hosts())

    def _has_news(self, before: Mapping[str, Table]) -> bool:
        """Says whether Envoy is about to be sent a listener, its routes or a virtual host."""
        if (changed := self._changed(before) - {type_urls.CLUSTER}) != {type_urls.ROUTES}:
            return bool(changed)
        edits = self._tables[type_urls.ROUTES].differences_from(before.get(type_urls.ROUTES, EMPTY))
        return not edits.isdisjoint(self._subscribed(type_urls.ROUTES))

    def _changed(self, before: Mapping[str, Table]) -> set[str]:
        return {url for url, table in self._tables.items() if before.get(url) is not table}

    def table(self, type_url: str) -> Table | None:
        """Returns None while nothing of that type may be sent."""
        if type_url != type_urls.ENDPOINTS:
            is_held = type_url == type_urls.LISTENER and not self.has_required_clusters
            return None if is_held else self._tables.get(type_url)
        if (source := self._source) is None:
            return None
        found = (source.find(type_url, name) for name in self._subscribed(type_url))
        return Table({item.name: item for item in found if item})

    @property
    def has_required_clusters(self) -> bool:
        """Says whether the authorizer and the collectors can be called."""
        source = self._source if self._plan else None
        return source is not None and source.required_clusters.isdisjoint(self._warming)

    def uses(self, hosts: Set[str], ports: Set[int]) -> bool:
        """Says whether a change to these services, or to these ports' listeners, may matter."""
        interests = self._interests
        if self._hosts is None:
            clusters = self._shown(type_urls.CLUSTER).keys() | self._subscribed(type_urls.ENDPOINTS)
            self._hosts = frozenset(map(names.service_of, clusters | self._service_clusters))
        if not self._hosts.isdisjoint(hosts):
            return True
        return bool(
            ports and ports & {*interests.whole_ports, *(x.port for x in interests.addresses)}
        )

    def has_asked_about(self, terms: Set[str], ports: Set[int]) -> bool:
        """Says whether a service on these ports, with these first labels and addresses, matters."""
        interests, routes = self._interests, self._subscribed(type_urls.ROUTES)
        if any(item.port in ports for item in interests.addresses):
            return True
        for number in ports:
            if number in interests.whole_ports and str(number) not in routes:
                return True
            port = interests.routes.get(str(number))
            if port and (port.is_whole or any(_has_term(host, terms) for host in port.hosts)):
                return True
        return False

    def loaded(self) -> list[Loaded]:
        if not (self._plan and (source := self._source)):
            return []
        return self._plan.loaded + [
            Loaded(name, "cluster", is_known, False, since, frozenset([name] * is_known))
            for name, since in self._interests.clusters.items()
            for is_known in [source.find(type_urls.CLUSTER, name) is not None]
        ]

    @property
    def whole(self) -> list[str]:
        """The ports for which the proxy holds every virtual host, or every service's listener."""
        interests, source = self._interests, self._source
        asked = interests.whole_ports - source.whole_ports if source else ()
        ports = [x for x in asked if source and source.has_address_listeners(x)]
        routes = [int(name) for name, port in interests.routes.items() if port.is_whole]
        return [*map(str, sorted({*ports, *routes}))]

    def _subscribed(self, type_url: str) -> frozenset[str]:
        return found.names if (found := self._subscriptions.get(type_url)) else frozenset()

    def _forget_routes(self, dropped: Set[str]) -> None:
        for name in dropped:
            self._interests.forget_routes(name)
        if dropped and (table := self._tables.get(type_urls.VIRTUAL_HOST)):
            # Envoy may ask for the same routes again before these are removed.
            lost = (name for name in table.resources if name.partition("/")[0] in dropped)
            self._subscriptions[type_urls.VIRTUAL_HOST].resend(lost)

    def _has_answered(self, type_url: str) -> bool:
        found = self._subscriptions.get(type_url)
        if found is None or not found.was_shown:
            return False
        return not (found.awaiting_answer or found.has_unanswered_names)

    def _note_warm(self, now: float) -> bool:
        """Returns whether any cluster has become warm."""
        if not (count := len(self._warming)) or self._has_answered(type_urls.CLUSTER):
            self._warming.clear()
            return bool(count)
        has_endpoints = self._has_answered(type_urls.ENDPOINTS)
        assigned = self._subscribed(type_urls.ENDPOINTS) if has_endpoints else frozenset()
        for name, since in list(self._warming.items()):
            wait = _WAIT_WITH_ENDPOINTS_SECONDS if name in assigned else _LONGEST_WAIT_SECONDS
            if abs(now - since) >= wait:
                del self._warming[name]
        return len(self._warming) < count

    def _is_answered(self) -> bool:
        """Says whether the listeners that were shown are active, with their routes and hosts."""
        listeners = self.table(type_urls.LISTENER)
        if listeners is None or not self._has_answered(type_urls.LISTENER):
            return False
        needed = {x for item in listeners.resources.values() for x in references_of(item).routes}
        asked = self._subscribed(type_urls.ROUTES)
        if not (needed <= asked or self._subscriptions[type_urls.LISTENER].rejection):
            return False
        return (not asked or self._has_answered(type_urls.ROUTES)) and (
            not any(map(names.is_shared_by_a_port, asked))
            or self._has_answered(type_urls.VIRTUAL_HOST)
        )

    def _show_clusters(self, source: Source, plan: Plan, now: float) -> None:
        interests, last = self._interests, self._tables.get(type_urls.CLUSTER)
        held = last.resources.keys() if last else interests.brought_clusters
        if last is None:
            self._service_clusters = {x for x in held if x.startswith(names.SERVICE_CLUSTER)}
            self._resume(held & interests.waiting.keys())
        self._service_clusters |= plan.clusters
        found = {names.MARKER: answers.empty_cluster(names.MARKER)}
        found |= source.own(type_urls.CLUSTER).resources | self._resuming
        for name in self._service_clusters:
            if cluster := self._found.get(name) or source.find(type_urls.CLUSTER, name):
                found[name] = self._found[name] = cluster
                if name not in held:
                    self._warming[name] = now
            elif name in interests.clusters:
                found[name] = answers.empty_cluster(name)  # or each later request would wait
        self._show(type_urls.CLUSTER, found)
        self._hosts = None

    def _show_referrers(self, plan: Plan, *, is_answered: bool) -> bool:
        """Returns whether nothing is held back."""
        routes_shown = self._shown(type_urls.ROUTES)
        listeners = dict(plan.listeners)
        for name, item in plan.listeners.items() if self._warming else ():
            new = references_of(item.resource).routes - routes_shown.keys()
            more = (plan.routes[x].needs for x in new & plan.routes.keys())
            listeners[name] = Wanted(item.resource, item.needs.union(*more))
        ready, is_complete = self._ready(type_urls.LISTENER, listeners)
        shown = self._shown(type_urls.LISTENER)
        last = plan.last_listeners - shown.keys() if type_urls.LISTENER in self._tables else set()
        if last and not (is_answered and is_complete and ready.keys() - last <= shown.keys()):
            # The copies for single addresses stay until the wildcard replaces them.
            ready = {**shown, **{x: item for x, item in ready.items() if x not in last}}
            is_complete = False
        self._show_once_complete(type_urls.LISTENER, ready, is_complete=is_complete)

        ready, has_routes = self._ready(type_urls.ROUTES, plan.routes)
        for name in self._subscribed(type_urls.ROUTES) & plan.routes.keys():
            ready.setdefault(name, plan.routes[name].resource)  # or Envoy is told that it is gone
        self._show_once_complete(type_urls.ROUTES, ready, is_complete=has_routes)
        return self._show_hosts(plan) and is_complete and has_routes

    def _show_hosts(self, plan: Plan) -> bool:
        if (
            type_urls.VIRTUAL_HOST not in self._subscriptions
            or type_urls.ROUTES not in self._tables
        ):
            return True
        ready, is_complete = self._ready(type_urls.VIRTUAL_HOST, plan.hosts)
        missing = plan.hosts.keys() - ready.keys()
        last, self._placeholders = self._placeholders, {}
        for routes in plan.shared_routes:
            port = self._interests.routes[routes]
            answered = frozenset(
                name
                for name in port.spellings
                if not missing or names.loaded_host(*names.host_in(name)) not in missing
            )
            known = last.get(routes)
            if known is None or known[0] != (answered, port.edition):
                known = (
                    (answered, port.edition),
                    answers.placeholder(routes, answered, port.edition),
                )
            self._placeholders[routes], ready[known[1].name] = known, known[1]
        self._show_once_complete(type_urls.VIRTUAL_HOST, ready, is_complete=is_complete)
        return is_complete

    def _ready(
        self, type_url: str, wanted: Mapping[str, Wanted]
    ) -> tuple[dict[str, Resource], bool]:
        """Leaves each resource as it was last shown while one of its clusters is warming."""
        shown, found, is_complete = self._shown(type_url), {}, True
        for name, (resource, needs) in wanted.items():
            if needs.isdisjoint(self._warming):
                found[name] = resource
            else:
                is_complete = False
                if name in shown:
                    found[name] = shown[name]
        return found, is_complete

    def _show_once_complete(
        self, type_url: str, resources: Mapping[str, Resource], *, is_complete: bool
    ) -> None:
        """A stream's first response would remove what it leaves out, or make a new pod ready."""
        if type_url in self._subscriptions and (is_complete or type_url in self._tables):
            self._show(type_url, resources)

    def _shown(self, type_url: str) -> Mapping[str, Resource]:
        return table.resources if (table := self._tables.get(type_url)) else {}

    def _show(self, type_url: str, resources: Mapping[str, Resource]) -> None:
        last = self._shown(type_url)
        is_same = len(last) == len(resources) and all(
            name in last and last[name].version == item.version for name, item in resources.items()
        )
        if not is_same or type_url not in self._tables:
            self._tables[type_url] = Table(resources)

    def _settle(self, plan: Plan, *, keeps_clusters: bool) -> bool:
        """Resumes what waits, and drops what is not needed. Returns whether there was any."""
        waiting = self._interests.waiting.keys()
        held = self._service_clusters
        kept = held if keeps_clusters else plan.clusters | (held & (plan.fetchable | self._called))
        if waiting == self._resuming.keys() and self._service_clusters == kept:
            return False
        self._service_clusters = kept
        self._resume(waiting)
        return True

    def _resume(self, clusters: Set[str]) -> None:
        self._resuming = {
            name: self._resuming.get(name) or answers.resume_cluster(name, self._socket)
            for name in clusters
        }


def _has_term(host: str, terms: Set[str]) -> bool:
    return host.strip("[]") in terms or not terms.isdisjoint(host.split("."))
