"""One proxy's subscriptions on one ADS stream, and the order in which they are answered."""

from collections.abc import Callable, Iterable

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import open_connections, type_urls
from meshpass._internal.xds.subscription import Request, Response, Subscription
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.variants import SOTW, Variant
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters
from meshpass_istiod.xds.generators.clusters.endpoints import empty_assignment
from meshpass_istiod.xds.server.changeover import Changeover
from meshpass_istiod.xds.server.drainer import Drainer
from meshpass_istiod.xds.server.isolation import Isolating, subscription_for
from meshpass_istiod.xds.server.log_repairs import AccessLogRepairs

MAX_TYPES = 32

_NO_ABILITIES = ProxyCapabilities()

# What is referred to comes before what refers to it.
_ORDER = (
    type_urls.CLUSTER,
    type_urls.ENDPOINTS,
    type_urls.FILTERS,
    type_urls.LISTENER,
    type_urls.ROUTES,
    type_urls.VIRTUAL_HOST,
)

Tables = Callable[[str], tuple[Table, ...] | None]  # by type URL; None while they are unknown


class Session:
    """Decides, with no I/O, which responses one proxy is due and in which order."""

    def __init__(
        self, variant: Variant, abilities: ProxyCapabilities = _NO_ABILITIES, proxy: str = ""
    ) -> None:
        self._variant, self._proxy = variant, proxy
        self.subscriptions: dict[str, Subscription] = {}
        self._due: set[str] = set()
        self._warming: set[str] = set()  # clusters sent before any assignment was asked for
        self._holds_back_clusters = False
        self._changeover: Changeover | None = None
        self._repairs = AccessLogRepairs()
        self.drainer = Drainer(abilities)

    @property
    def has_work(self) -> bool:
        return bool(self._due)

    def receive(self, request: Request) -> Subscription:
        type_url = request.type_url
        if is_first := type_url not in self.subscriptions:
            if len(self.subscriptions) == MAX_TYPES:
                raise MeshpassError(f"a stream may ask for at most {MAX_TYPES} types")
            self.subscriptions[type_url] = subscription_for(self._variant, type_url, self._proxy)
        subscription = self.subscriptions[type_url]
        was_rejecting = subscription.rejection is not None
        subscription.receive(request)
        if was_rejecting and subscription.rejection is None and type_url == type_urls.CLUSTER:
            # What changed in the rejected responses may have started warming only now.
            assignments = self.subscriptions.get(type_urls.ENDPOINTS)
            self._warm(assignments.names if assignments else [])
        is_refusal = type_url == type_urls.LISTENER and request.HasField("error_detail")
        if is_refusal and not subscription.is_stale(request.response_nonce):
            self._repairs.learn_from(request.error_detail.message)
        if is_first and type_url == type_urls.LISTENER:
            self.drainer.resume(request)
        if is_first and type_url == type_urls.FILTERS:
            assert isinstance(subscription, Isolating)
            self._changeover = Changeover(subscription, request)
        if is_first and type_url == type_urls.ENDPOINTS:
            # Envoy asks in this order only when it reconnects with clusters still warming.
            self._holds_back_clusters = type_urls.CLUSTER not in self.subscriptions
            if self._holds_back_clusters:
                subscription.resend(subscription.names)
            self._warm([])
        if _needs_a_look(subscription):
            self._due.add(type_url)
        return subscription

    def look_again(self, type_url: str) -> None:
        if type_url in self.subscriptions:
            self._due.add(type_url)

    def look_again_at_all(self) -> None:
        self._due.update(self.subscriptions)

    def forget_repairs(self) -> None:
        """Tries the access logs again, as a rejection has turned out to have another cause."""
        self._repairs = AccessLogRepairs()

    def responses(
        self, tables_of: Tables, filters: AuthorizationFilters | None
    ) -> list[tuple[str, Response]]:
        """All that is due, in the order to send it."""
        due: list[tuple[str, Response]] = []
        for type_url in (*_ORDER, *sorted(self._due.difference(_ORDER))):
            if type_url in self._due and (tables := tables_of(type_url)) is not None:
                self._due.remove(type_url)
                if type_url == type_urls.ENDPOINTS and self._holds_back_clusters:
                    tables = (*tables, self._stand_ins(tables))
                if type_url == type_urls.LISTENER:
                    tables = self._marked(self._repairs.applied_to(tables), filters)
                if type_url == type_urls.FILTERS and self._changeover and filters:
                    response = self._changeover.respond(filters)
                    if self._changeover.has_reached(filters) and self.drainer.has_work:
                        self.look_again(type_urls.LISTENER)
                else:
                    asked = self.subscriptions[type_url]
                    response = None if asked.is_current(tables) else asked.respond(*tables)
                if response:
                    due.append((type_url, response))
                    if type_url == type_urls.CLUSTER:
                        self._forget_removed(tables)
                        self._warm(response.changed)
        if nonce := self.drainer.take_query():
            query = self._variant.response(type_url=open_connections.TYPE_URL, nonce=nonce)
            due.append((query.type_url, Response([query.SerializeToString()], frozenset())))
        return due

    def _marked(
        self, listeners: tuple[Table, ...], filters: AuthorizationFilters | None
    ) -> tuple[Table, ...]:
        """The last table has the listeners that enforce policies."""
        if not (filters and listeners):
            return listeners
        is_in_force = self._changeover is not None and self._changeover.has_reached(filters)
        marked = self.drainer.applied_to(listeners[-1], filters, is_in_force=is_in_force)
        self.subscriptions[type_urls.LISTENER].version_suffix = self.drainer.version_suffix
        return (*listeners[:-1], marked)

    def _warm(self, clusters: Iterable[str]) -> None:
        """A changed cluster waits for its assignment to be sent again, after a reconnect too."""
        self._warming.update(clusters)
        if assignments := self.subscriptions.get(type_urls.ENDPOINTS):
            # The proxy has yet to ask for a new cluster's, and gets it then.
            assignments.resend(self._warming & assignments.names)
            self._warming = set()
            if not assignments.is_settled:
                self._due.add(type_urls.ENDPOINTS)

    def _forget_removed(self, clusters: tuple[Table, ...]) -> None:
        """A client may never ask for an assignment."""
        self._warming = {
            name for name in self._warming if any(name in table.resources for table in clusters)
        }

    def _stand_ins(self, tables: tuple[Table, ...]) -> Table:
        """Envoy asks for no clusters while one warms, so it cannot learn that this one is gone.

        Only the delta variant can say so of its assignment. In the other, it gets an empty one.
        """
        self._holds_back_clusters = False
        wanted = self.subscriptions[type_urls.ENDPOINTS].names if self._variant is SOTW else ()
        gone = set(wanted).difference(*(table.resources for table in tables))
        return Table({name: empty_assignment(name) for name in gone})


def _needs_a_look(subscription: Subscription) -> bool:
    if subscription.type_url == type_urls.FILTERS:
        return not subscription.awaiting_answer  # each step follows the answer to the last
    return not subscription.is_settled
