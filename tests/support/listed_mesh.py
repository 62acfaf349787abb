"""Discovery's real watches, registry, publisher and streams, on an API server in memory."""

import asyncio
import ipaddress
from collections import defaultdict
from contextlib import asynccontextmanager
from functools import partial

import msgspec

from meshpass._internal.clock import SystemClock
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.watched import Watched
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, NAME_TABLE, ROUTES
from meshpass._internal.xds.variants import DELTA
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.config.kinds import KINDS
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.credentials.controller import Credentials
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.json_text import decode
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_stream import Stream
from tests.support import cluster as kube
from tests.support.simulation import idle, items_of, writer_to

TYPES = (CLUSTER, ENDPOINTS, LISTENER, ROUTES, NAME_TABLE)


class MemoryApi:
    """Lists and watches objects. It keeps them as JSON, so that reading them costs as much."""

    def __init__(self, objects=()):
        self._stored = defaultdict(dict)  # by plural, and then by namespace and name
        self._events = defaultdict(asyncio.Queue)
        for item in (*(_crd(kind) for kind in KINDS if kind.model), *objects):
            self._stored[_plural(item)][_name(item)] = _encoded(item)

    def put(self, *objects, event="MODIFIED"):
        for item in objects:
            self._events[_plural(item)].put_nowait((event, _encoded(item)))

    async def update(self, path, change):
        """Writes a ConfigMap, as istiod's shared documents do."""
        *_, namespace, plural, name = path.split("/")
        stored = self._stored[plural].get((namespace, name))
        if item := change(decode(stored) if stored else kube.core("ConfigMap", name, namespace)):
            self._stored[plural][namespace, name] = _encoded(item)
            self.put(item)

    def config_maps(self):
        return [decode(item) for item in self._stored["configmaps"].values()]

    @property
    def has_events(self):
        return not all(queue.empty() for queue in self._events.values())

    async def pages(self, path, size, *_):
        items = list(self._stored[path.rpartition("/")[2]].values())
        for start in range(0, len(items) or 1, size):
            await asyncio.sleep(0.001)
            listed = b",".join(items[start : start + size])
            yield decode(b'{"metadata": {"resourceVersion": "1"}, "items": [%s]}' % listed)

    @asynccontextmanager
    async def watch(self, path, *_):
        events = items_of(self._events[path.rpartition("/")[2]])
        yield ({"type": kind, "object": decode(text)} async for kind, text in events)


def _plural(item):
    return kube.path_of({**item, "metadata": {}}).rpartition("/")[2]


def _name(item):
    return item["metadata"].get("namespace"), item["metadata"]["name"]


def _encoded(item):
    given = item["metadata"]
    stored = {"uid": given["name"], "resourceVersion": "1"}
    stored["creationTimestamp"] = "2026-01-01T00:00:00Z"
    return msgspec.json.encode(item | {"metadata": stored | given})


def _crd(kind):
    plural = _plural({"apiVersion": f"{kind.group}/v1", "kind": kind.name})
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": plural},
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": plural},
            "versions": [{"name": "v1", "served": True}],
        },
        "status": {"conditions": [{"type": "Established", "status": "True"}]},
    }


def address(number):
    return str(ipaddress.ip_address("10.128.0.1") + number)


def pod(name, namespace, ip, account="default", *, sidecar=True, **labels):
    labels |= {"security.istio.io/tlsMode": "istio"} if sidecar else {}
    status = {"podIPs": [{"ip": ip}], "conditions": [{"type": "Ready", "status": "True"}]}
    return kube.pod(namespace, name, account, labels) | {"status": status}


def service(name, namespace, ip="None", protocol="http", port=8080):
    """With no address it is headless."""
    ports = [{"name": protocol, "port": port, "targetPort": port}]
    return kube.service(name, namespace, ports=ports, clusterIP=ip, clusterIPs=[ip])


def endpoints(name, namespace, pods, protocol="http", port=8080):
    """`pods` maps each address to its pod's name."""
    made = kube.endpoint_slice(name, pods, namespace)
    return made | {"ports": [{"name": protocol, "port": port}]}


class ListedMesh:
    """Create it in a running loop, and then await `start`."""

    def __init__(self, api, config_dir=None):
        self.api, self.sidecars, self._tasks = api, [], []
        self.revoked = Watched(RevocationList.empty())
        self._cluster, mesh = Cluster(api, "istio-system"), Watched(MeshConfig())
        self.registry = Registry(mesh, config_dir, self._cluster, "cluster.local", None)
        self.publisher = Publisher(
            self.registry,
            mesh,
            Watched(MeshRoots()),
            self.revoked,
            IssuerKeys((), 300, SystemClock()),
            Credentials(None, None),
            partial(Rules, domain="cluster.local"),
        )

    async def start(self):
        await self.registry.load()
        works = (self._cluster.run(), self.registry.run(), self.publisher.run())
        self._tasks += map(asyncio.create_task, works)
        while not self.publisher.snapshot:
            self._raise_failures()
            await asyncio.sleep(0.002)
        return await self.settle()

    def connect(self, name, namespace, ip, account="default", **node):
        claims = NodeClaims(SpiffeId("cluster.local", namespace, account), name, True, (ip,), ())
        self.sidecars.append(sidecar := Sidecar(ProxyNode(claims, True, **node), self.publisher))
        self._tasks.append(asyncio.create_task(sidecar.run()))
        return sidecar

    async def apply(self, *objects, event="MODIFIED"):
        self.api.put(*objects, event=event)
        await self.settle()

    async def settle(self):
        """Returns once every change is taken in, and every sidecar has been sent it."""
        while True:
            sent = sum(item.responses for item in self.sidecars)
            await idle()
            await self.publisher.until_settled()
            self._raise_failures()
            is_busy = self.api.has_events or self.registry.changed.is_set()
            if is_busy or self.publisher._preparing.locked() or self.publisher._preparing_inbound:
                await asyncio.sleep(0.001)
            elif sent == sum(item.responses for item in self.sidecars):
                return self

    def _raise_failures(self):
        for task in self._tasks:
            assert not task.done(), task.result()


class Sidecar:
    """Subscribes to every resource that it could have, and counts how often it is woken."""

    def __init__(self, node, publisher):
        self.stream = Stream(node, DELTA, publisher, print, print)
        self.wakes = self.responses = 0
        self._requests = asyncio.Queue()
        self._asked = defaultdict(set)
        look_again = self.stream.look_again

        def counted(*arguments, **named):
            self.wakes += 1
            look_again(*arguments, **named)

        self.stream.look_again = counted

    def versions(self, view=None):
        """Of every resource in its view, or in the one given."""
        view = view or self.stream.served.view
        tables = ((url, table) for url in TYPES for table in view.tables(url))
        return {(url, name): x.version for url, y in tables for name, x in y.resources.items()}

    async def run(self):
        for type_url in (CLUSTER, LISTENER, NAME_TABLE):
            self._requests.put_nowait(DELTA.request(type_url=type_url))
        await self.stream.run(items_of(self._requests), writer_to(self._take))

    async def _take(self, payload):
        self.responses += 1
        response = DELTA.parse_response(payload)
        answer = DELTA.request(type_url=response.type_url, response_nonce=response.nonce)
        self._requests.put_nowait(answer)
        if type_url := {CLUSTER: ENDPOINTS, LISTENER: ROUTES}.get(response.type_url):
            tables = self.stream.served.view.tables(type_url)
            if names := {x for table in tables for x in table.resources} - self._asked[type_url]:
                self._asked[type_url] |= names
                request = DELTA.request(type_url=type_url, resource_names_subscribe=names)
                self._requests.put_nowait(request)
