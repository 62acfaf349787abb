"""Answers one of Envoy's streams in discovery's place, by the same rules."""

from collections.abc import Iterator, Mapping

from meshpass._internal.addresses import Address
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import answers, names
from meshpass._internal.xds.on_demand.loader import Loader
from meshpass._internal.xds.on_demand.source import Source
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import DeltaSubscription, Request, Subscription
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.variants import DELTA
from meshpass._proto.xds_headers_pb2 import Named

# What is referred to comes before what refers to it.
TYPES = (
    type_urls.CLUSTER,
    type_urls.ENDPOINTS,
    type_urls.LISTENER,
    type_urls.ROUTES,
    type_urls.VIRTUAL_HOST,
)


class OfflineSession:
    """Only adds to what Envoy holds, which is as new as the store or newer.

    Virtual hosts are the exception. They replace each other when a port turns whole.
    """

    def __init__(self, socket: str, source: Source) -> None:
        self._source = source
        self._subscriptions: dict[str, Subscription] = {}
        self._loader = Loader(socket, self._subscriptions)
        self._held: dict[str, frozenset[str]] = {}  # by type, at the stream's start

    @property
    def deadline(self) -> float | None:
        """When `responses` must be called again, even if no request comes."""
        return self._loader.deadline

    def called(self) -> Iterator[tuple[str, str]]:
        """Yields the type and name by which each service in use would be asked for again."""
        for item in self._loader.loaded():
            if item.is_dormant or not item.clusters:
                continue
            if item.kind == "address":
                yield type_urls.LISTENER, names.listener_name(Address.parse(item.name))
            elif item.is_known:
                yield (
                    type_urls.VIRTUAL_HOST if item.kind == "host" else type_urls.CLUSTER,
                    item.name,
                )

    def receive(self, request: Request, now: float) -> None:
        type_url = request.type_url
        if type_url not in self._subscriptions:
            self._held[type_url] = self._to_keep(type_url, request.initial_resource_versions)
        self._loader.receive(request, now)
        if is_first := type_url not in self._subscriptions:
            self._subscriptions[type_url] = DeltaSubscription(type_url)
        self._subscriptions[type_url].receive(request)
        if is_first and type_url == type_urls.ENDPOINTS and len(self._subscriptions) == 1:
            # Envoy asks in this order only when it reconnects with clusters still warming.
            self._subscriptions[type_url].resend(self._subscriptions[type_url].names)

    def responses(self, now: float) -> list[tuple[str, bytes]]:
        """Returns each response that is due, with its type."""
        due, has_changed = [], True
        while has_changed:
            has_changed = bool(self._loader.advance(self._source, now))
            for type_url in filter(self._subscriptions.__contains__, TYPES):
                table = self._table(type_url)
                if table is not None and (found := self._subscriptions[type_url].respond(table)):
                    due.append((type_url, self._without_held(type_url, found.payload)))
        return due

    def _to_keep(self, type_url: str, versions: Mapping[str, str]) -> frozenset[str]:
        is_warming = type_url == type_urls.ENDPOINTS and not self._subscriptions
        if type_url == type_urls.VIRTUAL_HOST or is_warming:
            return frozenset()
        return frozenset(x for x in versions if not x.startswith(names.RESUME))

    def _table(self, type_url: str) -> Table | None:
        table = self._loader.table(type_url)
        if table is not None and type_url == type_urls.ROUTES:
            return Table({name: self._as_patched(item) for name, item in table.resources.items()})
        if table is None or type_url != type_urls.ENDPOINTS:
            return table
        # A cluster would wait for ever for its endpoints, and Envoy would ask for no other.
        empty = {
            name: Resource(name, Named(name=name), type_url)
            for name in self._subscriptions[type_url].names - table.resources.keys()
        }
        return Table(empty | table.resources) if empty else table

    def _as_patched(self, routes: Resource) -> Resource:
        """Returns a port's stored routes in place of the usual ones, if a patch changed them."""
        name = routes.name
        found = (
            self._source.find(type_urls.ROUTES, name) if names.is_shared_by_a_port(name) else None
        )
        usual = (answers.empty_routes(name, is_alternate=form).body for form in (False, True))
        return found if found and found.body not in usual else routes

    def _without_held(self, type_url: str, payload: bytes) -> bytes:
        response, held = DELTA.parse_response(payload), self._held[type_url]
        kept = DELTA.response(
            type_url=type_url,
            nonce=response.nonce,
            resources=[item for item in response.resources if item.name not in held],
            removed_resources=[name for name in response.removed_resources if name not in held],
        )
        return bytes(kept.SerializeToString())
