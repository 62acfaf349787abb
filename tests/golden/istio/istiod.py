"""Asks Istio's istiod what it sends to the proxies of a golden mesh."""

import importlib
import json
import pkgutil
import queue
from contextlib import closing, suppress
from functools import cache

import grpc
import yaml
from envoy.service.discovery.v3.ads_pb2_grpc import AggregatedDiscoveryServiceStub
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from tests.golden.render import SECTIONS, named, node_message, wanted
from tests.support.programs import free_port, save
from tests.support.upstream import UpstreamIstiod
from tests.support.web import fetch

_PROTOCOLS = ("HTTP", "HTTP2", "HTTPS", "GRPC-WEB", "GRPC", "TLS", "TCP")
_MARKER = "marker"  # a namespace whose one service shows which mesh is being served


class Istio(UpstreamIstiod):
    """One process serves each mesh in turn, over plain-text xDS on loopback."""

    def __init__(self, folder):
        super().__init__(folder, PILOT_DEBOUNCE_AFTER="20ms", PILOT_ENABLE_ALPN_FILTER="true")
        self._xds_address, self._meshes = f"127.0.0.1:{free_port()}", 0
        self._mesh_file = folder / "settings/mesh"
        save(self._mesh_file, "{}")
        self.command += [f"--grpcAddr={self._xds_address}", f"--meshConfig={self._mesh_file}"]

    def sent_to_proxies(self, path):
        head, *objects = yaml.safe_load_all(path.read_text())
        self._load(head.get("mesh", {}), [])  # or it would keep a service's old endpoints
        self._load(head.get("mesh", {}), _without_kubernetes(objects))
        return {name: self._sent_to(name, proxy or {}) for name, proxy in head["proxies"].items()}

    def _load(self, mesh, objects):
        self._meshes += 1
        mark = f"mesh-{self._meshes}.example"
        self._mesh_file.write_text(json.dumps(mesh | {"ingressClass": mark}))
        self.until(lambda: mark in fetch(self.http_port, "/debug/mesh").text, "the mesh's settings")
        # Istio takes the oldest of two rivals, and then the first by name.
        for item in objects:
            item["metadata"].setdefault("creationTimestamp", "2020-01-01T00:00:00Z")
        self._write("mesh.yaml", objects)
        expected = sorted((item["kind"], item["metadata"]["name"]) for item in objects)
        self.until(lambda: self._resources() == expected, f"Istio to accept {expected}")
        spec = {"hosts": [mark], "exportTo": ["."], "ports": [{"name": "tcp", "number": 1}]}
        self._write("marker.yaml", [_entry({"name": _MARKER, "namespace": _MARKER}, spec)])
        self.until(lambda: mark in str(self._sent_to(f"a.{_MARKER}", {}, ["clusters"])), "a push")

    def _write(self, name, objects):
        save(self.folder / name, yaml.safe_dump_all(objects))
        (self.folder / name).replace(self.config / name)

    def _resources(self):
        found = json.loads(fetch(self.http_port, "/debug/configz").text) or ()
        names = ((item["kind"], item["metadata"]["name"]) for item in found)
        return sorted(item for item in names if item[1] != _MARKER)

    def _sent_to(self, name, proxy, sections=("clusters", "endpoints", "listeners", "routes")):
        node = node_message(name, proxy)
        node.id = node.id.removesuffix("-") + f"{name.partition('.')[2]}.svc.cluster.local"
        node.metadata.update({"ISTIO_VERSION": "1.29.6", "CLUSTER_ID": "Kubernetes"})
        if "DNS_CAPTURE" in node.metadata:
            node.metadata["DNS_AUTO_ALLOCATE"] = "true"
        requests, held = queue.Queue(), {}
        with closing(grpc.insecure_channel(self._xds_address)) as channel:
            stub = AggregatedDiscoveryServiceStub(channel)
            responses = stub.StreamAggregatedResources(iter(requests.get, None), timeout=60)
            for section in sections:
                if (names := wanted(section, held, proxy)) is not None:
                    url = SECTIONS[section]
                    requests.put(DiscoveryRequest(node=node, type_url=url, resource_names=names))
                    bodies = next(item for item in responses if item.type_url == url).resources
                    held[section] = dict(named(_readable(body)) for body in bodies)
            requests.put(None)
        return held


def _without_kubernetes(objects):
    """With no cluster, a Service becomes a ServiceEntry that lists what it selects."""
    workloads = [item for item in objects if item["kind"] == "WorkloadEntry"]
    return [
        _as_entry(item, workloads) if item["kind"] == "Service" else item
        for item in objects
        if item["kind"] != "WorkloadEntry"
    ]


def _as_entry(service, workloads):
    metadata, spec = service["metadata"], service["spec"]
    ports = [
        {"name": port["name"], "number": port["port"]}
        | {"targetPort": port.get("targetPort", port["port"])}
        | {"protocol": _protocol_in(port["name"].upper())}
        for port in spec["ports"]
    ]
    endpoints = [
        item["spec"]
        for item in workloads
        if item["metadata"]["namespace"] == metadata["namespace"]
        and spec["selector"].items() <= item["spec"]["labels"].items()
    ]
    entry = {
        "hosts": [f"{metadata['name']}.{metadata['namespace']}.svc.cluster.local"],
        "addresses": spec["clusterIPs"],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
    }
    return _entry(metadata, entry | {"ports": ports, "endpoints": endpoints})


def _protocol_in(name):
    return next((item for item in _PROTOCOLS if f"{name}-".startswith(f"{item}-")), "")


def _entry(metadata, spec):
    kind = {"apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry"}
    return kind | {"metadata": metadata, "spec": spec}


def _readable(message):
    """Empties each extension that only Istio's build of Envoy has."""
    if message.DESCRIPTOR.full_name == "google.protobuf.Any":
        if known := _class_named(message.TypeName()):
            message.value = _readable(known.FromString(message.value)).SerializeToString()
        else:
            message.Clear()
        return message
    for field, value in message.ListFields():
        is_map = field.message_type and field.message_type.GetOptions().map_entry
        for item in value.values() if is_map else value if field.is_repeated else [value]:
            if isinstance(item, Message):
                _readable(item)
    return message


@cache
def _class_named(name):
    if name.startswith("envoy."):
        with suppress(ImportError):
            package = importlib.import_module(name.rpartition(".")[0])
            for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                if module.name.endswith("_pb2"):
                    importlib.import_module(module.name)
    with suppress(KeyError):
        return message_factory.GetMessageClass(
            descriptor_pool.Default().FindMessageTypeByName(name)
        )
    return None
