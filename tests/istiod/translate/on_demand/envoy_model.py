"""A model of Envoy on a delta stream, for discovery on demand. It loses no message."""

import asyncio
import time
from collections import defaultdict

from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.on_demand.references import clusters_in, references_of
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, ROUTES, VIRTUAL_HOST
from meshpass._internal.xds.variants import DELTA
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.xds.server.push_stream import Stream
from tests.support.simulation import items_of, writer_to

_REFERRERS = (LISTENER, ROUTES, VIRTUAL_HOST)


def node_of(name="web", namespace="shop", address="10.1.0.1", **fields):
    claims = NodeClaims(SpiffeId("cluster.local", namespace, name), name, False, (address,), ())
    usual = {"captured": True, "envoy_version": (1, 40), "resume_socket": "OUT"}
    return ProxyNode(claims, **usual | fields)


class ModelEnvoy:
    """Follows references, answers clusters only once they are warm, and never asks twice.

    It forgets the hosts that it has asked for when their routes change.

    `early` gets each resource that came while one of its clusters could not take a request.
    """

    def __init__(self, publisher, node=None):
        self.node = node or node_of()
        self.held = defaultdict(dict)  # entries of responses, by type and name
        self.responses, self.early, self.answered = [], [], set()
        self.stuck = set()  # clusters that do not warm
        self._asked, self._warming, self._owed = defaultdict(set), set(), []
        self._task = None
        self.connect(publisher)

    def connect(self, publisher):
        if self._task:
            self._task.cancel()
        self._requests, self._started, self._owed = asyncio.Queue(), set(), []
        self.stream = Stream(self.node, DELTA, publisher, print, print)
        running = self.stream.run(items_of(self._requests), writer_to(self._take))
        self._task = asyncio.create_task(running)
        for type_url in dict.fromkeys((CLUSTER, LISTENER, *self._asked)):
            self._send(type_url, self._asked[type_url])

    @property
    def services(self):
        assert not self._task.done(), self._task.exception()
        clusters = (x for x in self.held[CLUSTER] if x.startswith(names.SERVICE_CLUSTER))
        return {names.service_of(name).partition(".")[0] for name in clusters}

    def call(self, host, port=8080):
        self.ask(VIRTUAL_HOST, f"{port}/{host}")

    def dial(self, address, port):
        self.ask(CLUSTER, name := f"{names.RESUME}{address}:{port}|{int(time.time())}")
        return name

    def ask(self, type_url, *wanted):
        if new := set(wanted) - self._asked[type_url]:
            self._asked[type_url] |= new
            self._send(type_url, new)

    def drop(self, type_url, name):
        """As the agent does, unknown to Envoy."""
        self._send(type_url, resource_names_unsubscribe=[name])

    def warm(self):
        self.stuck.clear()
        self._answer_clusters()

    def _send(self, type_url, added=(), **fields):
        if type_url not in self._started:
            self._started.add(type_url)
            held = {name: item.version for name, item in self.held[type_url].items()}
            fields["initial_resource_versions"] = held
        request = DELTA.request(type_url=type_url, resource_names_subscribe=added, **fields)
        self._requests.put_nowait(request)

    async def _take(self, payload):
        response = DELTA.parse_response(payload)
        self.responses.append(response)
        type_url, arrived = response.type_url, {item.name: item for item in response.resources}
        held = (self.held[type_url] | arrived).items()
        self.held[type_url] = {x: item for x, item in held if x not in response.removed_resources}
        self.answered.update(alias for item in arrived.values() for alias in item.aliases)
        ready = self.held[CLUSTER].keys() - self._warming - self.stuck
        for name, item in arrived.items() if type_url in _REFERRERS else ():
            if not clusters_in(_resource(item)) <= ready:
                self.early.append(name)
        if type_url == CLUSTER:
            self._warming |= set(filter(lambda name: _is_eds(arrived[name]), arrived))
            self._owed.append(response.nonce)
            self._follow(ENDPOINTS, {x for x, item in self.held[CLUSTER].items() if _is_eds(item)})
        else:
            self._warming -= arrived.keys() if type_url == ENDPOINTS else set()
            self._forget_hosts(arrived if type_url == ROUTES else ())
            self._follow_routes(type_url)
            self._send(type_url, response_nonce=response.nonce)
        self._answer_clusters()

    def _answer_clusters(self):
        if not (self._warming | self.stuck) & self.held[CLUSTER].keys():
            while self._owed:
                self._send(CLUSTER, response_nonce=self._owed.pop(0))

    def _forget_hosts(self, routes):
        if gone := {x for x in self._asked.get(VIRTUAL_HOST, ()) if names.host_in(x)[0] in routes}:
            self._asked[VIRTUAL_HOST] -= gone
            self._send(VIRTUAL_HOST, resource_names_unsubscribe=gone)

    def _follow_routes(self, type_url):
        if type_url == LISTENER:
            listeners = map(_resource, self.held[LISTENER].values())
            self._follow(ROUTES, {x for item in listeners for x in references_of(item).routes})
        elif VIRTUAL_HOST not in self._asked and any(map(str.isdigit, self.held[ROUTES])):
            self._send(VIRTUAL_HOST, self._asked[VIRTUAL_HOST])

    def _follow(self, type_url, wanted):
        if wanted != (before := self._asked.get(type_url, set())):
            self._asked[type_url] = wanted
            self.held[type_url] = {x: y for x, y in self.held[type_url].items() if x in wanted}
            self._send(type_url, wanted - before, resource_names_unsubscribe=before - wanted)


def _resource(entry):
    return Resource(entry.name, entry.resource.value, entry.resource.type_url)


def _is_eds(entry):
    return Cluster.FromString(entry.resource.value).type == Cluster.EDS
