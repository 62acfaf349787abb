"""Discovery's real registry, publisher and streams, joined to model clients by queues.

A test moves each message itself, so it can cause any delay and any loss.
"""

import asyncio
from collections import deque
from functools import partial
from types import SimpleNamespace

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2

from meshpass._internal.clock import SystemClock
from meshpass._internal.pacing import take_turn
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.watched import Watched
from meshpass._internal.xds.resource import content_version
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, NAME_TABLE, ROUTES
from meshpass._internal.xds.variants import DELTA
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Key
from meshpass_istiod.credentials.controller import Credentials
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.kube_services import Slice, definition_of_service
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_stream import Stream
from meshpass_istiod.xds.server.push_writer import PushBudgets, PushWriter
from tests.support import xds
from tests.support.views import config_of

TYPES = (CLUSTER, ENDPOINTS, LISTENER, ROUTES, NAME_TABLE)
NODE = ProxyNode(
    NodeClaims(SpiffeId("cluster.local", "shop", "web"), "web", False, ("10.1.0.1",), ()), True
)
_CREATED = "2026-01-01T00:00:00Z"
_BY_NAME = (ENDPOINTS, ROUTES)
_MESSAGES = {
    CLUSTER: Cluster,
    ENDPOINTS: ClusterLoadAssignment,
    LISTENER: Listener,
    ROUTES: RouteConfiguration,
}


_running = set()  # the loop holds its tasks only weakly


def _start(work):
    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(_running.remove)
    return task


async def idle():
    """Nothing here waits on time or a socket, so a few turns of the loop run all that can run."""
    for _ in range(12):
        await asyncio.sleep(0)
        await take_turn()


def writer_to(write):
    """A stream's writer, with a budget of its own and no connection."""
    link = SimpleNamespace(delivered=lambda: None, reset=lambda: None)
    return PushWriter(write, link, PushBudgets.of_one_port(SystemClock()), "a proxy")


class Replica:
    def __init__(self, objects, mesh=None, revoked=()):
        mesh = Watched(mesh or MeshConfig())
        self._registry = Registry(mesh, None, None, "cluster.local", None)
        keys = IssuerKeys((), 300, SystemClock())
        self.publisher = Publisher(
            self._registry,
            mesh,
            Watched(MeshRoots()),
            Watched(RevocationList.empty().followed_by(dict.fromkeys(revoked, ""), 0)),
            keys,
            Credentials(None, None),
            partial(Rules, domain="cluster.local"),
        )
        self.apply(objects)
        _start(self.publisher.run())

    def apply(self, objects):
        """Kubernetes' own kinds go straight to the catalog, as the cluster's source puts them."""
        catalog, istios = self._registry.catalog, []
        for item in objects:
            metadata = {"uid": ""} | item["metadata"] | {"creationTimestamp": _CREATED}
            stored = item | {"metadata": metadata}
            key = Key(item["kind"], metadata.get("namespace"), metadata["name"])
            if key.kind == "Service":
                catalog.put_definition(key, definition_of_service(stored, "cluster.local"))
            elif key.kind == "Pod":
                catalog.put_instance(key, Instance.of_pod(key.namespace, Pod.of(stored), ""))
            elif key.kind == "EndpointSlice":
                catalog.put_slice(key, Slice.of(stored))
            else:
                istios.append(item)
        self._registry._files.config.set(config_of(*istios))
        self._registry.changed.set()


class Proxy:
    """Follows references and warms clusters as Envoy does. It keeps what it has on reconnecting."""

    def __init__(self, variant, replica, *, is_bad=lambda _: False):
        self.held = {type_url: {} for type_url in TYPES}  # serialised, by name
        self.warming = set()
        self.received = []  # every response
        self._variant = variant
        self._is_bad = is_bad
        self._task = None
        self.connect(replica)

    def connect(self, replica):
        if self._task:
            self._task.cancel()
        self._requests, self._arrived = deque(), asyncio.Queue()
        self._responses = asyncio.Queue(2)  # the transport's buffers
        self._asked, self._nonces = {}, {}
        self.stream = stream = Stream(NODE, self._variant, replica.publisher, print, print)
        self._task = _start(stream.run(items_of(self._arrived), writer_to(self._responses.put)))
        self._ask_for_what_is_wanted()

    async def send(self):
        if had_one := bool(self._requests):
            self._arrived.put_nowait(self._requests.popleft())
            await idle()
        return had_one

    async def read(self):
        if had_one := not self._responses.empty():
            self._take(self._variant.parse_response(self._responses.get_nowait()))
            await idle()
        return had_one

    async def settle(self):
        await idle()
        for _ in range(200):
            if not any([await self.send(), await self.read()]):
                assert not self._task.done(), self._task.exception()
                return self
        raise AssertionError("the two sides never fall silent")

    def _take(self, response):
        self.received.append(response)
        type_url = response.type_url
        arrived = {_name_of(body): body.value for body in xds.bodies(response)}
        assert len(arrived) == len(response.resources), "a name comes twice"
        self._nonces[type_url] = response.nonce
        if any(map(self._is_bad, arrived.values())):
            self._answer(type_url, error_detail={"message": "bad"})
            return
        held, removed = self.held[type_url], set(getattr(response, "removed_resources", ()))
        if self._variant is not DELTA and type_url not in _BY_NAME:
            removed = held.keys() - arrived.keys()
        if type_url == CLUSTER:
            self.warming |= {name for name, body in arrived.items() if held.get(name) != body}
        elif type_url == ENDPOINTS:
            self.warming -= arrived.keys() | removed
        self.held[type_url] = {
            name: body for name, body in (held | arrived).items() if name not in removed
        }
        self._answer(type_url)
        self._ask_for_what_is_wanted()

    def _answer(self, type_url, **fields):
        if self._variant is not DELTA:
            fields["resource_names"] = self._asked[type_url]
        self._request(type_url, response_nonce=self._nonces.get(type_url), **fields)

    def _request(self, type_url, **fields):
        self._requests.append(self._variant.request(type_url=type_url, **fields))

    def _ask_for_what_is_wanted(self):
        wanted = {ENDPOINTS: self._assignments_wanted(), ROUTES: self._routes_wanted()}
        self.warming &= wanted[ENDPOINTS]
        for type_url, names in wanted.items():
            self.held[type_url] = {
                name: body for name, body in self.held[type_url].items() if name in names
            }
        for type_url in TYPES:
            names, before = wanted.get(type_url, set()), self._asked.get(type_url)
            is_paused = type_url == CLUSTER and self.warming
            is_unused = type_url in _BY_NAME and not (names or before)
            if names != before and not (is_paused or is_unused):
                self._asked[type_url] = names
                self._subscribe(type_url, names, before)

    def _subscribe(self, type_url, names, before):
        if self._variant is not DELTA:
            self._answer(type_url)
        elif before is None:
            held = {name: content_version([body]) for name, body in self.held[type_url].items()}
            self._request(type_url, resource_names_subscribe=names, initial_resource_versions=held)
        else:
            self._request(
                type_url,
                resource_names_subscribe=names - before,
                resource_names_unsubscribe=before - names,
            )

    def _assignments_wanted(self):
        clusters = map(Cluster.FromString, self.held[CLUSTER].values())
        return {cluster.name for cluster in clusters if cluster.type == Cluster.EDS}

    def _routes_wanted(self):
        manager, names = http_connection_manager_pb2.HttpConnectionManager(), set()
        for listener in map(Listener.FromString, self.held[LISTENER].values()):
            for chain in (*listener.filter_chains, listener.default_filter_chain):
                for item in chain.filters:
                    if item.typed_config.Unpack(manager) and manager.HasField("rds"):
                        names.add(manager.rds.route_config_name)
        return names


def _name_of(body):
    if body.type_url == NAME_TABLE:
        return "names"
    message = _MESSAGES[body.type_url].FromString(body.value)
    return message.cluster_name if body.type_url == ENDPOINTS else message.name


async def items_of(queue):
    while True:
        yield await queue.get()
