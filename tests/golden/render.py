"""Turns one input file into the xDS that its proxies are sent, as YAML.

An input's first document has the mesh's settings and its proxies. The rest are resources. They go
through istiod's real registry, publisher and streams.
"""

import asyncio
import hashlib
import json

import yaml
from envoy.config.core.v3.base_pb2 import Node as NodeMessage
from google.protobuf.json_format import MessageToDict, ParseDict

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import SOTW
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.xds.server.push_stream import Stream
from tests.support.simulation import Replica, idle, items_of, writer_to

SECTIONS = {
    "listeners": type_urls.LISTENER,
    "filters": type_urls.FILTERS,
    "routes": type_urls.ROUTES,
    "clusters": type_urls.CLUSTER,
    "endpoints": type_urls.ENDPOINTS,
    "names": type_urls.NAME_TABLE,
}
_HEADER = "# Made by 'make golden' from the input beside it. A part that repeats is written once.\n"
_SHORTEST_REPEAT = 120  # characters of JSON; an alias for less would be harder to read


async def render(path):
    found = await sent_to_proxies(path)
    return _HEADER + yaml.dump(_shared(found, {}), Dumper=_Dumper, sort_keys=False, width=100)


async def sent_to_proxies(path, responses=None, **settings):
    """`settings` replace those of each proxy. `responses` gets a list of them for each proxy."""
    head, *objects = yaml.safe_load_all(path.read_text())
    mesh, _ = parse_mesh_config(json.dumps(head.get("mesh", {})), path)
    replica = Replica(objects, mesh, revoked=head.get("revoked", ()))
    await idle()
    responses = {} if responses is None else responses
    return {
        name: await _sent_to(
            replica, name, (proxy or {}) | settings, responses.setdefault(name, [])
        )
        for name, proxy in head["proxies"].items()
    }


def node_message(name, proxy):
    app, _, namespace = name.partition(".")
    metadata = {"NAMESPACE": namespace, "SERVICE_ACCOUNT": app, "LABELS": {"app": app}}
    fields = {
        "id": f"{proxy.get('type', 'sidecar')}~{proxy.get('address', '10.0.0.9')}~{name}~-",
        "metadata": metadata | proxy.get("metadata", {}) | proxy.get("more_metadata", {}),
        "locality": proxy.get("locality", {}),
        "userAgentName": proxy.get("user_agent", "envoy"),
        "userAgentBuildVersion": {
            "version": {"majorNumber": 1, "minorNumber": proxy.get("envoy", 40)}
        },
        "extensions": [{"name": item} for item in proxy.get("extensions", ())],
    }
    return ParseDict(fields, NodeMessage())


async def _sent_to(replica, name, proxy, responses):
    """Asks for each type in turn, by the names that the earlier types refer to."""
    requests = asyncio.Queue()

    async def write(payload):
        responses.append(SOTW.parse_response(payload))

    node = ProxyNode.of(node_message(name, proxy), None, "cluster.local")
    stream = Stream(node, SOTW, replica.publisher, print, print)
    running = asyncio.create_task(stream.run(items_of(requests), writer_to(write)))
    held = {}
    for section, type_url in SECTIONS.items():
        if (names := wanted(section, held, proxy)) is not None:
            requests.put_nowait(SOTW.request(type_url=type_url, resource_names=sorted(names)))
            await idle()
            assert not running.done(), running.exception()
            latest = [item for item in responses if item.type_url == type_url][-1]
            held[section] = dict(sorted(map(named, latest.resources)))
    running.cancel()
    return held


def wanted(section, held, proxy):
    """No names at all ask for every resource, and None for nothing."""
    parts = list(mappings_in(held))
    match section:
        case "listeners":
            return proxy.get("listeners", ())
        case "filters":
            return {part["name"] for part in parts if "config_discovery" in part} or None
        case "routes":
            return {part["rds"]["route_config_name"] for part in parts if "rds" in part} or None
        case "endpoints":
            clusters = held["clusters"].items()
            return {
                item["eds_cluster_config"].get("service_name", name)
                for name, item in clusters
                if "eds_cluster_config" in item
            } or None
        case "names":
            return () if proxy.get("dns") else None
    return ()


def mappings_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mappings_in(item)


def named(body):
    if body.type_url == type_urls.NAME_TABLE:
        return "table", MessageToDict(NameTable.FromString(body.value))["table"]
    fields = MessageToDict(body, preserving_proto_field_name=True)
    del fields["@type"]
    return fields.pop("name", None) or fields.pop("cluster_name"), fields


def _shared(value, seen):
    """Makes equal parts one object, which YAML then writes once. Protobuf's maps have no order."""
    if isinstance(value, list):
        value = [_shared(item, seen) for item in value]
    elif isinstance(value, dict):
        names = value if value.keys() <= SECTIONS.keys() else sorted(value, key=_place)
        value = {name: _shared(value[name], seen) for name in names}
    else:
        return value.removeprefix(type_urls.PREFIX) if isinstance(value, str) else value
    text = json.dumps(value)
    return seen.setdefault(text, value) if len(text) >= _SHORTEST_REPEAT else value


def _place(name):
    return name not in ("@type", "name", "match", "filter_chain_match"), name


class _Dumper(yaml.SafeDumper):
    def generate_anchor(self, node):
        """It is named by its content, so that a change elsewhere renames nothing."""
        return hashlib.sha256(_text_of(node).encode()).hexdigest()[:6]


def _text_of(node):
    if isinstance(node, yaml.ScalarNode):
        return node.value
    return f"({','.join(map(_text_of, node if isinstance(node, tuple) else node.value))})"
