"""Applies one context's patches to finished resources.

Proxies with equal patches share a `Patcher`, and so its results. A resource that no patch matches
stays the very one that all other proxies have.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names as on_demand
from meshpass._internal.xds.on_demand.references import references_of
from meshpass._internal.xds.resource import VERSION_SUFFIX, Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.envoy_filter.spec import (
    ADDITIONS,
    TO_LISTENERS,
    TO_ROUTES,
    ApplyTo,
    Context,
)
from meshpass_istiod.ir.patches import Denial, IstioNames, LockedFilters, Patch
from meshpass_istiod.xds.generators.patches.clusters import patch_cluster, patches_to_cluster
from meshpass_istiod.xds.generators.patches.listeners import deny_ports, patch_listener
from meshpass_istiod.xds.generators.patches.policy_slots import in_place_of, restore_slots
from meshpass_istiod.xds.generators.patches.routes import (
    added_hosts,
    patch_host,
    patch_routes,
    patches_to,
)
from meshpass_istiod.xds.generators.patches.run import PatchRun
from meshpass_istiod.xds.generators.sharing import shared

_ADDED: dict[ApplyTo, tuple[str, Any]] = {
    "LISTENER": (type_urls.LISTENER, Listener),
    "CLUSTER": (type_urls.CLUSTER, Cluster),
    "EXTENSION_CONFIG": (type_urls.FILTERS, TypedExtensionConfig),
}
_ALREADY_PATCHED = "meshpass.patched"  # in a listener's metadata
_EMPTY_CLUSTER = "meshpass|empty;"  # the name in statistics of one that only ends Envoy's wait


class Outcome(NamedTuple):
    """What the patches did to one resource."""

    matched: frozenset[Patch] = frozenset()
    unanchored: frozenset[Patch] = frozenset()  # guards whose ports are denied instead
    changed: Resource | None = None
    is_removed: bool = False

    def of(self, plain: Resource) -> Resource | None:
        return None if self.is_removed else self.changed or plain


_UNTOUCHED = Outcome()


class Patcher:
    """The patches for a gateway, or for a sidecar's inbound or outbound resources."""

    def __init__(
        self,
        context: Context,
        patches: tuple[Patch, ...],
        names: IstioNames,
        denials: tuple[Denial, ...],
        locked: LockedFilters,
    ) -> None:
        self.locked = locked
        self.context, self.patches, self._names, self._denials = context, patches, names, denials
        self._by_target: defaultdict[ApplyTo, list[Patch]] = defaultdict(list)
        self._added: defaultdict[str, dict[str, Outcome]] = defaultdict(dict)
        for patch in patches:
            if patch.target in _ADDED and patch.operation in ADDITIONS:
                type_url, kind = _ADDED[patch.target]
                resource = Resource(kind.FromString(patch.value).name, patch.value, type_url)
                outcome = Outcome(frozenset([patch]), changed=resource)
                self._added[type_url].setdefault(resource.name, outcome)
            else:
                self._by_target[patch.target].append(patch)
        targets = self._by_target.keys()
        has_routes = not targets.isdisjoint(TO_ROUTES)
        is_inbound = context == "SIDECAR_INBOUND"  # whose routes are in its listeners
        self._touches = {
            type_urls.LISTENER: bool(
                denials or targets & {*TO_LISTENERS} or has_routes & is_inbound
            ),
            type_urls.ROUTES: has_routes and not is_inbound,
            type_urls.CLUSTER: "CLUSTER" in targets,
        }
        self._outcomes: WeakKeyDictionary[Resource, Outcome] = WeakKeyDictionary()
        self._hosts: WeakKeyDictionary[Resource, dict[str, Outcome]] = WeakKeyDictionary()
        self._for_loader: WeakKeyDictionary[Resource, Resource] = WeakKeyDictionary()

    def touches(self, type_url: str) -> bool:
        return self._touches.get(type_url, False)

    def added(self, type_url: str) -> dict[str, Outcome]:
        """Returns the new listeners, clusters or extension configs, by name."""
        return self._added.get(type_url, {})

    def outcome(self, plain: Resource) -> Outcome:
        if not self.touches(type_url := plain.body.type_url):
            return _UNTOUCHED
        if (found := self._outcomes.get(plain)) is None:
            patch = {type_urls.LISTENER: self._listener, type_urls.ROUTES: self._routes}
            found = self._outcomes[plain] = patch.get(type_url, self._cluster)(plain)
        return found

    def patched(self, plain: Resource) -> Resource | None:
        return self.outcome(plain).of(plain)

    def host(self, plain: Resource, routes: str) -> Resource | None:
        """Patches a virtual host that is sent by VHDS, and is named by its first domain."""
        if not self.touches(type_urls.ROUTES):
            return plain
        if routes not in (known := self._hosts.setdefault(plain, {})):
            run, host = self._run(), VirtualHost.FromString(plain.body.value)
            to_hosts, to_routes = (
                patches_to(routes, x, run) for x in ("VIRTUAL_HOST", "HTTP_ROUTE")
            )
            is_kept = patch_host(host, to_hosts, to_routes, run)
            known[routes] = _outcome(run, plain.name, host if is_kept else None)
        return known[routes].of(plain)

    def hosts(self, plain: Iterable[Resource], routes: str) -> Iterator[Resource]:
        """Yields all the virtual hosts of a port's routes, for VHDS."""
        yield from filter(None, (self.host(item, routes) for item in plain))
        yield from self.added_hosts(routes)

    def added_hosts(self, routes: str) -> list[Resource]:
        run = self._run()
        hosts = added_hosts(patches_to(routes, "VIRTUAL_HOST", run), run)
        return [Resource(host.domains[0], host) for host in hosts]

    def needs_all_hosts(self, routes: str) -> bool:
        """Says whether a patch to these routes cannot be applied to a host at its first request.

        It may change which virtual host has a name, or which filters the request goes through.
        """
        run = self._run()
        for patch in patches_to(routes, "VIRTUAL_HOST", run):
            if patch.operation == "REMOVE" or VirtualHost.FromString(patch.value).domains:
                return True
        patches = (
            x for target in ("VIRTUAL_HOST", "HTTP_ROUTE") for x in patches_to(routes, target, run)
        )
        return any(b"envoy.config.route.v3.FilterConfig" in patch.value for patch in patches)

    def for_loader(self, plain: Resource) -> Resource | None:
        """Returns a listener or a cluster as discovery on demand must see it.

        That is unpatched as a rule, as patches come last. But it would wait for ever for a removed
        resource, or for Envoy to ask for routes that a patched listener no longer has.
        """
        found = self.patched(plain)
        if found is None or plain.body.type_url != type_urls.LISTENER or found is plain:
            return found and plain
        if references_of(found).routes == references_of(plain).routes:
            return plain
        if plain not in self._for_loader:
            listener = Listener.FromString(found.body.value)
            listener.metadata.filter_metadata[_ALREADY_PATCHED].SetInParent()
            self._for_loader[plain] = Resource(found.name, listener)
        return self._for_loader[plain]

    def _run(self) -> PatchRun:
        return PatchRun(self.context, self._by_target, self._names, self.locked)

    def _listener(self, plain: Resource) -> Outcome:
        run, listener = self._run(), Listener.FromString(plain.body.value)
        is_done = _ALREADY_PATCHED in listener.metadata.filter_metadata
        if is_done or plain.name == on_demand.RESUME_LISTENER:
            return _UNTOUCHED
        if not patch_listener(listener, run):
            return _outcome(run, plain.name, None)
        if run.matched and self.context != "SIDECAR_OUTBOUND":
            restore_slots(listener, plain)
        deny_ports(listener, self._denials)
        return _outcome(run, listener.name, listener, is_changed=bool(self._denials))

    def _routes(self, plain: Resource) -> Outcome:
        run, routes = self._run(), RouteConfiguration.FromString(plain.body.value)
        patch_routes(routes, run)
        found = _outcome(run, plain.name, routes)
        if found.changed and plain.version.endswith(VERSION_SUFFIX):
            found.changed.version += VERSION_SUFFIX
        return found

    def _cluster(self, plain: Resource) -> Outcome:
        run = self._run()
        if plain.name.startswith(on_demand.RESUME) or not patches_to_cluster(plain.name, run):
            return _UNTOUCHED
        cluster = Cluster.FromString(plain.body.value)
        if cluster.alt_stat_name == _EMPTY_CLUSTER:
            return _UNTOUCHED
        return _outcome(run, cluster.name, cluster if patch_cluster(cluster, run) else None)


def _outcome(run: PatchRun, name: str, message: Any, *, is_changed: bool = False) -> Outcome:
    if not (run.matched or run.unanchored or is_changed):
        return _UNTOUCHED
    changed = None if message is None else Resource(name, message)
    return Outcome(frozenset(run.matched), frozenset(run.unanchored), changed, message is None)


patcher_for = shared(Patcher)


class PatchedTable(Table):
    """A table of patched resources. `outcomes` says what was done to each that a patch matched."""

    def __init__(
        self,
        plain: Table,
        type_url: str,
        patcher: Patcher | None,
        adding: tuple[Patcher, ...],
        has_additions: bool,
    ) -> None:
        """What the patchers in `adding` add replaces a resource of that name, in every table."""
        self.plain, self._inputs = plain, (type_url, patcher, adding, has_additions)
        added = {name: x for item in adding for name, x in item.added(type_url).items()}
        self.outcomes = dict(added) if has_additions else {}
        resources = {name: x.changed for name, x in self.outcomes.items() if x.changed}
        if resources and type_url == type_urls.LISTENER:
            own = tuple(plain.resources.values())
            resources = {name: in_place_of(item, own) for name, item in resources.items()}
        for name, item in plain.resources.items():
            outcome = patcher.outcome(item) if patcher else _UNTOUCHED
            if (found := outcome.of(item)) and found.name not in added:
                resources[found.name] = found
            if outcome is not _UNTOUCHED:
                self.outcomes.setdefault(found.name if found else name, outcome)
        super().__init__(resources)

    def over(self, plain: Table) -> Table:
        """Returns another table with the same patches."""
        return self if plain is self.plain else patched_table(plain, *self._inputs)


patched_table = shared(PatchedTable)
