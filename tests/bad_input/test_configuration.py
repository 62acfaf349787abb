"""Whatever validation takes, discovery can serve. The rest is refused in our own words."""

import json
from pathlib import Path

import pytest
import yaml
from envoy.config.core.v3.base_pb2 import Node as NodeMessage
from hypothesis import given

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass._internal.yaml_text import parse_documents
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.parsing import parse_manifest
from meshpass_istiod.translate.node import NodeError, ProxyNode
from tests.bad_input.mutations import damaged, examples, mutated
from tests.support import manifests, xds
from tests.support.views import config_of, resources_in, view_of

HERE = Path(__file__).parent
MESH = yaml.safe_load((HERE / "mesh.yaml").read_text())
TYPES = [
    getattr(type_urls, name)
    for name in ["CLUSTER", "ENDPOINTS", "LISTENER", "ROUTES", "NAME_TABLE"]
]
NODES = [{}, {"captured": True}, {"is_gateway": True}, {"is_proxyless": True}]
METADATA = {
    "NAMESPACE": "shop",
    "SERVICE_ACCOUNT": "web",
    "INSTANCE_IPS": "127.0.0.1,::1",
    "LABELS": {"app": "web", "v": "1"},
    "INTERCEPTION_MODE": "REDIRECT",
    "ISTIO_VERSION": "1.29.6",
    "NETWORK": "n",
    "PROXY_CONFIG": MESH["defaultConfig"],
}


def seeds():
    for index, seed in enumerate(yaml.safe_load((HERE / "resources.yaml").read_text())):
        kind = seed["kind"]
        item = manifests.manifest(kind, "gateway" if kind == "Gateway" else f"n{index}") | seed
        item["metadata"] |= {"labels": {"a": "b"}, "creationTimestamp": "2025-01-01T00:00:00Z"}
        yield item | ({"apiVersion": "telemetry.istio.io/v1"} if kind == "Telemetry" else {})


SEEDS = list(seeds())
CONFIG = config_of(*SEEDS)
SETTINGS, _ = parse_mesh_config(json.dumps(MESH), "mesh")


def serve(config, mesh=SETTINGS, nodes=NODES):
    for node in nodes:
        view = view_of(config, mesh=mesh, **{"labels": {"app": "web"}} | node)
        served = [item for url in TYPES for item in resources_in(view, url).values()]
        assert all(
            item.delta_entry
            for item in [*served, *view.authorization_filters.doubled.resources.values()]
        )


def check_resource(item):
    try:
        manifest = Manifest(item)
        key = manifest.key()
    except InvalidError:
        return
    verdict = parse_manifest(manifest, key)
    assert bool(verdict.resource) != bool(verdict.error)
    assert verdict.deny_placeholder or not manifest.is_policy
    if in_force := verdict.resource or verdict.deny_placeholder:
        serve(Config([in_force, *(other for other in CONFIG if other.key != key)]))


def check_mesh(fields):
    try:
        mesh, _ = parse_mesh_config(yaml.dump(fields, Dumper=yaml.CSafeDumper), "the mesh file")
    except MeshpassError as error:
        assert "the mesh file" in str(error)
    else:
        serve(CONFIG, mesh)


def check_node(fields):
    try:
        message = NodeMessage(**xds.node(str(fields.get("id")), **dict(fields["metadata"])))
    except (KeyError, TypeError, ValueError, OverflowError):
        return  # no client could send it
    try:
        node = ProxyNode.of(message, None, "cluster.local")._asdict()
    except NodeError:
        return
    claims = node.pop("claims")
    serve(CONFIG, nodes=[node | {"labels": dict(claims.labels), "address": claims.addresses[0]}])


@pytest.mark.parametrize("node", NODES, ids=str)
def test_the_seeds_reach_each_kind_of_proxy(node):
    view = view_of(CONFIG, mesh=SETTINGS, labels={"app": "web"}, **node)
    assert "outbound|80|v1|api.shop.mesh" in resources_in(view, type_urls.CLUSTER)
    assert resources_in(view, type_urls.LISTENER)


@examples(60)
@given(mutated(*SEEDS))
def test_a_resource_is_served_or_refused(item):
    check_resource(item)


@examples(25)
@given(mutated(MESH))
def test_mesh_settings_are_served_or_refused(fields):
    check_mesh(fields)


@examples(40)
@given(
    mutated(
        {"id": xds.NODE_ID, "metadata": METADATA},
        {"id": xds.NODE_ID.replace("sidecar", "router"), "metadata": METADATA},
    )
)
def test_a_node_is_served_or_refused(fields):
    check_node(fields)


@examples(100)
@given(
    damaged(
        b"a: &a {b: [1, 0x1f, 1:30, .inf], c: !!binary YQ==}\n<<: *a\nd: 2026-01-01 1:02:03 +1\n",
        b"? [a]\n: !!set {a}\n---\n- !!omap [a: 1]\n- !!float 1:30.5\n- !!int '7'\n- \"\\u00e9\"\n",
        b'{"a": [1e-05, -0, null, "\\ud83d\\ude80"]}\n{"a": {"env": {"b": 1.10}}}',
    )
)
def test_yaml_is_read_or_refused_by_name(content):
    try:
        documents = parse_documents(content.decode(errors="replace"), "a.yaml")
    except MeshpassError as error:
        assert str(error).startswith("a.yaml")
    else:
        assert all(document.line_of(["a", 0]) >= 1 for document in documents)


@pytest.mark.parametrize(
    ("value", "refusal"),
    [
        ("0x" + "f" * 5000, "a number of over 300 characters"),
        ("{a: 1" + "1" * 400 + ".5}", "a number of over 300 characters"),
        ("!!omap [a: {2026-01-01: 1}]", "!!omap is not supported"),
    ],
    ids=["hexadecimal", "fraction", "ordered"],
)
def test_yaml_that_json_cannot_hold_is_refused_with_its_line(value, refusal):
    with pytest.raises(MeshpassError, match=f"mesh:2: not valid YAML: {refusal}"):
        parse_mesh_config(f"defaultConfig:\n  a: {value}", "mesh")


def test_a_creation_time_with_no_zone_is_in_utc():
    metadata = {"name": "a", "creationTimestamp": "0001-01-01T00:00:00"}
    [resource] = config_of(SEEDS[0] | {"metadata": metadata})
    assert resource.created == -62_135_596_800
