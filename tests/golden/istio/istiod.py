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

from tests.golden.istio.probes import is_grpc
from tests.golden.render import SECTIONS, mappings_in, named, node_message, wanted
from tests.support.cluster import Cluster, path_of, service
from tests.support.crds import install_crds
from tests.support.programs import free_port, save
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.waiting import until
from tests.support.web import fetch

_MARKER = "marker"  # a namespace whose one Service shows which mesh is being served
_UNEXPORTED = {"annotations": {"networking.istio.io/exportTo": "."}}
_BUILT_IN = ("Service", "Pod", "EndpointSlice")
# The API server takes the first address of a range for itself, so the meshes' are in the middle.
_SERVICE_RANGES = "--service-cluster-ip-range=10.64.0.0/10,fd00:96::/108"


class Istio(UpstreamClusterIstiod):
    """One process on a real API server serves each mesh in turn, over plain-text xDS."""

    def __init__(self, world):
        cluster = Cluster(world, _SERVICE_RANGES)
        install_crds(cluster)
        cluster.create_namespace(_MARKER)
        self._xds_address, self._meshes, self._objects = f"127.0.0.1:{free_port()}", 0, []
        folder = world.new_folder("istio")
        self._mesh_file = folder / "settings/mesh"
        save(self._mesh_file, "{}")
        super().__init__(
            folder,
            cluster,
            *(f"--grpcAddr={self._xds_address}", f"--meshConfig={self._mesh_file}"),
            PILOT_DEBOUNCE_AFTER="20ms",
            PILOT_ENABLE_ALPN_FILTER="true",
            # Meshpass needs no switch for these two.
            ISTIO_DUAL_STACK="true",
            ENABLE_TLS_ON_SIDECAR_INGRESS="true",
        )
        own = "/api/v1/namespaces/default/services/kubernetes"
        until(lambda: cluster.request("PATCH", own, {"metadata": _UNEXPORTED})[0] == 200, own)

    def sent_to_proxies(self, path):
        head, *objects = yaml.safe_load_all(path.read_text())
        self._load(head.get("mesh", {}), [])  # or it would keep a service's old endpoints
        self._load(head.get("mesh", {}), objects)
        return {name: self._sent_to(name, proxy or {}) for name, proxy in head["proxies"].items()}

    def _load(self, mesh, objects):
        self._meshes += 1
        mark = f"mesh-{self._meshes}"
        self._mesh_file.write_text(json.dumps(mesh | {"ingressClass": f"{mark}."}))
        self.until(lambda: f"{mark}." in self._debug("mesh"), "the mesh's settings")
        for item in self._objects:
            self.cluster.delete(item)
        # Istio takes the oldest of two rivals, and then the first by name.
        self._objects = sorted(objects, key=lambda x: (x["kind"] != "Pod", *_name_of(x)))
        for item in self._objects:
            self._create(item)
        expected = sorted(_name_of(item) for item in objects if item["kind"] not in _BUILT_IN)
        self.until(lambda: self._resources() == expected, f"Istio to accept {expected}")
        self._objects.append(marker := service(mark, _MARKER, clusterIP="None"))
        self.cluster.apply(marker | {"metadata": marker["metadata"] | _UNEXPORTED})
        self.until(lambda: f"{mark}." in str(self._sent_to(f"a.{_MARKER}", {})), "a push")

    def _create(self, item):
        spec = item.get("spec", {})
        account = spec.get("serviceAccountName", "default")
        self.cluster.create_account(item["metadata"]["namespace"], account)
        if addresses := spec.get("clusterIPs"):
            families = "RequireDualStack" if addresses[1:] else "SingleStack"
            item = item | {"spec": spec | {"clusterIP": addresses[0], "ipFamilyPolicy": families}}
        self.cluster.call("POST", path_of(item), item)
        if "status" in item:
            path = f"{path_of(item)}/{item['metadata']['name']}/status"
            self.cluster.call("PATCH", path, {"status": item["status"]})

    def _resources(self):
        """Leaves out each ServiceEntry that Istio has yet to give its addresses."""
        found = json.loads(self._debug("configz")) or ()
        return sorted(_name_of(item) for item in found if not _awaits_addresses(item))

    def _debug(self, page):
        return fetch(self.http_port, f"/debug/{page}").text

    def _sent_to(self, name, proxy):
        node = node_message(name, proxy)
        node.id = node.id.removesuffix("-") + f"{name.partition('.')[2]}.svc.cluster.local"
        node.metadata.update({"ISTIO_VERSION": "1.29.6", "CLUSTER_ID": "Kubernetes"})
        # The agent and the injector supply these two.
        node.cluster = name
        node.metadata["LABELS"]["service.istio.io/canonical-name"] = name.partition(".")[0]
        requests, held = queue.Queue(), {}
        with closing(grpc.insecure_channel(self._xds_address)) as channel:
            stub = AggregatedDiscoveryServiceStub(channel)
            responses = stub.StreamAggregatedResources(iter(requests.get, None), timeout=60)
            for section, url in SECTIONS.items():
                names = wanted(section, held, proxy)
                if section == "clusters" and is_grpc(proxy):  # it builds only those asked for
                    names = _clusters_in(held.get("routes", {}))
                    if not names:
                        break
                if names is not None:
                    requests.put(DiscoveryRequest(node=node, type_url=url, resource_names=names))
                    bodies = next(item for item in responses if item.type_url == url).resources
                    bodies = bodies if section == "names" else map(_readable, bodies)
                    held[section] = dict(map(named, bodies))
            requests.put(None)
        return held


def _name_of(item):
    return item["metadata"]["name"], item["metadata"]["namespace"], item["kind"]


def _awaits_addresses(item):
    spec = item["spec"]
    return (
        item["kind"] == "ServiceEntry"
        and spec.get("resolution", "NONE") != "NONE"
        and not all(host.startswith("*") for host in spec["hosts"])
        and not (spec.get("addresses") or (item.get("status") or {}).get("addresses"))
    )


def _clusters_in(routes):
    parts = list(mappings_in(routes))
    weighted = (item["name"] for part in parts for item in part.get("clusters", ()))
    return {*weighted, *(part["cluster"] for part in parts if "cluster" in part)}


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
